//! What a plan asks for.

use std::fmt;

use jiff::Timestamp;
use podpath_client::events::Severity;
use podpath_objects::json::items_mut;
use podpath_objects::object::Reference;
use serde_json::Value;

use crate::endpoints::Hold;
use crate::inspection::Inspection;
use crate::model::{Digest, NewPod};

/// Given why a create or delete failed (nothing, if that is not to be told), the status patch to write.
pub(crate) type Fallback = Box<dyn FnOnce(Option<String>) -> Option<Value> + Send>;

#[derive(Default)]
pub(crate) struct Plan {
    /// Performed in order, up to the first that fails.
    pub actions: Vec<Action>,
    pub fallback: Option<Fallback>,
    /// When time alone will change the plan.
    pub again_at: Option<Timestamp>,
    /// Why pods that are to go are not deleted yet.
    pub hold: Option<Hold>,
    /// Pods of a release that look troubled, and are to be diagnosed.
    pub inspection: Option<Box<Inspection>>,
}

impl From<Vec<Action>> for Plan {
    fn from(actions: Vec<Action>) -> Self {
        Self { actions, ..Self::default() }
    }
}

#[derive(Debug)]
pub(crate) enum Action {
    Adopt(Vec<Reference>),
    Release(Reference),
    StopIfOrphaned(Reference),
    CreateSet(Value),
    /// `keeps` is the template that the set stands for, whatever admission does to it on the way.
    EditSet {
        set: Reference,
        patch: Value,
        keeps: Option<Digest>,
    },
    DeleteSet(Reference),
    CreatePods {
        pod: NewPod,
        count: usize,
    },
    DeletePods(Vec<Reference>),
    /// A strategic merge patch of the owner.
    EditOwner(Value),
    /// A merge patch of the owner's status.
    WriteStatus(Value),
    Report(Severity, &'static str, String),
}

/// For the debug log. It leaves out templates, and messages that may quote them, since they may hold secrets.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = |objects: &[Reference]| Vec::from_iter(objects.iter().map(|it| &*it.name)).join(", ");
        match self {
            Self::Adopt(children) => write!(f, "adopt {}, which it selects", names(children)),
            Self::Release(child) => write!(f, "release {}, which it no longer selects", child.name),
            Self::StopIfOrphaned(child) => write!(f, "see whether {} has been orphaned", child.name),
            Self::CreateSet(set) => {
                write!(f, "create a ReplicaSet of {} for its template", set["spec"]["replicas"])
            }
            Self::EditSet { set, patch, .. } => write!(f, "give {} the spec {}", set.name, patch["spec"]),
            Self::DeleteSet(set) => write!(f, "delete {}, which is past the history limit", set.name),
            Self::CreatePods { count, .. } => write!(f, "create {count} pods"),
            Self::DeletePods(pods) => write!(f, "delete the pods {}", names(pods)),
            Self::EditOwner(_) => f.write_str("edit its spec"),
            Self::WriteStatus(patch) => {
                let mut status = patch["status"].clone();
                for condition in items_mut(status.get_mut("conditions")).filter_map(Value::as_object_mut) {
                    condition.remove("message");
                }
                write!(f, "write the status {status}")
            }
            Self::Report(_, reason, _) => write!(f, "report {reason}"),
        }
    }
}
