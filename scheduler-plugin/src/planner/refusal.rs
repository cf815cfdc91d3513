//! Why a pod is unschedulable.

use std::sync::Arc;

use foldhash::HashMap;
use podpath_scheduler_core::model::{Shared, Spec};
use podpath_scheduler_core::{Blockers, Diagnosis, Likeness};

use super::Report;

#[derive(Clone)]
pub(super) struct Refusal {
    pub reason: &'static str,
    pub message: Arc<str>,
    pub blockers: Blockers,
    /// It could have a node, if pods left that.
    pub has_hope: bool,
    /// There will be room for it once the pods that end have ended.
    pub waits_its_turn: bool,
}

impl Refusal {
    pub(super) fn new(message: String, blockers: Blockers) -> Self {
        Self {
            reason: Report::UNSCHEDULABLE,
            message: message.into(),
            blockers,
            has_hope: false,
            waits_its_turn: false,
        }
    }

    /// If `diagnosis` tells of a limit of the scheduler's own, the reason is not Unschedulable, for which an
    /// autoscaler would add nodes in vain.
    pub(super) fn after(self, diagnosis: &Diagnosis) -> Self {
        if diagnosis.is_our_limit() {
            Self { reason: Report::ERROR, ..self }
        } else {
            Self { has_hope: diagnosis.has_hope(), ..self }
        }
    }
}

/// What pods were told. A pod just like one of them gets the same answer.
#[derive(Default)]
pub(super) struct Refusals {
    /// Since the state last changed.
    pub recent: HashMap<Likeness, Refusal>,
    /// Since the last sweep, so that the replicas of such a pod do not each spend a whole budget.
    pub over_budget: HashMap<Shared<Spec>, Refusal>,
}

impl Refusals {
    pub(super) fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.over_budget.is_empty()
    }

    pub(super) fn of(&self, likeness: &Likeness) -> Option<&Refusal> {
        self.over_budget.get(&likeness.spec).or_else(|| self.recent.get(likeness))
    }
}
