//! What a ResourceClaim asks for.

use std::collections::BTreeMap;

use podpath_objects::quantity::Quantity;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{DeviceToleration, Name};
use crate::model::Text;

/// A claim's `spec.devices`. The claims that one template makes share it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Wire")]
pub struct ClaimSpec {
    pub requests: Vec<DeviceRequest>,
    pub constraints: Vec<Constraint>,
    pub config: Vec<Config>,
    /// What it asks for that cannot be given.
    pub unsupported: Option<Feature>,
}

/// With a name of its own, so that serde does not take it for borrowed text.
type Feature = &'static str;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeviceRequest {
    pub name: Text,
    /// The one of `exactly`, or those of `firstAvailable`.
    pub options: Vec<ExactRequest>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ExactRequest {
    /// As an allocation names it: `request`, or `request/subrequest`.
    pub name: Text,
    pub class: Text,
    pub selectors: Vec<Text>,
    /// None for all that match.
    pub count: Option<usize>,
    pub is_admin: bool,
    pub tolerations: Vec<DeviceToleration>,
    pub capacity: BTreeMap<Text, Quantity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    Same,
    Distinct,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Constraint {
    pub requests: Requests,
    pub relation: Relation,
    pub attribute: Name,
}

/// The requests that a constraint or a config is for. None stands for all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
pub struct Requests(pub Vec<Text>);

impl Requests {
    pub(crate) fn include(&self, request: &DeviceRequest, option: &ExactRequest) -> bool {
        self.0.is_empty() || self.0.contains(&request.name) || self.0.contains(&option.name)
    }
}

/// For a driver, and passed on unread.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Config {
    #[serde(default)]
    pub requests: Requests,
    pub opaque: Option<Opaque>,
}

/// JSON, as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Box<RawValue>")]
pub struct Opaque(Text);

impl From<Box<RawValue>> for Opaque {
    fn from(json: Box<RawValue>) -> Self {
        Self(json.get().into())
    }
}

impl Serialize for Opaque {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json: &RawValue = serde_json::from_str(&self.0).map_err(serde::ser::Error::custom)?;
        json.serialize(serializer)
    }
}

#[derive(Deserialize)]
pub(super) struct Selector {
    cel: Option<Cel>,
}

#[derive(Deserialize)]
struct Cel {
    expression: Text,
}

impl Selector {
    /// A selector of an unknown kind is the empty expression, which does not compile.
    pub(super) fn expression(self) -> Text {
        self.cel.map(|cel| cel.expression).unwrap_or_default()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    requests: Vec<WireRequest>,
    constraints: Vec<WireConstraint>,
    config: Vec<Config>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireRequest {
    name: Text,
    exactly: Option<WireOption>,
    first_available: Vec<WireOption>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireOption {
    name: String,
    device_class_name: Text,
    selectors: Vec<Selector>,
    allocation_mode: String,
    count: Option<usize>,
    admin_access: bool,
    tolerations: Vec<DeviceToleration>,
    capacity: WireCapacity,
    derived_attributes: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireCapacity {
    requests: BTreeMap<Text, Quantity>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireConstraint {
    requests: Requests,
    match_attribute: Option<String>,
    distinct_attribute: Option<String>,
}

impl From<Wire> for ClaimSpec {
    fn from(wire: Wire) -> Self {
        wire.read().unwrap_or_else(Self::unsupported)
    }
}

impl ClaimSpec {
    pub(super) fn unsupported(what: &'static str) -> Self {
        Self { unsupported: Some(what), ..Self::default() }
    }
}

impl Wire {
    fn read(self) -> Result<ClaimSpec, &'static str> {
        Ok(ClaimSpec {
            requests: self.requests.into_iter().map(WireRequest::read).collect::<Result<_, _>>()?,
            constraints: self.constraints.into_iter().map(WireConstraint::read).collect::<Result<_, _>>()?,
            config: self.config,
            unsupported: None,
        })
    }
}

impl WireRequest {
    fn read(self) -> Result<DeviceRequest, &'static str> {
        let mut options = Vec::new();
        if let Some(exactly) = self.exactly {
            options.push(exactly.read(self.name.clone())?);
        }
        for option in self.first_available {
            let name = format!("{}/{}", self.name, option.name);
            options.push(option.read(name.as_str().into())?);
        }
        if options.is_empty() {
            return Err("a request with neither exactly nor firstAvailable");
        }
        Ok(DeviceRequest { name: self.name, options })
    }
}

impl WireOption {
    fn read(self, name: Text) -> Result<ExactRequest, &'static str> {
        if !self.derived_attributes.is_empty() {
            return Err("derivedAttributes");
        }
        let count = match self.allocation_mode.as_str() {
            "ExactCount" | "" => Some(self.count.unwrap_or(1).max(1)),
            "All" => None,
            _ => return Err("an allocationMode other than ExactCount and All"),
        };
        Ok(ExactRequest {
            name,
            class: self.device_class_name,
            selectors: self.selectors.into_iter().map(Selector::expression).collect(),
            count,
            is_admin: self.admin_access,
            tolerations: self.tolerations,
            capacity: self.capacity.requests,
        })
    }
}

impl WireConstraint {
    fn read(self) -> Result<Constraint, &'static str> {
        let (relation, attribute) = match (self.match_attribute, self.distinct_attribute) {
            (Some(attribute), None) => (Relation::Same, attribute),
            (None, Some(attribute)) => (Relation::Distinct, attribute),
            _ => return Err("a constraint other than matchAttribute and distinctAttribute"),
        };
        let attribute = Name::within(&Text::default(), &attribute);
        Ok(Constraint { requests: self.requests, relation, attribute })
    }
}
