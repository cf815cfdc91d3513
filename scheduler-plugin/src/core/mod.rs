//! Deciding where a pod goes.

pub mod model;
pub mod plugins;
pub mod state;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use self::model::Pod;
use self::plugins::{Profile, Reason};
use self::state::State;

/// Why a pod stays pending.
#[derive(Debug, PartialEq)]
pub enum Pending {
    Unsupported(&'static str),
    NoFit { nodes: usize, reasons: BTreeMap<Reason, usize> },
}

/// The best node for `pod`. Of equals it takes the one with the fewest pods.
pub fn decide<'a>(profile: &Profile, state: &'a State, pod: &Pod) -> Result<&'a str, Pending> {
    if let Some(feature) = pod.unsupported.or(state.unsupported()) {
        return Err(Pending::Unsupported(feature));
    }
    let mut reasons = BTreeMap::new();
    let feasible = state.nodes().filter(|node| {
        let refusal =
            profile.filters.iter().map(|filter| filter.check(pod, node)).find(|found| !found.is_empty());
        refusal.iter().flatten().for_each(|reason| *reasons.entry(reason.clone()).or_default() += 1);
        refusal.is_none()
    });
    let best = feasible.max_by_key(|node| {
        let score: i64 = profile.scores.iter().map(|(plugin, weight)| weight * plugin.score(pod, node)).sum();
        (score, Reverse(node.used("pods")))
    });
    best.map(|best| &*best.node.metadata.name).ok_or(Pending::NoFit { nodes: state.nodes().count(), reasons })
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsupported(feature) => write!(f, "rust-scheduler does not support {feature} yet"),
            Self::NoFit { nodes: 0, .. } => f.write_str("no nodes available to schedule pods"),
            Self::NoFit { nodes, reasons } => {
                let mut items: Vec<_> =
                    reasons.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
                items.sort();
                write!(f, "0/{nodes} nodes are available: {}.", items.join(", "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::model::Node;
    use super::*;

    fn node(name: &str, cpu: &str, spec: Value) -> Node {
        let status = json!({"allocatable": {"cpu": cpu, "memory": "8Gi", "pods": "10"}});
        Node::deserialize(json!({"metadata": {"name": name, "uid": name}, "spec": spec, "status": status}))
            .unwrap()
    }

    #[test]
    fn filters_then_scores_or_says_why_not() {
        let mut state = State::default();
        state.set_node(node("small", "2", json!({})));
        state.set_node(node("large", "4", json!({})));
        state.set_node(node("cordoned", "64", json!({"unschedulable": true})));
        let cpu = |cpu| json!({"containers": [{"resources": {"requests": {"cpu": cpu}}}]});
        for (spec, expected) in [
            (cpu("1"), "large"),
            (cpu("5"), "0/3 nodes are available: 1 node(s) were unschedulable, 2 Insufficient cpu."),
            (json!({"affinity": {}}), "rust-scheduler does not support affinity yet"),
        ] {
            let pod = Pod::deserialize(json!({"spec": spec})).unwrap();
            let decision = decide(&Profile::default(), &state, &pod);
            assert_eq!(decision.map_or_else(|pending| pending.to_string(), Into::into), expected);
        }
    }
}
