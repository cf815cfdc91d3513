//! How many more nodes like one that exists are needed.

use std::sync::Arc;

use anyhow::{Context, Result};
use podpath_scheduler_core::State;
use podpath_scheduler_core::model::{HOSTNAME_LABEL, Header, Node, Pod};
use podpath_scheduler_core::state::Trial;

use crate::Owners;

/// As many as Kubernetes supports in a cluster.
pub const MAX_NODES: usize = 5000;
/// These tell of a node's present state, which a new node does not share.
const PASSING_TAINTS: [&str; 4] = [
    "node.kubernetes.io/",
    "karpenter.sh/disrupted",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
];

/// A node, with the DaemonSet and static pods that a new one would get too.
pub struct Template {
    node: Node,
    pods: Vec<Arc<Pod>>,
}

impl Template {
    pub fn of(name: &str, owners: &Owners, state: &State) -> Result<Self> {
        let host = state.host_named(&name.into()).with_context(|| format!("there is no node {name:?}"))?;
        let mut node = Node { unschedulable: false, images: Box::default(), ..host.node.clone() };
        node.taints.retain(|taint| !PASSING_TAINTS.iter().any(|passing| taint.key.starts_with(passing)));
        let own = host.pods.iter().filter(|pod| owners.belongs_to_its_node(pod) && !pod.terminating);
        Ok(Self { node, pods: own.cloned().collect() })
    }

    /// The new nodes' names are none that a real node can have.
    pub fn add(&self, nodes: usize, owners: &mut Owners, trial: &mut Trial) {
        let original = &self.node.metadata.name;
        for number in 1..=nodes {
            let name = format!("{original}+{number}");
            let metadata =
                Header { name: name.as_str().into(), uid: name.as_str().into(), ..Header::default() };
            let is_its_name = |key, value| key == HOSTNAME_LABEL || value == &**original;
            let labels = self
                .node
                .labels
                .iter()
                .map(|(key, value)| (key, if is_its_name(key, value) { &*name } else { value }));
            if let Some(drivers) = trial.storage.csi_nodes.named(original).cloned() {
                trial.storage.csi_nodes.insert(&metadata, drivers);
            }
            let node = trial.set_node(Node { metadata, labels: labels.collect(), ..self.node.clone() });
            for own in &self.pods {
                let mut pod = Pod { node_name: Some(name.as_str().into()), ..Pod::clone(own) };
                pod.metadata.uid = format!("{} on {name}", own.reference()).as_str().into();
                owners.note_sibling(&pod, own);
                trial.add(Arc::new(pod), node);
            }
        }
    }
}

/// The fewest nodes that leave as few pods without a place as any number does. `unplaced` counts those pods for a
/// number of new nodes.
pub fn fewest(mut unplaced: impl FnMut(usize) -> Result<usize>) -> Result<usize> {
    let mut left = unplaced(0)?;
    // No pod needs more than one node.
    let most = left.min(MAX_NODES);
    let (mut too_few, mut enough, mut tried) = (0usize, 0, 0usize);
    while left > 0 && tried < most {
        let next = (2 * tried).clamp(1, most);
        let now = unplaced(next)?;
        if now < left {
            (too_few, enough, left) = (tried, next, now);
        }
        tried = next;
    }
    while too_few + 1 < enough {
        let middle = too_few.midpoint(enough);
        if unplaced(middle)? <= left { enough = middle } else { too_few = middle }
    }
    Ok(enough)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_are_added_only_while_they_help() {
        for (pods, on_each, hopeless, expected) in [
            (0, 4, 0, 0),
            (1, 4, 0, 1),
            (21, 4, 0, 6),
            (7, 1, 0, 7),
            (0, 4, 9, 0),
            (9, 4, 30, 3),
            (9999, 1, 0, MAX_NODES),
        ] {
            let unplaced = |nodes: usize| Ok(hopeless + usize::saturating_sub(pods, nodes * on_each));
            assert_eq!(fewest(unplaced).unwrap(), expected, "{pods} pods, {on_each} on each");
        }
    }
}
