//! One try at placing a gang.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Key, Pod, Resource, Shared, Spec, Spelling, gang_title};
use podpath_scheduler_core::{Blockers, Eviction, GangPlacement, Placement, Ranking};

use super::gathering::{GATHERING, Gathering, Incomplete};
use crate::planner::job::{Job, JobId};
use crate::planner::queue::QueueState;
use crate::planner::refusal::Refusal;
use crate::planner::{Planner, Report};

/// Whom each member evicts.
type Victims = HashMap<Uid, Vec<Arc<Pod>>>;

/// What a search found for the rest of a gang's minimum.
enum Search {
    Fits(GangPlacement),
    /// With what its members are told until the victims have left.
    FitsAfterEvictions(GangPlacement, Refusal),
    DoesNotFit(Refusal),
    LacksMinResources(Resource),
}

/// A gang's last refusal, which holds for further members like those of which it had enough.
pub(super) struct Refused {
    refusal: Refusal,
    lead: Uid,
    enough_of: Vec<Shared<Spec>>,
}

impl Planner {
    /// Tries the whole gang of `pod`. False if it has none, or has its minimum, so that the pod is on its own.
    pub(crate) fn attempt_gang(&mut self, pod: &Arc<Pod>, profile: usize, now: Instant) -> bool {
        let Some(key) = pod.group() else { return false };
        if self.refuse_as_its_gang(pod, &key, profile, now) {
            return true;
        }
        let group = gang_title(&key.1);
        let gathering = self.gathering(pod, &key, profile, now);
        if !matches!(gathering, Gathering::Ready(_)) {
            self.end_wait(&JobId::Gang(key.clone()), now);
        }
        match gathering {
            Gathering::Placed => return false,
            Gathering::NoPodGroup => {
                let or_else = if self.state.gangs.is_unreadable_for(pod) {
                    "PodGroups cannot be listed"
                } else if Spelling::of(&key.1) == Spelling::Kubernetes {
                    "scheduling.k8s.io serves no PodGroups"
                } else {
                    "its CRD is not installed"
                };
                self.await_gathering(pod, format!("{group} does not exist, or {or_else}"), now);
            }
            Gathering::Unsupported(what) => {
                self.refuse(pod, &format!("{group} has {what}, which rust-scheduler does not support"), now);
            }
            Gathering::TooFew { minimum, waiting } => {
                let others = waiting.iter().filter(|member| member.metadata.uid != pod.metadata.uid);
                let quota = self.lack_of_quota(&key);
                for member in [pod].into_iter().chain(others) {
                    self.await_gathering(
                        member,
                        format!("{group} has fewer than its minimum of {minimum} pods{quota}"),
                        now,
                    );
                }
            }
            Gathering::ClaimAwaited(claim) => {
                let own = self.state.awaited_claim(pod).map(|own| own.to_string());
                let message = own.as_deref().unwrap_or("other members wait for their resource claims");
                let quota = self.lack_of_quota(&key);
                self.gangs.set_message(&key, &format!("a member is {claim}{quota}"));
                self.await_gathering(pod, format!("{group}: {message}{quota}"), now);
            }
            Gathering::Ready(gang) => self.try_gang(&gang, pod, now),
        }
        true
    }

    fn refuse_as_its_gang(&mut self, pod: &Pod, key: &Key, profile: usize, now: Instant) -> bool {
        let uid = pod.metadata.uid;
        let Some(gang) = self.gangs.gangs.get_mut(key) else { return false };
        let is_new = self.queue.get(uid).is_some_and(|entry| entry.failures == 0);
        let holds = |refused: &Refused| {
            is_new
                && self.queue.is_parked(refused.lead)
                && self.state.equivalence_class(pod).is_some_and(|spec| refused.enough_of.contains(&spec))
        };
        gang.refused.take_if(|refused| !holds(refused));
        let Some(refusal) = gang.refused.as_ref().map(|refused| refused.refusal.clone()) else {
            return false;
        };
        let watched = self.profiles[profile].about_other_pods(refusal.blockers);
        self.mark_unschedulable(pod, refusal, Vec::new(), now);
        self.queue.park(uid, watched);
        true
    }

    fn note_refusal(&mut self, job: &Job, key: &Key, refusal: &Refusal) {
        let mut counts = HashMap::<_, usize>::default();
        // Members that differ only in their labels may differ to a rule about other pods.
        if self.profiles[job.profile].about_other_pods(refusal.blockers) == Blockers::default() {
            for spec in job.members.iter().filter_map(|pod| self.state.equivalence_class(pod)) {
                *counts.entry(spec).or_default() += 1;
            }
        }
        let enough_of =
            counts.into_iter().filter(|(_, count)| *count >= job.wanted).map(|(spec, _)| spec).collect();
        if let Some(gang) = self.gangs.gangs.get_mut(key) {
            gang.refused =
                Some(Refused { refusal: refusal.clone(), lead: job.members[0].metadata.uid, enough_of });
        }
    }

    fn try_gang(&mut self, gang: &Incomplete, pod: &Pod, now: Instant) {
        // All are being tried, so none needs to be woken by what becomes of the others.
        for member in &gang.waiting {
            self.queue.make_ready(member.metadata.uid);
        }
        let job = gang.job();
        let lifted = self.lift(&job);
        match self.search_for(gang, pod, now) {
            Search::Fits(found) => {
                let nodes = Vec::from_iter(
                    found.placements.iter().map(|(member, placement)| (member.clone(), placement.node)),
                );
                if let Some(until) = self.turn_of_others(&nodes, now) {
                    self.await_hold(&job, &lifted, now);
                    self.let_others_go_first(&gang.waiting, until, now);
                    return self.let_go(lifted, now);
                }
                self.open_round(gang);
                for (member, placement) in found.placements {
                    self.assume(member, Placement { node: placement.node, ranking: Ranking::default() }, now);
                }
                self.gangs.set_message(&gang.key, "");
            }
            Search::FitsAfterEvictions(found, refusal) => {
                let mut victims = Victims::default();
                let nominees = Vec::from_iter(found.placements.iter().map(|(member, _)| member.clone()));
                let first =
                    found.placements.first().map_or(pod.metadata.uid, |(member, _)| member.metadata.uid);
                for (member, placement) in found.placements {
                    for victim in self.make_way(&member, placement, now) {
                        // One member evicts all that are of gangs, so that none of those goes in part.
                        let by = if victim.group().is_some() { first } else { member.metadata.uid };
                        victims.entry(by).or_default().push(victim);
                    }
                }
                self.state.note_entitlement(&nominees);
                let refusal = self.tell_gang(gang, refusal);
                for member in &gang.waiting {
                    let victims = victims.remove(&member.metadata.uid).unwrap_or_default();
                    self.mark_unschedulable(member, refusal.clone(), victims, now);
                }
                self.park(&job, refusal.blockers);
            }
            Search::DoesNotFit(refusal) => {
                let has_hope = refusal.reason == Report::UNSCHEDULABLE;
                let mut refusal = self.with_outlook(Refusal { has_hope, ..refusal }, &job);
                if !refusal.waits_its_turn {
                    refusal.message = format!("{}{}", refusal.message, self.lost_domain(gang)).into();
                }
                let refusal = self.tell_gang(gang, refusal);
                self.note_refusal(&job, &gang.key, &refusal);
                self.await_room(&job, refusal, &lifted, now);
            }
            Search::LacksMinResources(resource) => {
                self.denominate_all(&gang.waiting, now);
                let message = format!("the cluster has less {resource} free than minResources asks for");
                let refusal = self.tell_gang(gang, Refusal::new(message, Blockers::ROOM));
                gang.waiting
                    .iter()
                    .for_each(|member| self.mark_unschedulable(member, refusal.clone(), Vec::new(), now));
            }
        }
        self.let_go(lifted, now);
    }

    fn search_for(&mut self, gang: &Incomplete, pod: &Pod, now: Instant) -> Search {
        match self.search_for_nodes(gang, now) {
            refused @ Search::DoesNotFit(_) => refused,
            found => self.lacks_min_resources(gang, pod).map_or(found, Search::LacksMinResources),
        }
    }

    /// Looks for free nodes first, and only then for pods to evict.
    fn search_for_nodes(&mut self, gang: &Incomplete, now: Instant) -> Search {
        let mut found = self.search(gang, Eviction::Never);
        if found.placements.len() >= gang.wanted() {
            return Search::Fits(found);
        }
        let obstacle = found.obstacle.take().unwrap_or_default();
        let mut message = format!(
            "{} of {} fit; for the next, {obstacle}",
            gang.placed + found.placements.len(),
            gang.minimum
        );
        let gives_up_claims = self.take_back_claims(&gang.waiting, obstacle.has_claim_out_of_reach());
        if !gives_up_claims && !obstacle.is_over_budget() && self.may_make_way(gang) {
            let had_nominees =
                gang.waiting.iter().any(|member| self.state.nominated_host(member.metadata.uid).is_some());
            self.denominate_all(&gang.waiting, now);
            // The room that was kept for one member may be just what another needs.
            let afresh = had_nominees.then(|| self.search(gang, Eviction::Never));
            if let Some(found) = afresh.filter(|found| found.placements.len() >= gang.wanted()) {
                return Search::Fits(found);
            }
            found = self.search(gang, Eviction::IfNeeded);
            if let Some(overrun) = found.obstacle.as_deref().filter(|it| it.is_over_budget()) {
                message += &format!(" preemption: {overrun}");
            }
        }
        let mut blockers = found.blockers;
        if self.state.is_over_budget() {
            // With more free capacity, the search is shorter.
            blockers |= Blockers::ROOM;
        }
        let refusal = Refusal::new(message, blockers).after(&obstacle);
        if found.placements.len() < gang.wanted() {
            Search::DoesNotFit(refusal)
        } else if found.placements.iter().all(|(_, placement)| placement.victims.is_empty())
            && self.fits_now(gang, &mut found)
        {
            Search::Fits(found)
        } else {
            Search::FitsAfterEvictions(found, refusal)
        }
    }

    fn search(&mut self, gang: &Incomplete, eviction: Eviction) -> GangPlacement {
        self.profiles[gang.profile].place_gang(&gang.waiting, gang.wanted(), eviction, &mut self.state)
    }

    /// A search that may evict counts on devices that are about to be freed, so a gang that has any is placed anew.
    fn fits_now(&mut self, gang: &Incomplete, found: &mut GangPlacement) -> bool {
        if !gang.waiting.iter().any(|member| member.may_use_devices()) {
            return true;
        }
        let now = self.search(gang, Eviction::Never);
        let fits = now.placements.len() >= gang.wanted();
        if fits {
            *found = now;
        }
        fits
    }

    /// Whether a second search, which may evict and forgets the gang's nominations, could end otherwise.
    fn may_make_way(&mut self, gang: &Incomplete) -> bool {
        let profile = &self.profiles[gang.profile];
        if gang.waiting.iter().any(|member| profile.awaits_devices(member, &mut self.state)) {
            return false;
        }
        let state = &self.state;
        let has_hope = |member: &Arc<Pod>| {
            state.has_victims_for(member) || state.nominated_host(member.metadata.uid).is_some()
        };
        gang.waiting.iter().any(has_hope) && !gang.waiting.iter().any(|member| state.awaits_victims(member))
    }

    /// A resource of which the cluster has too little, even without the pods that `pod` may evict.
    fn lacks_min_resources(&mut self, gang: &Incomplete, pod: &Pod) -> Option<Resource> {
        let needed = &self.gangs.group(&gang.key)?.spec.min_resources;
        let may_evict = self.profiles[gang.profile].settings.preempts && pod.spec.may_preempt;
        let is_entitled = self.state.is_entitled(pod);
        let stays = |other: &Pod| {
            let may_reclaim = is_entitled && other.metadata.namespace != pod.metadata.namespace;
            let is_evictable = may_evict && (other.spec.priority < pod.spec.priority || may_reclaim);
            !is_evictable && other.group().as_ref() != Some(&gang.key)
        };
        self.state.shortage(needed, stays)
    }

    /// Hands back what the members are told.
    fn tell_gang(&mut self, gang: &Incomplete, refusal: Refusal) -> Refusal {
        self.gangs.set_message(&gang.key, &refusal.message);
        Refusal { message: format!("{}: {}", gang_title(&gang.key.1), refusal.message).into(), ..refusal }
    }

    pub(crate) fn denominate_all(&mut self, members: &[Arc<Pod>], now: Instant) {
        let changes: Vec<_> =
            members.iter().filter_map(|member| self.state.denominate(member.metadata.uid)).collect();
        self.changed(changes, now);
    }

    /// The pod is tried again with the member, or the PodGroup, that completes its gang.
    fn await_gathering(&mut self, pod: &Arc<Pod>, message: String, now: Instant) {
        self.denominate_all(std::slice::from_ref(pod), now);
        self.take_back_claims(std::slice::from_ref(pod), false);
        if self.wait_quietly(pod, now) {
            tracing::debug!(reason = message, "waiting for its gang");
        } else {
            let refusal = Refusal::new(message, Blockers::default());
            self.mark_unschedulable(pod, refusal, Vec::new(), now);
        }
    }

    /// Has a pod that is new wait without a word for what is made along with it. False if it is no longer new.
    pub(crate) fn wait_quietly(&mut self, pod: &Pod, now: Instant) -> bool {
        let uid = pod.metadata.uid;
        let Some(until) = self.queue.get(uid).map(|entry| entry.first_seen + GATHERING) else { return false };
        if until > now {
            self.queue.set(uid, QueueState::Unschedulable, Some(until));
        }
        until > now
    }
}
