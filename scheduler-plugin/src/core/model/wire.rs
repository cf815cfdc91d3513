//! A pod as the apiserver sends it, and how that becomes a [`super::Pod`].

use jiff::Timestamp;
use podpath_kit::labels::{Labels, Selector};
use podpath_kit::object::{Meta, OwnerReference};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::resources::Quantities;
use super::volume_source::Source;
use super::{
    Condition, Header, HostPort, Identity, NodeAffinity, NodeRules, OwnerKind, PodSelector, PodVolumes,
    Requests, Role, Shared, Spec, SpreadSpec, Term, Text, Toleration,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    metadata: Meta,
    spec: PodSpec,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub resources: Requirements,
    pub overhead: Quantities,
    scheduler_name: Text,
    node_name: Option<Text>,
    priority: i32,
    preemption_policy: String,
    scheduling_gates: Vec<IgnoredAny>,
    resource_claims: Vec<IgnoredAny>,
    tolerations: Vec<Toleration>,
    node_selector: Labels,
    affinity: Affinity,
    topology_spread_constraints: Vec<SpreadSpec>,
    volumes: Vec<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub name: String,
    pub resources: Requirements,
    image: String,
    ports: Vec<Port>,
    restart_policy: String,
}

impl Container {
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    fn tagged_image(&self) -> Text {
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
struct Port {
    host_port: u16,
    #[serde(rename = "hostIP")]
    host_ip: Option<Text>,
    protocol: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
    pod_affinity: PodAffinity,
    pod_anti_affinity: PodAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<PodTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<WeightedPodTerm>,
}

impl PodAffinity {
    fn into_terms(self, required: Role, sign: i32, namespace: &Text) -> impl Iterator<Item = Term> {
        let weighted = move |term: WeightedPodTerm| {
            (Role::Prefer(term.weight.saturating_mul(sign)), term.pod_affinity_term)
        };
        let terms = self.required.into_iter().map(move |term| (required, term));
        terms.chain(self.preferred.into_iter().map(weighted)).map(|(role, term)| {
            let PodTerm { label_selector, mut namespaces, namespace_selector, topology_key } = term;
            if namespaces.is_empty() && namespace_selector.is_none() {
                namespaces.push(namespace.clone());
            }
            let pods =
                PodSelector { namespaces, namespace_labels: namespace_selector, labels: label_selector };
            Term { role, pods: Shared::new(pods), topology_key }
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WeightedPodTerm {
    weight: i32,
    pod_affinity_term: PodTerm,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodTerm {
    label_selector: Option<Selector>,
    namespaces: Vec<Text>,
    namespace_selector: Option<Selector>,
    topology_key: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodStatus {
    pub container_statuses: Vec<ContainerStatus>,
    pub init_container_statuses: Vec<ContainerStatus>,
    conditions: Vec<Condition>,
    phase: String,
    nominated_node_name: Option<Text>,
    start_time: Option<Timestamp>,
}

impl PodStatus {
    pub fn condition(&self, name: &str) -> Option<&Condition> {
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

impl From<Pod> for super::Pod {
    fn from(Pod { metadata, mut spec, status }: Pod) -> Self {
        let owner = metadata.controller().and_then(spreading_owner);
        let header = Header::of(&metadata);
        let identity = Shared::new(Identity { namespace: header.namespace.clone(), labels: metadata.labels });
        let terminating = metadata.deletion_timestamp.is_some();
        let by_scheduler =
            |target: &Condition| target.status == "True" && target.reason == "PreemptionByScheduler";
        let scheduled = status.condition("PodScheduled");
        Self {
            metadata: header,
            generation: metadata.generation,
            created: metadata.creation_timestamp,
            started: status.start_time,
            node_name: spec.node_name.take().filter(|name| !name.is_empty()),
            nominated_node: status.nominated_node_name.clone().filter(|name| !name.is_empty()),
            running: status.phase == "Running",
            gated: !spec.scheduling_gates.is_empty(),
            terminating,
            preempted: terminating && status.condition("DisruptionTarget").is_some_and(by_scheduler),
            unscheduled: scheduled.filter(|condition| condition.status == "False").cloned().map(Box::new),
            spec: Shared::new(spec.digest(&metadata.name, &status, &identity, owner)),
            identity,
        }
    }
}

fn spreading_owner(owner: &OwnerReference) -> Option<(OwnerKind, Text)> {
    let kind = match (&*owner.api_version, &*owner.kind) {
        ("apps/v1", "ReplicaSet") => OwnerKind::ReplicaSet,
        ("apps/v1", "StatefulSet") => OwnerKind::StatefulSet,
        ("v1", "ReplicationController") => OwnerKind::ReplicationController,
        _ => return None,
    };
    Some((kind, (*owner.name).into()))
}

impl PodSpec {
    fn digest(
        self,
        name: &str,
        status: &PodStatus,
        identity: &Identity,
        owner: Option<(OwnerKind, Text)>,
    ) -> Spec {
        let (requests, host_ports) = (Requests::of(&self, status), self.host_ports());
        let Affinity { node_affinity, pod_affinity, pod_anti_affinity } = self.affinity;
        let node_rules = NodeRules { labels: self.node_selector, affinity: node_affinity.required };
        let attracting = pod_affinity.into_terms(Role::Attract, 1, &identity.namespace);
        let spread = self.topology_spread_constraints.iter();
        Spec {
            scheduler_name: self.scheduler_name,
            priority: self.priority,
            may_preempt: self.preemption_policy != "Never",
            owner,
            requests,
            host_ports,
            images: self
                .init_containers
                .iter()
                .chain(&self.containers)
                .map(Container::tagged_image)
                .collect(),
            tolerations: Shared::new(self.tolerations),
            node_rules: (node_rules != NodeRules::default()).then(|| Shared::new(node_rules)),
            preferred_nodes: node_affinity.preferred,
            terms: attracting
                .chain(pod_anti_affinity.into_terms(Role::Repel, -1, &identity.namespace))
                .collect(),
            spread: spread.map(|constraint| constraint.over(constraint.selector(identity))).collect(),
            has_resource_claims: !self.resource_claims.is_empty(),
            volumes: PodVolumes::of(name, &self.volumes),
        }
    }

    fn host_ports(&self) -> Vec<HostPort> {
        let lasting = self.init_containers.iter().filter(|init| init.is_sidecar()).chain(&self.containers);
        let ports = lasting.flat_map(|container| &container.ports).filter(|port| port.host_port > 0);
        let read = |port: &Port| HostPort {
            port: port.host_port,
            protocol: port.protocol.clone().unwrap_or_else(|| "TCP".into()),
            address: port.host_ip.clone().filter(|address| !matches!(&**address, "" | "0.0.0.0")),
        };
        ports.map(read).collect()
    }
}
