//! From a gang's nodes being chosen to its minimum being bound.
//!
//! No Binding is sent until the whole minimum is ready for one. But several pods cannot be bound in one write, so a gang
//! may still be bound in part. If it is not completed in time, it lets go.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Key, Pod, gang_title};

use super::gathering::Incomplete;
use crate::planner::queue::QueueState;
use crate::planner::{Cause, Planner};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// How much longer a gang gets whose last members are on their way.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Rounds {
    open: HashMap<Key, Round>,
    /// Of the gangs whose binding has begun, and that have not reached their minimum since.
    deadlines: HashMap<Key, Instant>,
}

/// The members of a minimum that have their room, and no Binding yet.
struct Round {
    minimum: usize,
    /// How many more must get ready before it is worth counting them.
    unready: usize,
    /// Some member waits for a volume or a binding condition.
    is_slow: bool,
}

impl Rounds {
    /// Whether the gang lets go by itself, unless it is completed.
    pub(super) fn has_deadline(&self, key: &Key) -> bool {
        self.deadlines.contains_key(key)
    }

    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.deadlines.values().min().copied()
    }
}

impl Planner {
    pub(super) fn open_round(&mut self, gang: &Incomplete) {
        let round = Round { minimum: gang.minimum, unready: gang.wanted(), is_slow: false };
        self.rounds.open.insert(gang.key.clone(), round);
    }

    /// Has a pod that is ready to be bound wait for the rest of its gang. False if it need not.
    pub(crate) fn await_gang(&mut self, pod: &Pod) -> bool {
        let Some(key) = pod.group() else { return false };
        let Some(round) = self.rounds.open.get_mut(&key) else { return false };
        self.queue.set(pod.metadata.uid, QueueState::AwaitingGang, None);
        self.unannounced.extend(round.is_slow.then_some(pod.metadata.uid));
        round.unready = round.unready.saturating_sub(1);
        if round.unready == 0 {
            self.gangs.touch(&key);
        }
        true
    }

    /// The long wait of one member is that of all.
    pub(crate) fn slow_down_gang(&mut self, member: &Pod) {
        let Some(key) = member.group() else { return };
        if self.rounds.open.get_mut(&key).is_some_and(|round| !std::mem::replace(&mut round.is_slow, true)) {
            self.unannounced.extend(self.gangs.members(&key));
        }
    }

    pub(crate) fn check_gangs(&mut self, now: Instant) {
        self.check_losses(now);
        self.check_resource_quotas(now);
        for key in self.gangs.take_unchecked() {
            self.check_round(&key, now);
            if self.rounds.deadlines.contains_key(&key) && self.has_reached_minimum(&key) {
                self.rounds.deadlines.remove(&key);
            }
            // The rest of a gang that is placed in part go to the head of the queue.
            let (placed, waiting) = self.placed_and_waiting(&key);
            let is_partial =
                self.state.gang_minimum(&key).is_some_and(|minimum| (1..minimum).contains(&placed));
            for uid in waiting {
                self.queue.set_urgent(uid, is_partial);
            }
        }
        for (key, _) in Vec::from_iter(self.rounds.deadlines.extract_if(|_, due| *due <= now)) {
            self.let_go_unless_on_its_way(&key, now);
        }
    }

    fn check_round(&mut self, key: &Key, now: Instant) {
        let Some(&Round { minimum, is_slow, .. }) = self.rounds.open.get(key) else { return };
        let mut sent = 0;
        let mut ready = Vec::new();
        let mut unready = Vec::new();
        for uid in self.gangs.members(key).filter(|uid| self.state.host_of(*uid).is_some()) {
            match self.queue.get(uid).map(|entry| entry.state()) {
                None | Some(QueueState::Binding) => sent += 1,
                Some(QueueState::AwaitingGang) => ready.push(uid),
                Some(_) => unready.push(uid),
            }
        }
        let can_be_whole = sent + ready.len() + unready.len() >= minimum;
        if can_be_whole && sent + ready.len() < minimum {
            return;
        }
        self.rounds.open.remove(key);
        if !can_be_whole
            || !ready.iter().all(|uid| self.is_as_decided(*uid) && (!is_slow || self.still_fits(*uid)))
        {
            return self.give_room_back(key, [ready, unready].concat(), now);
        }
        // A gang that was whole once, and has lost a member since, has work to lose. It waits for as long as it takes.
        if sent == 0 {
            self.begin_deadline(key, now);
        }
        for uid in ready {
            if let (Some(entry), Some(host)) = (self.queue.get(uid), self.state.host_of(uid)) {
                self.send_binding(entry.pod.clone(), entry.version, host.node.metadata.name.clone());
            }
        }
    }

    /// The gang is placed anew, once the member that failed has sat out its back-off.
    fn give_room_back(&mut self, key: &Key, members: Vec<Uid>, now: Instant) {
        let entries = self.gangs.members(key).filter_map(|uid| self.queue.get(uid));
        let paused = entries.filter(|entry| entry.state() == QueueState::Paused);
        let until = paused.map(|entry| entry.backoff_ends).fold(now, Instant::max);
        for uid in members {
            self.queue.set(uid, QueueState::Paused, Some(until));
            self.release(uid, now);
        }
    }

    pub(crate) fn begin_deadline(&mut self, key: &Key, now: Instant) {
        let seconds = self.gangs.group(key).and_then(|group| group.spec.schedule_timeout_seconds);
        let timeout = seconds
            .and_then(|it| u64::try_from(it).ok())
            .filter(|it| *it > 0)
            .map_or(DEFAULT_TIMEOUT, Duration::from_secs);
        self.rounds.deadlines.insert(key.clone(), now + timeout);
    }

    /// Members that have failed, and were not replaced, count too.
    fn has_reached_minimum(&self, key: &Key) -> bool {
        let bound = self.gangs.bound(key).len();
        let failed = if bound == self.gangs.size(key) { self.gangs.finished.of_run(key).failed } else { 0 };
        self.state.gang_minimum(key).is_none_or(|minimum| bound + failed >= minimum)
    }

    fn let_go_unless_on_its_way(&mut self, key: &Key, now: Instant) {
        let Some(minimum) = self.state.gang_minimum(key).filter(|_| !self.has_reached_minimum(key)) else {
            return;
        };
        let (placed, waiting) = self.placed_and_waiting(key);
        let mut waiting = waiting.into_iter().filter_map(|uid| self.queue.get(uid));
        let is_being_bound =
            |uid| self.queue.get(uid).is_some_and(|entry| entry.state() == QueueState::Binding);
        let bound = self.gangs.bound(key);
        if placed >= minimum
            || waiting.any(|entry| self.state.awaits_victims(&entry.pod))
            || (bound.is_empty() && self.gangs.members(key).any(is_being_bound))
        {
            self.rounds.deadlines.insert(key.clone(), now + GRACE);
            return;
        }
        let message =
            format!("only {} of the {minimum} pods of {} could be bound", bound.len(), gang_title(&key.1));
        let victims = bound.into_iter().filter_map(|uid| self.state.placed_pod(uid));
        let victims: Vec<_> = victims.filter(|pod| !self.state.is_doomed(pod)).cloned().collect();
        if !victims.is_empty() {
            self.evict(victims, Cause::PartialGang(message));
        }
    }

    /// A member that waits, and was there when the others were bound, shows that an earlier leader was cut off.
    pub(crate) fn resume_partial_gangs(&mut self, now: Instant) {
        let was_cut_off = |key: &&Key| {
            let phase = self.gangs.group(key).map_or("", |group| &group.status.phase);
            let bound = self.gangs.bound(key).into_iter().filter_map(|uid| self.state.placed_pod(uid));
            let last_bound = bound.map(|pod| pod.bound_second.map_or(pod.created_second(), i64::from)).max();
            let mut waiting = self.gangs.members(key).filter_map(|uid| self.queue.get(uid));
            !matches!(phase, "Scheduling" | "Running")
                && !self.has_reached_minimum(key)
                && waiting.any(|entry| Some(entry.pod.created_second()) <= last_bound)
        };
        for key in Vec::from_iter(self.state.gangs.placed().filter(was_cut_off).cloned()) {
            self.begin_deadline(&key, now);
        }
    }
}
