//! What a pod's spec and status say about its start.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use podpath_objects::names::PROMPT_READINESS_ANNOTATION;
use podpath_objects::object::{Kind, Meta, Reference, Version, deserialize_time};
use podpath_objects::protobuf::Shape::{Bool, List, Message, Number, Text, Time};
use podpath_objects::protobuf::{Fields, METADATA, POD_CONDITION, Shape};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use podpath_rules::containers::is_sidecar;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// kubelet writes a pod's start time and its first conditions together, but reads its clock for each.
const SAME_WRITE: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WirePod")]
pub(crate) struct Pod {
    pub reference: Reference,
    pub version: Version,
    /// The number in our annotation, which counts the writes that the pod has cost.
    pub mark: Option<u8>,
    pub family: Option<Family>,
    /// Whether one of its containers has ended, at any time.
    pub has_crashed: bool,
    pub state: State,
}

/// Hashes that a pod shares with its siblings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Family {
    pub workload: u64,
    pub revision: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    /// It is not to be prompted.
    Exempt,
    /// One of its containers does not run.
    NotRunning,
    /// All of its containers run, and it has never been ready.
    Running(Running),
    /// `took` is from the start of its last container, where the status still tells that.
    Ready { took: Option<Duration>, period: Duration },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Running {
    /// When the last container started, by the node's clock.
    pub started_at: Timestamp,
    /// How long after that the last `initialDelaySeconds` ends.
    pub delay: Duration,
    /// The longest `periodSeconds`.
    pub period: Duration,
    /// Whether every startup probe has passed. kubelet runs no readiness probe before.
    pub has_started: bool,
}

impl Watched for Pod {
    const KIND: Kind = Kind::POD;
    const PROTOBUF: Option<Fields> = Some(WIRE_POD);
    // Pods that have ended are watched too, since the annotation must come off them.
    const FIELD_SELECTOR: &'static str = "spec.nodeName!=";

    fn uid(&self) -> Uid {
        self.reference.uid
    }

    fn version(&self) -> Version {
        self.version
    }
}

/// Where protobuf has the fields of the types below. One that is missing here is never read.
const WIRE_POD: Fields = &[
    (1, "metadata", METADATA),
    (2, "spec", Message(&[(2, "containers", CONTAINERS), (20, "initContainers", CONTAINERS)])),
    (3, "status", STATUS),
];
const CONTAINERS: Shape =
    List(&Message(&[(1, "name", Text), (11, "readinessProbe", PROBE), (24, "restartPolicy", Text)]));
const PROBE: Shape = Message(&[
    (2, "initialDelaySeconds", Number),
    (4, "periodSeconds", Number),
    (5, "successThreshold", Number),
]);
const STATUS: Shape = Message(&[
    (1, "phase", Text),
    (2, "conditions", List(&POD_CONDITION)),
    (7, "startTime", Time),
    (8, "containerStatuses", CONTAINER_STATUSES),
    (10, "initContainerStatuses", CONTAINER_STATUSES),
]);
const CONTAINER_STATUSES: Shape = List(&Message(&[
    (1, "name", Text),
    (2, "state", STATE),
    (3, "lastState", STATE),
    (5, "restartCount", Number),
    (9, "started", Bool),
]));
const STATE: Shape =
    Message(&[(2, "running", Message(&[(1, "startedAt", Time)])), (3, "terminated", Message(&[]))]);

#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePod {
    metadata: Meta<WireAnnotations>,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
struct WireAnnotations {
    #[serde(rename = "podpath.dev/prompt-readiness")]
    choice: Option<String>,
    #[serde(rename = "podpath.dev/readiness-prompts")]
    mark: Option<String>,
    #[serde(rename = "kubernetes.io/config.mirror")]
    mirror: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    init_containers: Vec<WireContainer>,
    containers: Vec<WireContainer>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireContainer {
    name: String,
    restart_policy: String,
    readiness_probe: Option<WireProbe>,
}

/// The apiserver has filled in the defaults.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireProbe {
    initial_delay_seconds: u32,
    period_seconds: u32,
    success_threshold: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    phase: String,
    #[serde(deserialize_with = "deserialize_time")]
    start_time: Option<Timestamp>,
    conditions: Vec<WireCondition>,
    init_container_statuses: Vec<WireContainerStatus>,
    container_statuses: Vec<WireContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireCondition {
    r#type: String,
    status: String,
    #[serde(deserialize_with = "deserialize_time")]
    last_transition_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireContainerStatus {
    name: String,
    started: bool,
    restart_count: u32,
    state: WireContainerState,
    last_state: WireContainerState,
}

#[derive(Default, Deserialize)]
struct WireContainerState {
    running: Option<WireRunning>,
    terminated: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireRunning {
    #[serde(deserialize_with = "deserialize_time")]
    started_at: Option<Timestamp>,
}

impl From<WirePod> for Pod {
    fn from(pod: WirePod) -> Self {
        let metadata = &pod.metadata;
        Self {
            reference: metadata.reference(Kind::POD),
            version: metadata.resource_version,
            mark: metadata.annotations.mark.as_ref().map(|count| count.parse().unwrap_or(0)),
            family: pod.family(),
            has_crashed: pod.has_crashed(),
            state: pod.state(),
        }
    }
}

impl WirePod {
    /// The containers that must all be ready.
    fn containers(&self) -> impl Iterator<Item = &WireContainer> {
        let sidecars = self.spec.init_containers.iter().filter(|it| is_sidecar(&it.restart_policy));
        sidecars.chain(&self.spec.containers)
    }

    fn probes(&self) -> impl Iterator<Item = &WireProbe> {
        self.containers().filter_map(|container| container.readiness_probe.as_ref())
    }

    fn status_of(&self, container: &WireContainer) -> Option<&WireContainerStatus> {
        let mut statuses = self.status.container_statuses.iter().chain(&self.status.init_container_statuses);
        statuses.find(|status| status.name == container.name)
    }

    fn has_crashed(&self) -> bool {
        self.containers().filter_map(|it| self.status_of(it)).any(|status| {
            status.restart_count > 0 || status.state.terminated.or(status.last_state.terminated).is_some()
        })
    }

    fn is_exempt(&self) -> bool {
        let Meta { labels, annotations, deletion_timestamp, .. } = &self.metadata;
        let choices = [annotations.choice.as_deref(), labels.get(PROMPT_READINESS_ANNOTATION)];
        choices.contains(&Some("false"))
            || annotations.mirror.is_some()
            || deletion_timestamp.is_some()
            || matches!(&*self.status.phase, "Succeeded" | "Failed")
            // Several successes are meant to be a period apart.
            || self.probes().any(|probe| probe.success_threshold > 1)
            // kubelet syncs a pod no more than once a second.
            || self.probes().all(|probe| probe.period_seconds <= 1)
    }

    fn state(&self) -> State {
        if self.is_exempt() {
            return State::Exempt;
        }
        // Unlike `Ready`, this is kubelet's alone, and no readiness gate bears on it.
        let condition = self.status.conditions.iter().find(|it| it.r#type == "ContainersReady");
        let changed_at = condition.and_then(|it| it.last_transition_time);
        let Some(running) = self.running() else {
            return if self.was_ready_before(changed_at) { State::Exempt } else { State::NotRunning };
        };
        if condition.is_some_and(|it| it.status == "True") {
            let took =
                changed_at.filter(|_| !self.has_crashed()).map(|at| at.duration_since(running.started_at));
            return State::Ready { took: took.and_then(|it| it.try_into().ok()), period: running.period };
        }
        if self.was_ready_before(changed_at) { State::Exempt } else { State::Running(running) }
    }

    /// The condition of a pod that has never been ready is as old as the pod's start.
    fn was_ready_before(&self, changed_at: Option<Timestamp>) -> bool {
        changed_at
            .zip(self.status.start_time)
            .is_some_and(|(changed, start)| changed.duration_since(start) > SAME_WRITE)
    }

    fn running(&self) -> Option<Running> {
        let starts = self.containers().map(|container| {
            let status = self.status_of(container)?;
            Some((container, status.started, status.state.running.as_ref()?.started_at?))
        });
        let starts: Vec<_> = starts.collect::<Option<_>>()?;
        let last_start = starts.iter().map(|(_, _, started_at)| *started_at).max()?;
        let delays = starts.iter().filter_map(|(container, _, started_at)| {
            let delay = Duration::from_secs(container.readiness_probe.as_ref()?.initial_delay_seconds.into());
            delay.checked_sub(last_start.duration_since(*started_at).unsigned_abs())
        });
        Some(Running {
            started_at: last_start,
            delay: delays.max().unwrap_or_default(),
            period: Duration::from_secs(self.probes().map(|probe| probe.period_seconds).max()?.into()),
            has_started: starts.iter().all(|(_, has_started, _)| *has_started),
        })
    }

    fn family(&self) -> Option<Family> {
        let Meta { namespace, labels, .. } = &self.metadata;
        let owner = self.metadata.controller()?;
        // A Deployment's ReplicaSets differ in name only by this hash.
        let hash = labels.get("pod-template-hash").unwrap_or_default();
        let name = owner.name.strip_suffix(hash).unwrap_or(&owner.name);
        Some(Family {
            workload: hash_of((namespace, &owner.kind, name)),
            revision: hash_of((owner.uid, labels.get("controller-revision-hash"))),
        })
    }
}

fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use podpath_objects::json::merged;
    use podpath_objects::names::READINESS_PROMPTS_ANNOTATION;
    use serde_json::{Value, json};

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn container(name: &str, probe: Value) -> Value {
        json!({"name": name, "readinessProbe": merged(json!({"periodSeconds": 10, "successThreshold": 1}), probe)})
    }

    fn runs(name: &str, since: i64) -> Value {
        json!({"name": name, "started": true, "state": {"running": {"startedAt": at(since)}}})
    }

    fn containers_ready(status: &str, since: i64) -> Value {
        json!({"status": {"conditions": [{"type": "ContainersReady", "status": status, "lastTransitionTime": at(since)}]}})
    }

    fn pod(more: Value) -> Pod {
        let pod = json!({
            "spec": {"containers": [container("a", json!({}))]},
            "status": {"phase": "Running", "startTime": at(0), "containerStatuses": [runs("a", 5)]},
        });
        Pod::deserialize(merged(merged(pod, containers_ready("False", 0)), more)).unwrap()
    }

    #[test]
    fn only_a_pod_that_waits_for_its_first_probe_to_pass_is_prompted() {
        let period = Duration::from_secs(10);
        let usual = Running { started_at: at(5), delay: Duration::ZERO, period, has_started: true };
        let delayed = |seconds| State::Running(Running { delay: Duration::from_secs(seconds), ..usual });
        let probed = |probe: Value| json!({"spec": {"containers": [container("a", probe)]}});
        let status = |more: Value| json!({"status": {"containerStatuses": [merged(runs("a", 5), more)]}});
        let sidecar = |probe: Value| {
            json!({
                "spec": {"initContainers": [merged(container("s", probe), json!({"restartPolicy": "Always"}))]},
                "status": {"initContainerStatuses": [runs("s", 2)]},
            })
        };
        let opt_out = json!({PROMPT_READINESS_ANNOTATION: "false"});
        let crashed = status(json!({"state": {"running": null, "waiting": {}}}));
        #[rustfmt::skip]
        let cases = [
            ("the default probe", json!({}), State::Running(usual)),
            ("a delay", probed(json!({"initialDelaySeconds": 7})), delayed(7)),
            ("a sidecar's delay began earlier", sidecar(json!({"initialDelaySeconds": 7})), delayed(4)),
            ("an init container that has ended", json!({"spec": {"initContainers": [{"name": "i"}]}}), delayed(0)),
            ("a startup probe", status(json!({"started": false})), State::Running(Running { has_started: false, ..usual })),
            ("a crash", crashed.clone(), State::NotRunning),
            ("ready", containers_ready("True", 8), State::Ready { took: Some(Duration::from_secs(3)), period }),
            ("ready before", containers_ready("False", 60), State::Exempt),
            ("ready before its crash", merged(crashed, containers_ready("False", 60)), State::Exempt),
            ("no probe", json!({"spec": {"containers": [{"name": "a"}]}}), State::Exempt),
            ("a probe each second", probed(json!({"periodSeconds": 1})), State::Exempt),
            ("several successes", probed(json!({"successThreshold": 2})), State::Exempt),
            ("a sidecar's several successes", sidecar(json!({"successThreshold": 2})), State::Exempt),
            ("opted out", json!({"metadata": {"annotations": opt_out}}), State::Exempt),
            ("opted out by a label", json!({"metadata": {"labels": opt_out}}), State::Exempt),
            ("a static pod", json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "a"}}}), State::Exempt),
            ("being deleted", json!({"metadata": {"deletionTimestamp": at(9)}}), State::Exempt),
            ("ended", json!({"status": {"phase": "Failed"}}), State::Exempt),
        ];
        for (case, more, expected) in cases {
            assert_eq!(pod(more).state, expected, "{case}");
        }
    }

    #[test]
    fn any_text_in_the_annotation_is_a_mark() {
        let mark =
            |text: &str| pod(json!({"metadata": {"annotations": {READINESS_PROMPTS_ANNOTATION: text}}})).mark;
        assert_eq!([pod(json!({})).mark, mark("3"), mark("soon")], [None, Some(3), Some(0)]);
    }

    #[test]
    fn a_deployments_revisions_are_one_workload() {
        let family = |deployment: &str, hash: &str| {
            let name = format!("{deployment}-{hash}");
            let owner = json!({"kind": "ReplicaSet", "name": name, "uid": name, "controller": true});
            pod(json!({"metadata": {"labels": {"pod-template-hash": hash}, "ownerReferences": [owner]}}))
                .family
                .unwrap()
        };
        assert_eq!(family("web", "b").workload, family("web", "c").workload);
        assert_ne!(family("web", "b").revision, family("web", "c").revision);
        assert_ne!(family("web", "b").workload, family("shop", "b").workload);
    }
}
