//! What a plugin is.

use std::rc::Rc;

use super::model::{Node, Pod};
use super::state::{Change, Host, NodeId, State};
use crate::reason::{Failure, Rejection, Rule};

/// The score of a node that suits a pod perfectly.
pub(crate) const MAX_SCORE: i64 = 100;

/// What a filter makes of a pod before it sees any node.
pub(crate) enum Verdict<Prepared> {
    /// Every node will do.
    Skip,
    /// Each node must be checked, with this at hand.
    Check(Prepared),
    /// No node will do, for this reason.
    Reject(Rejection),
}

impl<Prepared> From<Option<Prepared>> for Verdict<Prepared> {
    fn from(prepared: Option<Prepared>) -> Self {
        prepared.map_or(Self::Skip, Self::Check)
    }
}

/// Rules nodes out.
pub(crate) trait Filter: Send + Sync + 'static {
    /// What is worked out once for a pod, and then read for every node.
    type Prepared: 'static;
    /// Whether the pod's condition lists all of a node's failures, or only the first.
    const LISTS_ALL: bool = false;
    /// Whether what is prepared depends on where other pods are, and so goes stale as preemption moves them.
    const COUNTS_PODS: bool = true;

    /// Whether it reads claims or volumes.
    const READS_VOLUMES: bool = false;

    /// The state is mutable so that indexes can be built on first use.
    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Self::Prepared>;

    /// Everything that is wrong with `host`. It is read no further than is needed.
    fn failures(
        &self,
        prepared: &Self::Prepared,
        state: &State,
        host: &Host,
    ) -> impl Iterator<Item = Failure>;

    /// How much work [`Filter::failures`] is, where a look at a field or two is 1. An attempt has a budget.
    fn steps(&self, _prepared: &Self::Prepared, _host: &Host) -> usize {
        1
    }

    /// The only nodes that are worth checking, if the pod names them.
    fn named_nodes<'a>(&self, _prepared: &'a Self::Prepared) -> Option<&'a [NodeId]> {
        None
    }

    /// Whether `change` may let in a pod that this filter kept out. When in doubt, say yes.
    fn may_help(&self, _pod: &Pod, change: &Change, _state: &State) -> bool {
        matches!(change, Change::Node(_))
    }

    /// Whether `host` is of no use to `pod`, so that news of it need not wake the pod. When in doubt, say no.
    fn rules_out(&self, _pod: &Pod, _host: &Host, _state: &State) -> bool {
        false
    }

    /// Whether a node's change, from `before` if it is not new, may let `pod` onto other nodes.
    fn helps_elsewhere(&self, _pod: &Pod, _before: Option<&Node>, _host: &Host) -> bool {
        false
    }
}

/// Ranks the nodes that are left.
pub(crate) trait Score: Send + Sync + 'static {
    /// A score up to [`MAX_SCORE`] for each of `nodes`, or none if the plugin has no opinion of this pod.
    fn score(&self, pod: &Pod, state: &mut State, nodes: &[NodeId]) -> Option<Vec<i64>>;
}

/// Scales `scores` so that the highest is [`MAX_SCORE`].
pub(crate) fn scale_to_highest(scores: &mut [i64]) {
    let highest = scores.iter().copied().max().unwrap_or(0);
    if highest > 0 {
        scores.iter_mut().for_each(|score| *score = MAX_SCORE * *score / highest);
    }
}

/// A [`Filter`] of any type. Each call covers many nodes, so the work on one node is not a dynamic call.
pub(super) trait AnyFilter: Send + Sync {
    fn check<'a>(&'a self, pod: &Pod, state: &mut State) -> Verdict<Rc<dyn Check + 'a>>;
    fn is_helped_by(&self, pod: &Pod, change: &Change, state: &State) -> bool;
    fn counts_pods(&self) -> bool;
    fn reads_volumes(&self) -> bool;
    fn has_no_use_for(&self, pod: &Pod, host: &Host, state: &State) -> bool;
    fn is_helped_elsewhere(&self, pod: &Pod, before: Option<&Node>, host: &Host) -> bool;
}

/// A filter that is prepared for one pod.
pub(super) trait Check {
    fn named_nodes(&self) -> Option<&[NodeId]>;
    fn retain(&self, state: &State, nodes: &mut Vec<NodeId>);
    /// Adds to `failures` what the pod's condition says of `node` or, with `all`, everything.
    fn explain(&self, state: &State, node: NodeId, all: bool, failures: &mut Vec<Failure>);
}

impl<F: Filter> AnyFilter for F {
    fn check<'a>(&'a self, pod: &Pod, state: &mut State) -> Verdict<Rc<dyn Check + 'a>> {
        match self.prepare(pod, state) {
            Verdict::Skip => Verdict::Skip,
            Verdict::Check(prepared) => Verdict::Check(Rc::new((self, prepared))),
            Verdict::Reject(reason) => Verdict::Reject(reason),
        }
    }

    fn is_helped_by(&self, pod: &Pod, change: &Change, state: &State) -> bool {
        self.may_help(pod, change, state)
    }

    fn reads_volumes(&self) -> bool {
        F::READS_VOLUMES
    }

    fn counts_pods(&self) -> bool {
        F::COUNTS_PODS
    }

    fn has_no_use_for(&self, pod: &Pod, host: &Host, state: &State) -> bool {
        self.rules_out(pod, host, state)
    }

    fn is_helped_elsewhere(&self, pod: &Pod, before: Option<&Node>, host: &Host) -> bool {
        self.helps_elsewhere(pod, before, host)
    }
}

impl<F: Filter> Check for (&F, F::Prepared) {
    fn named_nodes(&self) -> Option<&[NodeId]> {
        self.0.named_nodes(&self.1)
    }

    fn retain(&self, state: &State, nodes: &mut Vec<NodeId>) {
        let (filter, prepared) = self;
        nodes.retain(|node| {
            let host = state.host(*node);
            state.spend(filter.steps(prepared, host))
                && filter.failures(prepared, state, host).next().is_none()
        });
    }

    fn explain(&self, state: &State, node: NodeId, all: bool, failures: &mut Vec<Failure>) {
        let (filter, prepared) = self;
        let host = state.host(node);
        if !state.spend(1 + filter.steps(prepared, host)) {
            return failures.push(Failure::unresolvable(Rule::OverBudget));
        }
        let most = if all || F::LISTS_ALL { usize::MAX } else { 1 };
        let before = failures.len();
        failures.extend(filter.failures(prepared, state, host).take(most));
        state.spend(6 * (failures.len() - before));
    }
}
