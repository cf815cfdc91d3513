//! Finding room for several pods at once.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashSet;

use super::decide::MIN_SAMPLE;
use super::devices::Demand;
use super::diagnosis::{Blockers, Diagnosis};
use super::gang_domains::DomainSearch;
use super::model::{Pod, Resource, Resources, Role};
use super::plugins::dynamic_resources;
use super::preempt::{Preemption, Search, most_important_first};
use super::profile::Profile;
use super::state::{NodeId, State};

/// Each member of a larger gang chooses among fewer nodes than a pod alone would.
const LARGE: usize = 200;
/// How many candidates for preemption a gang's members look for between them.
const CANDIDATES: usize = 1000;
/// How many sorts of refused member are remembered.
const SORTS: usize = 8;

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

impl GangPlacement {
    /// As of one preemption with every member's victims.
    pub(super) fn harm(&self) -> Option<impl Ord + use<>> {
        let seats = self.seats.iter().map(|(_, seat)| seat);
        let mut victims: Vec<_> = seats.clone().flat_map(|seat| &seat.victims).cloned().collect();
        most_important_first(&mut victims);
        let violations = seats.map(|seat| seat.violations).sum();
        Some(Preemption { node: self.seats.first()?.1.node, victims, violations }.harm())
    }
}

impl Profile {
    /// Seats up to `wanted` of `members`, evicting only if `may_evict` and only when no member fits otherwise.
    /// Members that ask for a topology get one domain of it, or few. The state is left as it was.
    pub fn seat(
        &self,
        members: &[Arc<Pod>],
        wanted: usize,
        may_evict: bool,
        state: &mut State,
    ) -> GangPlacement {
        let mut members = members.to_vec();
        // The large ones are the hardest to fit, and like pods end up side by side.
        members.sort_by_cached_key(|pod| (Reverse(size(pod, state)), pod.metadata.name.clone()));
        state.as_attempt(|state| {
            let mut found = DomainSearch { profile: self, members: &members, wanted, may_evict }.run(state);
            if state.is_over_budget() && found.seats.len() < wanted {
                found.obstacle = Some(Box::new(Diagnosis::over_budget(state.node_count())));
            }
            found
        })
    }

    /// Seats the members in their order. One that takes any device may take the only one that another can use,
    /// so if that fails, those that were left standing get the first turn.
    pub(super) fn seat_in_turn(
        &self,
        members: &[Arc<Pod>],
        wanted: usize,
        may_evict: bool,
        state: &mut State,
    ) -> GangPlacement {
        let seat = |members: Vec<Arc<Pod>>, state: &mut State| {
            let mut seating = Seating { profile: self, wanted, found: GangPlacement::default(), lead: None };
            seating.seat_all(members, may_evict, state);
            seating.found
        };
        let first = seat(members.to_vec(), state);
        let lacked_devices = self.names(first.blockers).any(|name| name == dynamic_resources::NAME);
        if first.seats.len() >= wanted || first.seats.is_empty() || !lacked_devices {
            return first;
        }
        let likeness = state.likeness(&members[0]);
        if likeness.is_some() && members.iter().all(|pod| state.likeness(pod) == likeness) {
            return first;
        }
        let seated: HashSet<_> = first.seats.iter().map(|(pod, _)| pod.metadata.uid).collect();
        let mut members = members.to_vec();
        members.sort_by_key(|pod| seated.contains(&pod.metadata.uid));
        let second = seat(members, state);
        if second.seats.len() >= wanted { second } else { first }
    }

    /// Whether the filters among `blockers` cannot tell the two apart. The members of an Indexed Job differ in
    /// a label that no rule reads, and those of a StatefulSet in their claims too.
    fn treats_alike(&self, a: &Pod, b: &Pod, blockers: Blockers, state: &State) -> bool {
        let volumes_matter = || self.names(blockers).any(|name| name.contains("Volume"));
        let (Some(a_spec), Some(b_spec)) = (state.likeness(a), state.likeness(b)) else { return false };
        if a_spec != b_spec && (volumes_matter() || !a_spec.equals_but_for_volumes(&b_spec)) {
            return false;
        }
        let labels_matter =
            self.names(blockers).any(|name| matches!(name, "PodTopologySpread" | "InterPodAffinity"));
        a.identity == b.identity || !labels_matter || are_selected_alike(a, b, state)
    }
}

fn size(pod: &Pod, state: &State) -> (i32, usize, i64, i64) {
    let devices = Demand::of(pod, state).ok().flatten().map_or(0, |demand| demand.size());
    let requests = &pod.spec.requests.actual;
    (pod.spec.priority, devices, requests.cpu, requests.memory)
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

/// One try at seating a gang.
struct Seating<'a> {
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

impl Seating<'_> {
    fn seat_all(&mut self, mut standing: Vec<Arc<Pod>>, may_evict: bool, state: &mut State) {
        let mut trial = state.trial();
        let mut evicting = false;
        loop {
            let before = standing.len();
            let mut refused = Vec::<Arc<Pod>>::new();
            standing.retain(|pod| {
                if self.found.seats.len() >= self.wanted || !trial.spend(16) {
                    return true;
                }
                let is_alike =
                    |other: &Arc<Pod>| self.profile.treats_alike(other, pod, self.found.blockers, &trial);
                let seat = if refused.iter().rev().take(SORTS).any(is_alike) {
                    self.nominated_seat(pod, &mut trial)
                } else {
                    let seat = self.find_seat(pod, evicting, &mut trial);
                    if seat.is_none() {
                        refused.push(pod.clone());
                    }
                    seat
                };
                let Some(seat) = seat else { return true };
                seat.victims.iter().for_each(|victim| trial.take(victim.metadata.uid));
                // A gang that is evicted whole leaves room on nodes that the lead's search has passed over.
                if seat.victims.iter().any(|victim| victim.group().is_some()) {
                    self.lead = None;
                }
                if evicting && pod.may_use_devices() {
                    trial.free_devices(seat.node, false);
                }
                trial.reserve(pod.clone(), seat.node);
                self.found.seats.push((pod.clone(), seat));
                false
            });
            // One member may need another to be there first, so this goes on for as long as any finds a seat.
            let is_stuck = standing.len() == before;
            if self.found.seats.len() >= self.wanted || (is_stuck && (evicting || !may_evict)) {
                return;
            }
            evicting |= is_stuck;
        }
    }

    /// Room is kept there for this member, so what holds for its like does not hold for it.
    fn nominated_seat(&self, pod: &Pod, state: &mut State) -> Option<Preemption> {
        let node = state.nominated_host(pod.metadata.uid).filter(|host| host.present)?.id;
        self.free_seat(pod, node, state)
    }

    fn free_seat(&self, pod: &Pod, node: NodeId, state: &mut State) -> Option<Preemption> {
        self.profile.obstacle(pod, state, node).is_none().then(|| without_victims(node))
    }

    fn find_seat(&mut self, pod: &Arc<Pod>, evicting: bool, state: &mut State) -> Option<Preemption> {
        let seat = self.follow_lead(pod, state).or_else(|| self.search_anew(pod, evicting, state))?;
        // A seat that is taken from another member is none gained.
        seat.victims.iter().all(|victim| victim.group() != pod.group()).then_some(seat)
    }

    /// The lead found no room, and only its eviction has made any since.
    fn follow_lead(&mut self, pod: &Pod, state: &mut State) -> Option<Preemption> {
        let profile = self.profile;
        let mut lead = self.lead.take()?;
        // Under these rules, seating one member may open other nodes to the next.
        let may_have_opened = pod.spec.terms.iter().any(|term| term.role == Role::Affinity)
            || profile.names(lead.blockers).any(|name| name == "PodTopologySpread");
        if may_have_opened || !profile.treats_alike(&lead.pod, pod, lead.blockers, state) {
            return None;
        }
        let beside_lead = self.free_seat(pod, lead.node, state);
        let seat = beside_lead.or_else(|| lead.search.least_harmful(profile, pod, state).ok())?;
        lead.node = seat.node;
        self.lead = Some(lead);
        Some(seat)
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
        let mut search = Search::new(diagnosis, alone.min((CANDIDATES / self.wanted).max(2)));
        let seat = search.least_harmful(profile, pod, state);
        let seat = seat.map_err(|failed| self.found.blockers |= failed.blockers).ok()?;
        self.lead = Some(Lead { pod: pod.clone(), blockers, node: seat.node, search });
        Some(seat)
    }
}

fn without_victims(node: NodeId) -> Preemption {
    Preemption { node, victims: Vec::new(), violations: 0 }
}

impl State {
    /// A resource of which all nodes together have less than `needed`, beside the pods that `stays`.
    pub fn shortage(&mut self, needed: &Resources, stays: impl Fn(&Pod) -> bool) -> Option<Resource> {
        needed.iter().next()?;
        let mut free: Vec<_> = needed.iter().map(|(resource, amount)| (resource, amount, 0i128)).collect();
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
