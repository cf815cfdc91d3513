//! One pod's eviction, and where its replacement lands.

use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::Arc;

use podpath_scheduler_core::model::Pod;
use podpath_scheduler_core::reason::{Reason, Rule};
use podpath_scheduler_core::state::{NodeId, Trial};
use podpath_scheduler_core::{Diagnosis, Placement, Profile, Settings};

use super::cause::Hold;

/// What a decision costs beside the steps that the core counts.
const STEPS_A_DECISION: usize = 1000;

pub(super) struct Scheduler {
    pub exact: Profile,
    /// Chooses among the fewest nodes that a scheduler may, which is much quicker on a large cluster.
    pub hasty: Profile,
}

impl Scheduler {
    pub(super) fn new(exact: Profile) -> Self {
        Self { hasty: Settings { percentage_of_nodes_to_score: 1, ..exact.settings.clone() }.into(), exact }
    }
}

/// What has become of the old pod when the scheduler first sees the new one.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Overlap {
    /// It runs on, and counts for every rule.
    Beside,
    /// It is being deleted. It has its room still, and no longer counts for spread.
    Ending,
    Gone,
}

/// A pod that may be evicted.
pub(super) struct Mover {
    pub pod: Arc<Pod>,
    pub home: NodeId,
    pub scheduler: Rc<Scheduler>,
    pub with_moves: Overlap,
    /// This is `Beside` only if the pod's budget never lets it go otherwise.
    pub without_moves: Overlap,
}

#[derive(Clone, Copy)]
pub(super) struct Landing {
    pub node: NodeId,
    pub overlap: Overlap,
}

impl Mover {
    pub(super) fn overlap(&self, moves_are_on: bool) -> Overlap {
        if moves_are_on { self.with_moves } else { self.without_moves }
    }

    /// Evicts the pod, and decides on its replacement. One that does not fit beside the old pod waits for that to go.
    /// The replacement has the old pod's UID, and is not placed.
    pub(super) fn evict(
        &self,
        mut overlap: Overlap,
        profile: &Profile,
        trial: &mut Trial,
        steps: &mut usize,
    ) -> Result<(Placement, Overlap), Hold> {
        let replacement = self.pod.unbound();
        loop {
            self.leave(overlap, trial);
            let outcome = profile.decide(&replacement, trial);
            *steps += STEPS_A_DECISION + trial.steps_spent();
            let diagnosis = match outcome {
                Ok(placement) => return Ok((placement, overlap)),
                Err(diagnosis) => diagnosis,
            };
            let is_in_the_way = !trial.host(self.home).node.unschedulable || is_about_others(&diagnosis);
            overlap = match overlap {
                Overlap::Beside if is_in_the_way && self.without_moves != Overlap::Beside => Overlap::Ending,
                Overlap::Ending if is_in_the_way => Overlap::Gone,
                _ => return Err(no_node(*diagnosis)),
            };
        }
    }

    fn leave(&self, overlap: Overlap, trial: &mut Trial) {
        let pod = &self.pod;
        // The replacement gets a claim of its own for each that was made for this pod.
        let has_own_claims = pod.may_use_devices()
            && trial.devices.claims_of(pod).all(|claim| claim.seen.controller == Some(pod.metadata.uid));
        if has_own_claims || overlap == Overlap::Gone {
            trial.delete_pod(pod);
        }
        match overlap {
            Overlap::Beside if has_own_claims => trial.add(pod.clone(), self.home),
            Overlap::Ending => trial.add(Arc::new(Pod { terminating: true, ..Pod::clone(pod) }), self.home),
            Overlap::Beside | Overlap::Gone => {}
        }
    }
}

/// Whether a pod on another node has a part in it.
fn is_about_others(diagnosis: &Diagnosis) -> bool {
    use Rule::*;
    let rules =
        [Spread, PodAffinity, PodAntiAffinity, ExistingPodsAntiAffinity, ClaimInUse, ResourceClaimOutOfReach];
    diagnosis.reasons.iter().any(|(reason, _)| matches!(reason, Reason::Rule(rule) if rules.contains(rule)))
}

fn no_node(Diagnosis { mut reasons, .. }: Diagnosis) -> Hold {
    reasons.retain(|(reason, _)| *reason != Reason::Rule(Rule::Cordoned));
    reasons.sort_by_key(|(_, nodes)| Reverse(*nodes));
    Hold::NoNode(reasons.into_iter().take(3).map(|(reason, _)| reason).collect())
}
