//! Which of a gang's members must share a domain: each pod set that asks for it, or those that their affinity ties.

use std::sync::Arc;

use super::domains::DomainSearch;
use super::{Eviction, GangPlacement, GangSearch};
use crate::model::{Pod, Role, Text, TopologyRequest};
use crate::state::{STEPS, State};

struct PodSet {
    request: TopologyRequest,
    members: Vec<Arc<Pod>>,
}

impl GangSearch<'_> {
    pub(super) fn place_sets(&self, state: &mut State) -> GangPlacement {
        let mut sets = Vec::<PodSet>::new();
        let mut others = Vec::new();
        for pod in self.members {
            let Some(request) = state.gangs.topology_of(pod) else {
                others.push(pod.clone());
                continue;
            };
            match sets.iter_mut().rfind(|set| set.request == request) {
                Some(set) => set.members.push(pod.clone()),
                None => sets.push(PodSet { request, members: vec![pod.clone()] }),
            }
        }
        match &sets[..] {
            [] => self.place_by_affinity(state),
            [set] => self.place_in_domains(set, state),
            _ => self.place_together(&sets, state).unwrap_or_else(|| self.place_apart(&sets, &others, state)),
        }
    }

    fn place_in_domains(&self, set: &PodSet, state: &mut State) -> GangPlacement {
        DomainSearch { gang: self, asking: &set.members, request: &set.request }.run(state)
    }

    /// Sets talk to each other too, so they share a domain if one holds them all.
    fn place_together(&self, sets: &[PodSet], state: &mut State) -> Option<GangPlacement> {
        let request = sets[0].request.clone();
        let gang = self.members[0].group()?;
        let ask_alike = sets.iter().all(|set| {
            (&set.request.label, set.request.is_required) == (&request.label, request.is_required)
        });
        if !ask_alike || self.eviction != Eviction::Never || state.staying_members(&gang).next().is_some() {
            return None;
        }
        let members = sets.iter().flat_map(|set| &set.members).cloned().collect();
        Some(self.place_in_domains(&PodSet { request, members }, state)).filter(|found| self.is_met_by(found))
    }

    fn place_apart(&self, sets: &[PodSet], others: &[Arc<Pod>], state: &mut State) -> GangPlacement {
        let mut trial = state.trial();
        let mut all = GangPlacement::default();
        for set in sets.iter().map(Some).chain([None]) {
            let members = set.map_or(others, |set| &set.members);
            let part = GangSearch {
                members,
                wanted: members.len().min(self.wanted - all.placements.len()),
                ..*self
            };
            let found = match set {
                _ if part.wanted == 0 => continue,
                Some(set) => part.place_in_domains(set, &mut trial),
                None => part.place_in_turn(&mut trial),
            };
            for (pod, placement) in &found.placements {
                trial.carry_out(pod, placement, self.eviction == Eviction::IfNeeded);
            }
            all.blockers |= found.blockers;
            if !part.is_met_by(&found) {
                all.obstacle = found.obstacle;
            }
            all.placements.extend(found.placements);
        }
        all
    }

    /// With affinity among the members, the first one fixes the domain, and may have chosen one that is too small.
    fn place_by_affinity(&self, state: &mut State) -> GangPlacement {
        let found = self.place_in_turn(state);
        let Some(set) = self.tied_by_affinity(state).filter(|_| !self.is_met_by(&found)) else {
            return found;
        };
        let by_domain = state.for_at_most(STEPS / 4, |state| self.place_in_domains(&set, state));
        if self.is_met_by(&by_domain) { by_domain } else { found }
    }

    fn tied_by_affinity(&self, state: &State) -> Option<PodSet> {
        let leads = self.sorts.all.iter().map(|sort| &sort.members[0]);
        let term = leads.flat_map(|lead| &lead.spec.terms).find(|term| term.role == Role::Affinity)?;
        let is_selected = |pod: &Arc<Pod>| state.census.selects(&term.pods, &pod.identity);
        let members = self.members.iter().filter(|pod| is_selected(pod) || pod.spec.terms.contains(term));
        let request =
            TopologyRequest { label: term.topology_key.clone(), is_required: true, set: Text::default() };
        self.members.iter().any(is_selected).then(|| PodSet { request, members: members.cloned().collect() })
    }
}
