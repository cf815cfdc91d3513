//! Which owner is planned next: each at most once at a time, and never on a view older than its own writes.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::time::Duration;

use podpath_kit::backoff::Backoff;
use podpath_kit::object::Kind;
use podpath_kit::uid::Uid;
use tokio::time::Instant;

use crate::snapshot::Writes;

const RETRY: Backoff = Backoff { first: Duration::from_millis(5), limit: Duration::from_secs(30) };

#[derive(Default)]
pub struct Queue {
    /// The woken owners that are not busy, in the order of their waking.
    ready: VecDeque<Uid>,
    woken: HashSet<Uid>,
    /// Being written for, or in `unseen`.
    busy: HashSet<Uid>,
    unseen: Vec<(Uid, Writes)>,
    failures: HashMap<Uid, u32>,
    alarms: BTreeSet<(Instant, Uid)>,
    alarm_of: HashMap<Uid, Instant>,
}

impl Queue {
    pub fn wake(&mut self, owner: Uid) {
        if self.woken.insert(owner) && !self.busy.contains(&owner) {
            self.ready.push_back(owner);
        }
    }

    /// Ends the owner's back-off, if it has one, since what made it fail may have passed.
    pub fn retry_now(&mut self, owner: Uid) {
        if self.failures.remove(&owner).is_some() {
            self.wake(owner);
        }
    }

    /// Wakes the owner at `time`, or earlier if that was asked for already.
    pub fn wake_at(&mut self, owner: Uid, time: Instant) {
        let time = self.clear_alarm(owner).map_or(time, |earlier| earlier.min(time));
        self.alarm_of.insert(owner, time);
        self.alarms.insert((time, owner));
    }

    fn clear_alarm(&mut self, owner: Uid) -> Option<Instant> {
        self.alarm_of.remove(&owner).inspect(|time| _ = self.alarms.remove(&(*time, owner)))
    }

    pub fn next_alarm(&self) -> Option<Instant> {
        self.alarms.first().map(|(time, _)| *time)
    }

    /// Wakes those whose time has come, and frees those whose writes are `shown`.
    pub fn advance(&mut self, now: Instant, shown: impl Fn(&Writes) -> bool) {
        while let Some(&(_, owner)) = self.alarms.first().filter(|(time, _)| *time <= now) {
            self.clear_alarm(owner);
            self.wake(owner);
        }
        for (owner, _) in self.unseen.extract_if(.., |(_, writes)| shown(writes)) {
            self.busy.remove(&owner);
            if self.woken.contains(&owner) {
                self.ready.push_back(owner);
            }
        }
    }

    /// The next owner to plan. Follow with [`Queue::begin`] or [`Queue::rest`].
    pub fn pop(&mut self) -> Option<Uid> {
        let owner = self.ready.pop_front()?;
        self.woken.remove(&owner);
        self.clear_alarm(owner);
        Some(owner)
    }

    /// The owner needs nothing.
    pub fn rest(&mut self, owner: Uid) {
        self.failures.remove(&owner);
    }

    pub fn begin(&mut self, owner: Uid) {
        self.busy.insert(owner);
    }

    pub fn end(&mut self, owner: Uid, writes: Writes, failed: bool, now: Instant) {
        self.unseen.push((owner, writes));
        if failed {
            let failures = self.failures.entry(owner).or_default();
            *failures = failures.saturating_add(1);
            let delay = RETRY.delay(*failures);
            self.wake_at(owner, now + delay);
        } else {
            self.rest(owner);
        }
    }

    pub fn relisted(&mut self, kind: Kind) {
        self.unseen.iter_mut().for_each(|(_, writes)| writes.relisted(kind));
    }

    /// How many owners wait for their turn, and how many for the watches.
    pub fn lengths(&self) -> (usize, usize) {
        (self.ready.len(), self.unseen.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWNER: Uid = Uid::from_u128(1);

    #[test]
    fn an_owner_waits_for_its_writes_however_long_they_take_to_show() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        queue.begin(OWNER);
        queue.wake(OWNER);
        queue.end(OWNER, Writes::default(), true, now);
        queue.advance(now + Duration::from_secs(3600), |_| false);
        assert_eq!(queue.pop(), None);
        queue.advance(now, |_| true);
        assert_eq!([queue.pop(), queue.pop()], [Some(OWNER), None]);
    }

    #[test]
    fn the_back_off_is_capped_and_can_be_cut_short() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        for _ in 0..40 {
            queue.wake(OWNER);
            queue.pop();
            queue.begin(OWNER);
            queue.end(OWNER, Writes::default(), true, now);
            queue.advance(now, |_| true);
        }
        assert_eq!((queue.pop(), queue.next_alarm()), (None, Some(now + RETRY.limit)));
        queue.retry_now(OWNER);
        assert_eq!(queue.pop(), Some(OWNER));
    }
}
