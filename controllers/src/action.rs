//! What a plan asks for.

use podpath_kit::object::{Reference, Version};
use serde_json::Value;

use crate::model::Status;

#[derive(Debug, PartialEq)]
pub enum Action {
    CreateReplicaSet(Value),
    ScaleReplicaSet {
        set: Reference,
        seen: Version,
        replicas: i32,
    },
    CreatePods {
        pod: Value,
        count: usize,
    },
    DeletePods(Vec<Reference>),
    WriteStatus(Status),
    /// The object needs this feature, which is not built.
    Refuse(&'static str),
}
