//! What the rules say of one request.

use std::collections::BTreeMap;

use podpath_admission::review::{Reason, Request, Response};
use serde_json::Value;

/// What one rule has to say.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub(crate) struct Finding {
    pub rule: String,
    pub message: String,
}

impl Finding {
    pub(crate) fn new(rule: impl Into<String>, message: impl Into<String>) -> Self {
        Self { rule: rule.into(), message: message.into() }
    }
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Verdict {
    /// As in stock, a client is told the first.
    pub denials: Vec<(Reason, Finding)>,
    pub warnings: Vec<Finding>,
    pub audit_annotations: BTreeMap<&'static str, String>,
    /// The object, if it was changed.
    pub mutated: Option<Value>,
    /// The policies that need an answer which the authorizer has not given.
    pub unjudged: Vec<Finding>,
    pub matched_a_policy: bool,
    /// A patch could tell whether the object's `managedFields` were left out, so the verdict holds only with them.
    pub reached_managed_fields: bool,
}

impl Verdict {
    pub(crate) fn label(&self) -> &'static str {
        match (self.denials.is_empty(), &self.mutated) {
            (false, _) => "denied",
            (true, Some(_)) => "patched",
            (true, None) => "allowed",
        }
    }

    pub(crate) fn to_response(&self, request: &Request) -> Response {
        let warnings = self.warnings.iter().chain(&self.unjudged);
        Response {
            denial: self.denials.first().map(|(reason, denial)| (*reason, denial.message.clone())),
            patch: self.mutated.as_ref().map(|mutated| json_patch::diff(&request.object, mutated)),
            warnings: warnings.map(|warning| warning.message.clone()).collect(),
            audit_annotations: self.audit_annotations.clone(),
        }
    }
}
