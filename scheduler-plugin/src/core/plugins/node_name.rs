//! Keeps a pod that names its node off all others.

use crate::core::framework::{Failure, Filter, Verdict};
use crate::core::model::{Pod, Text};
use crate::core::state::{Host, State};

#[derive(Default)]
pub(super) struct NodeName;

impl Filter for NodeName {
    type Prepared = Text;
    const COUNTS_PODS: bool = false;

    fn prepare(&self, pod: &Pod, _: &mut State) -> Verdict<Text> {
        pod.node_name.clone().into()
    }

    fn failures(&self, name: &Text, _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let failure = Failure::unresolvable("node(s) didn't match the requested node name");
        (host.node.metadata.name != *name).then_some(failure).into_iter()
    }
}
