//! Fills the nodes whose devices are begun, so that others stay whole for the pods that need a whole one.

use super::dynamic_resources::concessions;
use crate::devices::Demand;
use crate::framework::{MAX_SCORE, Score};
use crate::model::{Pod, Role};
use crate::state::{NodeId, State};

pub(crate) const NAME: &str = "DevicePacking";

/// What a node that is begun has over one that is whole. With its weight, that is more than the default
/// scores give an empty node.
const BEGUN: i64 = 80;
/// The score of a pod with wishes of its own is divided by this, so that they count for more.
const DEFERENCE: i64 = 5;

#[derive(Default)]
pub(super) struct DevicePacking;

impl Score for DevicePacking {
    fn score(&self, pod: &Pod, state: &mut State, nodes: &[NodeId]) -> Option<Vec<i64>> {
        let demand = Demand::of(pod, state).ok()?.filter(Demand::is_open)?;
        let divisor = if has_wishes(pod) { DEFERENCE } else { 1 };
        let size = demand.size();
        let mut scores = Vec::with_capacity(nodes.len());
        for node in nodes {
            let supply = demand.supply(&state.host(*node).node, state);
            let held_after = supply.held.saturating_add(size).min(supply.own);
            let fullness = ((MAX_SCORE - BEGUN) * held_after as i64).checked_div(supply.own as i64);
            let begun = if supply.held > 0 { BEGUN } else { 0 };
            scores.push((begun + fullness.unwrap_or(0)) / divisor);
        }
        // No pod takes a later option for the sake of packing.
        let concessions = concessions(&demand, state, nodes).unwrap_or_default();
        let fewest = concessions.iter().min();
        for (score, made) in scores.iter_mut().zip(&concessions) {
            if Some(made) != fewest {
                *score = 0;
            }
        }
        Some(scores)
    }
}

fn has_wishes(pod: &Pod) -> bool {
    let spec = &pod.spec;
    !spec.preferred_nodes.is_empty()
        || spec.terms.iter().any(|term| matches!(term.role, Role::Prefer(_)))
        || spec.spread.iter().any(|spread| !spread.hard)
}

/// The nodes that are begun, which a sample of the cluster might miss, and whether any of them that is feasible
/// beats every other node.
pub(crate) fn nodes_in_use(pod: &Pod, state: &State) -> Option<(Vec<NodeId>, bool)> {
    let demand = Demand::of(pod, state).ok()?.filter(Demand::is_open)?;
    let hosts = state.devices.pools.started_nodes().filter_map(|name| state.host_named(name));
    let mut nodes: Vec<_> = hosts.map(|host| host.id).collect();
    state.spend(2 * nodes.len());
    nodes.sort_unstable();
    nodes.dedup();
    Some((nodes, !has_wishes(pod) && !demand.has_options()))
}
