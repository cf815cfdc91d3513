//! A node together with what is on it.

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{HostPort, Node, Pod, Resources};

/// A place in the dense array of nodes. It is reused once the node and its pods are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub(super) u32);

impl NodeId {
    /// A small number, for a list with an entry for each node.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// It outlives its node for as long as pods name it, in case the name returns.
pub struct Host {
    /// Its number in the state.
    pub id: NodeId,
    /// While the node is absent, only its name is set.
    pub node: Node,
    /// False while only pods name the node, and the Node itself is not known.
    pub present: bool,
    /// What its pods request together.
    pub requested: Resources,
    /// The sum of its pods' padded requests.
    pub padded: Resources,
    /// The host ports that its pods take.
    pub ports: Vec<HostPort>,
    /// Those that are bound to it, or assumed to be.
    pub pods: Vec<Arc<Pod>>,
    /// Pending pods for which room is being made here.
    pub nominees: Vec<Arc<Pod>>,
}

impl Host {
    pub(super) fn new(id: NodeId, node: Node) -> Self {
        let (requested, padded) = Default::default();
        Self {
            id,
            node,
            present: false,
            requested,
            padded,
            ports: Vec::new(),
            pods: Vec::new(),
            nominees: Vec::new(),
        }
    }

    pub(super) fn count(&mut self, pod: &Pod, step: i32) {
        self.requested.add(&pod.spec.requests.actual, step.into());
        self.padded.add(&pod.spec.requests.padded, step.into());
        if step > 0 {
            self.ports.extend_from_slice(&pod.spec.host_ports);
        } else if !pod.spec.host_ports.is_empty() {
            self.release_ports(&pod.spec.host_ports);
        }
    }

    /// Pods that were bound by hand may hold one port twice, so each is released once.
    fn release_ports(&mut self, ports: &[HostPort]) {
        let mut leaving = HashMap::<_, usize>::default();
        for port in ports {
            *leaving.entry(port).or_default() += 1;
        }
        self.ports.retain(|held| match leaving.get_mut(held) {
            Some(left @ 1..) => {
                *left -= 1;
                false
            }
            _ => true,
        });
    }
}

/// A set of nodes, a bit for each.
#[derive(Clone, Debug, Default)]
pub struct NodeSet(Vec<u64>);

impl NodeSet {
    /// Whether `node` is in the set.
    #[inline]
    pub fn contains(&self, node: NodeId) -> bool {
        self.0.get(node.index() / 64).is_some_and(|word| word >> (node.index() % 64) & 1 == 1)
    }

    /// True if that changed the set.
    pub fn set(&mut self, node: NodeId, member: bool) -> bool {
        let changed = self.contains(node) != member;
        if changed {
            self.0.resize(self.0.len().max(node.index() / 64 + 1), 0);
            self.0[node.index() / 64] ^= 1 << (node.index() % 64);
        }
        changed
    }
}
