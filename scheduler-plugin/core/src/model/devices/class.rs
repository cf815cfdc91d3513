//! DeviceClasses.

use jiff::Timestamp;
use podpath_objects::object::Meta;
use serde::Deserialize;

use super::request::{Config, Selector};
use crate::model::{Header, Text};

#[derive(Debug, Deserialize)]
#[serde(from = "Wire")]
pub struct DeviceClass {
    pub metadata: Header,
    pub created: Option<Timestamp>,
    /// In CEL. A device must meet them all.
    pub selectors: Vec<Text>,
    pub config: Vec<Config>,
    /// The extended resource that its devices stand in for.
    pub extended_resource_name: Option<Text>,
}

#[derive(Deserialize)]
struct Wire {
    metadata: Meta,
    #[serde(default)]
    spec: WireSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    selectors: Vec<Selector>,
    config: Vec<Config>,
    extended_resource_name: Option<Text>,
}

impl From<Wire> for DeviceClass {
    fn from(Wire { metadata, spec }: Wire) -> Self {
        Self {
            metadata: Header::of(&metadata),
            created: metadata.creation_timestamp,
            selectors: spec.selectors.into_iter().map(Selector::expression).collect(),
            config: spec.config,
            extended_resource_name: spec.extended_resource_name,
        }
    }
}
