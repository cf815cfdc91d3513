//! Our pending pods, and whose turn it is.
//!
//! ```text
//!             ┌── a change that may help ── BackingOff ◀── Unschedulable ◀── fits nowhere ──┐
//!             ▼                                                                             │
//! new ──▶ Ready ──────────────────────────────────────────────────────────────────────▶ an attempt
//!             ▲                                                                             │ has a node
//!           timer                                                                           ▼
//!          Paused ◀── an error in any of these three ── Binding ◀── AwaitingVolumes ◀── AwaitingDevices
//! ```
//!
//! A member of a gang is AwaitingGang just before Binding.
//! A pod skips the waits that it does not need. One whose node or claims changed while it waited is Ready again.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use podpath_objects::object::Version;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::Blockers;
use podpath_scheduler_core::model::{Key, Pod};
use podpath_scheduler_core::state::{AssumedBinding, DeviceChange};

use super::action::Report;
use super::refusal::Refusal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum QueueState {
    Ready,
    /// Worth another try, but failed of late: until its back-off is over, ready pods go first.
    BackingOff,
    /// Waits for a change that may help it.
    Unschedulable,
    /// Waits for its timer, or for a newer version of itself.
    Paused,
    /// Has its room on a node, until its resource claims are written and ready or the time is up.
    AwaitingDevices {
        until: Instant,
        /// Its devices have binding conditions, so the wait may be long.
        has_conditions: bool,
    },
    /// Has its room on a node, until its volumes are ready or the time is up.
    AwaitingVolumes {
        until: Instant,
    },
    /// Has its room, its volumes and its devices, until the rest of its gang's minimum has too.
    AwaitingGang,
    /// Has its room on a node, and its binding is on the way. When its timer comes, that is sent again.
    Binding,
}

impl QueueState {
    pub(super) fn has_room(self) -> bool {
        matches!(
            self,
            Self::AwaitingDevices { .. } | Self::AwaitingVolumes { .. } | Self::AwaitingGang | Self::Binding
        )
    }
}

pub(super) struct Entry {
    pub pod: Arc<Pod>,
    pub profile: usize,
    /// The latest that is known, from the watch or from the reply to a write.
    pub version: Version,
    pub first_seen: Instant,
    pub failures: u32,
    pub backoff_ends: Instant,
    /// Its last attempt took so many steps that it is not tried again before its back-off is over.
    pub was_costly: bool,
    /// Set when it is given a node, if its volumes are yet to be bound. They are written while it awaits its devices.
    pub volumes: Option<VolumeWait>,
    /// The resource claims that list it as waiting.
    pub awaited_claims: Vec<Key>,
    pub status: StatusWrites,
    /// Since when it has had a node, and let another scheduler's pods go first.
    pub yielding_since: Option<Instant>,
    /// In milliseconds since 1970. It goes back to before this leader's term, if the pod was refused then.
    pub waiting_since_ms: i64,
    /// Its last attempt was for room that proved of no use to it.
    pub was_offered_in_vain: bool,
    /// It has let pods of other teams go first, since it would borrow.
    pub has_stood_back: bool,
    /// Why it is unschedulable, while it is.
    pub refusal: Option<Refusal>,
    state: QueueState,
    urgent: bool,
    rank: Rank,
    timer: Option<Instant>,
}

pub(super) struct VolumeWait {
    pub until: Instant,
    /// What is taken as written meanwhile.
    pub assumed: Vec<AssumedBinding>,
}

/// What a pod has been told.
#[derive(Default)]
pub(super) struct StatusWrites {
    pub last: Option<Report>,
    pub in_flight: bool,
    pub count: u32,
    /// How many in a row have failed.
    pub failures: u32,
    /// A mere change of wording waits until then.
    pub quiet_until: Option<Instant>,
    /// There is more to report once the write in flight has ended.
    pub outdated: bool,
}

impl Entry {
    pub(super) fn state(&self) -> QueueState {
        self.state
    }

    /// Whether the rest of its gang is placed already.
    pub(super) fn is_urgent(&self) -> bool {
        self.urgent
    }

    pub(super) fn has_been_refused(&self) -> bool {
        self.failures > 0 || self.pod.unscheduled.is_some()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// The rest of its gang is placed already.
    urgent: Reverse<bool>,
    priority: Reverse<i32>,
    /// When it joined the queue, so that a pod which is tried again goes to the back of its priority.
    round: u64,
    /// After a restart, those that fitted nowhere before must not hold up the new ones.
    was_refused: bool,
    created: Option<Timestamp>,
    uid: Uid,
}

pub(super) struct Blocked {
    pub pod: Arc<Pod>,
    pub profile: usize,
    pub blockers: Blockers,
    /// Room that comes free is offered to it, or to its gang, and so need not wake it.
    pub is_parked: bool,
}

#[derive(Default)]
pub(super) struct Queue {
    entries: HashMap<Uid, Entry>,
    ready: BTreeSet<Rank>,
    backing_off: BTreeSet<Rank>,
    unschedulable: HashMap<Uid, Blocked>,
    /// Those of them that the coming or going of any pod may help, with the blockers that it may lift.
    watchful: HashMap<Uid, Blockers>,
    /// And those that name a resource claim, by its namespace and name.
    by_claim: BTreeSet<(Key, Uid)>,
    /// Parked pods that have since been woken.
    unparked: Vec<Uid>,
    timers: BTreeSet<(Instant, Uid)>,
    awaiting_volumes: HashSet<Uid>,
    round: u64,
}

impl Queue {
    pub(super) fn get(&self, uid: Uid) -> Option<&Entry> {
        self.entries.get(&uid)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn get_mut(&mut self, uid: Uid) -> Option<&mut Entry> {
        self.entries.get_mut(&uid)
    }

    pub(super) fn add(&mut self, pod: Arc<Pod>, profile: usize, waiting_since_ms: i64, now: Instant) {
        let uid = pod.metadata.uid;
        let version = pod.metadata.resource_version;
        let status = StatusWrites { last: Report::shown_by(&pod), ..StatusWrites::default() };
        let state = QueueState::Paused;
        let rank = Rank::default();
        let entry = Entry {
            pod,
            profile,
            version,
            first_seen: now,
            failures: 0,
            backoff_ends: now,
            was_costly: false,
            yielding_since: None,
            waiting_since_ms,
            was_offered_in_vain: false,
            has_stood_back: false,
            refusal: None,
            volumes: None,
            awaited_claims: Vec::new(),
            status,
            state,
            rank,
            timer: None,
            urgent: false,
        };
        self.entries.insert(uid, entry);
        self.set(uid, QueueState::Ready, None);
    }

    pub(super) fn remove(&mut self, uid: Uid) -> Option<Entry> {
        self.set(uid, QueueState::Paused, None);
        self.entries.remove(&uid)
    }

    /// Moves the pod to `state`. When `timer` comes it is ready.
    pub(super) fn set(&mut self, uid: Uid, state: QueueState, timer: Option<Instant>) {
        let Some(entry) = self.entries.get_mut(&uid) else { return };
        match std::mem::replace(&mut entry.state, state) {
            QueueState::Ready => drop(self.ready.remove(&entry.rank)),
            QueueState::BackingOff => drop(self.backing_off.remove(&entry.rank)),
            QueueState::Unschedulable => {
                self.watchful.remove(&uid);
                if let Some(Blocked { pod, is_parked, .. }) = self.unschedulable.remove(&uid) {
                    pod.claim_keys().for_each(|claim| _ = self.by_claim.remove(&(claim, uid)));
                    self.unparked.extend(is_parked.then_some(uid));
                }
            }
            QueueState::AwaitingVolumes { .. } => drop(self.awaiting_volumes.remove(&uid)),
            QueueState::Paused
            | QueueState::AwaitingDevices { .. }
            | QueueState::AwaitingGang
            | QueueState::Binding => {}
        }
        let pod = &entry.pod;
        entry.rank = Rank {
            urgent: Reverse(entry.urgent),
            priority: Reverse(pod.spec.priority),
            round: self.round,
            was_refused: pod.unscheduled.as_ref().is_some_and(|shown| shown.reason == Report::UNSCHEDULABLE),
            created: pod.created,
            uid,
        };
        match state {
            QueueState::Ready => drop(self.ready.insert(entry.rank)),
            QueueState::AwaitingVolumes { .. } => drop(self.awaiting_volumes.insert(uid)),
            QueueState::BackingOff => drop(self.backing_off.insert(entry.rank)),
            QueueState::Unschedulable => {
                self.by_claim.extend(pod.claim_keys().map(|claim| (claim, uid)));
                let (pod, profile) = (pod.clone(), entry.profile);
                self.unschedulable
                    .insert(uid, Blocked { pod, profile, blockers: Blockers::default(), is_parked: false });
            }
            QueueState::Paused
            | QueueState::AwaitingDevices { .. }
            | QueueState::AwaitingGang
            | QueueState::Binding => {}
        }
        self.set_timer(uid, timer);
    }

    fn set_timer(&mut self, uid: Uid, timer: Option<Instant>) {
        let Some(entry) = self.entries.get_mut(&uid) else { return };
        if let Some(old) = std::mem::replace(&mut entry.timer, timer) {
            self.timers.remove(&(old, uid));
        }
        if let Some(timer) = timer {
            self.timers.insert((timer, uid));
        }
    }

    pub(super) fn set_urgent(&mut self, uid: Uid, urgent: bool) {
        let Some(entry) = self.entries.get_mut(&uid) else { return };
        if std::mem::replace(&mut entry.urgent, urgent) != urgent
            && matches!(entry.state, QueueState::Ready | QueueState::BackingOff)
        {
            self.set(uid, QueueState::Ready, None);
        }
    }

    pub(super) fn awaiting_volumes(&self) -> Vec<Uid> {
        self.awaiting_volumes.iter().copied().collect()
    }

    /// Has an unschedulable pod tried again.
    pub(super) fn wake(&mut self, uid: Uid, now: Instant) {
        let Some(entry) = self.entries.get(&uid) else { return };
        if entry.state != QueueState::Unschedulable {
            return;
        }
        if entry.was_costly && entry.backoff_ends > now {
            self.set(uid, QueueState::Paused, Some(entry.backoff_ends));
        } else if entry.urgent || entry.backoff_ends <= now {
            self.set(uid, QueueState::Ready, None);
        } else {
            self.set(uid, QueueState::BackingOff, Some(entry.backoff_ends));
        }
    }

    /// As [`Queue::wake`], whatever its back-off.
    pub(super) fn make_ready(&mut self, uid: Uid) {
        if self.get(uid).is_some_and(|entry| entry.state == QueueState::Unschedulable) {
            self.set(uid, QueueState::Ready, None);
        }
    }

    /// Has an unschedulable pod tried again at `time`, if not sooner.
    pub(super) fn wake_by(&mut self, uid: Uid, time: Instant) {
        if let Some(entry) = self.get(uid).filter(|entry| entry.state == QueueState::Unschedulable) {
            self.set_timer(uid, Some(entry.timer.map_or(time, |timer| timer.min(time))));
        }
    }

    /// Whether a pod that was offered room in vain of late must wait for its back-off. It is then tried anyway.
    pub(super) fn sits_out(&mut self, uid: Uid, now: Instant) -> bool {
        let entry = self.get(uid).filter(|entry| entry.was_offered_in_vain || entry.was_costly);
        let ends = entry.map(|entry| entry.backoff_ends).filter(|ends| *ends > now);
        ends.map(|ends| self.wake_by(uid, ends)).is_some()
    }

    /// Adds to what keeps an unschedulable pod out. Of that, `watched` may be lifted by any pod's coming or going.
    pub(super) fn block(&mut self, uid: Uid, blockers: Blockers, watched: Blockers) {
        let Some(blocked) = self.unschedulable.get_mut(&uid) else { return };
        blocked.blockers |= blockers;
        if watched != Blockers::default() {
            *self.watchful.entry(uid).or_default() |= watched;
        }
    }

    pub(super) fn park(&mut self, uid: Uid, watched: Blockers) {
        let Some(blocked) = self.unschedulable.get_mut(&uid) else { return };
        blocked.is_parked = true;
        self.watchful.remove(&uid);
        self.block(uid, watched, watched);
    }

    pub(super) fn is_parked(&self, uid: Uid) -> bool {
        self.unschedulable.get(&uid).is_some_and(|blocked| blocked.is_parked)
    }

    pub(super) fn take_unparked(&mut self) -> Vec<Uid> {
        std::mem::take(&mut self.unparked)
    }

    pub(super) fn unschedulable(&self) -> impl ExactSizeIterator<Item = &Blocked> {
        self.unschedulable.values()
    }

    pub(super) fn watchful(&self) -> impl Iterator<Item = (&Blocked, Blockers)> {
        self.watchful.iter().filter_map(|(uid, blockers)| Some((self.unschedulable.get(uid)?, *blockers)))
    }

    /// The unschedulable pods whose claim has changed.
    pub(super) fn users_of(&self, change: &DeviceChange) -> Vec<Uid> {
        let Some(claim) = &change.claim else { return Vec::new() };
        let from = self.by_claim.range((claim.clone(), Uid::default())..);
        let users = from.take_while(|(key, _)| key == claim).map(|(_, uid)| *uid);
        users.chain(change.owner.filter(|uid| self.unschedulable.contains_key(uid))).collect()
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    /// Whether any pod but the first is ready.
    pub(super) fn has_more_ready(&self) -> bool {
        self.ready.len() > 1
    }

    /// The pod whose turn it is. It stays in its state until it is moved.
    pub(super) fn next(&mut self, now: Instant) -> Option<Uid> {
        self.round += 1;
        while let Some(&(_, uid)) = self.timers.first().filter(|(due, _)| *due <= now) {
            let state = self.get(uid).map(Entry::state);
            if matches!(state, Some(state) if state.has_room()) {
                return Some(uid);
            }
            self.set(uid, QueueState::Ready, None);
        }
        Some(self.ready.first().or(self.backing_off.first())?.uid)
    }

    pub(super) fn has_work(&self) -> bool {
        !self.ready.is_empty() || !self.backing_off.is_empty()
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    /// How many pods are in each state, by its name in the metrics.
    pub(super) fn sizes(&self) -> [(&'static str, usize); 4] {
        let ready = self.ready.len();
        let backing_off = self.backing_off.len();
        let unschedulable = self.unschedulable.len();
        let rest = self.entries.len() - ready - backing_off - unschedulable;
        [("active", ready), ("backoff", backing_off), ("unschedulable", unschedulable), ("waiting", rest)]
    }
}
