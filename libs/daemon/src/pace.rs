//! Fewer wake-ups for a busy daemon.
//!
//! Waking for one reply or one change costs more CPU than reading it. So where a short delay loses nothing, the main
//! thread naps before it waits, and then reads all that has come meanwhile.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// With so many requests in flight, the apiserver has work for as long as a nap lasts.
const MANY_REQUESTS: usize = 16;
/// A nap is then this part of a request's time, so that a quick apiserver is slowed no more than a slow one.
const PART_OF_A_REQUEST: u32 = 8;
const LONGEST_NAP: Duration = Duration::from_millis(10);
/// So many changes in a row, each this soon after the last, are a stream.
const STREAM: (u32, Duration) = (16, Duration::from_millis(30));
/// For this long after a request, its effects may be awaited.
const AWAITED_FOR: Duration = Duration::from_millis(100);

static PACE: Mutex<Pace> = Mutex::new(Pace::NEW);
static ALARM: Condvar = Condvar::new();

struct Pace {
    in_flight: usize,
    /// When the last exchange ended, and how long it took.
    last_exchange: Option<(Instant, Duration)>,
    last_change: Option<Instant>,
    changes_in_a_row: u32,
}

impl Pace {
    const NEW: Self = Self { in_flight: 0, last_exchange: None, last_change: None, changes_in_a_row: 0 };

    fn changes_go_on(&self, now: Instant) -> bool {
        self.last_change.is_some_and(|last| now < last + STREAM.1)
    }

    fn nap(&self, now: Instant) -> Option<Duration> {
        if self.in_flight >= MANY_REQUESTS {
            return self.last_exchange.map(|(_, took)| (took / PART_OF_A_REQUEST).min(LONGEST_NAP));
        }
        let only_watches =
            self.in_flight == 0 && self.last_exchange.is_none_or(|(end, _)| end + AWAITED_FOR <= now);
        (only_watches && self.changes_in_a_row >= STREAM.0 && self.changes_go_on(now)).then_some(LONGEST_NAP)
    }
}

fn pace() -> MutexGuard<'static, Pace> {
    PACE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For when the main thread has nothing left to do.
pub(crate) fn nap() {
    let pace = pace();
    if let Some(nap) = pace.nap(Instant::now()) {
        drop(ALARM.wait_timeout(pace, nap));
    }
}

/// Notes that a watch has shown changes.
pub fn note_changes() {
    let (mut pace, now) = (pace(), Instant::now());
    pace.changes_in_a_row = if pace.changes_go_on(now) { pace.changes_in_a_row.saturating_add(1) } else { 1 };
    pace.last_change = Some(now);
}

/// For another thread that hands work to the main one, which may have taken itself for a mere watcher.
pub fn hurry() {
    let mut pace = pace();
    if pace.in_flight < MANY_REQUESTS {
        pace.changes_in_a_row = 0;
        ALARM.notify_one();
    }
}

/// A request of ours, or to us. It is in flight until this is dropped.
pub struct Exchange(Instant);

impl Exchange {
    pub fn begin() -> Self {
        pace().in_flight += 1;
        Self(Instant::now())
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let (mut pace, now) = (pace(), Instant::now());
        pace.in_flight -= 1;
        pace.last_exchange = Some((now, now - self.0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_burst_of_requests_or_a_stream_that_nobody_awaits_is_slowed() {
        let millis = Duration::from_millis;
        let now = Instant::now() + millis(1000);
        // Requests in flight; the last one's end and length; the last change, and how many came in a row.
        for (case, in_flight, (ended, took), (changed, in_a_row), expected) in [
            ("at rest", 0, (900, 8), (900, 99), None),
            ("a few changes", 0, (900, 8), (1, 3), None),
            ("a stream", 0, (900, 8), (1, 99), Some(10)),
            ("a stream just after a write", 0, (20, 8), (1, 99), None),
            ("a stream during a write", 1, (900, 8), (1, 99), None),
            ("a burst on a quick apiserver", 32, (1, 8), (1, 99), Some(1)),
            ("a burst on a slow one", 32, (1, 5000), (900, 0), Some(10)),
        ] {
            let pace = Pace {
                in_flight,
                last_exchange: Some((now - millis(ended), millis(took))),
                last_change: Some(now - millis(changed)),
                changes_in_a_row: in_a_row,
            };
            assert_eq!(pace.nap(now), expected.map(millis), "{case}");
        }
    }
}
