//! A fault that keeps the agent from being ready. It is logged once for each change.

use anyhow::Result;
use podpath_kit::daemon::{NotReady, Readiness};

pub(super) struct Trouble {
    readiness: Readiness,
    /// `doctor` looks for these words in the log.
    headline: &'static str,
    current: Option<(String, NotReady)>,
}

impl Trouble {
    pub(super) fn new(readiness: &Readiness, headline: &'static str) -> Self {
        Self { readiness: readiness.clone(), headline, current: None }
    }

    /// Says whether all is well.
    pub(super) fn report(&mut self, outcome: Result<()>) -> bool {
        let Err(error) = outcome else {
            self.current = None;
            return true;
        };
        let reason = format!("{error:#}");
        if self.current.as_ref().is_none_or(|(known, _)| *known != reason) {
            tracing::warn!(reason, "{}", self.headline);
            self.current = Some((reason.clone(), self.readiness.hold(reason)));
        }
        false
    }
}
