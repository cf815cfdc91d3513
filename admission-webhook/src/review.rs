//! `AdmissionReview`, in and out.

use std::collections::BTreeMap;

use base64::prelude::*;
use podpath_kit::span::Subject;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::json::text;
use crate::workload::pod_pointer;

#[derive(Debug, Deserialize)]
pub struct Review {
    pub request: Request,
}

#[derive(Debug, Deserialize)]
#[serde(from = "serde_json::Map<String, Value>")]
pub struct Request {
    pub object: Value,
    pub old_object: Value,
    /// The rest, which policies know as `request`.
    pub attributes: Value,
}

impl From<serde_json::Map<String, Value>> for Request {
    fn from(mut fields: serde_json::Map<String, Value>) -> Self {
        let mut take = |field| fields.remove(field).unwrap_or_default();
        Self { object: take("object"), old_object: take("oldObject"), attributes: fields.into() }
    }
}

impl Request {
    /// Such as `operation`, `name`, `namespace` or `subResource`; empty if absent.
    pub fn attribute(&self, name: &str) -> &str {
        text(&self.attributes[name])
    }

    /// With its group.
    pub fn kind(&self) -> (&str, &str) {
        let kind = &self.attributes["kind"];
        (text(&kind["group"]), text(&kind["kind"]))
    }

    pub fn is_for_pod(&self) -> bool {
        self.kind() == ("", "Pod")
    }

    pub fn makes_a_pod(&self) -> bool {
        self.is_for_pod() && self.attribute("operation") == "CREATE" && self.attributes["dryRun"] != true
    }

    /// During mutation a new object has no UID yet, and may have only the beginning of its name.
    pub fn subject(&self) -> Subject {
        let field = |name| text(&self.object["metadata"][name]);
        let name = Some(field("name")).filter(|name| !name.is_empty()).unwrap_or(field("generateName"));
        Subject::new(self.namespace(), name, field("uid"))
    }

    pub fn pod_pointer(&self) -> Option<&'static str> {
        pod_pointer(self.kind().0, self.kind().1)
    }

    /// The namespace that the object is in. A request for a Namespace names it too, but it is in none.
    pub fn namespace(&self) -> &str {
        if self.kind() == ("", "Namespace") { "" } else { self.attribute("namespace") }
    }
}

/// What one rule has to say.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Finding {
    pub rule: String,
    pub message: String,
}

impl Finding {
    pub fn new(rule: impl Into<String>, message: impl Into<String>) -> Self {
        Self { rule: rule.into(), message: message.into() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, serde::Serialize)]
pub enum Reason {
    Unauthorized = 401,
    Forbidden = 403,
    RequestEntityTooLarge = 413,
    #[default]
    Invalid = 422,
}

#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    /// As in stock, a client is told the first.
    pub denials: Vec<(Reason, Finding)>,
    pub warnings: Vec<Finding>,
    pub audit_annotations: BTreeMap<&'static str, String>,
    /// The object, if it was changed.
    pub mutated: Option<Value>,
}

impl Verdict {
    pub fn label(&self) -> &'static str {
        match (self.denials.is_empty(), &self.mutated) {
            (false, _) => "denied",
            (true, Some(_)) => "patched",
            (true, None) => "allowed",
        }
    }

    pub fn to_review(&self, request: &Request) -> Value {
        let mut response = json!({"uid": request.attribute("uid"), "allowed": self.denials.is_empty()});
        if let Some((reason, denial)) = self.denials.first() {
            response["status"] = json!({"code": *reason as u16, "reason": reason, "message": denial.message});
        } else if let Some(mutated) = &self.mutated {
            response["patchType"] = json!("JSONPatch");
            response["patch"] =
                json!(BASE64_STANDARD.encode(json_patch::diff(&request.object, mutated).to_string()));
        }
        if !self.warnings.is_empty() {
            // The apiserver drops a warning that has a control character.
            response["warnings"] =
                self.warnings.iter().map(|warning| warning.message.replace(char::is_control, " ")).collect();
        }
        if !self.audit_annotations.is_empty() {
            response["auditAnnotations"] = json!(self.audit_annotations);
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}
