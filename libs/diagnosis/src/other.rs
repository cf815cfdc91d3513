//! Any other kind, by its finalizers, its conditions and what it owns.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use podpath_objects::condition::Condition;
use podpath_objects::json::{items, text};
use podpath_objects::object::{Kind, OwnerReference};
use podpath_objects::text::{count, some_of};
use podpath_objects::uid::Uid;
use podpath_rules::queue::TO_END_THAT;
use serde::Deserialize;
use serde_json::Value;

use super::kinds::Resource;
use super::model::Metadata;
use super::pod_state::{Phase, PodState};
use super::request::Requests;
use super::words::roughly;
use super::{Cause, Finding, Health, Judgement, Snapshot, finalizer, pod, workload};
use crate::target::{AnyKind, Subject};

/// Conditions that hold while all is well, and those that hold when it is not.
const GOOD: [&str; 10] = [
    "Ready",
    "Available",
    "Healthy",
    "Synced",
    "Succeeded",
    "Reconciled",
    "Established",
    "Accepted",
    "Programmed",
    "ResolvedRefs",
];
const BAD: [&str; 6] = ["Failed", "Failure", "Error", "Degraded", "Stalled", "ReplicaFailure"];
/// An object that gives one of these as its reason is idle on purpose.
const AT_REST: [&str; 6] = ["Completed", "Suspended", "Paused", "Stopped", "Hibernated", "Cancelled"];
const GANG_LABEL: &str = "scheduling.x-k8s.io/pod-group";
/// Owners are followed this far, since they may form a circle.
const DEPTH: usize = 4;

pub(crate) struct Other {
    pub kind: AnyKind,
    pub metadata: Metadata,
    conditions: Vec<Condition>,
    phase: String,
    message: String,
    is_suspended: bool,
    /// Of a PodGroup.
    minimum: usize,
}

impl Other {
    /// Its spec and status may have any shape.
    pub(crate) fn new(kind: AnyKind, Resource { metadata, spec, status }: Resource<Value, Value>) -> Self {
        // A route of the Gateway API has conditions for each of its parents.
        let lists = items(&status["parents"]).chain([&status]).map(|holder| &holder["conditions"]);
        Self {
            kind,
            metadata,
            conditions: lists.flat_map(items).filter_map(|it| Condition::deserialize(it).ok()).collect(),
            phase: text(&status["phase"]).to_owned(),
            message: text(&status["message"]).to_owned(),
            is_suspended: spec["suspend"] == true || spec["paused"] == true,
            minimum: spec["minMember"].as_u64().unwrap_or(0) as usize,
        }
    }

    pub(crate) fn subject(&self) -> Subject {
        self.metadata.subject(self.kind)
    }

    fn is_gang(&self) -> bool {
        self.kind.0.name == "PodGroup" && self.kind.0.group() == "scheduling.x-k8s.io"
    }

    fn finding(&self, cause: Cause, what: &str) -> Finding {
        Finding::new(
            cause,
            self.subject(),
            format!("The {} {} {what}", self.kind.0.name, self.metadata.full_name()),
        )
    }

    fn failing(&self, snapshot: &Snapshot) -> Option<Health> {
        let is_failing = |it: &&Condition| {
            let sort = it.r#type.as_str();
            let is_bad =
                (GOOD.contains(&sort) && it.status == "False") || (BAD.contains(&sort) && it.holds());
            is_bad && !AT_REST.iter().any(|word| it.reason.contains(word))
        };
        let (what, evidence, since) = match self.conditions.iter().find(is_failing) {
            _ if self.is_suspended => return None,
            Some(it) => {
                let since = it.last_transition_time.as_ref().and_then(|time| time.parse::<Timestamp>().ok());
                (
                    format!("has the condition {}={}", it.r#type, it.status),
                    format!("{}: {}", it.reason, it.message),
                    since,
                )
            }
            None if ["Failed", "Error", "Degraded", "Lost"].contains(&self.phase.as_str()) => {
                (format!("is in the phase {}", self.phase), self.message.clone(), None)
            }
            None => return None,
        };
        if !snapshot.is_overdue(since.or(self.metadata.creation_timestamp)) {
            return Some(Health::Waiting(format!("it {what}")));
        }
        let finding = self
            .finding(Cause::ConditionFailing, &what)
            .evidence(evidence.trim_matches([':', ' ']))
            .inspect("Read its controller's log, and:", &["describe", &self.subject().to_string()]);
        Some(finding.into())
    }
}

/// Unless it `is_chosen`, an object is judged only by itself, and is left out while it is well.
pub(crate) fn judge(object: &Other, is_chosen: bool, requests: &Requests) -> Option<Judgement> {
    let snapshot = requests.snapshot;
    let metadata = &object.metadata;
    let judgement = match object.kind.0 {
        Kind::NAMESPACE if metadata.deletion_timestamp.is_some() => {
            terminating_namespace(object, snapshot).into()
        }
        Kind::PERSISTENT_VOLUME_CLAIM => claim(object, snapshot).into(),
        _ if let Some(ending) = finalizer::health(object.kind, metadata, snapshot) => ending.into(),
        _ if object.is_gang() => return Some(gang(object, snapshot).into()),
        _ if is_chosen => with_what_it_owns(object, requests),
        _ => object.failing(snapshot).filter(|_| !is_told_by_its_owner(object, snapshot))?.into(),
    };
    let Judgement { health, .. } = &judgement;
    (is_chosen || !matches!(health, Health::Healthy(_))).then_some(judgement)
}

/// An owner with conditions of its own says whether this object matters. An old revision or attempt does not.
fn is_told_by_its_owner(object: &Other, snapshot: &Snapshot) -> bool {
    let owner = object.metadata.controller();
    owner.is_some()
        && snapshot.others.iter().any(|it| Some(it.metadata.uid) == owner && !it.conditions.is_empty())
}

fn with_what_it_owns(object: &Other, requests: &Requests) -> Judgement {
    let snapshot = requests.snapshot;
    let mut owners = vec![object.metadata.uid];
    let is_owned =
        |references: &[OwnerReference], owners: &[Uid]| references.iter().any(|it| owners.contains(&it.uid));
    for _ in 0..DEPTH {
        let between = snapshot.others.iter().map(|it| &it.metadata);
        let between =
            between.filter(|it| is_owned(&it.owner_references, &owners) && !owners.contains(&it.uid));
        owners.extend(between.map(|it| it.uid).collect::<Vec<_>>());
    }
    let workloads = snapshot.workloads.iter().filter(|it| is_owned(&it.metadata.owner_references, &owners));
    let mut parts: Vec<_> = workloads.map(|it| workload::judge(it, requests)).collect();
    for member in snapshot.pods.all().iter().filter(|it| is_owned(&it.metadata.owner_references, &owners)) {
        parts.push(pod::health(member, snapshot).with(requests.concerns(&[member], false)));
    }
    let detail = match parts.len() {
        0 => "none of its conditions tells of a fault, and it owns no pods".to_owned(),
        _ => "neither its conditions nor its pods tell of a fault".to_owned(),
    };
    let (healths, concerns): (Vec<_>, Vec<_>) = parts.into_iter().map(|it| (it.health, it.concerns)).unzip();
    let worst = Health::worst(healths.into_iter().chain(object.failing(snapshot)));
    worst.unwrap_or(Health::Healthy(detail)).with(concerns.into_iter().flatten())
}

fn terminating_namespace(namespace: &Other, snapshot: &Snapshot) -> Health {
    let metadata = &namespace.metadata;
    if !snapshot.is_overdue(metadata.deletion_timestamp) {
        return Health::Waiting("it is being deleted".to_owned());
    }
    let obstacles: Vec<_> = namespace.conditions.iter().filter(|it| it.holds()).collect();
    if let (Some(health), []) = (finalizer::health(namespace.kind, metadata, snapshot), &obstacles[..])
        && !metadata.finalizers.is_empty()
    {
        return health;
    }
    let waited = roughly(snapshot.since(metadata.deletion_timestamp));
    let mut finding = namespace.finding(Cause::Finalizer, "cannot finish its deletion");
    obstacles.iter().for_each(|condition| finding.add_evidence(&condition.message));
    finding.add_evidence(&format!("It was deleted {waited} ago."));
    let finding = if obstacles.iter().any(|it| it.r#type == "NamespaceDeletionDiscoveryFailure") {
        finding.inspect_cluster(
            "Bring back the API that is not available, or remove its APIService:",
            &["get", "apiservices"],
        )
    } else {
        finding.advice("It goes once the objects in it have gone.")
    };
    let inside = snapshot.others.iter().filter(|it| it.metadata.namespace == metadata.name);
    let held = inside.filter_map(|it| finalizer::health(it.kind, &it.metadata, snapshot));
    let pods = snapshot.pods.within(&metadata.name).map(|member| pod::health(member, snapshot));
    Health::worst(held.chain(pods).chain([finding.clone().into()])).unwrap_or(finding.into())
}

fn claim(claim: &Other, snapshot: &Snapshot) -> Health {
    let Metadata { namespace, name, uid, .. } = &claim.metadata;
    if claim.phase == "Bound" && claim.metadata.deletion_timestamp.is_none() {
        return Health::healthy("bound");
    }
    let names_it = |pod: &Pod| {
        let volumes = pod.spec.iter().flat_map(|spec| &spec.volumes).flatten();
        volumes.flat_map(|volume| &volume.persistent_volume_claim).any(|it| it.claim_name == *name)
    };
    // A StatefulSet's pods each have their own claims, whose names end with the pod's.
    let uses_it = |pod: &&PodState| match pod.metadata.controller() {
        Some(owner)
            if &*owner.kind == "StatefulSet" && name.ends_with(&format!("-{}", pod.metadata.name)) =>
        {
            true
        }
        _ => {
            claim.metadata.controller() == Some(pod.metadata.uid)
                || snapshot.pods.sample_of(pod).is_some_and(names_it)
        }
    };
    let users: Vec<_> = snapshot.pods.within(namespace).filter(uses_it).collect();
    if let Some(mut health) = finalizer::health(claim.kind, &claim.metadata, snapshot) {
        let names: Vec<_> = users.iter().map(|pod| &pod.metadata.name).collect();
        if let (Health::Broken(findings), false) = (&mut health, names.is_empty()) {
            findings
                .iter_mut()
                .for_each(|it| it.add_evidence(&format!("It is used by {}.", some_of(&names, 4))));
        }
        return health;
    }
    if !users.is_empty() {
        let mut findings: Vec<_> =
            users.iter().flat_map(|it| pod::health(it, snapshot).findings().to_vec()).collect();
        findings.retain(|finding| finding.cause.is_of_a_claim());
        return if findings.is_empty() {
            Health::healthy("it waits for its pod")
        } else {
            Health::Broken(findings)
        };
    }
    let is_overdue = snapshot.is_overdue(claim.metadata.creation_timestamp);
    let told = snapshot
        .related
        .events(namespace, *uid)
        .last()
        .filter(|it| is_overdue && !it.reason.starts_with("WaitFor"));
    match told {
        Some(event) => {
            let summary = format!("No volume is bound to the claim {namespace}/{name}");
            Finding::new(Cause::NoVolume, claim.subject(), summary)
                .evidence(format!("{}: {}", event.reason, event.message))
                .inspect("Check its class, and the volumes that are free:", &["describe", "pvc", name])
                .into()
        }
        None => claim.failing(snapshot).unwrap_or_else(|| Health::healthy("no pod uses it")),
    }
}

fn gang(group: &Other, snapshot: &Snapshot) -> Health {
    let Metadata { namespace, name, .. } = &group.metadata;
    let members = snapshot.pods.with(namespace, &[(GANG_LABEL, name.as_str())].into_iter().collect());
    let active: Vec<_> = members.iter().filter(|pod| pod.is_active()).collect();
    let there = active.len() + members.iter().filter(|pod| pod.phase == Phase::Succeeded).count();
    if active.is_empty() {
        return group.failing(snapshot).unwrap_or_else(|| Health::healthy("it has no members at the moment"));
    }
    let is_stuck = group.message.contains(TO_END_THAT);
    if there < group.minimum && !is_stuck && active.iter().any(|pod| pod.node.is_empty()) {
        let what =
            format!("has {there} of the {} that it needs, so none is placed", count(group.minimum, "pod"));
        if !snapshot.is_overdue(active.iter().filter_map(|pod| pod.metadata.creation_timestamp).max()) {
            return Health::Waiting(format!("it {what}"));
        }
        let mut finding = group.finding(Cause::GangIncomplete, &what).evidence(&group.message);
        finding.pods = group.minimum;
        return finding.advice("Have its workload make that many pods at once, or lower minMember.").into();
    }
    let worst = Health::worst(active.iter().map(|member| pod::health(member, snapshot)));
    worst.unwrap_or_else(|| Health::Healthy(format!("{} running", count(active.len(), "member"))))
}
