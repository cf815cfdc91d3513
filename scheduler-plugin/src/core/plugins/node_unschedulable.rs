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

    fn prepare(&self, pod: &Pod, _: &mut State) -> Verdict<()> {
        self.cordon.bars(&pod.spec.tolerations).then_some(()).into()
    }

    fn failures(&self, (): &(), _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        host.node.unschedulable.then(|| Failure::unresolvable("node(s) were unschedulable")).into_iter()
    }
}
