//! What `/readyz` answers.

use std::sync::{Arc, Mutex, PoisonError, Weak};

/// The process is ready while nobody holds a [`NotReady`].
#[derive(Clone, Default)]
pub struct Readiness(Arc<Mutex<Vec<Weak<str>>>>);

/// Keeps the process unready until it is dropped.
#[must_use]
pub struct NotReady {
    _reason: Arc<str>,
}

impl Readiness {
    /// Keeps the process unready, for this reason, until the guard is dropped.
    pub fn hold(&self, reason: impl Into<Arc<str>>) -> NotReady {
        let reason = reason.into();
        let mut holds = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        holds.retain(|hold| hold.strong_count() > 0);
        holds.push(Arc::downgrade(&reason));
        NotReady { _reason: reason }
    }

    /// Why the process is not ready; empty if it is.
    pub fn reasons(&self) -> Vec<Arc<str>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ready_once_every_hold_is_dropped() {
        let readiness = Readiness::default();
        let pods = readiness.hold("pods");
        let nodes = readiness.hold("nodes");
        drop(pods);
        assert_eq!(readiness.reasons(), [Arc::from("nodes")]);
        drop(nodes);
        assert!(readiness.reasons().is_empty());
    }
}
