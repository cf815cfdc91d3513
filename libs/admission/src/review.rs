//! `AdmissionReview`, in and out. Objects stay JSON, so no field is lost.

use std::collections::BTreeMap;

use base64::prelude::*;
use podpath_objects::json::text;
use podpath_objects::span::Subject;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Debug, Deserialize)]
pub(crate) struct Review {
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

    /// The namespace that the object is in. A request for a Namespace names it too, but it is in none.
    pub fn namespace(&self) -> &str {
        if self.kind() == ("", "Namespace") { "" } else { self.attribute("namespace") }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, serde::Serialize)]
pub enum Reason {
    Unauthorized = 401,
    Forbidden = 403,
    RequestEntityTooLarge = 413,
    #[default]
    Invalid = 422,
    /// No policy may give this one.
    #[serde(skip_deserializing)]
    TooManyRequests = 429,
}

/// The answer to a request. The default allows it.
#[derive(Debug, Default)]
pub struct Response {
    pub denial: Option<(Reason, String)>,
    /// Left out of a denial.
    pub patch: Option<json_patch::Patch>,
    pub warnings: Vec<String>,
    pub audit_annotations: BTreeMap<&'static str, String>,
}

impl Response {
    pub fn to_review(&self, request: &Request) -> Value {
        let mut response = json!({"uid": request.attribute("uid"), "allowed": self.denial.is_none()});
        if let Some((reason, message)) = &self.denial {
            response["status"] = json!({"code": *reason as u16, "reason": reason, "message": message});
        } else if let Some(patch) = &self.patch {
            response["patchType"] = json!("JSONPatch");
            response["patch"] = json!(BASE64_STANDARD.encode(patch.to_string()));
        }
        if !self.warnings.is_empty() {
            // The apiserver drops a warning that has a control character.
            response["warnings"] =
                self.warnings.iter().map(|warning| warning.replace(char::is_control, " ")).collect();
        }
        if !self.audit_annotations.is_empty() {
            response["auditAnnotations"] = json!(self.audit_annotations);
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}
