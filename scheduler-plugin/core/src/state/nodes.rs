//! Nodes coming, changing and going, and what is worked out from them alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use podpath_objects::uid::Uid;

use super::{Change, Host, NodeId, NodeSet, Query, State, TallyId, TopologyId, present};
use crate::model::{Header, MatchCost, Node, NodeRules, Shared, Text, Toleration, ZONE_LABEL};

/// More scopes than this are not remembered.
const MAX_SCOPES: usize = 8192;

/// An image, and where it has been pulled.
#[derive(Default)]
pub struct Image {
    /// As the first node to have it reported.
    pub bytes: i64,
    /// The nodes that have it.
    pub nodes: NodeSet,
    /// How many those are.
    pub node_count: u32,
}

/// A choice of nodes by their labels and taints. Pods that make the same choice share the result.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Scope {
    /// The pod's node selector and required node affinity, if they count.
    pub rules: Option<Shared<NodeRules>>,
    /// If set, nodes with other taints are left out.
    pub tolerations: Option<Shared<Vec<Toleration>>>,
    /// Nodes must have a domain in each of these.
    pub within: Vec<TopologyId>,
    /// The topology that [`Selection::domains`] and [`Selection::whole`] speak of.
    pub across: Option<TopologyId>,
}

/// The nodes within a [`Scope`].
#[derive(Default)]
pub struct Selection {
    /// Which they are.
    pub nodes: NodeSet,
    /// How many domains have a chosen node.
    pub domains: u32,
    /// Every node that has a domain was chosen.
    pub whole: bool,
}

impl State {
    pub(super) fn set_node(&mut self, node: Node) -> Option<Change> {
        let id = self.host_for(&node.metadata.name);
        self.put_node(id, Some(node)).then_some(Change::Node(id))
    }

    pub(super) fn remove_node(&mut self, uid: Uid) -> Option<Change> {
        let id = *self.node_uids.get(&uid)?;
        self.put_node(id, None);
        self.release_if_unused(id);
        Some(Change::NodeGone)
    }

    /// Gives a host this node, or none. The host keeps its id. True if the change can bear on whether a pod fits.
    pub(super) fn put_node(&mut self, id: NodeId, node: Option<Node>) -> bool {
        let old = &self.hosts[id.index()].node.metadata;
        self.node_uids.remove(&old.uid);
        self.node_uids.extend(node.as_ref().map(|node| (node.metadata.uid, id)));
        let is_present = node.is_some();
        let node = node.unwrap_or_else(|| placeholder(&old.name));
        self.replace_node(id, node, is_present)
    }

    fn replace_node(&mut self, id: NodeId, node: Node, is_present: bool) -> bool {
        let host = &self.hosts[id.index()];
        let old = &host.node;
        let relabelled = host.present != is_present || old.labels != node.labels;
        let reselected = relabelled || old.taints != node.taints;
        let resized = old.allocatable != node.allocatable
            || old.features != node.features
            || old.unschedulable != node.unschedulable;
        let replaced = old.metadata.uid != node.metadata.uid;
        if old.images != node.images {
            self.replace_images(id, &node);
        }
        if relabelled {
            self.recount(id, -1);
            self.census.relabel(id, &self.hosts[id.index()].node, is_present.then_some(&node));
            self.order = None;
        }
        let host = &mut self.hosts[id.index()];
        host.node = node;
        host.present = is_present;
        if relabelled {
            self.recount(id, 1);
        }
        if reselected && !self.selections.is_empty() {
            self.selections.clear();
        }
        reselected || resized || replaced
    }

    fn recount(&mut self, id: NodeId, step: i32) {
        for pod in &self.hosts[id.index()].pods {
            self.census.count(pod, id, step, present(&self.hosts));
        }
    }

    fn replace_images(&mut self, id: NodeId, node: &Node) {
        for (name, _) in self.hosts[id.index()].node.images.iter().map(|it| &**it) {
            let Some(image) = self.images.get_mut(name) else { continue };
            image.node_count -= u32::from(image.nodes.set(id, false));
            if image.node_count == 0 {
                self.images.remove(name);
            }
        }
        for (name, bytes) in node.images.iter().map(|it| &**it) {
            let image = self
                .images
                .entry(name.clone())
                .or_insert_with(|| Image { bytes: *bytes, ..Image::default() });
            image.node_count += u32::from(image.nodes.set(id, true));
        }
    }

    pub(super) fn host_for(&mut self, name: &Text) -> NodeId {
        *self.host_ids.entry(name.clone()).or_insert_with(|| {
            let id = NodeId(self.hosts.vacant_key() as u32);
            self.hosts.insert(Host::new(id, placeholder(name)));
            id
        })
    }

    pub(super) fn release_if_unused(&mut self, id: NodeId) {
        let host = self.host(id);
        if !host.present && host.pods.is_empty() && host.nominees.is_empty() {
            self.host_ids.remove(&self.hosts.remove(id.index()).node.metadata.name);
        }
    }

    /// The image of this name, if any node has it.
    pub fn image(&self, name: &Text) -> Option<&Image> {
        self.images.get(name)
    }

    /// How many nodes are present.
    pub fn node_count(&self) -> usize {
        self.node_uids.len()
    }

    /// Every node, with the zones taking turns, so that any stretch of the list is a fair sample.
    pub fn nodes(&mut self) -> Arc<[NodeId]> {
        let interleave = || {
            let mut turns = BTreeMap::new();
            let mut ranked = Vec::new();
            for (id, node) in present(&self.hosts) {
                let turn = turns.entry(node.labels.get(ZONE_LABEL)).or_insert(0u32);
                ranked.push((*turn, id));
                *turn += 1;
            }
            ranked.sort_unstable();
            ranked.into_iter().map(|(_, id)| id).collect()
        };
        self.order.get_or_insert_with(interleave).clone()
    }

    /// How `key` divides the nodes. Without a key, each node is a domain of its own.
    pub fn topology(&mut self, key: Option<&Text>) -> TopologyId {
        self.census.divide(key, present(&self.hosts))
    }

    /// As [`State::topology`], unless the attempt cannot afford it.
    pub(crate) fn try_topology(&mut self, key: &Text) -> Option<TopologyId> {
        let steps = if self.census.must_divide(key) { 24 * self.node_count() } else { 8 };
        self.spend(steps).then(|| self.topology(Some(key)))
    }

    /// As [`Census::tally`](super::Census::tally), unless the attempt cannot afford it.
    pub(crate) fn try_tally(&mut self, query: Query) -> Option<TallyId> {
        if !self.spend(self.census.steps_to_tally(&query)) {
            return None;
        }
        let (id, additions) = self.census.tally_and_additions(query);
        self.spend(4 * additions).then_some(id)
    }

    /// As [`State::select`], unless the attempt cannot afford it.
    pub(crate) fn try_select(&mut self, scope: Scope) -> Option<Arc<Selection>> {
        let mut steps = 8 + scope.within.len();
        if !self.selections.contains_key(&scope) {
            let rules = scope.rules.as_ref().map_or(0, |rules| rules.steps());
            steps += self.node_count().saturating_mul(2 + rules + scope.within.len());
            if let Some(tolerations) = &scope.tolerations {
                let taints: usize = present(&self.hosts).map(|(_, node)| node.taints.len()).sum();
                steps += taints.saturating_mul(tolerations.len()) / 2;
            }
        }
        self.spend(steps).then(|| self.select(scope))
    }

    /// The nodes within `scope`. The answer is kept for the next pod like this one.
    pub fn select(&mut self, scope: Scope) -> Arc<Selection> {
        if self.selections.len() >= MAX_SCOPES {
            self.selections.clear();
        }
        let select = |scope: &Scope| {
            let across = scope.across.map(|id| self.census.topology(id));
            let mut seen = vec![false; across.map_or(0, |topology| topology.bound())];
            let mut selection = Selection { whole: true, ..Selection::default() };
            for (id, node) in present(&self.hosts) {
                let tolerated =
                    |tolerations: &Shared<Vec<_>>| !node.taints.iter().any(|taint| taint.bars(tolerations));
                let chosen =
                    scope.within.iter().all(|topology| self.census.topology(*topology).domain(id).is_some())
                        && scope.rules.as_ref().is_none_or(|rules| rules.matches(node))
                        && scope.tolerations.as_ref().is_none_or(tolerated);
                selection.nodes.set(id, chosen);
                if let Some(domain) = across.and_then(|topology| topology.domain(id)) {
                    selection.whole &= chosen;
                    selection.domains +=
                        u32::from(chosen && !std::mem::replace(&mut seen[domain as usize], true));
                }
            }
            Arc::new(selection)
        };
        self.selections.entry(scope).or_insert_with_key(select).clone()
    }
}

fn placeholder(name: &Text) -> Node {
    Node { metadata: Header { name: name.clone(), ..Header::default() }, ..Node::default() }
}
