//! Keeps a pod that names its node off all others.

use crate::framework::{Filter, Verdict};
use crate::model::{Pod, Text};
use crate::reason::{Failure, Rule};
use crate::state::{Host, State};

#[derive(Default)]
pub(super) struct NodeName;

impl Filter for NodeName {
    type Prepared = Text;
    const COUNTS_PODS: bool = false;

    fn prepare(&self, pod: &Pod, _: &mut State) -> Verdict<Text> {
        pod.node_name.clone().into()
    }

    fn failures(&self, name: &Text, _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let failure = Failure::unresolvable(Rule::NodeName);
        (host.node.metadata.name != *name).then_some(failure).into_iter()
    }
}
