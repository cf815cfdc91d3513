//! The rules, on objects made by hand. What real controllers and kubelets write is tested in `e2e/tests/plugin`.

mod pods;
mod workloads;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use podpath_objects::json::{merged, text};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Answer, Diagnosis, Event, Focus, Question, Snapshot, Standing, Table};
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
    for question in &questions {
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

fn diagnose(objects: &[Value]) -> Diagnosis {
    let objects = [&[object("Node", "a", json!({}))], objects].concat();
    let mut snapshot = Snapshot::default();
    snapshot.now = ago(0);
    snapshot.patience = SignedDuration::from_mins(1);
    snapshot.knows_endpoints = true;
    for object in &objects {
        if let Ok(kind) = ObjectKind::named(text(&object["kind"])) {
            snapshot.add(kind, &object.to_string()).unwrap();
        } else if object["kind"] == "EndpointSlice" {
            snapshot.add_slice(serde_json::from_value(object.clone()).unwrap());
        }
    }
    loop {
        let diagnosis = Diagnosis::of(&snapshot, &Focus::Everything);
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
        ];
        if !asked.contains(&true) {
            return diagnosis;
        }
    }
}

/// Each case is a rule, the objects, their one cause or else the first one's state, and words that are said.
#[track_caller]
fn check<const N: usize>(cases: [(&str, Vec<Value>, &str, &str); N]) {
    for (rule, objects, expected, words) in cases {
        let diagnosis = diagnose(&objects);
        let (found, said) = match &diagnosis.findings[..] {
            [] => (json!(diagnosis.verdicts[0].state), diagnosis.verdicts[0].detail.clone()),
            [finding] => (json!(finding.cause), json!(finding).to_string()),
            more => panic!("{rule}: {more:#?}"),
        };
        assert!(found == expected && said.contains(words), "{rule}: {found}: {said}");
        let has_broken = diagnosis.verdicts.iter().any(|verdict| verdict.state == Standing::Broken);
        assert_eq!(has_broken, !diagnosis.findings.is_empty(), "{rule}");
    }
}
