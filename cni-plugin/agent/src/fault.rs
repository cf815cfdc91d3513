//! A fault that keeps the agent from being ready. It is logged once for each change.

use anyhow::Result;
use podpath_daemon::{NotReady, Readiness};

pub(super) struct Fault {
    readiness: Readiness,
    /// Logs the reason of a fault that is new.
    log: fn(&str),
    current: Option<(String, NotReady)>,
}

impl Fault {
    pub(super) fn new(readiness: &Readiness, log: fn(&str)) -> Self {
        Self { readiness: readiness.clone(), log, current: None }
    }

    pub(super) fn is_present(&self) -> bool {
        self.current.is_some()
    }

    /// Says whether all is well.
    pub(super) fn report(&mut self, outcome: Result<()>) -> bool {
        let Err(error) = outcome else {
            self.current = None;
            return true;
        };
        let reason = format!("{error:#}");
        if self.current.as_ref().is_none_or(|(known, _)| *known != reason) {
            (self.log)(&reason);
            self.current = Some((reason.clone(), self.readiness.hold(reason)));
        }
        false
    }
}
