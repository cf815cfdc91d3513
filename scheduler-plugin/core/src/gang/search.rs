//! Placing a gang's members one after another, in a trial.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::sorts::Sort;
use super::{Eviction, GangPlacement, GangSearch, without_victims};
use crate::decide::{MIN_SAMPLE, Pass};
use crate::diagnosis::Blockers;
use crate::model::{Pod, Role};
use crate::plugins::reads_peers;
use crate::preempt::{Preemption, Search};
use crate::state::{NodeId, NodeSet, STEPS, State};

/// Each member of a larger gang chooses among fewer nodes than a pod alone would.
const LARGE: usize = 200;
/// How many nodes the members that need devices compare between them. Each costs as much as dozens of plain ones.
const COMPARED_FOR_DEVICES: usize = 20_000;
/// How many candidates for preemption a gang's members look for between them.
const CANDIDATES: usize = 1000;
/// How many sorts of refused member are remembered.
const SORTS: usize = 8;

impl GangSearch<'_> {
    /// Places the members in their order. An early one may take the only place that a later one can use, so if that
    /// fails, those that were left standing get the first turn.
    pub(super) fn place_in_turn(&self, state: &mut State) -> GangPlacement {
        let place = |members: Vec<Arc<Pod>>, state: &mut State| {
            let mut search = MemberSearch {
                gang: self,
                found: GangPlacement::default(),
                lead: None,
                passes: HashMap::default(),
            };
            search.place_all(members, state);
            search.found
        };
        let first = place(self.members.to_vec(), state);
        if self.is_met_by(&first)
            || first.placements.is_empty()
            || self.are_alike(self.members)
            || !self.may_do_better(first.blockers, state)
        {
            return first;
        }
        let placed: HashSet<_> = first.placements.iter().map(|(pod, _)| pod.metadata.uid).collect();
        let mut members = self.members.to_vec();
        members.sort_by_key(|pod| placed.contains(&pod.metadata.uid));
        let second = state.for_at_most(STEPS / 4, |state| place(members, state));
        if self.is_met_by(&second) { second } else { first }
    }

    /// Whether other choices might have placed more members than those that `blockers` stopped.
    pub(super) fn may_do_better(&self, blockers: Blockers, state: &State) -> bool {
        let is_like_first =
            |sort: &Sort| self.treats_alike(&self.members[0], &sort.members[0], blockers, state);
        self.profile.names(blockers).any(|name| self.profile.reads_volumes(name))
            || !self.sorts.all.iter().all(|sort| sort.has_no_bad_choice() && is_like_first(sort))
    }

    /// Whether the filters among `blockers` cannot tell the two apart. The members of a StatefulSet differ in their
    /// volumes, which may not be what is in the way.
    fn treats_alike(&self, a: &Pod, b: &Pod, blockers: Blockers, state: &State) -> bool {
        if self.sorts.position(a) == self.sorts.position(b) {
            return true;
        }
        let (Some(a_spec), Some(b_spec)) = (state.equivalence_class(a), state.equivalence_class(b)) else {
            return false;
        };
        let any = |reads: &dyn Fn(&str) -> bool| self.profile.names(blockers).any(reads);
        let is_same_spec = a_spec == b_spec
            || (!any(&|name| self.profile.reads_volumes(name)) && a_spec.equals_but_for_volumes(&b_spec));
        is_same_spec
            && (!any(&reads_peers) || self.sorts.sort_of(a).standing == self.sorts.sort_of(b).standing)
    }
}

/// One try at placing a gang.
struct MemberSearch<'a> {
    gang: &'a GangSearch<'a>,
    /// By sort.
    passes: HashMap<usize, Pass>,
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
    fn place_all(&mut self, mut standing: Vec<Arc<Pod>>, state: &mut State) {
        let mut trial = state.trial();
        let mut evicting = false;
        loop {
            let before = standing.len();
            let mut refused = Vec::<Arc<Pod>>::new();
            standing.retain(|pod| {
                if self.found.placements.len() >= self.gang.wanted || !trial.spend(16) {
                    return true;
                }
                let is_alike =
                    |other: &Arc<Pod>| self.gang.treats_alike(other, pod, self.found.blockers, &trial);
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

                // A gang that is evicted whole leaves room on nodes that the lead's search has passed over.
                if !trial.asker.is_foreseeing
                    && placement.victims.iter().any(|victim| victim.group().is_some())
                {
                    self.lead = None;
                }
                trial.carry_out(pod, &placement, evicting);
                self.found.placements.push((pod.clone(), placement));
                false
            });
            // One member may need another to be there first, so this goes on for as long as any finds a placement.
            let is_stuck = standing.len() == before;
            if self.found.placements.len() >= self.gang.wanted
                || (is_stuck && (evicting || self.gang.eviction == Eviction::Never))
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
        self.gang.profile.obstacle(pod, state, node).is_none().then(|| without_victims(node))
    }

    fn find_placement(&mut self, pod: &Arc<Pod>, evicting: bool, state: &mut State) -> Option<Preemption> {
        let placement = self.follow_lead(pod, state).or_else(|| self.search_anew(pod, evicting, state))?;
        // A placement that is taken from another member is none gained.
        (!placement.victims.iter().any(|victim| victim.is_in_gang_with(pod))).then_some(placement)
    }

    /// The lead found no room, and only its eviction has made any since.
    fn follow_lead(&mut self, pod: &Pod, state: &mut State) -> Option<Preemption> {
        let profile = self.gang.profile;
        let mut lead = self.lead.take()?;
        // Under these rules, placing one member may open other nodes to the next.
        let may_have_opened = pod.spec.terms.iter().any(|term| term.role == Role::Affinity)
            || profile.names(lead.blockers).any(|name| name == "PodTopologySpread");
        if may_have_opened || !self.gang.treats_alike(&lead.pod, pod, lead.blockers, state) {
            return None;
        }
        let beside_lead = self.free_placement(pod, lead.node, state);
        let placement = beside_lead.or_else(|| lead.search.least_harmful(profile, pod, state).ok())?;
        lead.node = placement.node;
        self.lead = Some(lead);
        Some(placement)
    }

    fn search_anew(&mut self, pod: &Arc<Pod>, evicting: bool, state: &mut State) -> Option<Preemption> {
        let profile = self.gang.profile;
        let wanted = self.gang.wanted;
        let mut most = if wanted > LARGE { MIN_SAMPLE } else { usize::MAX };
        if self.gang.sorts.sort_of(pod).needs_devices {
            most = most.min(COMPARED_FOR_DEVICES.div_ceil(wanted));
        }
        let position = self.gang.sorts.position(pod);
        let pass =
            self.passes.entry(position).or_insert_with(|| Pass { most, useless: Some(NodeSet::default()) });
        if evicting || self.gang.sorts.all[position].may_open {
            pass.useless = None;
        }
        let diagnosis = match profile.decide_in(pass, pod, state) {
            Ok(placement) => return Some(without_victims(placement.node)),
            Err(diagnosis) => diagnosis,
        };
        let blockers = diagnosis.blockers;
        self.found.blockers |= blockers;
        let diagnosis = self.found.obstacle.insert(diagnosis);
        let may_preempt = profile.settings.preempts && state.gangs.may_preempt(pod);
        if !(evicting && (may_preempt || state.asker.is_foreseeing)) {
            return None;
        }
        let alone = profile.settings.arguments.preemption.candidates_among(diagnosis.resolvable.len());
        let mut search =
            Search::new(pod, diagnosis, alone.min((CANDIDATES / self.gang.wanted).max(2)), state);
        let placement = search.least_harmful(profile, pod, state);
        let placement = placement.map_err(|failed| self.found.blockers |= failed.blockers).ok()?;
        self.lead = Some(Lead { pod: pod.clone(), blockers, node: placement.node, search });
        Some(placement)
    }
}
