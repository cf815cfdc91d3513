//! Keeps pods off cordoned nodes.

use podpath_rules::taint::CORDON;

use crate::framework::{Filter, Verdict};
use crate::model::Pod;
use crate::reason::{Failure, Rule};
use crate::state::{Host, State};

#[derive(Default)]
pub(super) struct NodeUnschedulable;

impl Filter for NodeUnschedulable {
    type Prepared = ();
    const COUNTS_PODS: bool = false;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<()> {
        state.spend(pod.spec.tolerations.len() / 2);
        CORDON.bars(pod.spec.tolerations.iter()).then_some(()).into()
    }

    fn failures(&self, (): &(), _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        host.node.unschedulable.then(|| Failure::unresolvable(Rule::Cordoned)).into_iter()
    }

    fn rules_out(&self, pod: &Pod, host: &Host, _: &State) -> bool {
        host.node.unschedulable && CORDON.bars(pod.spec.tolerations.iter())
    }
}
