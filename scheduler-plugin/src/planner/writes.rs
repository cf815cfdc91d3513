//! When to write the status of an object other than a pod: one write in flight, and only the latest value.

use std::time::{Duration, Instant};

use podpath_objects::backoff::Backoff;

use super::status::REWORDING;

const RETRY: Backoff = Backoff { first: Duration::from_secs(1), limit: Duration::from_secs(30) };

pub(super) struct Writes<T> {
    /// As it was last sent. None if that failed, or nothing was.
    pub last: Option<T>,
    in_flight: bool,
    failures: u32,
    retry_at: Option<Instant>,
    rewordings: u32,
    quiet_until: Option<Instant>,
}

impl<T> Default for Writes<T> {
    fn default() -> Self {
        Self { last: None, in_flight: false, failures: 0, retry_at: None, rewordings: 0, quiet_until: None }
    }
}

pub(super) enum When {
    Now,
    At(Instant),
    /// There is no news, or a write is in flight, after which the caller asks again.
    NotNow,
}

impl<T: Clone + PartialEq> Writes<T> {
    /// `stored` is what the watch last showed. If it says now, the write counts as sent.
    pub(super) fn ask(&mut self, status: &T, stored: &T, is_rewording: bool, now: Instant) -> When {
        if self.in_flight || (self.last.as_ref().unwrap_or(stored) == status && self.failures == 0) {
            return When::NotNow;
        }
        if let Some(time) =
            self.retry_at.max(self.quiet_until.filter(|_| is_rewording)).filter(|time| *time > now)
        {
            return When::At(time);
        }
        self.rewordings = if is_rewording { self.rewordings.saturating_add(1) } else { 0 };
        self.quiet_until = is_rewording.then(|| now + REWORDING.delay(self.rewordings));
        (self.last, self.in_flight) = (Some(status.clone()), true);
        When::Now
    }

    pub(super) fn is_settled(&self) -> bool {
        !self.in_flight && self.failures == 0
    }

    pub(super) fn ended(&mut self, has_held: bool, now: Instant) {
        self.in_flight = false;
        self.failures = if has_held { 0 } else { self.failures.saturating_add(1) };
        self.retry_at = (!has_held).then(|| now + RETRY.delay(self.failures));
        if !has_held {
            self.last = None;
        }
    }
}
