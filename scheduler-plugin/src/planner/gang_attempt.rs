//! One try at placing a gang.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use podpath_kit::uid::Uid;

use super::Planner;
use super::queue::QueueState;
use super::refusal::Refusal;
use crate::core::model::{Key, Pod, PodGroup, Resource};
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
    message: String,
    blockers: Blockers,
    /// Whom each member evicts.
    victims: HashMap<Uid, Vec<Arc<Pod>>>,
}

impl Planner {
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
            let is_partial =
                self.gangs.group(&key).is_some_and(|group| (1..group.minimum()).contains(&placed));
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
        let Some(minimum) = self.gangs.group(&key).map(PodGroup::minimum) else {
            let message = format!("PodGroup \"{name}\" does not exist, or its CRD is not installed");
            self.await_gathering(pod, message, now);
            return true;
        };
        let Some(gang) = self.incomplete(key, minimum, profile) else { return false };
        if gang.waiting.len() < gang.wanted() {
            let message = format!("PodGroup \"{name}\" has fewer than its minimum of {minimum} pods");
            self.await_gathering(pod, message, now);
            return true;
        }
        match self.place_gang(&gang, pod, now) {
            Ok(()) => self.gang_was_placed(&gang, now),
            Err(refusal) => self.gang_was_refused(&gang, refusal, now),
        }
        true
    }

    fn incomplete(&self, key: Key, minimum: usize, profile: usize) -> Option<Incomplete> {
        let (placed, waiting) = self.placed_and_waiting(&key);
        if placed >= minimum {
            return None;
        }
        let entries = waiting.into_iter().filter_map(|uid| self.queue.get(uid));
        let ours = entries.filter(|entry| entry.profile == profile && !entry.pod.spec.has_resource_claims);
        let waiting = ours.map(|entry| entry.pod.clone()).collect();
        Some(Incomplete { key, profile, minimum, placed, waiting })
    }

    /// Places the rest of the minimum, or makes way for it.
    fn place_gang(&mut self, gang: &Incomplete, pod: &Pod, now: Instant) -> Result<(), GangRefusal> {
        if let Some(resource) = self.lacks_min_resources(gang, pod) {
            self.denominate_all(&gang.waiting, now);
            let message = format!("the cluster has less {resource} free than minResources asks for");
            return Err(GangRefusal { message, blockers: Blockers::ROOM, victims: HashMap::default() });
        }
        let wanted = gang.wanted();
        let mut found = self.profiles[gang.profile].seat(&gang.waiting, wanted, false, &mut self.state);
        let mut message = format!("{} of {} fit", gang.placed + found.seats.len(), gang.minimum);
        if let Some(obstacle) = &found.obstacle {
            message += &format!("; for the next, {obstacle}");
        }
        let awaits_victims = || gang.waiting.iter().any(|member| self.state.awaits_victims(member));
        if found.seats.len() < wanted && !awaits_victims() {
            self.denominate_all(&gang.waiting, now);
            found = self.profiles[gang.profile].seat(&gang.waiting, wanted, true, &mut self.state);
        }
        let mut refusal = GangRefusal { message, blockers: found.blockers, victims: HashMap::default() };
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

    /// Members beyond the minimum now go one by one.
    fn gang_was_placed(&mut self, gang: &Incomplete, now: Instant) {
        self.gangs.set_message(&gang.key, "");
        for member in &gang.waiting {
            self.queue.wake(member.metadata.uid, now);
        }
    }

    fn gang_was_refused(&mut self, gang: &Incomplete, mut why: GangRefusal, now: Instant) {
        self.gangs.set_message(&gang.key, &why.message);
        let message = format!("PodGroup \"{}\": {}", gang.key.1, why.message);
        let refusal = Refusal { message: message.into(), blockers: why.blockers };
        for member in &gang.waiting {
            let victims = why.victims.remove(&member.metadata.uid).unwrap_or_default();
            self.mark_unschedulable(member, refusal.clone(), victims, now);
        }
    }

    fn denominate_all(&mut self, members: &[Arc<Pod>], now: Instant) {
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
            let refusal = Refusal { message: message.into(), blockers: Blockers::default() };
            self.mark_unschedulable(pod, refusal, Vec::new(), now);
        }
    }
}
