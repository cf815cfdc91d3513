//! Why a pod is unschedulable.

use std::sync::Arc;

use foldhash::HashMap;
use podpath_scheduler_core::model::{Identity, Shared, Spec};
use podpath_scheduler_core::{Blockers, Diagnosis};

use super::Report;

#[derive(Clone)]
pub(super) struct Refusal {
    pub reason: &'static str,
    pub message: Arc<str>,
    pub blockers: Blockers,
}

impl Refusal {
    pub(super) fn new(message: String, blockers: Blockers) -> Self {
        Self { reason: Report::UNSCHEDULABLE, message: message.into(), blockers }
    }

    /// If `diagnosis` tells of a limit of the scheduler's own, the reason is not Unschedulable, for which an
    /// autoscaler would add nodes in vain.
    pub(super) fn after(self, diagnosis: &Diagnosis) -> Self {
        if diagnosis.is_our_limit() { Self { reason: Report::ERROR, ..self } } else { self }
    }
}

/// What pods were told. A pod just like one of them gets the same answer.
#[derive(Default)]
pub(super) struct Refusals {
    /// Since the state last changed.
    pub recent: HashMap<(Shared<Identity>, Shared<Spec>), Refusal>,
    /// Since the last sweep, so that the replicas of such a pod do not each spend a whole budget.
    pub over_budget: HashMap<Shared<Spec>, Refusal>,
}

impl Refusals {
    pub(super) fn of(&self, equivalence_class: &(Shared<Identity>, Shared<Spec>)) -> Option<&Refusal> {
        self.over_budget.get(&equivalence_class.1).or_else(|| self.recent.get(equivalence_class))
    }
}
