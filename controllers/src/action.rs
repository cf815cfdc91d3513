//! What a plan asks for.

use jiff::Timestamp;
use podpath_kit::events::Severity;
use podpath_kit::object::Reference;
use serde_json::Value;

use crate::model::{Digest, PodMould};

/// Given why a create or delete failed (nothing, if that is not to be told), the status patch to write.
pub type Fallback = Box<dyn FnOnce(Option<String>) -> Option<Value>>;

#[derive(Default)]
pub struct Plan {
    /// Performed in order, up to the first that fails.
    pub actions: Vec<Action>,
    pub fallback: Option<Fallback>,
    /// When time alone will change the plan.
    pub again_at: Option<Timestamp>,
}

impl From<Vec<Action>> for Plan {
    fn from(actions: Vec<Action>) -> Self {
        Self { actions, ..Self::default() }
    }
}

#[derive(Debug)]
pub enum Action {
    Adopt(Vec<Reference>),
    Release(Reference),
    CreateSet(Value),
    /// `keeps` is the template that the set stands for, whatever admission does to it on the way.
    EditSet {
        set: Reference,
        patch: Value,
        keeps: Option<Digest>,
    },
    DeleteSet(Reference),
    CreatePods {
        mould: PodMould,
        count: usize,
    },
    DeletePods(Vec<Reference>),
    /// A strategic merge patch of the owner.
    EditOwner(Value),
    /// A merge patch of the owner's status.
    WriteStatus(Value),
    Report(Severity, &'static str, String),
}
