//! Filters that look at the node alone.

use super::{Filter, NodeView, Pod, Reason};
use crate::core::model::Taint;

pub struct NodeUnschedulable;

impl Filter for NodeUnschedulable {
    fn check(&self, pod: &Pod, view: &NodeView) -> Vec<Reason> {
        let cordon = || Taint {
            key: "node.kubernetes.io/unschedulable".into(),
            effect: "NoSchedule".into(),
            value: "".into(),
        };
        Vec::from_iter(
            (view.node.spec.unschedulable && !pod.tolerates(&cordon())).then_some(Reason::Unschedulable),
        )
    }
}

pub struct TaintToleration;

impl Filter for TaintToleration {
    fn check(&self, pod: &Pod, view: &NodeView) -> Vec<Reason> {
        let blocking = view
            .node
            .spec
            .taints
            .iter()
            .find(|taint| &*taint.effect != "PreferNoSchedule" && !pod.tolerates(taint));
        Vec::from_iter(
            blocking.map(|taint| Reason::Taint { key: taint.key.clone(), value: taint.value.clone() }),
        )
    }
}

pub struct NodeSelector;

impl Filter for NodeSelector {
    fn check(&self, pod: &Pod, view: &NodeView) -> Vec<Reason> {
        Vec::from_iter(
            (!view.node.metadata.labels.contains_all(&pod.node_selector)).then_some(Reason::Selector),
        )
    }
}
