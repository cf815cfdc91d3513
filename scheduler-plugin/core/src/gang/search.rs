//! Placing a gang's members one after another, in a trial.

use std::sync::Arc;

use foldhash::HashSet;

use super::{Eviction, GangPlacement};
use crate::decide::MIN_SAMPLE;
use crate::diagnosis::Blockers;
use crate::model::{Pod, Role};
use crate::plugins::dynamic_resources;
use crate::preempt::{Preemption, Search};
use crate::profile::Profile;
use crate::state::{NodeId, State};

/// Each member of a larger gang chooses among fewer nodes than a pod alone would.
const LARGE: usize = 200;
/// How many candidates for preemption a gang's members look for between them.
const CANDIDATES: usize = 1000;
/// How many sorts of refused member are remembered.
const SORTS: usize = 8;

impl Profile {
    /// Places the members in their order. One that takes any device may take the only one that another can use,
    /// so if that fails, those that were left standing get the first turn.
    pub(crate) fn place_in_turn(
        &self,
        members: &[Arc<Pod>],
        wanted: usize,
        eviction: Eviction,
        state: &mut State,
    ) -> GangPlacement {
        let place = |members: Vec<Arc<Pod>>, state: &mut State| {
            let mut search =
                MemberSearch { profile: self, wanted, found: GangPlacement::default(), lead: None };
            search.place_all(members, eviction, state);
            search.found
        };
        let first = place(members.to_vec(), state);
        let lacked_devices = self.names(first.blockers).any(|name| name == dynamic_resources::NAME);
        if first.placements.len() >= wanted || first.placements.is_empty() || !lacked_devices {
            return first;
        }
        let equivalence_class = state.equivalence_class(&members[0]);
        if equivalence_class.is_some()
            && members.iter().all(|pod| state.equivalence_class(pod) == equivalence_class)
        {
            return first;
        }
        let placed: HashSet<_> = first.placements.iter().map(|(pod, _)| pod.metadata.uid).collect();
        let mut members = members.to_vec();
        members.sort_by_key(|pod| placed.contains(&pod.metadata.uid));
        let second = place(members, state);
        if second.placements.len() >= wanted { second } else { first }
    }

    /// Whether the filters among `blockers` cannot tell the two apart. The members of an Indexed Job differ in
    /// a label that no rule reads, and those of a StatefulSet in their claims too.
    fn treats_alike(&self, a: &Pod, b: &Pod, blockers: Blockers, state: &State) -> bool {
        let volumes_matter = || self.names(blockers).any(|name| self.reads_volumes(name));
        let (Some(a_spec), Some(b_spec)) = (state.equivalence_class(a), state.equivalence_class(b)) else {
            return false;
        };
        if a_spec != b_spec && (volumes_matter() || !a_spec.equals_but_for_volumes(&b_spec)) {
            return false;
        }
        let labels_matter =
            self.names(blockers).any(|name| matches!(name, "PodTopologySpread" | "InterPodAffinity"));
        a.identity == b.identity || !labels_matter || are_selected_alike(a, b, state)
    }
}

/// By their own rules, which are the same, and by those of placed pods.
fn are_selected_alike(a: &Pod, b: &Pod, state: &State) -> bool {
    let census = &state.census;
    let mut own =
        a.spec.terms.iter().map(|term| &term.pods).chain(a.spec.spread.iter().map(|rule| &rule.pods));
    let own_steps: usize = own.clone().map(|selector| selector.steps()).sum();
    let selecting =
        |pod: &Pod| census.terms_selecting(&pod.identity).map(|(_, id)| id).collect::<HashSet<_>>();
    state.spend(200 + 2 * (own_steps + census.steps_to_find_terms(&a.identity)))
        && own.all(|pods| census.selects(pods, &a.identity) == census.selects(pods, &b.identity))
        && selecting(a) == selecting(b)
        && (!a.spec.spread.is_empty() || state.workloads.peers_of(a) == state.workloads.peers_of(b))
}

/// One try at placing a gang.
struct MemberSearch<'a> {
    profile: &'a Profile,
    wanted: usize,
    found: GangPlacement,
    lead: Option<Lead>,
}

/// The last member to evict, whose search its like go on with.
struct Lead {
    pod: Arc<Pod>,
    blockers: Blockers,
    node: NodeId,
    search: Search,
}

impl MemberSearch<'_> {
    fn place_all(&mut self, mut standing: Vec<Arc<Pod>>, eviction: Eviction, state: &mut State) {
        let mut trial = state.trial();
        let mut evicting = false;
        loop {
            let before = standing.len();
            let mut refused = Vec::<Arc<Pod>>::new();
            standing.retain(|pod| {
                if self.found.placements.len() >= self.wanted || !trial.spend(16) {
                    return true;
                }
                let is_alike =
                    |other: &Arc<Pod>| self.profile.treats_alike(other, pod, self.found.blockers, &trial);
                let placement = if refused.iter().rev().take(SORTS).any(is_alike) {
                    self.nominated_placement(pod, &mut trial)
                } else {
                    let placement = self.find_placement(pod, evicting, &mut trial);
                    if placement.is_none() {
                        refused.push(pod.clone());
                    }
                    placement
                };
                let Some(placement) = placement else { return true };
                placement.victims.iter().for_each(|victim| trial.take(victim.metadata.uid));
                // A gang that is evicted whole leaves room on nodes that the lead's search has passed over.
                if placement.victims.iter().any(|victim| victim.group().is_some()) {
                    self.lead = None;
                }
                if evicting && pod.may_use_devices() {
                    trial.free_devices(placement.node, false);
                }
                trial.reserve(pod.clone(), placement.node);
                self.found.placements.push((pod.clone(), placement));
                false
            });
            // One member may need another to be there first, so this goes on for as long as any finds a placement.
            let is_stuck = standing.len() == before;
            if self.found.placements.len() >= self.wanted
                || (is_stuck && (evicting || eviction == Eviction::Never))
            {
                return;
            }
            evicting |= is_stuck;
        }
    }

    /// Room is kept there for this member, so what holds for its like does not hold for it.
    fn nominated_placement(&self, pod: &Pod, state: &mut State) -> Option<Preemption> {
        let node = state.nominated_host(pod.metadata.uid).filter(|host| host.present)?.id;
        self.free_placement(pod, node, state)
    }

    fn free_placement(&self, pod: &Pod, node: NodeId, state: &mut State) -> Option<Preemption> {
        self.profile.obstacle(pod, state, node).is_none().then(|| without_victims(node))
    }

    fn find_placement(&mut self, pod: &Arc<Pod>, evicting: bool, state: &mut State) -> Option<Preemption> {
        let placement = self.follow_lead(pod, state).or_else(|| self.search_anew(pod, evicting, state))?;
        // A placement that is taken from another member is none gained.
        placement.victims.iter().all(|victim| victim.group() != pod.group()).then_some(placement)
    }

    /// The lead found no room, and only its eviction has made any since.
    fn follow_lead(&mut self, pod: &Pod, state: &mut State) -> Option<Preemption> {
        let profile = self.profile;
        let mut lead = self.lead.take()?;
        // Under these rules, placing one member may open other nodes to the next.
        let may_have_opened = pod.spec.terms.iter().any(|term| term.role == Role::Affinity)
            || profile.names(lead.blockers).any(|name| name == "PodTopologySpread");
        if may_have_opened || !profile.treats_alike(&lead.pod, pod, lead.blockers, state) {
            return None;
        }
        let beside_lead = self.free_placement(pod, lead.node, state);
        let placement = beside_lead.or_else(|| lead.search.least_harmful(profile, pod, state).ok())?;
        lead.node = placement.node;
        self.lead = Some(lead);
        Some(placement)
    }

    fn search_anew(&mut self, pod: &Arc<Pod>, evicting: bool, state: &mut State) -> Option<Preemption> {
        let profile = self.profile;
        let sample = if self.wanted > LARGE { MIN_SAMPLE } else { usize::MAX };
        let diagnosis = match profile.decide_among(sample, pod, state) {
            Ok(placement) => return Some(without_victims(placement.node)),
            Err(diagnosis) => diagnosis,
        };
        let blockers = diagnosis.blockers;
        self.found.blockers |= blockers;
        let diagnosis = self.found.obstacle.insert(diagnosis);
        if !(evicting && profile.settings.preempts && state.gangs.may_preempt(pod)) {
            return None;
        }
        let alone = profile.settings.arguments.preemption.candidates_among(diagnosis.resolvable.len());
        let mut search = Search::new(diagnosis, alone.min((CANDIDATES / self.wanted).max(2)), state);
        let placement = search.least_harmful(profile, pod, state);
        let placement = placement.map_err(|failed| self.found.blockers |= failed.blockers).ok()?;
        self.lead = Some(Lead { pod: pod.clone(), blockers, node: placement.node, search });
        Some(placement)
    }
}

fn without_victims(node: NodeId) -> Preemption {
    Preemption { node, victims: Vec::new(), violations: 0 }
}
