//! Whether the rules may be written yet, and when they are next compared with the kernel's. There is no I/O here.

use tokio::time::Instant;

use crate::{RESYNC, RETRY};

#[derive(Clone, Copy, Debug)]
pub(super) enum Listed {
    Policies,
    Pods,
    Namespaces,
}

pub(super) struct Progress {
    /// For each of [`Listed`], whether a list has ever been complete.
    listed: [bool; 3],
    resync_due: Instant,
}

impl Progress {
    pub(super) fn new(now: Instant) -> Self {
        Self { listed: [false; 3], resync_due: now }
    }

    /// A relist leaves a kind listed, since what was known of it stays until the list ends.
    pub(super) fn note(&mut self, kind: Listed, is_complete: bool) {
        self.listed[kind as usize] |= is_complete;
    }

    /// Rules from a partial picture would open some pods and cut others off, so the last ones stay until then.
    pub(super) fn may_enforce(&self) -> bool {
        self.listed == [true; 3]
    }

    /// True if a resync is due, and then sets the time of the next.
    pub(super) fn take_resync(&mut self, now: Instant) -> bool {
        let is_due = now >= self.resync_due;
        if is_due {
            self.resync_due = now + RESYNC;
        }
        is_due
    }

    pub(super) fn resync_now(&mut self, now: Instant) {
        self.resync_due = now;
    }

    pub(super) fn retry_soon(&mut self, now: Instant) {
        self.resync_due = self.resync_due.min(now + RETRY);
    }

    pub(super) fn resync_due(&self) -> Instant {
        self.resync_due
    }
}

#[cfg(test)]
mod tests {
    use super::Listed::{Namespaces, Pods, Policies};
    use super::*;

    #[test]
    fn rules_are_written_only_once_all_three_kinds_have_been_listed() {
        for (notes, expected) in [
            (&[][..], false),
            (&[(Policies, true), (Pods, true)], false),
            (&[(Policies, true), (Pods, false), (Namespaces, true)], false),
            (&[(Policies, false), (Pods, true), (Namespaces, true)], false),
            (&[(Namespaces, true), (Policies, true), (Pods, true)], true),
            (&[(Namespaces, true), (Policies, true), (Pods, true), (Policies, false)], true),
        ] {
            let mut progress = Progress::new(Instant::now());
            notes.iter().for_each(|(kind, is_complete)| progress.note(*kind, *is_complete));
            assert_eq!(progress.may_enforce(), expected, "{notes:?}");
        }
    }

    #[test]
    fn a_failure_brings_the_next_resync_forward_and_never_puts_it_off() {
        let start = Instant::now();
        let mut progress = Progress::new(start);
        assert!(progress.take_resync(start) && !progress.take_resync(start + RETRY));
        progress.retry_soon(start);
        progress.retry_soon(start + RETRY / 2);
        assert!(progress.take_resync(start + RETRY));
        assert_eq!(progress.resync_due(), start + RETRY + RESYNC);
    }
}
