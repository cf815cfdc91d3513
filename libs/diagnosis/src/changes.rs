//! What changed: a template since the last revision that worked, and a pod since its template.

use podpath_objects::json::text;
use serde_json::{Value, json};

use super::difference::{self, Fields, fields};
use super::finding::Change;
use super::kinds::CONTROLLER_REVISION;
use super::pod_state::{PodState, REVISION_LABEL};
use super::words::has_any;
use super::{Finding, Snapshot, Workload, webhook};
use crate::target::ObjectKind;

/// The parts of a pod's spec that Kubernetes itself leaves as the template has them.
const KEPT: [&str; 13] = [
    "affinity",
    "volumes",
    "containers",
    "initContainers",
    "dnsPolicy",
    "dnsConfig",
    "hostAliases",
    "hostNetwork",
    "nodeSelector",
    "runtimeClassName",
    "schedulerName",
    "schedulingGates",
    "securityContext",
];

pub(crate) fn add(finding: &mut Finding, snapshot: &Snapshot) {
    let Some(object) = finding.objects.first().filter(|_| finding.cause.may_come_with_a_change()) else {
        return;
    };
    let pod = snapshot.pods.named(&object.namespace, &object.name).filter(|_| object.kind == ObjectKind::Pod);
    let maker = match pod {
        Some(pod) => snapshot.workload(pod.owner()),
        None => snapshot.workloads.iter().find(|workload| workload.subject() == *object),
    };
    let Some(maker) = maker else { return };
    let revisions = match maker.kind {
        ObjectKind::StatefulSet | ObjectKind::DaemonSet => of_revisions(maker, pod, snapshot),
        _ => of_sets(maker, snapshot),
    };
    let Some(Revisions { template, earlier }) = revisions else { return };
    if let Some((name, earlier)) = earlier {
        let fields = difference::between(&fields(&earlier), &fields(&template));
        finding.changes.extend(
            (!fields.is_empty())
                .then(|| Change { summary: format!("Its template has changed since {name}"), fields }),
        );
    }
    if let Some((member, pod)) = pod.and_then(|pod| Some((pod, snapshot.pods.sample_of(pod)?))) {
        let fields = from_template(maker.kind, &template, &json!(pod.spec));
        if !fields.is_empty() {
            let editors = webhook::editors_of(member, snapshot);
            finding
                .changes
                .push(Change { summary: format!("The pod differs from its template{editors}"), fields });
        }
    }
}

struct Revisions {
    /// The pod spec of the revision at fault.
    template: Value,
    /// What to call an earlier revision, and its pod spec.
    earlier: Option<(String, Value)>,
}

fn name(revision: u64, works: bool) -> String {
    format!("revision {revision}, {}", if works { "which has ready pods" } else { "the one before" })
}

/// For a ReplicaSet or a Job.
fn of_sets(maker: &Workload, snapshot: &Snapshot) -> Option<Revisions> {
    let template = |it: &Workload| {
        let manifest =
            snapshot.related.object(it.kind.api(), &it.metadata.namespace, &it.metadata.name).found()?;
        manifest.pointer("/spec/template/spec").cloned()
    };
    let owner = maker.controller().and_then(|owner| snapshot.workload(owner));
    let mut older = owner.map(|owner| snapshot.workloads_of(owner)).unwrap_or_default();
    older.retain(|set| set.revision().is_some() && set.revision() < maker.revision());
    let works = |set: &Workload| snapshot.pods_of(set).iter().any(|pod| pod.is_active() && pod.is_ready);
    let best = older.into_iter().max_by_key(|set| (works(set), set.revision()));
    let earlier = best.and_then(|set| Some((name(set.revision()?, works(set)), template(set)?)));
    Some(Revisions { template: template(maker)?, earlier })
}

/// For a StatefulSet or a DaemonSet.
fn of_revisions(maker: &Workload, pod: Option<&PodState>, snapshot: &Snapshot) -> Option<Revisions> {
    let mut revisions: Vec<Value> =
        snapshot.related.list(CONTROLLER_REVISION, &maker.metadata.namespace, "")?;
    revisions.retain(|it| maker.metadata.uid == text(&it["metadata"]["ownerReferences"][0]["uid"]).into());
    let number = |revision: &Value| revision["revision"].as_u64().unwrap_or(0);
    // A StatefulSet's pod has its revision's name, and a DaemonSet's only the hash at its end.
    let made = |revision: &Value, pod: &PodState| {
        pod.metadata
            .labels
            .get(REVISION_LABEL)
            .is_some_and(|hash| text(&revision["metadata"]["name"]).ends_with(hash))
    };
    let own =
        revisions.iter().filter(|it| pod.is_none_or(|pod| made(it, pod))).max_by_key(|it| number(it))?;
    let pods = snapshot.pods_of(maker);
    let works = |revision: &Value| pods.iter().any(|pod| pod.is_ready && made(revision, pod));
    let best =
        revisions.iter().filter(|it| number(it) < number(own)).max_by_key(|it| (works(it), number(it)));
    let template = |revision: &Value| revision["data"]["spec"]["template"]["spec"].clone();
    Some(Revisions {
        template: template(own),
        earlier: best.map(|it| (name(number(it), works(it)), template(it))),
    })
}

/// Leaves out what controllers and the apiserver give every pod.
fn from_template(maker: ObjectKind, template: &Value, pod: &Value) -> Vec<String> {
    let of_maker = match maker {
        ObjectKind::DaemonSet => "nodeAffinity.required",
        ObjectKind::StatefulSet => "].persistentVolumeClaim",
        _ => "env[JOB_COMPLETION_INDEX]",
    };
    let given = ["[kube-api-access", "hostPort", "affinity.podA", of_maker];
    let kept = |spec| -> Fields {
        let is_kept = |path: &str| KEPT.contains(&path.split(['.', '[']).next().unwrap_or_default());
        let is_given = |path: &str| has_any(path, &given);
        fields(spec).into_iter().filter(|(path, _)| is_kept(path) && !is_given(path)).collect()
    };
    let (mut template, pod) = (kept(template), kept(pod));
    // A request that is not set is the limit.
    let limits = template.iter().filter(|(path, _)| path.contains(".resources.limits."));
    let requests: Vec<_> =
        limits.map(|(path, value)| (path.replace(".limits.", ".requests."), value.clone())).collect();
    for (path, value) in requests {
        template.entry(path).or_insert(value);
    }
    // A gate is there to be removed.
    template.retain(|path, _| !path.starts_with("schedulingGates") || pod.contains_key(path));
    difference::between(&template, &pod)
}
