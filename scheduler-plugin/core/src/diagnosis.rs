//! Why a pod fits nowhere.

use std::fmt;

use foldhash::HashMap;

use super::model::Resource;
use super::state::NodeId;
use crate::reason::{Reason, Rejection, Rule};

/// The filters of a profile, by position, that stood in a pod's way.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Blockers(u64);

impl Blockers {
    pub(super) const NO_NODES: Self = Self(1 << 63);
    /// The cluster as a whole is too small or too full.
    pub const ROOM: Self = Self(1 << 62);

    pub(super) fn filter(position: usize) -> Self {
        Self(1 << position)
    }

    pub(super) fn include(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(super) fn filters(self) -> impl Iterator<Item = usize> {
        let mut left = self.0 & !(Self::NO_NODES.0 | Self::ROOM.0);
        std::iter::from_fn(move || {
            let position = (left != 0).then(|| left.trailing_zeros() as usize);
            left &= left.wrapping_sub(1);
            position
        })
    }
}

impl std::ops::BitOrAssign for Blockers {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// Each node's first failure, added up. It prints as kube-scheduler words it.
#[derive(Clone, Debug, Default)]
pub struct Diagnosis {
    /// How many nodes the cluster has.
    pub nodes: usize,
    /// What is wrong with the pod itself, so that no node was tried.
    pub rejection: Option<Rejection>,
    /// With the number of nodes that each held for.
    pub reasons: Vec<(Reason, usize)>,
    /// The filters that refused any node.
    pub blockers: Blockers,
    /// The nodes on which evicting pods might help.
    pub(super) resolvable: Vec<NodeId>,
    /// What the node that comes closest lacks in devices.
    pub(super) shortfall: Option<String>,
    /// A selector fails on the devices of every node that was asked for any.
    pub(super) has_failed_selector: bool,
    /// Where in `reasons` each extended resource is, of which a pod may request thousands.
    pub(super) positions: HashMap<Resource, usize>,
}

impl Diagnosis {
    pub(super) fn over_budget(nodes: usize) -> Self {
        Self { nodes, rejection: Some(Rejection::OverBudget), ..Self::default() }
    }

    pub fn is_over_budget(&self) -> bool {
        self.rejection == Some(Rejection::OverBudget)
    }

    /// Whether the scheduler or a device selector is what falls short, so that more nodes would not help.
    pub fn is_our_limit(&self) -> bool {
        let is_ours =
            |reason: &Reason| matches!(reason, Reason::Rule(Rule::DevicesAreOff | Rule::DeviceSearchTooLong));
        self.is_over_budget()
            || self.has_failed_selector
            || matches!(self.rejection, Some(Rejection::Cannot(_)))
            || self.reasons.iter().any(|(reason, _)| is_ours(reason))
    }

    /// Whether the pod could have some node, if pods left it.
    pub fn has_hope(&self) -> bool {
        !self.resolvable.is_empty()
    }

    /// Whether the devices that a claim has already keep the pod from some node.
    pub fn has_claim_out_of_reach(&self) -> bool {
        self.reasons.iter().any(|(reason, _)| *reason == Reason::Rule(Rule::ResourceClaimOutOfReach))
    }

    /// Whether a resource claim of the pod does not exist, as is usual just after the pod was made.
    pub fn awaits_claim(&self) -> bool {
        matches!(self.rejection, Some(Rejection::ClaimAwaited(_)))
    }

    pub(super) fn count(&mut self, reason: Reason, nodes: usize) {
        if nodes == 0 {
            return;
        }
        let next = self.reasons.len();
        let position = match &reason {
            Reason::Insufficient { resource: resource @ Resource::Other(_), .. } => self
                .positions
                .get(resource)
                .copied()
                .or_else(|| self.positions.insert(resource.clone(), next)),
            _ => self.reasons.iter().position(|(known, _)| known.reads_as(&reason)),
        };
        match position.and_then(|position| self.reasons.get_mut(position)) {
            Some((_, count)) => *count += nodes,
            None => self.reasons.push((reason, nodes)),
        }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nodes == 0 {
            return f.write_str("no nodes available to schedule pods");
        }
        let mut items: Vec<_> =
            self.reasons.iter().map(|(reason, nodes)| format!("{nodes} {reason}")).collect();
        items.sort();
        items.extend(self.rejection.iter().map(Rejection::to_string));
        write!(f, "0/{} nodes are available: {}.", self.nodes, items.join(", "))?;
        self.shortfall.iter().try_for_each(|shortfall| write!(f, " {shortfall}"))
    }
}
