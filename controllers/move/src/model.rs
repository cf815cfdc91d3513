//! What a move reads of each object.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use podpath_objects::condition::Condition;
use podpath_objects::labels::Labels;
use podpath_objects::moving::{HASH_LABEL, Moving};
use podpath_objects::names::{MOVE, MOVE_NOW_ANNOTATION};
use podpath_objects::object::{Kind, Meta, Version, is_name};
use podpath_objects::protobuf::{Fields, METADATA};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use podpath_rules::moves::{NoOverlap, Strategy, surge};
use serde::Deserialize;
use serde_json::{Map, Value};

pub(crate) type Metadata = Meta<Labels>;

/// kubelet's reasons for a container that it has tried to start, and could not.
const FAULTS: [&str; 8] = [
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
];
/// What cluster-autoscaler and Karpenter put on a node in place of a cordon.
const DRAIN_TAINTS: [&str; 2] = ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"];

pub(crate) fn asks_to_move(metadata: &Metadata) -> bool {
    metadata.annotations.get(MOVE_NOW_ANNOTATION).is_some_and(|value| value != "false")
}

/// A pod in the watch, which is not kept.
#[derive(Deserialize)]
pub(crate) struct Sighting {
    pub metadata: Metadata,
}

impl Sighting {
    pub(crate) fn needs_a_look(&self) -> bool {
        let pod = &self.metadata;
        pod.deletion_timestamp.is_none() && (asks_to_move(pod) || Moving::of(pod).is_some())
    }

    /// By the name of its ReplicaSet. Empty if that names no Deployment.
    pub(crate) fn deployment(&self) -> Box<str> {
        let pod = &self.metadata;
        let by_name = || {
            let set = pod.controller().filter(|owner| *owner.kind == *Kind::REPLICA_SET.name)?;
            let name = set.name.strip_suffix(pod.labels.get(HASH_LABEL)?)?.strip_suffix('-')?;
            is_name(name).then(|| name.into())
        };
        Moving::of(pod).map(|moving| moving.deployment).or_else(by_name).unwrap_or_default()
    }
}

impl Watched for Sighting {
    const KIND: Kind = Kind::POD;
    const PROTOBUF: Option<Fields> = Some(&[(1, "metadata", METADATA)]);

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    status: PodStatus,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodSpec {
    pub node_name: String,
    pub volumes: Vec<Map<String, Value>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: String,
    conditions: Vec<Condition>,
    nominated_node_name: String,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: String,
    state: Value,
}

impl Pod {
    pub(crate) fn is_active(&self) -> bool {
        self.metadata.deletion_timestamp.is_none() && !matches!(&*self.status.phase, "Succeeded" | "Failed")
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.is_active() && self.condition("Ready").is_some_and(Condition::holds)
    }

    pub(crate) fn is_available(&self, min_ready: SignedDuration, now: Timestamp) -> bool {
        let since = || self.condition("Ready")?.last_transition_time.as_ref()?.parse::<Timestamp>().ok();
        self.is_ready()
            && (min_ready.is_zero() || since().is_some_and(|since| now.duration_since(since) >= min_ready))
    }

    pub(crate) fn is_controlled_by(&self, owner: Uid) -> bool {
        self.metadata.controller().is_some_and(|controller| controller.uid == owner)
    }

    /// What keeps it from starting, if the scheduler or kubelet has tried and failed.
    pub(crate) fn fault(&self) -> Option<String> {
        let (name, status) = (&self.metadata.name, &self.status);
        let unschedulable =
            self.condition("PodScheduled").filter(|it| !it.holds() && it.reason == "Unschedulable");
        if let Some(condition) = unschedulable.filter(|_| status.nominated_node_name.is_empty()) {
            return Some(format!("pod {name} fits no node ({})", condition.message.trim_end_matches('.')));
        }
        status.init_container_statuses.iter().chain(&status.container_statuses).find_map(|container| {
            let reason = container.state["waiting"]["reason"].as_str().filter(|it| FAULTS.contains(it))?;
            Some(format!("container {} of pod {name} is in {reason}", container.name))
        })
    }

    fn condition(&self, name: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Deployment {
    pub metadata: Metadata,
    pub spec: DeploymentSpec,
    status: WorkloadStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DeploymentSpec {
    pub replicas: u32,
    pub selector: LabelSelector,
    pub paused: bool,
    pub min_ready_seconds: u32,
    pub progress_deadline_seconds: u32,
    strategy: Strategy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadStatus {
    observed_generation: i64,
    conditions: Vec<Condition>,
}

impl Deployment {
    pub(crate) fn surge(&self) -> Result<u64, NoOverlap> {
        let setting = self.metadata.annotations.get(MOVE).or(self.metadata.labels.get(MOVE));
        surge(&self.spec.strategy, self.spec.replicas, setting)
    }

    pub(crate) fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.metadata.generation
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ReplicaSet {
    pub metadata: Meta,
    pub spec: ReplicaSetSpec,
    status: WorkloadStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ReplicaSetSpec {
    pub replicas: u32,
    pub template: Template,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Template {
    pub metadata: Metadata,
}

impl ReplicaSet {
    /// Why the apiserver refuses its next pod, as over a quota.
    pub(crate) fn refusal(&self) -> Option<String> {
        let mut failures =
            self.status.conditions.iter().filter(|it| it.r#type == "ReplicaFailure" && it.holds());
        let failure = failures.find(|it| it.reason == "FailedCreate")?;
        Some(format!("replica set {} cannot create a pod ({})", self.metadata.name, failure.message))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Node {
    spec: NodeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    unschedulable: bool,
    taints: Vec<Value>,
}

impl Node {
    pub(crate) fn is_cordoned(&self) -> bool {
        let is_for_a_drain = |taint: &Value| DRAIN_TAINTS.iter().any(|key| taint["key"] == *key);
        self.spec.unschedulable || self.spec.taints.iter().any(is_for_a_drain)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Service {
    pub metadata: Meta,
    pub spec: ServiceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ServiceSpec {
    r#type: String,
    pub selector: Labels,
}

impl Service {
    pub(crate) fn selects(&self, labels: &Labels) -> bool {
        let ServiceSpec { r#type, selector } = &self.spec;
        r#type != "ExternalName" && !selector.is_empty() && labels.contains_all(selector)
    }
}
