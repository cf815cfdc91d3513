//! One try at placing a gang.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Pod, Resource, is_native};
use podpath_scheduler_core::{Blockers, Eviction, GangPlacement, Placement, Ranking};

use super::gathering::{GATHERING, Gathering, Incomplete};
use crate::planner::Planner;
use crate::planner::queue::QueueState;
use crate::planner::refusal::Refusal;

/// Whom each member evicts.
type Victims = HashMap<Uid, Vec<Arc<Pod>>>;

/// What a search found for the rest of a gang's minimum.
enum Search {
    Fits(GangPlacement),
    /// With what its members are told until the victims have left.
    FitsAfterEvictions(GangPlacement, Refusal),
    DoesNotFit(Refusal),
}

impl Planner {
    /// Tries the whole gang of `pod`. False if it has none, or has its minimum, so that the pod is on its own.
    pub(crate) fn attempt_gang(&mut self, pod: &Arc<Pod>, profile: usize, now: Instant) -> bool {
        let Some(key) = pod.group() else { return false };
        let group = format!("PodGroup \"{}\"", key.1);
        match self.gathering(pod, &key, profile, now) {
            Gathering::Placed => return false,
            Gathering::NoPodGroup => {
                let or_else = if self.state.gangs.is_unreadable_for(pod) {
                    "PodGroups cannot be listed"
                } else if is_native(&key.1) {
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
                for member in [pod].into_iter().chain(others) {
                    self.await_gathering(
                        member,
                        format!("{group} has fewer than its minimum of {minimum} pods"),
                        now,
                    );
                }
            }
            Gathering::ClaimAwaited(claim) => {
                let own = self.state.awaited_claim(pod).map(|own| own.to_string());
                let message = own.as_deref().unwrap_or("other members wait for their resource claims");
                self.gangs.set_message(&key, &format!("a member is {claim}"));
                self.await_gathering(pod, format!("{group}: {message}"), now);
            }
            Gathering::Ready(gang) => self.try_gang(&gang, pod, now),
        }
        true
    }

    fn try_gang(&mut self, gang: &Incomplete, pod: &Pod, now: Instant) {
        // All are being tried, so none needs to be woken by what becomes of the others.
        for member in &gang.waiting {
            self.queue.make_ready(member.metadata.uid);
        }
        match self.search_for(gang, pod, now) {
            Search::Fits(found) => {
                let nodes = Vec::from_iter(
                    found.placements.iter().map(|(member, placement)| (member.clone(), placement.node)),
                );
                if let Some(until) = self.turn_of_others(&nodes, now) {
                    return self.let_others_go_first(&gang.waiting, until, now);
                }
                self.open_round(gang);
                for (member, placement) in found.placements {
                    self.assume(member, Placement { node: placement.node, ranking: Ranking::default() }, now);
                }
                self.gangs.set_message(&gang.key, "");
            }
            Search::FitsAfterEvictions(found, refusal) => {
                let mut victims = Victims::default();
                let first =
                    found.placements.first().map_or(pod.metadata.uid, |(member, _)| member.metadata.uid);
                for (member, placement) in found.placements {
                    for victim in self.make_way(&member, placement, now) {
                        // One member evicts all that are of gangs, so that none of those goes in part.
                        let by = if victim.group().is_some() { first } else { member.metadata.uid };
                        victims.entry(by).or_default().push(victim);
                    }
                }
                self.refuse_gang(gang, refusal, victims, now);
            }
            Search::DoesNotFit(refusal) => self.refuse_gang(gang, refusal, Victims::default(), now),
        }
    }

    /// Looks for free nodes first, and only then for pods to evict.
    fn search_for(&mut self, gang: &Incomplete, pod: &Pod, now: Instant) -> Search {
        if let Some(resource) = self.lacks_min_resources(gang, pod) {
            self.denominate_all(&gang.waiting, now);
            let message = format!("the cluster has less {resource} free than minResources asks for");
            return Search::DoesNotFit(Refusal::new(message, Blockers::ROOM));
        }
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
            state.has_pods_below(member.spec.priority) || state.nominated_host(member.metadata.uid).is_some()
        };
        gang.waiting.iter().any(has_hope) && !gang.waiting.iter().any(|member| state.awaits_victims(member))
    }

    /// A resource of which the cluster has too little, even without the pods that `pod` may evict.
    fn lacks_min_resources(&mut self, gang: &Incomplete, pod: &Pod) -> Option<Resource> {
        let needed = &self.gangs.group(&gang.key)?.spec.min_resources;
        let may_evict = self.profiles[gang.profile].settings.preempts && pod.spec.may_preempt;
        let stays = |other: &Pod| {
            let is_evictable = may_evict && other.spec.priority < pod.spec.priority;
            !is_evictable && other.group().as_ref() != Some(&gang.key)
        };
        self.state.shortage(needed, stays)
    }

    fn refuse_gang(&mut self, gang: &Incomplete, refusal: Refusal, mut victims: Victims, now: Instant) {
        self.gangs.set_message(&gang.key, &refusal.message);
        let message = format!("PodGroup \"{}\": {}", gang.key.1, refusal.message);
        let refusal = Refusal { message: message.into(), ..refusal };
        for member in &gang.waiting {
            let victims = victims.remove(&member.metadata.uid).unwrap_or_default();
            self.mark_unschedulable(member, refusal.clone(), victims, now);
        }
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
            self.queue.set(uid, QueueState::Unschedulable(Blockers::default()), Some(until));
        }
        until > now
    }
}
