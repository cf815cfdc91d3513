//! Finding room for several pods at once.

use std::cmp::Reverse;
use std::sync::Arc;

use super::diagnosis::{Blockers, Diagnosis};
use super::model::{Pod, Resource, Resources};
use super::preempt::Preemption;
use super::profile::Profile;
use super::state::State;

/// Where the members of a gang could go, all at once.
#[derive(Default)]
pub struct GangPlacement {
    /// In the order in which they were found. A seat that is free has no victims.
    pub seats: Vec<(Arc<Pod>, Preemption)>,
    /// Why the last member that found no seat did not.
    pub obstacle: Option<Box<Diagnosis>>,
    /// The filters that refused any member.
    pub blockers: Blockers,
}

impl Profile {
    /// Seats up to `wanted` of `members`, evicting only if `may_evict` and only when no member fits otherwise.
    /// The state is left as it was.
    pub fn seat(
        &self,
        members: &[Arc<Pod>],
        wanted: usize,
        may_evict: bool,
        state: &mut State,
    ) -> GangPlacement {
        let mut standing = members.to_vec();
        // The large ones are the hardest to fit, and like pods end up side by side.
        standing.sort_by_key(|pod| {
            let size = &pod.spec.requests.actual;
            (Reverse((pod.spec.priority, size.cpu, size.memory)), pod.metadata.name.clone())
        });
        let mut trial = state.trial();
        let mut found = GangPlacement::default();
        let mut evicting = false;
        loop {
            let before = standing.len();
            let mut refused = None::<Arc<Pod>>;
            standing.retain(|pod| {
                let is_hopeless = refused.as_ref().is_some_and(|other| other.is_like(pod))
                    && trial.nominated_host(pod.metadata.uid).is_none();
                if found.seats.len() >= wanted || is_hopeless {
                    return true;
                }
                let Some(seat) = self.find_seat(pod, evicting, &mut trial, &mut found) else {
                    refused = Some(pod.clone());
                    return true;
                };
                seat.victims.iter().for_each(|victim| trial.take(victim.metadata.uid));
                trial.reserve(pod.clone(), seat.node);
                found.seats.push((pod.clone(), seat));
                false
            });
            // One member may need another to be there first, so this goes on for as long as any finds a seat.
            let is_stuck = standing.len() == before;
            if found.seats.len() >= wanted || (is_stuck && (evicting || !may_evict)) {
                return found;
            }
            evicting |= is_stuck;
        }
    }

    fn find_seat(
        &self,
        pod: &Pod,
        evicting: bool,
        state: &mut State,
        found: &mut GangPlacement,
    ) -> Option<Preemption> {
        let diagnosis = match self.decide(pod, state) {
            Ok(placement) => {
                return Some(Preemption { node: placement.node, victims: Vec::new(), violations: 0 });
            }
            Err(diagnosis) => diagnosis,
        };
        found.blockers |= diagnosis.blockers;
        let may_evict = evicting && self.settings.preempts && pod.spec.may_preempt;
        let preemption = may_evict.then(|| self.least_harmful(pod, state, &diagnosis));
        found.obstacle = Some(diagnosis);
        let seat = preemption?.map_err(|failed| found.blockers |= failed.blockers).ok()?;
        // A seat that is taken from another member is none gained.
        seat.victims.iter().all(|victim| victim.group() != pod.group()).then_some(seat)
    }
}

impl State {
    /// A resource of which all nodes together have less than `needed`, beside the pods that `stays`.
    pub fn shortage(&mut self, needed: &Resources, stays: impl Fn(&Pod) -> bool) -> Option<Resource> {
        let nodes = self.nodes();
        let free = |resource: &Resource| {
            let on_node = nodes.iter().map(|node| self.host(*node)).map(|host| {
                let used = host
                    .pods
                    .iter()
                    .filter(|pod| stays(pod))
                    .map(|pod| i128::from(pod.spec.requests.actual.get(resource)));
                (i128::from(host.node.allocatable.get(resource)) - used.sum::<i128>()).max(0)
            });
            on_node.sum::<i128>()
        };
        needed
            .iter()
            .find(|(resource, amount)| free(resource) < (*amount).into())
            .map(|(resource, _)| resource)
    }
}
