//! Whether a node has room, and how full it would be.

use super::arguments::{Arguments, Build, Strategy};
use crate::framework::{Filter, MAX_SCORE, Score, Verdict};
use crate::model::{Pod, Resource};
use crate::reason::{Failure, Reason};
use crate::state::{Change, Host, NodeId, State};

pub(super) struct NodeResourcesFit(Arguments);

impl Build for NodeResourcesFit {
    fn build(arguments: &Arguments) -> Self {
        Self(arguments.clone())
    }
}

impl NodeResourcesFit {
    fn needs(&self, pod: &Pod) -> impl Iterator<Item = (Resource, i64)> {
        pod.spec.requests.actual.iter().filter(|(resource, _)| !self.0.ignores(resource))
    }

    /// Whether `pod` fits on `host` now, or could by a preemption that it has not yet begun.
    fn has_hope(&self, pod: &Pod, host: &Host, state: &State) -> bool {
        let may_evict = pod.spec.may_preempt && state.has_victims_for(pod) && !state.awaits_victims(pod);
        let lower = if may_evict { state.displaceable(pod, host) } else { Vec::new() };
        self.needs(pod).all(|(resource, needed)| {
            let total = host.node.allocatable.get(&resource);
            if total == 0 && state.devices.provide(&resource) {
                return true;
            }
            let of = |other: &std::sync::Arc<Pod>| i128::from(other.spec.requests.actual.get(&resource));
            needed <= total && {
                let evictable: i128 = lower.iter().map(of).sum();
                let promised: i128 = state.nominees_ahead_of(pod, host).map(of).sum();
                i128::from(host.requested.get(&resource)) - evictable + promised <= (total - needed).into()
            }
        })
    }
}

pub(super) struct Need {
    resource: Resource,
    amount: i64,
    /// A DeviceClass stands in for it on the nodes that do not list it.
    has_devices: bool,
}

impl Need {
    #[inline]
    fn failure(&self, host: &Host) -> Option<Failure> {
        let total = host.node.allocatable.get(&self.resource);
        let free = total.saturating_sub(host.requested.get(&self.resource));
        if self.amount <= free || (self.has_devices && total == 0) {
            return None;
        }
        Some(Failure {
            reason: Reason::Insufficient { resource: self.resource.clone(), needed: self.amount, free },
            resolvable: self.resource == Resource::Pods || self.amount <= total,
        })
    }
}

impl Filter for NodeResourcesFit {
    type Prepared = Vec<Need>;
    const LISTS_ALL: bool = true;
    const COUNTS_PODS: bool = false;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Self::Prepared> {
        state.spend(4 * pod.spec.requests.actual.other_count());
        let need =
            |(resource, amount)| Need { has_devices: state.devices.provide(&resource), resource, amount };
        Verdict::Check(self.needs(pod).map(need).collect())
    }

    fn failures(&self, needs: &Self::Prepared, _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        needs.iter().filter_map(|need| need.failure(host))
    }

    fn steps(&self, needs: &Self::Prepared, host: &Host) -> usize {
        let lookup = 1 + host.node.allocatable.other_count().min(32) / 2;
        1 + needs.len().saturating_sub(3) * lookup
    }

    fn rules_out(&self, pod: &Pod, host: &Host, state: &State) -> bool {
        !self.has_hope(pod, host, state)
    }

    fn may_help(&self, pod: &Pod, change: &Change, state: &State) -> bool {
        match change {
            Change::Node(node) => self.has_hope(pod, state.host(*node), state),
            Change::PodLeft(_, node) => {
                state.host_named(node).is_some_and(|host| self.has_hope(pod, host, state))
            }
            _ => false,
        }
    }
}

impl Score for NodeResourcesFit {
    fn score(&self, pod: &Pod, state: &mut State, nodes: &[NodeId]) -> Option<Vec<i64>> {
        // A weighted sum of points, and the sum of the weights.
        let mut sums = vec![(0, 0); nodes.len()];
        for (resource, weight) in &self.0.scored_resources {
            let needed = pod.spec.requests.padded_incoming.get(resource);
            if needed == 0 && matches!(resource, Resource::Other(_)) {
                continue;
            }
            for (node, (sum, weights)) in nodes.iter().zip(&mut sums) {
                let host = state.host(*node);
                let total = host.node.allocatable.get(resource);
                let used = host.padded.get(resource).saturating_add(needed).clamp(0, total);
                if let Some(points) = self.0.strategy.points(used, total) {
                    *sum += points * weight;
                    *weights += weight;
                }
            }
        }
        let rounds = matches!(self.0.strategy, Strategy::RequestedToCapacityRatio(_));
        let mean =
            |(sum, weights): (i64, i64)| (sum + if rounds { weights / 2 } else { 0 }).checked_div(weights);
        Some(sums.into_iter().map(|sums| mean(sums).unwrap_or(0)).collect())
    }
}

impl Strategy {
    /// None if the resource is to be left out of the mean.
    #[inline]
    fn points(&self, used: i64, total: i64) -> Option<i64> {
        let percent = |amount: i64| (amount * MAX_SCORE).checked_div(total);
        match self {
            Self::LeastAllocated => percent(total - used),
            Self::MostAllocated => percent(used),
            Self::RequestedToCapacityRatio(shape) => {
                along(shape, percent(used)?).filter(|points| *points > 0)
            }
        }
    }
}

/// The height at `x` of the line through the points of `shape`, which is level beyond its ends.
fn along(shape: &[(i64, i64)], x: i64) -> Option<i64> {
    let (before, after) = shape.split_at(shape.partition_point(|point| point.0 < x));
    match (before.last(), after.first()) {
        (Some((x0, y0)), Some((x1, y1))) => Some(y0 + (y1 - y0) * (x - x0) / (x1 - x0)),
        (last, first) => last.or(first).map(|point| point.1),
    }
}
