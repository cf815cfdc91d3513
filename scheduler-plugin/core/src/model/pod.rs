//! Pods.

use jiff::Timestamp;
use podpath_objects::object::{Kind, Reference};
use serde::Deserialize;

use super::{
    Condition, ExtendedRequest, Features, Header, Identity, Key, Membership, NodeRules, OwnerKind, PodClaim,
    PodVolumes, PreferredTerm, Requests, Shared, Spread, Term, Text, Toleration, Unsupported, wire,
};

/// A Pod, pending or placed.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "wire::Pod")]
pub struct Pod {
    /// Which object this is, and which version of it.
    pub metadata: Header,
    /// What selectors see of it.
    pub identity: Shared<Identity>,
    /// What it asks for.
    pub spec: Shared<Spec>,
    /// The gang that it is in.
    pub membership: Option<Shared<Membership>>,
    /// `metadata.generation`.
    pub generation: i64,
    /// `metadata.creationTimestamp`.
    pub created: Option<Timestamp>,
    /// `status.startTime`.
    pub started: Option<Timestamp>,
    /// The node that it is bound to.
    pub node_name: Option<Text>,
    /// The node where room is being made for it.
    pub nominated_node: Option<Text>,
    /// It has scheduling gates.
    pub gated: bool,
    /// Its phase is `Running`.
    pub running: bool,
    /// It is being deleted.
    pub terminating: bool,
    pub disruption: Disruption,
    /// When it was bound, in seconds since 1970 by the apiserver's clock.
    pub bound_second: Option<u32>,
    /// Its `PodScheduled` condition, while that is false.
    pub unscheduled: Option<Box<Condition>>,
}

/// A pod's `DisruptionTarget` condition.
#[derive(Clone, Debug, PartialEq)]
pub enum Disruption {
    None,
    /// kube-controller-manager has reset it, since the pod was not deleted in time.
    Lapsed,
    /// By the scheduler of this name.
    Preempted(Text),
}

impl Pod {
    /// When it was made, in seconds since 1970 by the apiserver's clock.
    pub fn created_second(&self) -> i64 {
        self.created.map_or(0, Timestamp::as_second)
    }

    /// Names the pod, for a request or an Event.
    pub fn reference(&self) -> Reference {
        self.metadata.reference(Kind::POD)
    }

    /// Whether it has a resource claim, or requests an extended resource.
    #[inline]
    pub fn may_use_devices(&self) -> bool {
        !self.spec.resource_claims.is_empty() || !self.spec.extended_requests.is_empty()
    }

    /// The resource claims that it names.
    pub fn claim_keys(&self) -> impl Iterator<Item = Key> {
        let names = self.spec.resource_claims.iter().filter_map(PodClaim::claim_name);
        names.map(|name| (self.metadata.namespace.clone(), name.clone()))
    }

    /// Whether it gives its room back in time, with nobody's doing.
    pub fn will_end(&self) -> bool {
        self.terminating || self.spec.runs_to_completion || self.spec.active_deadline_seconds.is_some()
    }

    /// As a scheduler would first see it.
    pub fn unbound(&self) -> Self {
        Self { node_name: None, ..self.clone() }
    }

    pub fn is_in_gang_with(&self, other: &Self) -> bool {
        self.membership.is_some() && self.group() == other.group()
    }

    /// When its deadline ends it, in seconds since 1970. One that has not started starts `now`.
    pub(crate) fn last_second(&self, now: i64) -> Option<i64> {
        Some(self.started.map_or(now, Timestamp::as_second) + i64::from(self.spec.active_deadline_seconds?))
    }

    /// Whether the two weigh the same in every decision.
    pub fn is_like(&self, other: &Self) -> bool {
        self.identity == other.identity
            && self.spec == other.spec
            && self.membership == other.membership
            && self.terminating == other.terminating
    }
}

/// What a pod asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    /// The scheduler that is to place it.
    pub scheduler_name: Text,
    /// Higher goes first, and may evict lower.
    pub priority: i32,
    /// Its `preemptionPolicy` is not `Never`.
    pub may_preempt: bool,
    /// Its controller's kind and name, if the pods of such a controller are spread by default.
    pub owner: Option<(OwnerKind, Text)>,
    /// The resources that it needs.
    pub requests: Shared<Requests>,
    /// The node's ports that it takes.
    pub host_ports: Box<[HostPort]>,
    /// One for each container, init containers included, with a tag.
    pub images: Box<[Text]>,
    /// The taints that it puts up with.
    pub tolerations: Shared<Vec<Toleration>>,
    /// Its node selector and required node affinity, if it has either.
    pub node_rules: Option<Shared<NodeRules>>,
    /// Its preferred node affinity.
    pub preferred_nodes: Box<[PreferredTerm]>,
    /// Its affinity and anti-affinity to other pods.
    pub terms: Box<[Term]>,
    /// Its own topology spread constraints.
    pub spread: Box<[Spread]>,
    /// `spec.resourceClaims` has an entry.
    pub has_resource_claims: bool,
    /// Those entries, without the ones that its status says it does not need.
    pub resource_claims: Box<[PodClaim]>,
    pub extended_requests: Box<[ExtendedRequest]>,
    /// Its `restartPolicy` is `Never` or `OnFailure`.
    pub runs_to_completion: bool,
    pub active_deadline_seconds: Option<u32>,
    pub gang_topology: Option<TopologyRequest>,
    /// What its node must declare.
    pub features: Features,
    pub unsupported: Option<Unsupported>,
    /// The volumes that bear on where it can go.
    pub volumes: PodVolumes,
}

impl Spec {
    pub(crate) fn equals_but_for_volumes(&self, other: &Self) -> bool {
        *self == Self { volumes: self.volumes.clone(), ..other.clone() }
    }
}

/// A port of the node that a container listens on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// The number.
    pub port: u16,
    /// `TCP`, `UDP` or `SCTP`.
    pub protocol: Text,
    /// None for every address.
    pub address: Option<Text>,
}

impl HostPort {
    /// Whether the two cannot be on one node.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

/// The members of a gang that have this belong in one domain of a node label.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TopologyRequest {
    pub label: Text,
    pub is_required: bool,
    /// Each pod set of a gang has a domain of its own.
    pub set: Text,
}
