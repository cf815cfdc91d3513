//! Other schedulers, which may take the same room or device before either has seen the other's write.
//!
//! Each of their writes comes by for [`review`] first, if the apiserver can call us. The two sides take [`turns`] at
//! room that both wait for. What gets by unreviewed is found in the watch, and settled in [`disputes`].

mod disputes;
mod review;
mod turns;

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Key, Pod, Text};

pub(super) use self::disputes::given_twice;
pub(crate) use self::review::{Answer, Review, Write};
use self::turns::Turns;
use super::Planner;

/// How far behind the apiserver another scheduler's view may be.
const LAG: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Others {
    /// Some pod names us. Until then there is nothing to guard.
    are_guarded_against: bool,
    pending: HashMap<Uid, Other>,
    by_name: HashMap<Key, Uid>,
    all: BTreeSet<Rank>,
    /// Those that their scheduler, or we, have refused.
    waiting: BTreeSet<Rank>,
    /// Writes that were let through, each with the time by which it has held or never will.
    admitted: HashMap<Subject, Instant>,
    expiries: VecDeque<(Instant, Subject)>,
    disputes: VecDeque<(Instant, Subject)>,
    turns: Turns,
}

type Rank = (Reverse<i32>, i64, Uid);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    Pod(Uid),
    Claim(Key),
}

/// A pending pod of another scheduler.
struct Other {
    pod: Arc<Pod>,
    /// When it was first seen, or last denied.
    since: Instant,
    /// The bound pods of ours for which it was denied, and when that first was.
    denied_for: Vec<(Uid, Instant)>,
}

fn rank(pod: &Pod) -> Rank {
    (Reverse(pod.spec.priority), pod.created_second(), pod.metadata.uid)
}

impl Others {
    fn note_pending(&mut self, pod: Arc<Pod>, now: Instant) {
        self.by_name.insert(pod.metadata.key(), pod.metadata.uid);
        self.all.insert(rank(&pod));
        self.waiting.extend(pod.unscheduled.is_some().then(|| rank(&pod)));
        if let Some(known) = self.pending.get_mut(&pod.metadata.uid) {
            known.pod = pod;
        } else {
            self.turns.note_stirring(now);
            self.pending.insert(pod.metadata.uid, Other { pod, since: now, denied_for: Vec::new() });
        }
    }

    /// True if it was pending.
    pub(super) fn forget(&mut self, uid: Uid) -> bool {
        let Some(Other { pod, .. }) = self.pending.remove(&uid) else { return false };
        self.admitted.remove(&Subject::Pod(uid));
        self.all.remove(&rank(&pod));
        self.waiting.remove(&rank(&pod));
        if self.by_name.get(&pod.metadata.key()) == Some(&uid) {
            self.by_name.remove(&pod.metadata.key());
        }
        true
    }

    /// Room is free on `node` or, without one, a device somewhere.
    pub(super) fn note_room(&mut self, node: Option<&Text>, now: Instant) {
        if !self.pending.is_empty() {
            self.turns.note_room(node, now);
        }
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.expiries.front().into_iter().chain(self.disputes.front()).map(|(due, _)| *due).min()
    }
}

impl Planner {
    /// Whether the apiserver should ask us about other schedulers' writes.
    pub(crate) fn needs_reviews(&self) -> bool {
        self.others.are_guarded_against
    }

    /// Whether another scheduler may be about to write what it has decided.
    pub(crate) fn has_rivals(&self) -> bool {
        !self.others.pending.is_empty()
    }

    /// Takes in a new version of any pod, before the state does.
    pub(super) fn note_among_others(&mut self, pod: &Pod, is_ours: bool, now: Instant) {
        let uid = pod.metadata.uid;
        self.others.are_guarded_against |= is_ours;
        let Some(node) = &pod.node_name else {
            if is_ours || pod.gated || pod.terminating {
                self.others.forget(uid);
            } else {
                self.others.note_pending(Arc::new(pod.clone()), now);
            }
            return;
        };
        self.note_served(uid, now);
        let was_pending = self.others.forget(uid) || self.queue.get(uid).is_some();
        let was_expected = self.state.host_of(uid).is_some_and(|host| host.node.metadata.name == *node);
        if was_pending && !was_expected {
            self.open_dispute(Subject::Pod(uid), now);
        }
    }

    pub(super) fn check_others(&mut self, now: Instant) {
        while let Some((due, subject)) = self.others.expiries.pop_front_if(|(due, _)| *due <= now) {
            if self.others.admitted.get(&subject).is_none_or(|latest| *latest == due) {
                self.end_admission(&subject, now);
            }
        }
        while let Some((_, subject)) = self.others.disputes.pop_front_if(|(due, _)| *due <= now) {
            self.settle(subject, now);
        }
    }

    pub(super) fn sweep_others(&mut self) {
        let has_placed = self.state.placed_pods().any(|(pod, _)| self.profile_of(pod).is_some());
        self.others.are_guarded_against = has_placed || !self.queue.is_empty();
        self.others.turns.sweep();
    }
}

/// Whether the scheduler of `other` may have decided on it without knowing where `ours` is.
fn may_be_unseen(ours: &Pod, other: &Pod) -> bool {
    ours.node_name.is_none()
        || ours
            .bound_second
            .is_some_and(|bound| i64::from(bound) + LAG.as_secs().cast_signed() >= other.created_second())
}
