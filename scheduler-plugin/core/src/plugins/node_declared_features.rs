//! Keeps a pod off nodes whose kubelet has not declared the features that it needs.

use crate::framework::{Filter, Verdict};
use crate::model::{Features, Pod};
use crate::reason::{Failure, Rule};
use crate::state::{Host, State};

#[derive(Default)]
pub(super) struct NodeDeclaredFeatures;

fn lacks(host: &Host, needed: Features) -> bool {
    !host.node.features.include(needed)
}

impl Filter for NodeDeclaredFeatures {
    type Prepared = Features;
    const COUNTS_PODS: bool = false;

    fn prepare(&self, pod: &Pod, _: &mut State) -> Verdict<Features> {
        let needed = pod.spec.features;
        (needed != Features::NONE).then_some(needed).into()
    }

    fn failures(&self, needed: &Features, _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let failure = Failure::unresolvable(Rule::Features);
        lacks(host, *needed).then_some(failure).into_iter()
    }

    fn rules_out(&self, pod: &Pod, host: &Host, _: &State) -> bool {
        lacks(host, pod.spec.features)
    }
}
