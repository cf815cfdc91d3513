//! One try at placing a gang.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use podpath_kit::uid::Uid;

use super::Planner;
use super::queue::QueueState;
use super::refusal::Refusal;
use crate::core::model::{Key, Member, Pod, PodGroup, Resource};
use crate::core::{Blockers, Placement, Ranking};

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
    /// Notes a pod that names a PodGroup or, with none, that the pod `uid` no longer does.
    pub(crate) fn apply_member(&mut self, uid: Uid, member: Option<&Member>, now: Instant) {
        let gang = member.and_then(Member::group).or_else(|| self.gangs.finished.gang_of(uid).cloned());
        let Some(gang) = gang else { return };
        let before = self.gangs.minimum(&gang);
        match member {
            Some(member) => self.gangs.finished.note(member),
            None => self.gangs.finished.forget(uid),
        }
        if self.gangs.minimum(&gang) != before {
            self.gangs.touch(&gang);
            self.wake_gang(&gang, now);
        }
    }

    pub(super) fn apply_group(&mut self, group: PodGroup, now: Instant) {
        let header = group.metadata.clone();
        let spec = group.spec.clone();
        let old = self.gangs.groups.insert(&header, group);
        if old.is_none_or(|old| old.spec != spec || old.metadata.uid != header.uid) {
            self.gangs.status_was_lost(&header.key());
            self.wake_gang(&header.key(), now);
        }
    }

    pub(super) fn delete_group(&mut self, uid: Uid, now: Instant) {
        if let Some(group) = self.gangs.groups.remove(uid) {
            self.wake_gang(&group.metadata.key(), now);
        }
    }

    fn wake_gang(&mut self, key: &Key, now: Instant) {
        for uid in self.gangs.members(key) {
            self.queue.wake(uid, now);
        }
    }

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
        let Some(minimum) = self.gangs.minimum(&key) else {
            let message = format!("PodGroup \"{name}\" does not exist, or its CRD is not installed");
            self.await_gathering(pod, message, now);
            return true;
        };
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
        if found.seats.len() < wanted && !obstacle.is_over_budget() && self.may_make_way(gang) {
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
        if found.seats.iter().all(|(_, seat)| seat.victims.is_empty()) {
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

    /// Whether a second search, which may evict and forgets the gang's nominations, could end otherwise.
    fn may_make_way(&self, gang: &Incomplete) -> bool {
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
        let uid = pod.metadata.uid;
        self.denominate_all(std::slice::from_ref(pod), now);
        let Some(entry) = self.queue.get(uid) else { return };
        let until = entry.first_seen + GATHERING;
        if until > now {
            tracing::debug!(reason = message, "waiting for its gang");
            self.queue.set(uid, QueueState::Unschedulable(Blockers::default()), Some(until));
        } else {
            let refusal = Refusal::new(message, Blockers::default());
            self.mark_unschedulable(pod, refusal, Vec::new(), now);
        }
    }
}
