//! The parts of OpenAPI v3 that matter to a mutation.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub(super) struct Document {
    pub components: Components,
}

#[derive(Deserialize)]
pub(super) struct Components {
    pub schemas: HashMap<String, Schema>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Schema {
    #[serde(rename = "$ref")]
    pub refers_to: Option<Box<str>>,
    pub all_of: Box<[Schema]>,
    #[serde(rename = "type")]
    pub of: Option<Type>,
    pub properties: BTreeMap<String, Box<Schema>>,
    pub additional_properties: Option<Additional>,
    pub items: Option<Box<Schema>>,
    pub default: Option<Value>,
    #[serde(rename = "x-kubernetes-list-type")]
    pub list_type: Option<Box<str>>,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    pub list_map_keys: Box<[String]>,
    #[serde(rename = "x-kubernetes-map-type")]
    pub map_type: Option<Box<str>>,
    #[serde(rename = "x-kubernetes-patch-strategy")]
    pub patch_strategy: Option<Box<str>>,
    #[serde(rename = "x-kubernetes-patch-merge-key")]
    pub patch_merge_key: Option<String>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    pub keeps_unknown: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    pub is_embedded_resource: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    pub kinds: Box<[Kind]>,
}

impl Schema {
    /// The name of the type that this stands for. With anything beside it, a reference is wrapped in `allOf`.
    pub(super) fn reference(&self) -> Option<&str> {
        let reference = self.refers_to.as_ref().or_else(|| self.all_of.first()?.refers_to.as_ref())?;
        Some(reference.strip_prefix("#/components/schemas/").unwrap_or(reference))
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Type {
    Object,
    Array,
    String,
    Boolean,
    Integer,
    Number,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Additional {
    Any(bool),
    Of(Box<Schema>),
}

#[derive(Deserialize)]
pub(super) struct Kind {
    pub group: String,
    pub version: String,
    pub kind: String,
}
