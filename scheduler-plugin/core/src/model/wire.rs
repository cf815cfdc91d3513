//! A pod as the apiserver sends it: only the fields that scheduling reads. Each must also be in [`pod_fields`](super::pod_fields).

use jiff::Timestamp;
use podpath_objects::labels::{Labels, Selector};
use podpath_objects::object::{Meta, deserialize_time};
use podpath_objects::quantity::Quantity;
use podpath_rules::containers::is_sidecar;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::annotations::Annotations;
use super::resources::Quantities;
use super::volume_source::Source;
use super::{Condition, Features, NodeAffinity, Resource, SpreadSpec, Text, Toleration};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    pub metadata: Meta<Annotations>,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub resources: Requirements,
    pub overhead: Quantities,
    pub scheduler_name: Text,
    pub node_name: Option<Text>,
    pub priority: i32,
    pub preemption_policy: String,
    pub restart_policy: String,
    pub active_deadline_seconds: Option<u32>,
    pub scheduling_gates: Vec<IgnoredAny>,
    pub resource_claims: Vec<ClaimName>,
    pub tolerations: Vec<Toleration>,
    pub node_selector: Labels,
    pub affinity: Affinity,
    pub topology_spread_constraints: Vec<SpreadSpec>,
    pub volumes: Vec<Source>,
    pub host_network: bool,
    pub host_users: Option<bool>,
    pub scheduling_group: Option<SchedulingGroup>,
    /// What Kubernetes 1.35 calls the group.
    pub workload_ref: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SchedulingGroup {
    pub pod_group_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ClaimName {
    pub name: Text,
    pub resource_claim_name: Option<Text>,
}

impl PodSpec {
    pub(super) fn features(&self) -> Features {
        let mut features = Features::NONE;
        for container in self.init_containers.iter().chain(&self.containers) {
            let mut rules = container.restart_policy_rules.iter();
            let restarts_all = rules.any(|rule| rule.action == "RestartAllContainers");
            features.add_if(restarts_all, Features::RESTART_ALL_CONTAINERS);
            let has_options =
                container.volume_mounts.iter().any(|mount| !mount.bind_mount_options.is_empty());
            features.add_if(has_options, Features::BIND_MOUNT_OPTIONS);
        }
        let has_own_users = self.host_users == Some(false);
        features.add_if(self.host_network && has_own_users, Features::HOST_NETWORK_IN_USER_NAMESPACE);
        features
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub name: String,
    pub resources: Requirements,
    pub image: String,
    pub ports: Vec<Port>,
    pub restart_policy: String,
    pub restart_policy_rules: Vec<RestartRule>,
    pub volume_mounts: Vec<Mount>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RestartRule {
    pub action: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Mount {
    pub bind_mount_options: Vec<IgnoredAny>,
}

impl Container {
    pub(super) fn is_sidecar(&self) -> bool {
        is_sidecar(&self.restart_policy)
    }

    pub(super) fn tagged_image(&self) -> Text {
        if self.image.rfind(':') > self.image.rfind('/') {
            self.image.as_str().into()
        } else {
            format!("{}:latest", self.image).as_str().into()
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Requirements {
    pub requests: Quantities,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Port {
    pub host_port: u16,
    #[serde(rename = "hostIP")]
    pub host_ip: Option<Text>,
    pub protocol: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Affinity {
    pub node_affinity: NodeAffinity,
    pub pod_affinity: PodAffinity,
    pub pod_anti_affinity: PodAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Vec<PodTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<WeightedPodTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WeightedPodTerm {
    pub weight: i32,
    pub pod_affinity_term: PodTerm,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodTerm {
    pub label_selector: Option<Selector>,
    pub namespaces: Vec<Text>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodStatus {
    pub container_statuses: Vec<ContainerStatus>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub conditions: Vec<Condition>,
    pub phase: String,
    pub nominated_node_name: Option<Text>,
    #[serde(deserialize_with = "deserialize_time")]
    pub start_time: Option<Timestamp>,
    pub resources: Option<Requirements>,
    pub allocated_resources: Quantities,
    pub resource_claim_statuses: Vec<ClaimName>,
    pub node_allocatable_resource_claim_statuses: Vec<ClaimedShare>,
}

impl PodStatus {
    pub(super) fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerStatus {
    pub name: String,
    pub resources: Option<Requirements>,
    pub allocated_resources: Quantities,
}

/// What a resource claim takes of its node's own CPU, memory and the like.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ClaimedShare {
    pub containers: Vec<IgnoredAny>,
    pub mapping: Vec<ClaimedAmount>,
    pub overhead: Vec<ClaimedAmount>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ClaimedAmount {
    pub name: Resource,
    #[serde(default, alias = "perPod")]
    pub quantity: Quantity,
    #[serde(default)]
    pub per_container: Quantity,
}
