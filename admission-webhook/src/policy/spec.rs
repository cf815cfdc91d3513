//! Policies and bindings as they are written: `admissionregistration.k8s.io`.

use podpath_admission::review::Reason;
use podpath_objects::labels::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::matching::Match;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "every field is named, so that a misspelt one is refused")]
pub(super) struct Object<Spec> {
    api_version: String,
    kind: String,
    metadata: Value,
    pub spec: Spec,
    status: Option<Value>,
}

/// The fields of both kinds of policy.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PolicySpec {
    pub param_kind: Option<ParamKind>,
    pub match_constraints: Match,
    pub failure_policy: FailurePolicy,
    pub reinvocation_policy: Option<Reinvocation>,
    pub match_conditions: Vec<Named>,
    pub variables: Vec<Named>,
    pub validations: Vec<ValidationSpec>,
    pub audit_annotations: Vec<AuditAnnotation>,
    pub mutations: Vec<MutationSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ParamKind {
    pub api_version: String,
    pub kind: String,
}

#[derive(Default, Deserialize, PartialEq)]
pub(super) enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

#[derive(Deserialize, PartialEq)]
pub(super) enum Reinvocation {
    Never,
    IfNeeded,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub name: String,
    pub expression: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ValidationSpec {
    pub expression: String,
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub message_expression: String,
    #[serde(default)]
    pub reason: Reason,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AuditAnnotation {
    pub key: String,
    pub value_expression: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MutationSpec {
    pub patch_type: String,
    pub json_patch: Option<Source>,
    pub apply_configuration: Option<Source>,
}

#[derive(Deserialize)]
pub(super) struct Source {
    pub expression: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct BindingSpec {
    pub policy_name: String,
    pub param_ref: Option<ParamRef>,
    #[serde(default)]
    pub match_resources: Match,
    #[serde(default)]
    pub validation_actions: Vec<Action>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ParamRef {
    pub name: String,
    pub namespace: String,
    pub selector: Option<Selector>,
    pub parameter_not_found_action: IfNotFound,
}

#[derive(Default, Deserialize, PartialEq)]
pub(super) enum IfNotFound {
    Allow,
    #[default]
    Deny,
}

#[derive(Clone, Copy, Deserialize, serde::Serialize, PartialEq)]
pub(super) enum Action {
    Deny,
    Warn,
    Audit,
}
