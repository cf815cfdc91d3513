//! Keeps pods off cordoned nodes.

use crate::core::framework::{Failure, Filter, Verdict};
use crate::core::model::{Effect, Pod, Taint, Text};
use crate::core::state::{Host, State};

pub(super) struct NodeUnschedulable {
    /// A pod that tolerates this may go there all the same.
    cordon: Taint,
}

impl Default for NodeUnschedulable {
    fn default() -> Self {
        let key = "node.kubernetes.io/unschedulable".into();
        Self { cordon: Taint { key, value: Text::default(), effect: Effect::NoSchedule } }
    }
}

impl Filter for NodeUnschedulable {
    type Prepared = ();
    const COUNTS_PODS: bool = false;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<()> {
        state.spend(pod.spec.tolerations.len() / 2);
        self.cordon.bars(&pod.spec.tolerations).then_some(()).into()
    }

    fn failures(&self, (): &(), _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        host.node.unschedulable.then(|| Failure::unresolvable("node(s) were unschedulable")).into_iter()
    }

    fn rules_out(&self, pod: &Pod, host: &Host, _: &State) -> bool {
        host.node.unschedulable && self.cordon.bars(&pod.spec.tolerations)
    }
}
