//! Fills the nodes whose devices or extended resources are begun, so that others stay whole for the pods that need a whole one.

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
        let demand = Demand::of(pod, state).ok()?.filter(Demand::is_open);
        if demand.is_none() && pod.spec.extended_requests.is_empty() {
            return None;
        }
        let divisor = if has_wishes(pod) { DEFERENCE } else { 1 };
        let mut scores = Vec::with_capacity(nodes.len());
        for host in nodes.iter().map(|node| state.host(*node)) {
            let claimed = demand.iter().map(|demand| {
                let supply = demand.supply(&host.node, state);
                score(supply.held as i64, demand.size().min(supply.own) as i64, supply.own as i64)
            });
            let listed = pod.spec.requests.actual.extended().map(|(name, count)| {
                score(host.requested.get_other(name), count, host.node.allocatable.get_other(name))
            });
            scores.push(claimed.chain(listed).max().unwrap_or(0) / divisor);
        }
        // No pod takes a later option for the sake of packing.
        let concessions = demand.and_then(|demand| concessions(&demand, state, nodes)).unwrap_or_default();
        let fewest = concessions.iter().min();
        for (score, made) in scores.iter_mut().zip(&concessions) {
            if Some(made) != fewest {
                *score = 0;
            }
        }
        Some(scores)
    }
}

fn score(held: i64, asked: i64, total: i64) -> i64 {
    let fullness = ((MAX_SCORE - BEGUN) * held.saturating_add(asked).clamp(0, total)).checked_div(total);
    fullness.map_or(0, |fullness| fullness + if held > 0 { BEGUN } else { 0 })
}

fn has_wishes(pod: &Pod) -> bool {
    let spec = &pod.spec;
    !spec.preferred_nodes.is_empty()
        || spec.terms.iter().any(|term| matches!(term.role, Role::Prefer(_)))
        || spec.spread.iter().any(|spread| !spread.hard)
}

/// The nodes that are begun, which a sample of the cluster might miss, and whether any of them that is feasible
/// beats every other node.
pub(crate) fn nodes_in_use(pod: &Pod, state: &mut State) -> Option<(Vec<NodeId>, bool)> {
    let demand = Demand::of(pod, state).ok()?.filter(Demand::is_open);
    let mut nodes = Vec::new();
    for (name, count) in pod.spec.requests.actual.extended() {
        let all = state.nodes();
        state.spend(all.len() / 4);
        nodes.extend(all.iter().copied().filter(|node| {
            let host = state.host(*node);
            let held = host.requested.get_other(name);
            held > 0 && held.saturating_add(count) <= host.node.allocatable.get_other(name)
        }));
        if !nodes.is_empty() || state.is_over_budget() {
            break;
        }
    }
    if demand.is_some() {
        nodes.extend(state.devices.pools.started_nodes().filter_map(|name| Some(state.host_named(name)?.id)));
    }
    state.spend(2 * nodes.len());
    nodes.sort_unstable();
    nodes.dedup();
    Some((nodes, !has_wishes(pod) && !demand.is_some_and(|demand| demand.has_options())))
}
