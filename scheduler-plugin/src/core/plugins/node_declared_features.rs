//! Keeps a pod off nodes whose kubelet has not declared the features that it needs.

use crate::core::framework::{Failure, Filter, Verdict};
use crate::core::model::{Features, Pod};
use crate::core::state::{Host, State};

#[derive(Default)]
pub(super) struct NodeDeclaredFeatures;

fn lacks(host: &Host, needed: Features) -> bool {
    !host.node.allocatable.features().include(needed)
}

impl Filter for NodeDeclaredFeatures {
    type Prepared = Features;
    const COUNTS_PODS: bool = false;

    fn prepare(&self, pod: &Pod, _: &mut State) -> Verdict<Features> {
        let needed = pod.spec.requests.actual.features();
        (needed != Features::NONE).then_some(needed).into()
    }

    fn failures(&self, needed: &Features, _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let failure = Failure::unresolvable("node(s) didn't match Pod's required features");
        lacks(host, *needed).then_some(failure).into_iter()
    }

    fn rules_out(&self, pod: &Pod, host: &Host, _: &State) -> bool {
        lacks(host, pod.spec.requests.actual.features())
    }
}
