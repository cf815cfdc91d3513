//! Which Events are written, and when.
//!
//! The first of its kind is due at once. Repeats only raise a count, written at ever longer intervals.
//! After nine different messages with one reason on one object, the rest share a single Event.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use podpath_objects::backoff::Backoff;
use podpath_objects::uid::Uid;
use tokio::time::Instant;

use super::event::{Event, Severity};

const DISTINCT_MESSAGES: usize = 9;
/// Begins the message of an Event that stands for several.
pub const COMBINED_PREFIX: &str = "(combined from similar events): ";
/// Groups with nothing left to write are forgotten past this many, or after this long.
const REMEMBERED_GROUPS: usize = 4096;
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
/// Past this many groups the apiserver is not keeping up, and new Events are dropped.
const MAX_GROUPS: usize = 32_768;
const REPEATS: Backoff = Backoff { first: Duration::from_secs(5), limit: Duration::from_secs(300) };
const RETRIES: Backoff = Backoff { first: Duration::from_secs(1), limit: Duration::from_secs(30) };
const MAX_FAILURES: u32 = 6;

type GroupKey = (Uid, Severity, &'static str);
type EntryKey = (GroupKey, usize);

/// One Event object as it should now read.
#[derive(Clone, Debug)]
pub(super) struct Write {
    key: EntryKey,
    pub event: Event,
    /// Completes the object's name. It is chosen once, so a create can be repeated.
    pub suffix: u64,
    pub count: u32,
    pub first: Timestamp,
    pub last: Timestamp,
    pub exists: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Written,
    /// An earlier create landed after all.
    Exists,
    /// The apiserver has let the Event go.
    Expired,
    TryAgain,
    Refused,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle { quiet_until: Instant },
    Due,
    InFlight,
}

struct Entry {
    write: Write,
    state: State,
    writes: u32,
    failures: u32,
}

struct Group {
    entries: Vec<Entry>,
    last_recorded: Instant,
}

impl Group {
    fn is_idle(&self) -> bool {
        self.entries.iter().all(|entry| matches!(entry.state, State::Idle { .. }))
    }
}

#[derive(Default)]
pub(super) struct Queue {
    groups: HashMap<GroupKey, Group>,
    oldest_first: VecDeque<GroupKey>,
    due: BTreeSet<(Instant, EntryKey)>,
    last_suffix: u64,
}

impl Queue {
    /// False if the queue is full.
    pub(super) fn record(&mut self, mut event: Event, now: Instant, time: Timestamp) -> bool {
        self.forget_some(now);
        let key = (event.regarding.uid, event.severity, event.reason);
        if !self.groups.contains_key(&key) {
            if self.groups.len() >= MAX_GROUPS {
                return false;
            }
            self.oldest_first.push_back(key);
        }
        let new_group = || Group { entries: Vec::with_capacity(1), last_recorded: now };
        let group = self.groups.entry(key).or_insert_with(new_group);
        if now > group.last_recorded + REMEMBERED_FOR && group.is_idle() {
            group.entries.clear();
        }
        group.last_recorded = now;

        let repeated = group.entries.iter().position(|entry| entry.write.event.message == event.message);
        let slot = repeated.unwrap_or(group.entries.len().min(DISTINCT_MESSAGES));
        if slot == DISTINCT_MESSAGES && !event.message.starts_with(COMBINED_PREFIX) {
            event.message.insert_str(0, COMBINED_PREFIX);
        }
        if let Some(entry) = group.entries.get_mut(slot) {
            entry.write.count = entry.write.count.saturating_add(1);
            entry.write.last = time;
            entry.write.event = event;
            if let State::Idle { quiet_until } = entry.state {
                entry.state = State::Due;
                self.due.insert((quiet_until.max(now), (key, slot)));
            }
        } else {
            self.last_suffix = u64::try_from(time.as_nanosecond()).unwrap_or(0).max(self.last_suffix + 1);
            let suffix = self.last_suffix;
            let write =
                Write { key: (key, slot), event, suffix, count: 1, first: time, last: time, exists: false };
            group.entries.push(Entry { write, state: State::Due, writes: 0, failures: 0 });
            self.due.insert((now, (key, slot)));
        }
        true
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.due.first().map(|(due, _)| *due)
    }

    pub(super) fn take_due(&mut self, now: Instant) -> Option<Write> {
        self.next_due().filter(|due| *due <= now)?;
        let (_, (group, slot)) = self.due.pop_first()?;
        let entry = self.groups.get_mut(&group)?.entries.get_mut(slot)?;
        entry.state = State::InFlight;
        Some(entry.write.clone())
    }

    /// True if the write is given up.
    pub(super) fn finish(&mut self, write: &Write, outcome: Outcome, now: Instant) -> bool {
        let (group, slot) = write.key;
        let Some(entry) = self.groups.get_mut(&group).and_then(|group| group.entries.get_mut(slot)) else {
            return false;
        };
        let mut given_up = false;
        let mut next = now;
        let mut more = true;
        match outcome {
            Outcome::Exists => entry.write.exists = true,
            Outcome::Expired => entry.write.exists = false,
            Outcome::TryAgain if entry.failures < MAX_FAILURES => {
                entry.failures += 1;
                next += RETRIES.delay(entry.failures);
            }
            Outcome::Written | Outcome::TryAgain | Outcome::Refused => {
                given_up = !matches!(outcome, Outcome::Written);
                entry.write.exists |= !given_up;
                entry.writes = entry.writes.saturating_add(1);
                entry.failures = 0;
                next += REPEATS.delay(entry.writes);
                more = entry.write.count > write.count;
            }
        }
        entry.state = if more { State::Due } else { State::Idle { quiet_until: next } };
        if more {
            self.due.insert((next, write.key));
        }
        given_up
    }

    /// Makes due again whatever an earlier writer was dropped in the middle of.
    pub(super) fn forget_writes_in_flight(&mut self, now: Instant) {
        let entries = self.groups.values_mut().flat_map(|group| &mut group.entries);
        for entry in entries.filter(|entry| entry.state == State::InFlight) {
            entry.state = State::Due;
            self.due.insert((now, entry.write.key));
        }
    }

    /// Looks at two groups for each that can be added, so the memory shrinks without ever being scanned.
    fn forget_some(&mut self, now: Instant) {
        for _ in 0..2 {
            let Some(key) = self.oldest_first.pop_front() else { return };
            let crowded = self.groups.len() > REMEMBERED_GROUPS;
            let spent =
                |group: &Group| (crowded || now > group.last_recorded + REMEMBERED_FOR) && group.is_idle();
            if self.groups.get(&key).is_none_or(spent) {
                self.groups.remove(&key);
            } else {
                self.oldest_first.push_back(key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use podpath_objects::object::{Kind, Reference};

    use super::*;

    fn event(object: usize, message: &str) -> Event {
        let uid = Uid::from_u128(object as u128);
        let regarding = Reference { kind: Kind::POD, namespace: "ns".into(), name: "pod".into(), uid };
        let source = "test".into();
        let message = message.to_owned();
        Event { regarding, severity: Severity::Normal, reason: "Reason", message, source, action: None }
    }

    fn record(queue: &mut Queue, event: Event, now: Instant) -> bool {
        queue.record(event, now, Timestamp::UNIX_EPOCH)
    }

    fn flush(queue: &mut Queue, now: Instant, outcome: Outcome) -> Vec<Write> {
        let writes: Vec<_> = std::iter::from_fn(|| queue.take_due(now)).collect();
        for write in &writes {
            queue.finish(write, outcome, now);
        }
        writes
    }

    #[test]
    fn an_hour_of_repeats_takes_few_writes_and_loses_no_count() {
        let mut queue = Queue::default();
        let start = Instant::now();
        let mut writes = Vec::new();
        for second in 0..4000 {
            let now = start + Duration::from_secs(second);
            if second < 3600 {
                record(&mut queue, event(1, "again"), now);
            }
            writes.extend(flush(&mut queue, now, Outcome::Written));
        }
        assert_eq!((writes.len(), writes[0].count, writes[writes.len() - 1].count), (18, 1, 3600));
        assert!(!writes[0].exists && writes[1..].iter().all(|write| write.exists));
    }

    #[test]
    fn the_tenth_message_and_all_later_ones_share_an_event() {
        let mut queue = Queue::default();
        let now = Instant::now();
        for number in 1..=25 {
            record(&mut queue, event(1, &format!("pod {number}")), now);
        }
        let writes = flush(&mut queue, now, Outcome::Written);
        assert_eq!(writes.iter().map(|write| write.suffix).collect::<BTreeSet<_>>().len(), 10);
        assert_eq!(writes[8].event.message, "pod 9");
        assert_eq!(
            (&*writes[9].event.message, writes[9].count),
            ("(combined from similar events): pod 25", 16)
        );
    }

    #[test]
    fn a_message_that_is_combined_already_is_not_marked_again() {
        let mut queue = Queue::default();
        let now = Instant::now();
        for number in 1..=12 {
            record(&mut queue, event(1, &format!("{COMBINED_PREFIX}pod {number}")), now);
        }
        let writes = flush(&mut queue, now, Outcome::Written);
        assert_eq!(writes[9].event.message, "(combined from similar events): pod 12");
    }

    #[test]
    fn a_failed_create_is_repeated_under_the_same_name_and_then_given_up() {
        let mut queue = Queue::default();
        let mut writes = Vec::new();
        record(&mut queue, event(1, "once"), Instant::now());
        while let Some(due) = queue.next_due() {
            writes.extend(flush(&mut queue, due, Outcome::TryAgain));
        }
        assert_eq!(writes.len(), 7);
        assert!(writes.iter().all(|write| write.suffix == writes[0].suffix && !write.exists));
    }

    #[test]
    fn memory_is_bounded_whether_or_not_writes_keep_up() {
        let mut queue = Queue::default();
        let now = Instant::now();
        let queued =
            (0..MAX_GROUPS + 10).filter(|object| record(&mut queue, event(*object, ""), now)).count();
        assert_eq!(queued, MAX_GROUPS);
        for object in MAX_GROUPS..3 * MAX_GROUPS {
            flush(&mut queue, now, Outcome::Written);
            assert!(record(&mut queue, event(object, ""), now));
        }
        assert!(queue.groups.len() <= REMEMBERED_GROUPS + 1);
    }
}
