//! A pod as the apiserver sends it: only the fields that scheduling reads.

use jiff::Timestamp;
use podpath_kit::labels::{Labels, Selector};
use podpath_kit::object::Meta;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::resources::Quantities;
use super::volume_source::Source;
use super::{Condition, NodeAffinity, SpreadSpec, Text, Toleration};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    pub metadata: Meta,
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
    pub scheduling_gates: Vec<IgnoredAny>,
    pub resource_claims: Vec<IgnoredAny>,
    pub tolerations: Vec<Toleration>,
    pub node_selector: Labels,
    pub affinity: Affinity,
    pub topology_spread_constraints: Vec<SpreadSpec>,
    pub volumes: Vec<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub name: String,
    pub resources: Requirements,
    pub image: String,
    pub ports: Vec<Port>,
    pub restart_policy: String,
}

impl Container {
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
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
    pub start_time: Option<Timestamp>,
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
