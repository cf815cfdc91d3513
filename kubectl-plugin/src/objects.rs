//! What `trace` and `doctor` read of each kind of object.

use std::collections::BTreeMap;

use jiff::Timestamp;
use podpath_kit::labels::Selector;
use podpath_kit::object::Meta;
use podpath_kit::uid::Uid;
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
    pub last_update_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == name)
    }

    pub fn holding(&self, name: &str) -> Option<&Condition> {
        self.get(name).filter(|condition| condition.status == "True")
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Meta,
    pub status: NodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub conditions: Conditions,
}

/// A Deployment or a ReplicaSet.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub metadata: Meta<BTreeMap<String, String>>,
    pub spec: WorkloadSpec,
    pub status: WorkloadStatus,
}

impl Workload {
    pub fn revision(&self) -> Option<u64> {
        self.metadata.annotations.get("deployment.kubernetes.io/revision")?.parse().ok()
    }

    /// Whether a rollback has brought this ReplicaSet back.
    pub fn was_reused(&self) -> bool {
        self.metadata.annotations.contains_key("deployment.kubernetes.io/revision-history")
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct WorkloadSpec {
    pub replicas: usize,
    pub paused: bool,
    pub selector: Selector,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
    pub observed_generation: i64,
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Meta,
    pub spec: PodSpec,
    pub status: PodStatus,
}

impl Pod {
    pub fn is_ready(&self) -> bool {
        self.status.conditions.holding("Ready").is_some()
    }

    /// Ready, or past the need to be.
    pub fn has_arrived(&self) -> bool {
        self.is_ready() || self.status.phase == "Succeeded"
    }

    /// In the order in which kubelet starts them.
    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        self.spec.init_containers.iter().chain(&self.spec.containers)
    }

    pub fn statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    /// Whether the container must end before the next begins.
    pub fn waits_for_end_of(&self, name: &str) -> bool {
        self.spec.init_containers.iter().any(|init| init.name == name && init.restart_policy != "Always")
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: String,
    pub scheduler_name: String,
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
    pub readiness_gates: Vec<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub restart_policy: String,
    pub readiness_probe: Option<IgnoredAny>,
    pub startup_probe: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    pub message: String,
    pub conditions: Conditions,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub ready: bool,
    pub restart_count: u32,
    pub state: State,
    pub last_state: State,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct State {
    pub waiting: Option<Phase>,
    pub running: Option<Phase>,
    pub terminated: Option<Phase>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Phase {
    pub reason: String,
    pub message: String,
    pub exit_code: i32,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl Phase {
    pub fn failure(&self) -> Option<String> {
        (self.exit_code != 0).then(|| format!("exit code {} ({})", self.exit_code, self.reason))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    pub metadata: Meta,
    pub involved_object: Involved,
    pub r#type: String,
    pub reason: String,
    pub message: String,
    pub first_timestamp: Option<Timestamp>,
    /// To the microsecond, but only some components set it.
    pub event_time: Option<Timestamp>,
}

impl Event {
    pub fn is_about(&self, container: &str) -> bool {
        self.involved_object.field_path.ends_with(&format!("{{{container}}}"))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Involved {
    pub uid: Uid,
    pub field_path: String,
}
