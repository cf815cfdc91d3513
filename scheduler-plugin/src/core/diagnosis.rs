//! Why a pod fits nowhere.

use std::fmt;

use super::framework::Reason;
use super::state::NodeId;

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
    pub rejection: Option<String>,
    /// With the number of nodes that each held for.
    pub reasons: Vec<(Reason, usize)>,
    /// The filters that refused any node.
    pub blockers: Blockers,
    /// The nodes on which evicting pods might help.
    pub(super) resolvable: Vec<NodeId>,
}

impl Diagnosis {
    pub(super) fn count(&mut self, reason: Reason, nodes: usize) {
        match self.reasons.iter_mut().find(|(known, _)| known.reads_as(&reason)) {
            Some((_, count)) => *count += nodes,
            None if nodes > 0 => self.reasons.push((reason, nodes)),
            None => {}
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
        items.extend(self.rejection.clone());
        write!(f, "0/{} nodes are available: {}.", self.nodes, items.join(", "))
    }
}
