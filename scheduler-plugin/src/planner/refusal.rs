//! Why a pod is unschedulable.

use std::sync::Arc;

use foldhash::HashMap;

use crate::core::Blockers;
use crate::core::model::{Identity, Shared, Spec};

#[derive(Clone)]
pub(super) struct Refusal {
    pub message: Arc<str>,
    pub blockers: Blockers,
}

/// What pods were told since the state last changed. A pod just like one of them gets the same answer.
pub(super) type Refusals = HashMap<(Shared<Identity>, Shared<Spec>), Refusal>;
