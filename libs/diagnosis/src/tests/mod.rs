//! The rules, on objects made by hand. What real controllers and kubelets write is tested in `e2e/tests/cluster/plugin`.

mod kinds;
mod moves;
mod pods;
mod releases;
mod requests;
mod workloads;

use std::slice;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use podpath_objects::json::{merged, text};
use podpath_objects::names::EXPECTED_ANNOTATION;
use podpath_objects::object::Kind;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    AUTOSCALER, Answer, Diagnosis, Event, Focus, INGRESS, LogLine, Question, Related, Snapshot, Standing,
    Table,
};
use crate::target::ObjectKind;

const NOW: i64 = 1_000_000_000;

fn ago(seconds: i64) -> Timestamp {
    Timestamp::from_second(NOW - seconds).unwrap()
}

/// In the namespace `shop`, made an hour ago. Its name is its UID.
fn object(kind: &str, name: &str, fields: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "shop", "uid": name, "creationTimestamp": ago(3600)});
    merged(json!({"kind": kind, "metadata": metadata}), fields)
}

fn owned_by(owner: &str, object: Value) -> Value {
    let reference =
        json!({"apiVersion": "v1", "kind": "Any", "name": owner, "uid": owner, "controller": true});
    merged(object, json!({"metadata": {"ownerReferences": [reference]}}))
}

fn condition(name: &str, status: &str, age: i64) -> Value {
    json!({"type": name, "status": status, "lastTransitionTime": ago(age)})
}

/// On the node `a`, with one container, `main`.
fn pod(name: &str, fields: Value) -> Value {
    let spec = json!({"nodeName": "a", "containers": [{"name": "main", "image": "app:1"}]});
    merged(object("Pod", name, json!({"spec": spec})), fields)
}

fn ready_pod(name: &str) -> Value {
    pod(name, json!({"status": {"phase": "Running", "conditions": [condition("Ready", "True", 3000)]}}))
}

fn with_container(name: &str, status: Value) -> Value {
    pod(name, json!({"status": {"containerStatuses": [merged(json!({"name": "main"}), status)]}}))
}

fn waiting(name: &str, reason: &str, message: &str) -> Value {
    with_container(name, json!({"state": {"waiting": {"reason": reason, "message": message}}}))
}

fn event(about: &str, reason: &str, message: &str, age: i64) -> Value {
    let is_normal = ["Pulling", "Pulled", "Killing", "SuccessfulCreate"].contains(&reason);
    json!({
        "kind": "Event",
        "metadata": {},
        "type": if is_normal { "Normal" } else { "Warning" },
        "involvedObject": {"uid": about, "fieldPath": "spec.containers{main}"},
        "reason": reason,
        "message": message,
        "lastTimestamp": ago(age),
    })
}

/// A ready pod with the label `app`, whose container has these fields.
fn running(app: &str, container: Value) -> Value {
    let container = merged(json!({"name": "main", "image": app}), container);
    let state = json!({"name": "main", "ready": true, "state": {"running": {"startedAt": ago(3000)}}});
    let fields = json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [container]}});
    merged(merged(ready_pod(&format!("{app}-1")), fields), json!({"status": {"containerStatuses": [state]}}))
}

fn service(name: &str, spec: Value) -> Value {
    let spec = merged(json!({"selector": {"app": name}, "ports": [{"port": 80}]}), spec);
    object("Service", name, json!({"spec": spec}))
}

fn slice(service: &str) -> Value {
    let metadata = json!({"labels": {"kubernetes.io/service-name": service}});
    object(
        "EndpointSlice",
        &format!("{service}-a"),
        json!({"metadata": metadata, "endpoints": [{}], "ports": [{}]}),
    )
}

/// The Service `web` with one pod on port 80, and `more`.
fn with_web(spec: Value, more: &[Value]) -> Vec<Value> {
    let pod = running("web", json!({"ports": [{"containerPort": 80}]}));
    [&[pod, service("web", spec), slice("web")], more].concat()
}

fn expecting(causes: &str, object: Value) -> Value {
    merged(object, json!({"metadata": {"annotations": {EXPECTED_ANNOTATION: causes}}}))
}

/// Stands among the objects for a kind that may not be read.
fn forbidden(kind: &str) -> Value {
    json!({"forbidden": kind})
}

/// Answers the table's questions from `objects`. Returns whether it had any.
fn answer<T>(
    table: &mut Table<T>,
    objects: &[Value],
    read: impl Fn(&Question, Vec<Value>) -> Option<T>,
) -> bool {
    let questions = table.take_questions();
    for (question, _) in &questions {
        let is_meant = |object: &&Value| {
            object["kind"] == question.kind.name
                && (question.name.is_empty() || object["metadata"]["name"] == *question.name)
        };
        let answer = match read(question, objects.iter().filter(is_meant).cloned().collect()) {
            _ if objects.contains(&forbidden(question.kind.name)) => Answer::Unknown,
            Some(found) => Answer::Found(found),
            None => Answer::Absent,
        };
        table.answer(question.clone(), answer);
    }
    !questions.is_empty()
}

fn typed<T: DeserializeOwned>(question: &Question, mut found: Vec<Value>) -> Option<T> {
    let json = if question.name.is_empty() { found.into() } else { found.pop()? };
    Some(serde_json::from_value(json).unwrap())
}

/// Stands among the objects for what `pod` wrote a second ago.
fn log(pod: &str, lines: &str) -> Value {
    json!({"log": pod, "lines": lines.lines().map(|line| format!("{} {line}\n", ago(1))).collect::<String>()})
}

/// Answers the questions about logs and rights. An account has only the verbs of `{"granted": VERB}` objects.
fn answer_of_pods(related: &mut Related, objects: &[Value]) -> bool {
    let (logs, rights) = (related.logs.take_questions(), related.rights.take_questions());
    let has_any = !logs.is_empty() || !rights.is_empty();
    for (source, _) in logs {
        let lines = objects.iter().find(|it| it["log"] == *source.pod).map_or("", |it| text(&it["lines"]));
        related.logs.answer(source, Answer::Found(LogLine::read_all(lines.as_bytes())));
    }
    for (right, _) in rights {
        let is_granted = objects.contains(&json!({"granted": right.verb}));
        let is_forbidden = objects.contains(&forbidden("SubjectAccessReview"));
        related.rights.answer(right, if is_forbidden { Answer::Unknown } else { Answer::Found(is_granted) });
    }
    has_any
}

/// As a sweep of the cluster. Nodes are listed only if they have a spec, and custom kinds if they have a plural.
fn diagnose(objects: &[Value]) -> Diagnosis {
    consult(objects, |snapshot| Diagnosis::of(snapshot, &Focus::Everything))
}

/// What `rules` say once their questions are answered.
fn consult<T>(objects: &[Value], rules: impl Fn(&Snapshot) -> T) -> T {
    let objects = [&[object("Node", "a", json!({}))], objects].concat();
    let mut snapshot = Snapshot::default();
    snapshot.now = ago(0);
    snapshot.patience = SignedDuration::from_mins(1);
    snapshot.looks_around = true;
    let more = [Kind::ENDPOINT_SLICE, Kind::NETWORK_POLICY, Kind::POD_DISRUPTION_BUDGET, INGRESS, AUTOSCALER];
    snapshot.listed = ObjectKind::ALL.map(ObjectKind::api).into_iter().chain(more).collect();
    for object in &objects {
        let word = |key| &*text(&object[key]).to_owned().leak();
        let kind = match snapshot.listed.iter().find(|kind| object["kind"] == kind.name) {
            Some(kind) => *kind,
            None if object["kind"] == "Node" && object["spec"].is_object() => Kind::NODE,
            None if object["plural"].is_string() => {
                Kind::new(word("apiVersion"), word("kind"), word("plural"))
            }
            None => continue,
        };
        snapshot.add(kind, &object.to_string()).unwrap();
    }
    loop {
        let outcome = rules(&snapshot);
        let related = &mut snapshot.related;
        let events = |question: &Question, found| {
            Some(typed::<Vec<core::Event>>(question, found)?.iter().map(Event::from).collect())
        };
        let asked = [
            answer(&mut related.events, &objects, events),
            answer(&mut related.nodes, &objects, typed),
            answer(&mut related.claims, &objects, typed),
            answer(&mut related.classes, &objects, typed),
            answer(&mut related.volumes, &objects, typed),
            answer(&mut related.present, &objects, typed),
            answer(&mut related.config_maps, &objects, typed),
            answer(&mut related.others, &objects, typed),
            answer_of_pods(related, &objects),
        ];
        if !asked.contains(&true) {
            return outcome;
        }
    }
}

/// Each case is a rule, the objects, what is found, and words that are said. What is found is the causes, with `?`
/// after a suspicion's, or else the first object's state.
#[track_caller]
fn check<const N: usize>(cases: [(&str, Vec<Value>, &str, &str); N]) {
    let mut misses = Vec::new();
    for (rule, objects, expected, words) in cases {
        let Diagnosis { findings, suspicions, verdicts, .. } = diagnose(&objects);
        let causes = findings
            .iter()
            .map(|it| it.cause.name())
            .chain(suspicions.iter().map(|it| it.cause.name() + "?"));
        let (found, said) = match causes.collect::<Vec<_>>().join(" ") {
            causes if !causes.is_empty() => (causes, json!([&findings, &suspicions]).to_string()),
            _ => verdicts
                .first()
                .map_or_else(Default::default, |it| (text(&json!(it.state)).to_owned(), it.detail.clone())),
        };
        misses
            .extend((found != expected || !said.contains(words)).then(|| format!("{rule}: {found}: {said}")));
        assert_eq!(
            verdicts.iter().any(|verdict| verdict.state == Standing::Broken),
            !findings.is_empty(),
            "{rule}"
        );
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}
