//! The nodes, and what the pods on them use.

use std::collections::{BTreeMap, HashMap};

use podpath_kit::uid::Uid;

use super::model::{Node, Pod, Resources, amount};

#[derive(Default)]
pub struct State {
    nodes: BTreeMap<Box<str>, Node>,
    /// By node name, since pods can outlive their node and meet its successor.
    used: HashMap<Box<str>, BTreeMap<Box<str>, i128>>,
    placed: HashMap<Uid, (Box<str>, Resources, bool)>,
    repelling_pods: usize,
}

pub struct NodeView<'a> {
    pub node: &'a Node,
    used: Option<&'a BTreeMap<Box<str>, i128>>,
}

impl NodeView<'_> {
    pub fn allocatable(&self, resource: &str) -> i128 {
        self.node.status.allocatable.get(resource).map_or(0, |quantity| amount(resource, *quantity).into())
    }

    pub fn used(&self, resource: &str) -> i128 {
        self.used.and_then(|used| used.get(resource)).copied().unwrap_or(0)
    }
}

impl State {
    pub fn nodes(&self) -> impl Iterator<Item = NodeView<'_>> {
        self.nodes.iter().map(|(name, node)| NodeView { node, used: self.used.get(name) })
    }

    /// Something about the placed pods that no plugin handles.
    pub fn unsupported(&self) -> Option<&'static str> {
        (self.repelling_pods > 0).then_some("the required anti-affinity of pods in this cluster")
    }

    pub fn set_node(&mut self, node: Node) {
        self.nodes.insert(node.metadata.name.clone(), node);
    }

    pub fn remove_node(&mut self, uid: Uid) {
        self.nodes.retain(|_, node| node.metadata.uid != uid);
    }

    pub fn place(&mut self, pod: &Pod, node: &str) {
        self.remove_pod(pod.metadata.uid);
        self.count(node, &pod.requests, 1);
        self.repelling_pods += usize::from(pod.repels);
        self.placed.insert(pod.metadata.uid, (node.into(), pod.requests.clone(), pod.repels));
    }

    pub fn remove_pod(&mut self, uid: Uid) {
        if let Some((node, requests, repels)) = self.placed.remove(&uid) {
            self.count(&node, &requests, -1);
            self.repelling_pods -= usize::from(repels);
        }
    }

    fn count(&mut self, node: &str, requests: &Resources, sign: i128) {
        let used = self.used.entry(node.into()).or_default();
        for (resource, request) in requests {
            *used.entry(resource.clone()).or_default() += sign * i128::from(*request);
        }
    }
}
