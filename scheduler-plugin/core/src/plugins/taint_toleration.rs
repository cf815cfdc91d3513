//! Keeps pods off, or steers them away from, nodes whose taints they do not tolerate.

use crate::framework::{Filter, MAX_SCORE, Score, Verdict, scale_to_highest};
use crate::model::{Effect, Pod, Shared, Toleration};
use crate::reason::{Failure, Reason};
use crate::state::{Host, NodeId, State};

#[derive(Default)]
pub(super) struct TaintToleration;

fn steps(tolerations: &[Toleration], host: &Host) -> usize {
    1 + host.node.taints.len() * (1 + tolerations.len() / 2)
}

impl Filter for TaintToleration {
    type Prepared = Shared<Vec<Toleration>>;
    const COUNTS_PODS: bool = false;

    fn prepare(&self, pod: &Pod, _: &mut State) -> Verdict<Self::Prepared> {
        Verdict::Check(pod.spec.tolerations.clone())
    }

    fn failures(
        &self,
        tolerations: &Self::Prepared,
        _: &State,
        host: &Host,
    ) -> impl Iterator<Item = Failure> {
        let barring = host.node.taints.iter().filter(|taint| taint.bars(tolerations));
        barring.map(|taint| Failure { reason: Reason::Taint(taint.clone()), resolvable: false })
    }

    fn steps(&self, tolerations: &Self::Prepared, host: &Host) -> usize {
        steps(tolerations, host)
    }

    fn rules_out(&self, pod: &Pod, host: &Host, _: &State) -> bool {
        host.node.taints.iter().any(|taint| taint.bars(&pod.spec.tolerations))
    }
}

impl Score for TaintToleration {
    fn score(&self, pod: &Pod, state: &mut State, nodes: &[NodeId]) -> Option<Vec<i64>> {
        let steps = nodes.iter().map(|node| steps(&pod.spec.tolerations, state.host(*node)) - 1);
        if !state.spend(steps.sum()) {
            return None;
        }
        let untolerated = |node: &NodeId| {
            let soft =
                state.host(*node).node.taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule);
            soft.filter(|taint| !taint.is_tolerated(&pod.spec.tolerations)).count() as i64
        };
        let mut scores: Vec<_> = nodes.iter().map(untolerated).collect();
        scale_to_highest(&mut scores);
        scores.iter_mut().for_each(|score| *score = MAX_SCORE - *score);
        Some(scores)
    }
}
