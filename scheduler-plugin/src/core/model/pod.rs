//! Pods.

use jiff::Timestamp;
use podpath_kit::object::{Kind, Reference};
use serde::Deserialize;

use super::{
    Condition, Header, Identity, NodeRules, OwnerKind, PodVolumes, PreferredTerm, Requests, Shared, Spread,
    Term, Text, Toleration, wire,
};

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "wire::Pod")]
pub struct Pod {
    pub metadata: Header,
    pub identity: Shared<Identity>,
    pub spec: Shared<Spec>,
    pub generation: i64,
    pub created: Option<Timestamp>,
    pub started: Option<Timestamp>,
    pub node_name: Option<Text>,
    pub nominated_node: Option<Text>,
    pub gated: bool,
    pub running: bool,
    pub terminating: bool,
    /// It is terminating because a scheduler preempted it.
    pub preempted: bool,
    /// Its `PodScheduled` condition, while that is false.
    pub unscheduled: Option<Box<Condition>>,
}

impl Pod {
    pub fn reference(&self) -> Reference {
        self.metadata.reference(Kind::POD)
    }

    /// Whether the two weigh the same in every decision.
    pub fn is_like(&self, other: &Self) -> bool {
        self.identity == other.identity && self.spec == other.spec && self.terminating == other.terminating
    }
}

/// What a pod asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    pub scheduler_name: Text,
    pub priority: i32,
    pub may_preempt: bool,
    pub owner: Option<(OwnerKind, Text)>,
    pub requests: Requests,
    pub host_ports: Vec<HostPort>,
    /// One for each container, init containers included, with a tag.
    pub images: Vec<Text>,
    pub tolerations: Shared<Vec<Toleration>>,
    pub node_rules: Option<Shared<NodeRules>>,
    pub preferred_nodes: Vec<PreferredTerm>,
    pub terms: Vec<Term>,
    pub spread: Vec<Spread>,
    pub has_resource_claims: bool,
    pub volumes: PodVolumes,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Text,
    /// None for every address.
    pub address: Option<Text>,
}

impl HostPort {
    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}
