//! What the checker reads of each object.

use std::collections::BTreeMap;

use podpath_objects::json::items;
use serde::Deserialize;
use serde_json::Value;

pub const NAMESPACE: &str = "soak";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub name: String,
    pub uid: String,
    pub generation: u64,
    pub labels: BTreeMap<String, String>,
    pub deletion_timestamp: Option<String>,
    pub owner_references: Vec<Metadata>,
    pub finalizers: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Claim {
    pub metadata: Metadata,
    status: Value,
}

impl Claim {
    /// Each by its pool and name.
    pub(super) fn devices(&self) -> impl Iterator<Item = (&Value, &Value)> {
        items(&self.status["allocation"]["devices"]["results"])
            .map(|result| (&result["pool"], &result["device"]))
    }

    pub(super) fn is_reserved_for(&self, pod: &Pod) -> bool {
        items(&self.status["reservedFor"]).any(|consumer| consumer["uid"] == pod.metadata.uid)
    }
}

/// A Deployment or a ReplicaSet.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Workload {
    pub metadata: Metadata,
    pub spec: WorkloadSpec,
    pub status: WorkloadStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct WorkloadSpec {
    pub replicas: usize,
    strategy: Value,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WorkloadStatus {
    pub observed_generation: u64,
    pub replicas: usize,
    pub updated_replicas: usize,
    pub available_replicas: usize,
}

impl Workload {
    /// `maxSurge` or `maxUnavailable`, which the soak gives as numbers.
    pub(super) fn bound(&self, name: &str) -> usize {
        self.spec.strategy["rollingUpdate"][name].as_u64().unwrap_or(0) as usize
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub node_name: String,
    pub scheduler_name: String,
    pub resource_claims: Vec<Value>,
    containers: Vec<Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodStatus {
    phase: String,
    #[serde(rename = "podIP")]
    pub address: String,
    conditions: Vec<Value>,
    container_statuses: Vec<Value>,
}

impl Pod {
    pub(super) fn app(&self) -> &str {
        self.metadata.labels.get("app").map_or("", String::as_str)
    }

    pub(super) fn owner(&self) -> &str {
        self.metadata.owner_references.first().map_or("", |owner| &owner.name)
    }

    pub(super) fn has_ended(&self) -> bool {
        ["Succeeded", "Failed"].contains(&&*self.status.phase)
    }

    pub(super) fn is_active(&self) -> bool {
        self.metadata.deletion_timestamp.is_none() && !self.has_ended()
    }

    pub(super) fn is_ready(&self) -> bool {
        self.is_active()
            && self.status.conditions.iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
    }

    /// Whether it must not share its node with another such pod.
    pub(super) fn is_shy(&self) -> bool {
        self.metadata.labels.get("shy").is_some_and(|value| value == "true")
    }

    /// The conflict that it gives way in has been noted already.
    pub(super) fn has_given_way(&self) -> bool {
        self.status
            .conditions
            .iter()
            .any(|it| it["type"] == "DisruptionTarget" && it["reason"] == "PreemptionByScheduler")
    }

    pub(super) fn is_privileged(&self) -> bool {
        self.spec.containers.iter().any(|container| container["securityContext"]["privileged"] == true)
    }

    pub(super) fn millicores(&self) -> u64 {
        self.spec
            .containers
            .iter()
            .map(|container| millicores(&container["resources"]["requests"]["cpu"]))
            .sum()
    }

    /// The ID of its container, while that runs.
    pub(super) fn running(&self) -> Option<&Value> {
        self.status
            .container_statuses
            .first()
            .filter(|it| it["state"]["running"].is_object())
            .map(|it| &it["containerID"])
    }
}

pub(super) fn millicores(amount: &Value) -> u64 {
    let text = amount.as_str().unwrap_or_default();
    text.strip_suffix('m')
        .map_or_else(|| text.parse().map(|cores: u64| cores * 1000), str::parse)
        .unwrap_or(0)
}
