//! What became of one object.

use serde::Serialize;

use crate::verdict::Finding;

#[derive(Default, Serialize)]
pub(super) struct Outcome {
    pub file: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Every rule has judged it, and none denies it.
    pub allowed: bool,
    pub denials: Vec<Finding>,
    pub warnings: Vec<Finding>,
    pub mutations: Vec<Mutation>,
    /// The policies that could not come to a verdict here.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unjudged: Vec<Finding>,
}

#[derive(Serialize)]
pub(super) struct Mutation {
    /// The object's, or `Pod` for the pods of a workload.
    pub kind: String,
    pub patch: json_patch::Patch,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl Outcome {
    pub(super) fn is_denied(&self) -> bool {
        !self.denials.is_empty()
    }
}
