//! `AdmissionReview`, in and out.

use base64::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Debug, Deserialize)]
pub struct Review {
    pub request: Request,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    pub uid: String,
    pub kind: Kind,
    pub sub_resource: String,
    pub namespace: String,
    pub operation: String,
    pub object: Value,
    pub old_object: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Kind {
    pub group: String,
    pub kind: String,
}

impl Request {
    pub fn is_for_pod(&self) -> bool {
        self.kind.group.is_empty() && self.kind.kind == "Pod"
    }
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Allow,
    Warn(String),
    /// Allow, with this JSON patch.
    Patch(Value),
    Deny(String),
}

impl Verdict {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Allow | Self::Warn(_) => "allowed",
            Self::Patch(_) => "patched",
            Self::Deny(_) => "denied",
        }
    }

    pub fn into_review(self, request: &Request) -> Value {
        let mut response = json!({"uid": request.uid, "allowed": !matches!(self, Self::Deny(_))});
        match self {
            Self::Allow => {}
            Self::Warn(warning) => response["warnings"] = json!([warning]),
            Self::Patch(patch) => {
                response["patchType"] = json!("JSONPatch");
                response["patch"] = json!(BASE64_STANDARD.encode(patch.to_string()));
            }
            Self::Deny(message) => {
                response["status"] = json!({"code": 403, "reason": "Forbidden", "message": message})
            }
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}
