//! The devices that a claim has been given.

use std::collections::BTreeMap;

use podpath_objects::quantity::Quantity;
use serde::{Deserialize, Serialize};

use super::DeviceToleration;
use super::request::Opaque;
use crate::model::{Node, NodeSelector, Shared, Text};

/// A claim's `status.allocation`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Allocation {
    pub devices: AllocatedDevices,
    /// Without one, every node reaches the devices.
    pub node_selector: Option<Shared<NodeSelector>>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct AllocatedDevices {
    pub results: Vec<AllocatedDevice>,
    /// Only ever written.
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub config: Vec<AllocatedConfig>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AllocatedDevice {
    pub request: Text,
    pub driver: Text,
    pub pool: Text,
    pub device: Text,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub admin_access: bool,
    /// Set if the claim has only a share of the device.
    #[serde(rename = "shareID", skip_serializing_if = "Option::is_none")]
    pub share_id: Option<Text>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub consumed_capacity: BTreeMap<Text, Amount>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub binding_conditions: Vec<Text>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub binding_failure_conditions: Vec<Text>,
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<DeviceToleration>,
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub skip_node_operations: Vec<Text>,
}

#[derive(Clone, Debug, Serialize)]
pub struct AllocatedConfig {
    pub source: ConfigSource,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<Text>,
    pub opaque: Option<Opaque>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub enum ConfigSource {
    FromClass,
    FromClaim,
}

impl Allocation {
    pub fn reaches(&self, node: &Node) -> bool {
        self.node_selector.as_ref().is_none_or(|selector| selector.matches(node))
    }

    pub fn has_binding_conditions(&self) -> bool {
        self.devices.results.iter().any(|result| !result.binding_conditions.is_empty())
    }

    pub(crate) fn has_same_devices(&self, other: &Self) -> bool {
        fn names(result: &AllocatedDevice) -> (&Text, &Text, &Text, &Option<Text>) {
            (&result.driver, &result.pool, &result.device, &result.share_id)
        }
        self.devices.results.iter().map(names).eq(other.devices.results.iter().map(names))
    }
}

/// A quantity, in billionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(from = "Quantity")]
pub struct Amount(pub i128);

impl From<Quantity> for Amount {
    fn from(quantity: Quantity) -> Self {
        Self(quantity.nanos())
    }
}

impl std::fmt::Display for Amount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const UNIT: i128 = 1_000_000_000;
        if self.0 % UNIT != 0 {
            return write!(f, "{}n", self.0);
        }
        let units = self.0 / UNIT;
        for (bits, suffix) in [(40, "Ti"), (30, "Gi"), (20, "Mi")] {
            if units != 0 && units % (1 << bits) == 0 {
                return write!(f, "{}{suffix}", units >> bits);
            }
        }
        write!(f, "{units}")
    }
}

impl Serialize for Amount {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
