//! A pod must fit, and prefers the node with the most left over.

use super::{Filter, NodeView, Pod, Reason, Score};

pub struct Fit;

impl Filter for Fit {
    fn check(&self, pod: &Pod, node: &NodeView) -> Vec<Reason> {
        let requests = pod.requests.iter().filter(|(_, request)| **request > 0);
        let lacking = requests
            .filter(|(name, request)| node.used(name) + i128::from(**request) > node.allocatable(name));
        lacking.map(|(name, _)| Reason::Insufficient(name.clone())).collect()
    }
}

impl Score for Fit {
    fn score(&self, pod: &Pod, node: &NodeView) -> i64 {
        let percent_left = |name: &str| {
            let left = node.allocatable(name)
                - node.used(name)
                - i128::from(pod.requests.get(name).copied().unwrap_or(0));
            (100 * left.max(0)).checked_div(node.allocatable(name)).unwrap_or(0) as i64
        };
        (percent_left("cpu") + percent_left("memory")) / 2
    }
}
