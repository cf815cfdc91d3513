//! Why a pod cannot go on one node, or on any. Code branches on these values, and only people read their words.

use std::fmt;

use podpath_objects::names::SCHEDULER;
use podpath_rules::queue::PAST_MAX;

use crate::model::{Resource, Taint, Text};

/// Why a pod cannot go on a node. It prints as kube-scheduler words it.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Rule(Rule),
    /// The node lacks this CSI driver.
    MissingDriver(Text),
    /// The pod does not tolerate this taint.
    Taint(Taint),
    /// The node has too little of a resource.
    Insufficient {
        /// What is short.
        resource: Resource,
        /// What the pod requests.
        needed: i64,
        /// What the node has left.
        free: i64,
    },
    /// The pod would take its namespace past the max of its ElasticQuota.
    PastMax(Resource),
    /// The pod names the nodes that this plugin lets it have, and this is none of them.
    NotNamed(&'static str),
}

impl Reason {
    pub(crate) fn reads_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Insufficient { resource, .. }, Self::Insufficient { resource: other, .. }) => {
                resource == other
            }
            (Self::Taint(_), Self::Taint(_)) => true,
            _ => self == other,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rule(rule) => f.write_str(rule.message()),
            Self::MissingDriver(driver) => write!(f, "{driver} CSI driver is not installed on the node"),
            Self::Taint(_) => f.write_str("node(s) had untolerated taint(s)"),
            Self::Insufficient { resource: Resource::Pods, .. } => f.write_str("Too many pods"),
            Self::Insufficient { resource, .. } => write!(f, "Insufficient {resource}"),
            Self::PastMax(resource) => write!(f, "{PAST_MAX} {resource}"),
            Self::NotNamed(plugin) => write!(f, "node(s) didn't satisfy plugin(s) [{plugin}]"),
        }
    }
}

/// One thing that keeps a pod off a node.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// What it is.
    pub reason: Reason,
    /// Evicting pods from the node might mend it.
    pub resolvable: bool,
}

impl Failure {
    /// A failure that evicting pods may cure.
    pub const fn resolvable(rule: Rule) -> Self {
        Self { reason: Reason::Rule(rule), resolvable: true }
    }

    /// A failure that no eviction cures.
    pub(crate) const fn unresolvable(rule: Rule) -> Self {
        Self { reason: Reason::Rule(rule), resolvable: false }
    }
}

/// A reason that needs no detail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    NodeName,
    Cordoned,
    NodeAffinity,
    EnforcedNodeAffinity,
    Features,
    HostPorts,
    PodAffinity,
    PodAntiAffinity,
    ExistingPodsAntiAffinity,
    Spread,
    SpreadLabel,
    VolumeAffinity,
    NoVolume,
    NoStorageCapacity,
    VolumeMissing,
    VolumeZone,
    VolumeCount,
    DiskInUse,
    ClaimInUse,
    NoDevices,
    ResourceClaimOutOfReach,
    DeviceSearchTooLong,
    DevicesAreOff,
    OutsideGangDomain,
    GangLabel,
    NoVictims,
    PreemptionNotHelpful,
    GangWouldBreak,
    OverBudget,
    #[cfg(test)]
    Draining,
}

impl Rule {
    /// As kube-scheduler words it, where it has the rule.
    pub fn message(self) -> &'static str {
        match self {
            Self::NodeName => "node(s) didn't match the requested node name",
            Self::Cordoned => "node(s) were unschedulable",
            Self::NodeAffinity => "node(s) didn't match Pod's node affinity/selector",
            Self::EnforcedNodeAffinity => "node(s) didn't match scheduler-enforced node affinity",
            Self::Features => "node(s) didn't match Pod's required features",
            Self::HostPorts => "node(s) didn't have free ports for the requested pod ports",
            Self::PodAffinity => "node(s) didn't match pod affinity rules",
            Self::PodAntiAffinity => "node(s) didn't match pod anti-affinity rules",
            Self::ExistingPodsAntiAffinity => "node(s) didn't satisfy existing pods anti-affinity rules",
            Self::Spread => "node(s) didn't match pod topology spread constraints",
            Self::SpreadLabel => {
                "node(s) didn't match pod topology spread constraints (missing required label)"
            }
            Self::VolumeAffinity => "node(s) didn't match PersistentVolume's node affinity",
            Self::NoVolume => "node(s) didn't find available persistent volumes to bind",
            Self::NoStorageCapacity => "node(s) did not have enough free storage",
            Self::VolumeMissing => {
                "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
            }
            Self::VolumeZone => "node(s) had no available volume zone",
            Self::VolumeCount => "node(s) exceed max volume count",
            Self::DiskInUse => "node(s) had no available disk",
            Self::ClaimInUse => {
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
            }
            Self::NoDevices => "cannot allocate all claims",
            Self::ResourceClaimOutOfReach => "resourceclaim not available on the node",
            Self::DeviceSearchTooLong => "node(s) had more ways to combine devices than rust-scheduler tries",
            Self::DevicesAreOff => {
                "node(s) can have an extended resource only from a DeviceClass, and rust-scheduler needs the plugin DynamicResources and the right to list resourceslices and resourceclaims for that"
            }
            Self::OutsideGangDomain => "node(s) were outside the gang's topology domain",
            Self::GangLabel => "node(s) lacked the label of the gang's required topology",
            Self::NoVictims => "No preemption victims found for incoming pod",
            Self::PreemptionNotHelpful => "Preemption is not helpful for scheduling",
            Self::GangWouldBreak => "Preemption would leave a gang below its minimum",
            Self::OverBudget => {
                "gave up after the 50 million steps that one attempt may take; it has too many rules for this many nodes"
            }
            #[cfg(test)]
            Self::Draining => "node(s) were draining",
        }
    }
}

/// What is wrong with a pod itself, so that no node is tried.
#[derive(Clone, Debug, PartialEq)]
pub enum Rejection {
    OverBudget,
    /// What the scheduler cannot do. No further node would cure it.
    Cannot(String),
    /// A ResourceClaim does not exist, which the next moment may cure.
    ClaimAwaited(String),
    Other(String),
}

impl From<String> for Rejection {
    fn from(message: String) -> Self {
        Self::Other(message)
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OverBudget => f.write_str(Rule::OverBudget.message()),
            Self::Cannot(what) => write!(f, "{SCHEDULER} cannot {what}"),
            Self::ClaimAwaited(claim) => write!(f, "waiting for ResourceClaim {claim}"),
            Self::Other(message) => f.write_str(message),
        }
    }
}
