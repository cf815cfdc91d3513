//! The domains into which a label divides the nodes.

use foldhash::HashMap;
use slab::Slab;

use super::NodeId;
use super::arena::impl_id;
use crate::model::{Node, Text};

/// One value of a topology key, as a small number.
pub type Domain = u32;

/// Names a [`Topology`] in a [`Census`](super::Census).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TopologyId(u32);
impl_id!(TopologyId);

/// Which domain each node is in, by one label.
pub struct Topology {
    /// Without one, each node is a domain of its own, numbered as the node is.
    key: Option<Text>,
    of_node: Vec<Option<Domain>>,
    by_value: HashMap<Box<str>, Domain>,
    /// Each domain's value, and how many nodes have it.
    domains: Slab<(Box<str>, u32)>,
    /// How many nodes are in a domain.
    covered: usize,
}

impl Topology {
    pub(super) fn new(key: Option<Text>) -> Self {
        Self { key, of_node: Vec::new(), by_value: HashMap::default(), domains: Slab::new(), covered: 0 }
    }

    /// None if the node lacks the label.
    #[inline]
    pub fn domain(&self, node: NodeId) -> Option<Domain> {
        *self.of_node.get(node.index())?
    }

    /// Every domain's number is below this.
    pub fn bound(&self) -> usize {
        self.domains.capacity().max(self.of_node.len())
    }

    /// How many domains `nodes` are in. Those that are in none count as one more.
    pub fn distinct(&self, nodes: impl Iterator<Item = NodeId>) -> usize {
        let mut seen = vec![false; self.bound() + 1];
        let slot = |node| self.domain(node).map_or(0, |domain| domain as usize + 1);
        nodes.filter(|node| !std::mem::replace(&mut seen[slot(*node)], true)).count()
    }

    /// How many nodes have the label.
    pub(crate) fn covered(&self) -> usize {
        self.covered
    }

    pub(super) fn set(&mut self, id: NodeId, node: Option<&Node>) {
        if let Some(left) = self.of_node.get_mut(id.index()).and_then(Option::take) {
            self.covered -= 1;
            self.leave(left);
        }
        let Some(domain) = node.and_then(|node| self.join(id, node)) else { return };
        if self.of_node.len() <= id.index() {
            self.of_node.resize(id.index() + 1, None);
        }
        self.of_node[id.index()] = Some(domain);
        self.covered += 1;
    }

    fn join(&mut self, id: NodeId, node: &Node) -> Option<Domain> {
        let Some(key) = &self.key else { return Some(id.0) };
        let value = node.labels.get(key)?;
        let new = || self.domains.insert((value.into(), 0)) as Domain;
        let domain = *self.by_value.entry(value.into()).or_insert_with(new);
        self.domains[domain as usize].1 += 1;
        Some(domain)
    }

    fn leave(&mut self, domain: Domain) {
        if self.key.is_none() {
            return;
        }
        let (_, nodes) = &mut self.domains[domain as usize];
        *nodes -= 1;
        if *nodes == 0 {
            self.by_value.remove(&self.domains.remove(domain as usize).0);
        }
    }
}

/// How many pods each domain holds. Domains that hold none are left out.
#[derive(Clone, Debug, Default)]
pub struct Counts(HashMap<Domain, u32>);

impl Counts {
    /// How many pods the domain holds.
    #[inline]
    pub fn get(&self, domain: Domain) -> u32 {
        self.0.get(&domain).copied().unwrap_or(0)
    }

    /// For counts in which each node is a domain of its own.
    #[inline]
    pub fn on_node(&self, node: NodeId) -> u32 {
        self.get(node.0)
    }

    /// For counts in which each node is a domain of its own.
    pub(crate) fn by_node(&self) -> impl Iterator<Item = (NodeId, u32)> {
        self.iter().map(|(node, pods)| (NodeId(node), pods))
    }

    /// Whether no domain holds a pod.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each domain that holds pods, with their number.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Domain, u32)> {
        self.0.iter().map(|(domain, count)| (*domain, *count))
    }

    /// Counts pods in, or below zero, out. Those in no domain are not counted.
    pub fn add(&mut self, domain: Option<Domain>, pods: i32) {
        let Some(domain) = domain else { return };
        let count = self.0.entry(domain).or_default();
        *count = count.saturating_add_signed(pods);
        if *count == 0 {
            self.0.remove(&domain);
        }
    }
}
