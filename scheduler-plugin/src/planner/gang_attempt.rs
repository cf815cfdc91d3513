//! One try at placing a gang.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use podpath_kit::uid::Uid;

use super::Planner;
use super::queue::QueueState;
use super::refusal::Refusal;
use crate::core::model::{Key, Pod, Resource, is_native};
use crate::core::{Blockers, GangPlacement, Placement, Ranking};

/// Members are made one after another. For this long, that some are missing is not worth a write.
const GATHERING: Duration = Duration::from_secs(3);

/// A gang that has less than its minimum on nodes.
struct Incomplete {
    key: Key,
    profile: usize,
    minimum: usize,
    placed: usize,
    waiting: Vec<Arc<Pod>>,
}

impl Incomplete {
    fn wanted(&self) -> usize {
        self.minimum - self.placed
    }
}

/// Why a gang cannot be placed now.
struct GangRefusal {
    refusal: Refusal,
    /// Whom each member evicts.
    victims: HashMap<Uid, Vec<Arc<Pod>>>,
}

impl From<Refusal> for GangRefusal {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, victims: HashMap::default() }
    }
}

impl Planner {
    /// Moves the rest of each gang that is placed in part to the head of the queue.
    pub(super) fn hurry_partial_gangs(&mut self) {
        for key in self.gangs.take_unchecked() {
            let (placed, waiting) = self.placed_and_waiting(&key);
            let is_partial = self.gangs.minimum(&key).is_some_and(|minimum| (1..minimum).contains(&placed));
            for uid in waiting {
                self.queue.set_urgent(uid, is_partial);
            }
        }
    }

    /// How many members have a node, and which do not.
    fn placed_and_waiting(&self, key: &Key) -> (usize, Vec<Uid>) {
        let mut placed = 0;
        let mut waiting = Vec::new();
        for uid in self.gangs.members(key) {
            if self.state.host_of(uid).is_some() {
                placed += 1;
            } else {
                waiting.push(uid);
            }
        }
        (placed, waiting)
    }

    /// Tries the whole gang of `pod`. False if it has none, or has its minimum, so that the pod is on its own.
    pub(super) fn attempt_gang(&mut self, pod: &Arc<Pod>, profile: usize, now: Instant) -> bool {
        let Some(key) = pod.group() else { return false };
        let name = key.1.clone();
        let Some(minimum) = self.minimum_for(pod, &key, now) else {
            let or_else = if is_native(&name) {
                "scheduling.k8s.io/v1beta1 cannot be listed"
            } else {
                "its CRD is not installed"
            };
            self.await_gathering(pod, format!("PodGroup \"{name}\" does not exist, or {or_else}"), now);
            return true;
        };
        if let Some(what) = self.state.gangs.rules(&key).and_then(|rules| rules.unsupported) {
            self.refuse(
                pod,
                &format!("PodGroup \"{name}\" has {what}, which rust-scheduler does not support"),
                now,
            );
            return true;
        }
        let too_few = || format!("PodGroup \"{name}\" has fewer than its minimum of {minimum} pods");
        // Each member comes here in turn, so the common case takes no look at the others.
        if self.gangs.size(&key) < minimum {
            self.await_gathering(pod, too_few(), now);
            return true;
        }
        let Some(gang) = self.incomplete(key, minimum, profile) else { return false };
        if gang.waiting.len() < gang.wanted() {
            self.await_gathering(pod, too_few(), now);
            for member in gang.waiting.iter().filter(|member| member.metadata.uid != pod.metadata.uid) {
                self.await_gathering(member, too_few(), now);
            }
            return true;
        }
        let mut awaited = gang.waiting.iter().filter_map(|member| self.state.awaited_claim(member));
        if let Some(claim) = awaited.nth(gang.waiting.len() - gang.wanted()) {
            let own = self.state.awaited_claim(pod);
            let message = own.unwrap_or_else(|| "other members wait for their resource claims".into());
            self.gangs.set_message(&gang.key, &format!("a member is {claim}"));
            self.await_gathering(pod, format!("PodGroup \"{name}\": {message}"), now);
            return true;
        }
        // All are being tried, so none needs to be woken by what becomes of the others.
        for member in &gang.waiting {
            self.queue.make_ready(member.metadata.uid);
        }
        match self.place_gang(&gang, pod, now) {
            // Members beyond the minimum now go one by one.
            Ok(()) => self.gangs.set_message(&gang.key, ""),
            Err(refusal) => self.gang_was_refused(&gang, refusal, now),
        }
        true
    }

    /// Members that have failed count too, once it is plain that they are not being replaced. All that exist are
    /// then placed together.
    fn minimum_for(&self, pod: &Pod, key: &Key, now: Instant) -> Option<usize> {
        let minimum = self.gangs.minimum(key)?;
        let size = self.gangs.size(key);
        let failed = self.gangs.finished.of_run(key).failed;
        if size >= minimum || size + failed < minimum {
            return Some(minimum);
        }
        let members = self.gangs.members(key).chain([pod.metadata.uid]);
        let has_gathered =
            members.filter_map(|uid| self.queue.get(uid)).all(|it| it.first_seen + GATHERING <= now);
        Some(if has_gathered { size.max(1) } else { minimum })
    }

    fn incomplete(&self, key: Key, minimum: usize, profile: usize) -> Option<Incomplete> {
        let mut on_nodes = self.gangs.members(&key).filter(|uid| self.state.host_of(*uid).is_some());
        if on_nodes.nth(minimum - 1).is_some() {
            return None;
        }
        let (placed, waiting) = self.placed_and_waiting(&key);
        let entries = waiting.into_iter().filter_map(|uid| self.queue.get(uid));
        let ours = entries.filter(|entry| entry.profile == profile && entry.pod.unsupported().is_none());
        let waiting = ours.map(|entry| entry.pod.clone()).collect();
        Some(Incomplete { key, profile, minimum, placed, waiting })
    }

    /// Places the rest of the minimum, or makes way for it.
    fn place_gang(&mut self, gang: &Incomplete, pod: &Pod, now: Instant) -> Result<(), GangRefusal> {
        if let Some(resource) = self.lacks_min_resources(gang, pod) {
            self.denominate_all(&gang.waiting, now);
            let message = format!("the cluster has less {resource} free than minResources asks for");
            return Err(Refusal::new(message, Blockers::ROOM).into());
        }
        let wanted = gang.wanted();
        let mut found = self.profiles[gang.profile].seat(&gang.waiting, wanted, false, &mut self.state);
        let mut message = format!("{} of {} fit", gang.placed + found.seats.len(), gang.minimum);
        let obstacle = found.obstacle.take().unwrap_or_default();
        if found.seats.len() < wanted {
            message += &format!("; for the next, {obstacle}");
        }
        let is_short = found.seats.len() < wanted;
        if is_short
            && !self.take_back_claims(&gang.waiting, obstacle.has_claim_out_of_reach())
            && !obstacle.is_over_budget()
            && self.may_make_way(gang)
        {
            self.denominate_all(&gang.waiting, now);
            found = self.profiles[gang.profile].seat(&gang.waiting, wanted, true, &mut self.state);
            if let Some(overrun) = found.obstacle.as_deref().filter(|it| it.is_over_budget()) {
                message += &format!(" preemption: {overrun}");
            }
        }
        let mut blockers = found.blockers;
        if self.state.is_over_budget() {
            // With more room, the search is shorter.
            blockers |= Blockers::ROOM;
        }
        let mut refusal = GangRefusal::from(Refusal::new(message, blockers).after(&obstacle));
        if found.seats.len() < wanted {
            return Err(refusal);
        }
        if found.seats.iter().all(|(_, seat)| seat.victims.is_empty())
            && (!is_short || self.fits_now(gang, &mut found))
        {
            for (member, seat) in found.seats {
                self.assume(member, Placement { node: seat.node, ranking: Ranking::default() }, now);
            }
            return Ok(());
        }
        for (member, seat) in found.seats {
            let victims = self.make_way(&member, seat, now);
            refusal.victims.insert(member.metadata.uid, victims);
        }
        Err(refusal)
    }

    /// A search that may evict counts on devices that are about to be freed, so a gang that has any is seated anew.
    fn fits_now(&mut self, gang: &Incomplete, found: &mut GangPlacement) -> bool {
        if !gang.waiting.iter().any(|member| member.may_use_devices()) {
            return true;
        }
        let now = self.profiles[gang.profile].seat(&gang.waiting, gang.wanted(), false, &mut self.state);
        let fits = now.seats.len() >= gang.wanted();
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

    fn gang_was_refused(&mut self, gang: &Incomplete, mut why: GangRefusal, now: Instant) {
        self.gangs.set_message(&gang.key, &why.refusal.message);
        let message = format!("PodGroup \"{}\": {}", gang.key.1, why.refusal.message);
        let refusal = Refusal { message: message.into(), ..why.refusal };
        for member in &gang.waiting {
            let victims = why.victims.remove(&member.metadata.uid).unwrap_or_default();
            self.mark_unschedulable(member, refusal.clone(), victims, now);
        }
    }

    pub(super) fn denominate_all(&mut self, members: &[Arc<Pod>], now: Instant) {
        let changes: Vec<_> =
            members.iter().filter_map(|member| self.state.denominate(member.metadata.uid)).collect();
        self.changed(changes, now);
    }

    /// The pod is tried again with the member, or the PodGroup, that completes its gang.
    fn await_gathering(&mut self, pod: &Arc<Pod>, message: String, now: Instant) {
        self.denominate_all(std::slice::from_ref(pod), now);
        if self.wait_quietly(pod, now) {
            tracing::debug!(reason = message, "waiting for its gang");
        } else {
            let refusal = Refusal::new(message, Blockers::default());
            self.mark_unschedulable(pod, refusal, Vec::new(), now);
        }
    }

    /// Has a pod that is new wait without a word for what is made along with it. False if it is no longer new.
    pub(super) fn wait_quietly(&mut self, pod: &Pod, now: Instant) -> bool {
        let uid = pod.metadata.uid;
        let Some(until) = self.queue.get(uid).map(|entry| entry.first_seen + GATHERING) else { return false };
        if until > now {
            self.queue.set(uid, QueueState::Unschedulable(Blockers::default()), Some(until));
        }
        until > now
    }
}
