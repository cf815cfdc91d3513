//! Finding nodes for several pods at once.

mod backtrack;
mod domains;
mod search;
mod sets;
mod sorts;
#[cfg(test)]
mod tests;
mod victims;

use std::cmp::Reverse;
use std::sync::Arc;

pub use self::sorts::Likeness;
use self::sorts::Sorts;
use crate::devices::Demand;
use crate::diagnosis::{Blockers, Diagnosis};
use crate::model::{Pod, Resource, Resources};
use crate::preempt::{Preemption, most_important_first};
use crate::profile::Profile;
use crate::state::{NodeId, State, Trial};

/// Whether a gang's members may evict other pods.
#[derive(Clone, Copy, PartialEq)]
pub enum Eviction {
    Never,
    /// Only once no member fits otherwise.
    IfNeeded,
}

/// Where the members of a gang could go, all at once.
#[derive(Default)]
pub struct GangPlacement {
    /// In the order in which they were found. A placement that is free has no victims.
    pub placements: Vec<(Arc<Pod>, Preemption)>,
    /// Why the last member that found no placement did not.
    pub obstacle: Option<Box<Diagnosis>>,
    /// The filters that refused any member.
    pub blockers: Blockers,
}

impl GangPlacement {
    /// As of one preemption with every member's victims.
    pub fn harm(&self) -> Option<impl Ord + use<>> {
        let placements = self.placements.iter().map(|(_, placement)| placement);
        let mut victims: Vec<_> =
            placements.clone().flat_map(|placement| &placement.victims).cloned().collect();
        most_important_first(&mut victims);
        let violations = placements.map(|placement| placement.violations).sum();
        Some(Preemption { node: self.placements.first()?.1.node, victims, violations }.harm())
    }
}

impl Profile {
    /// Places up to `wanted` of `members`.
    /// Members that ask for a topology get one domain of it, or few. The state is left as it was.
    pub fn place_gang(
        &self,
        members: &[Arc<Pod>],
        wanted: usize,
        eviction: Eviction,
        state: &mut State,
    ) -> GangPlacement {
        let mut members = members.to_vec();
        // The large ones are the hardest to fit, and like pods end up side by side.
        members.sort_by_cached_key(|pod| (Reverse(size(pod, state)), pod.metadata.name.clone()));
        let search = |state: &mut State| {
            let sorts = Sorts::of(&members, state);
            let gang = GangSearch { profile: self, members: &members, sorts: &sorts, wanted, eviction };
            let mut found = gang.place_sets(state);
            if !gang.is_met_by(&found)
                && eviction == Eviction::Never
                && !state.is_over_budget()
                && gang.may_do_better(found.blockers, state)
            {
                self.backtrack(&sorts, wanted, &mut found, state);
            }
            if state.is_over_budget() && found.placements.len() < wanted {
                found.obstacle = Some(Box::new(Diagnosis::over_budget(state.node_count())));
            }
            found
        };
        state.as_attempt(|state| state.asking_for(&members, search))
    }
}

/// One gang's search, or that of some of its members.
#[derive(Clone, Copy)]
struct GangSearch<'a> {
    profile: &'a Profile,
    /// The largest first.
    members: &'a [Arc<Pod>],
    sorts: &'a Sorts,
    wanted: usize,
    eviction: Eviction,
}

impl GangSearch<'_> {
    fn is_met_by(&self, found: &GangPlacement) -> bool {
        found.placements.len() >= self.wanted
    }

    fn are_alike(&self, members: &[Arc<Pod>]) -> bool {
        members.iter().all(|pod| self.sorts.position(pod) == self.sorts.position(&members[0]))
    }
}

fn without_victims(node: NodeId) -> Preemption {
    Preemption { node, victims: Vec::new(), violations: 0 }
}

impl Trial<'_> {
    fn carry_out(&mut self, member: &Arc<Pod>, placement: &Preemption, is_evicting: bool) {
        placement.victims.iter().for_each(|victim| self.take(victim.metadata.uid));
        if is_evicting && member.may_use_devices() {
            self.free_devices(placement.node, false);
        }
        self.reserve(member.clone(), placement.node);
    }
}

fn size(pod: &Pod, state: &State) -> (i32, usize, i64, i64) {
    let claimed = Demand::of(pod, state).ok().flatten().map_or(0, |demand| demand.size());
    let listed =
        pod.spec.extended_requests.iter().filter(|it| state.devices.class_for(&it.resource).is_none());
    let devices = listed.map(|it| it.count).fold(claimed, usize::saturating_add);
    let requests = &pod.spec.requests.actual;
    (pod.spec.priority, devices, requests.cpu, requests.memory)
}

impl State {
    /// A resource of which all nodes together have less than `needed`, beside the pods that `stays`.
    pub fn shortage(&mut self, needed: &Resources, stays: impl Fn(&Pod) -> bool) -> Option<Resource> {
        // What devices provide is on no node's list. Placing the members finds out whether there is enough.
        let listed = needed.iter().filter(|(resource, _)| !self.devices.provide(resource));
        let mut free: Vec<_> = listed.map(|(resource, amount)| (resource, amount, 0i128)).collect();
        free.first()?;
        for &node in self.nodes().iter() {
            let host = self.host(node);
            if !self.spend((4 + free.len()) * (1 + host.pods.len())) {
                return None;
            }
            let staying: Vec<_> = host.pods.iter().filter(|pod| stays(pod)).collect();
            for (resource, _, free) in &mut free {
                let used = staying.iter().map(|pod| i128::from(pod.spec.requests.actual.get(resource)));
                *free += (i128::from(host.node.allocatable.get(resource)) - used.sum::<i128>()).max(0);
            }
        }
        free.into_iter().find(|(_, amount, free)| *free < (*amount).into()).map(|(resource, ..)| resource)
    }
}
