//! The span of time in which a leader may act.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::time::Instant;

#[derive(Clone, Copy)]
enum End {
    Never,
    At(Instant),
    Reached,
}

/// One unbroken stretch of leadership. It reads the clock when asked, so a process that was frozen finds
/// its term over before any timer has fired. Once over, it stays over.
#[derive(Clone)]
pub(crate) struct Term(Arc<Mutex<End>>);

impl Term {
    pub(crate) fn endless() -> Self {
        Self(Arc::new(Mutex::new(End::Never)))
    }

    pub(crate) fn until(end: Instant) -> Self {
        Self(Arc::new(Mutex::new(End::At(end))))
    }

    /// Whether the leader may still act.
    pub(crate) fn is_running(&self) -> bool {
        match *self.lock() {
            End::Never => true,
            End::At(end) => Instant::now() < end,
            End::Reached => false,
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        match *self.lock() {
            End::At(end) => Some(end),
            End::Never | End::Reached => None,
        }
    }

    pub(crate) fn extend(&self, new_end: Instant) {
        if let End::At(end) = &mut *self.lock()
            && Instant::now() < *end
        {
            *end = new_end;
        }
    }

    pub(crate) fn end(&self) {
        *self.lock() = End::Reached;
    }

    fn lock(&self) -> MutexGuard<'_, End> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::advance;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_late_renewal_does_not_revive_a_term() {
        let term = Term::until(Instant::now() + SECOND);
        term.extend(Instant::now() + 2 * SECOND);
        advance(SECOND).await;
        assert!(term.is_running());
        advance(SECOND).await;
        term.extend(Instant::now() + 2 * SECOND);
        assert!(!term.is_running());
    }
}
