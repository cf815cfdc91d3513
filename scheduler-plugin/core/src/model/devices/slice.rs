//! ResourceSlices, in which drivers list their devices.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::capacity::{DeviceCapacity, Policy};
use super::taint::DeviceTaint;
use super::{Amount, Name};
use crate::model::{Header, Node, NodeSelector, Shared, Text};

#[derive(Debug, Deserialize)]
#[serde(from = "Wire")]
pub struct ResourceSlice {
    pub metadata: Header,
    pub driver: Text,
    pub pool: PoolVersion,
    pub counter_sets: Vec<CounterSet>,
    pub devices: Vec<Device>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolVersion {
    pub name: Text,
    pub generation: i64,
    pub resource_slice_count: usize,
}

/// What the partitions of one piece of hardware have between them, or what one of them takes of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CounterSet {
    #[serde(alias = "counterSet")]
    pub name: Text,
    pub counters: BTreeMap<Text, Counter>,
    compatibility_groups: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Counter {
    pub value: Amount,
}

#[derive(Clone, Debug)]
pub struct Device {
    pub name: Text,
    pub reach: Reach,
    pub attributes: Shared<Vec<(Name, Attribute)>>,
    pub traits: Shared<Traits>,
}

/// What the devices of one model have in common.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Traits {
    pub capacity: Vec<DeviceCapacity>,
    /// `allowMultipleAllocations`.
    pub is_shareable: bool,
    pub taints: Vec<DeviceTaint>,
    pub consumes: Vec<CounterSet>,
    pub binds_to_node: bool,
    pub binding_conditions: Vec<Text>,
    pub binding_failure_conditions: Vec<Text>,
    pub skip_node_operations: Vec<Text>,
    /// The attributes whose values are lists, which no selector or constraint can read.
    pub lists: Vec<Name>,
    /// A field without which the device cannot be given safely.
    pub unsupported: Option<&'static str>,
}

/// The nodes that can use a device.
#[derive(Clone, Debug, PartialEq)]
pub enum Reach {
    Node(Text),
    Selected(Shared<NodeSelector>),
    Everywhere,
    Nowhere,
}

impl Reach {
    pub(crate) fn includes(&self, node: &Node) -> bool {
        match self {
            Self::Node(name) => *name == node.metadata.name,
            Self::Selected(selector) => selector.matches(node),
            Self::Everywhere => true,
            Self::Nowhere => false,
        }
    }

    fn of(node: Option<Text>, selector: Option<NodeSelector>, is_everywhere: bool) -> Self {
        match (node, selector) {
            (Some(name), _) if !name.is_empty() => Self::Node(name),
            (_, Some(selector)) => Self::Selected(Shared::new(selector)),
            _ if is_everywhere => Self::Everywhere,
            _ => Self::Nowhere,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    Int(i64),
    Bool(bool),
    String(Box<str>),
    Version(Box<str>),
}

impl Device {
    pub(crate) fn attribute(&self, name: &Name) -> Option<&Attribute> {
        self.attributes.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Header,
    spec: WireSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    driver: Text,
    pool: PoolVersion,
    node_name: Option<Text>,
    node_selector: Option<NodeSelector>,
    all_nodes: bool,
    shared_counters: Vec<CounterSet>,
    skip_node_operations: Vec<Text>,
    devices: Vec<WireDevice>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireDevice {
    name: Text,
    node_name: Option<Text>,
    node_selector: Option<NodeSelector>,
    all_nodes: bool,
    attributes: BTreeMap<String, WireAttribute>,
    capacity: BTreeMap<Text, WireCapacity>,
    allow_multiple_allocations: bool,
    taints: Vec<DeviceTaint>,
    consumes_counters: Vec<CounterSet>,
    binds_to_node: bool,
    binding_conditions: Vec<Text>,
    binding_failure_conditions: Vec<Text>,
    #[serde(alias = "nodeAllocatableResourceMappings")]
    node_allocatable_resources: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct WireAttribute {
    int: Option<i64>,
    bool: Option<bool>,
    string: Option<Box<str>>,
    version: Option<Box<str>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireCapacity {
    value: Amount,
    request_policy: Option<Policy>,
}

impl From<Wire> for ResourceSlice {
    fn from(Wire { metadata, spec }: Wire) -> Self {
        let reach = Reach::of(spec.node_name, spec.node_selector, spec.all_nodes);
        let mut devices = Vec::with_capacity(spec.devices.len());
        for device in spec.devices {
            devices.push(device.read(&spec.driver, &reach, &spec.skip_node_operations));
        }
        Self { metadata, driver: spec.driver, pool: spec.pool, counter_sets: spec.shared_counters, devices }
    }
}

impl WireAttribute {
    fn read(self) -> Option<Attribute> {
        let number = self.int.map(Attribute::Int).or(self.bool.map(Attribute::Bool));
        number.or(self.string.map(Attribute::String)).or(self.version.map(Attribute::Version))
    }
}

impl WireDevice {
    fn read(self, driver: &Text, of_slice: &Reach, skip_node_operations: &[Text]) -> Device {
        let mut unsupported = None;
        if !self.node_allocatable_resources.is_empty() {
            unsupported = Some("nodeAllocatableResources");
        }
        if self.consumes_counters.iter().any(|set| !set.compatibility_groups.is_empty()) {
            unsupported = Some("compatibilityGroups");
        }
        let mut lists = Vec::new();
        let mut attributes = Vec::with_capacity(self.attributes.len());
        for (name, value) in self.attributes {
            match value.read() {
                Some(value) => attributes.push((Name::within(driver, &name), value)),
                None => lists.push(Name::within(driver, &name)),
            }
        }
        let capacity = self.capacity.into_iter().map(|(key, capacity)| DeviceCapacity {
            name: Name::within(driver, &key),
            key,
            value: capacity.value,
            policy: capacity.request_policy,
        });
        let traits = Traits {
            capacity: capacity.collect(),
            is_shareable: self.allow_multiple_allocations,
            taints: self.taints,
            consumes: self.consumes_counters,
            binds_to_node: self.binds_to_node,
            binding_conditions: self.binding_conditions,
            binding_failure_conditions: self.binding_failure_conditions,
            skip_node_operations: skip_node_operations.to_vec(),
            lists,
            unsupported,
        };
        let reach = match of_slice {
            Reach::Nowhere => Reach::of(self.node_name, self.node_selector, self.all_nodes),
            reach => reach.clone(),
        };
        Device { name: self.name, reach, attributes: Shared::new(attributes), traits: Shared::new(traits) }
    }
}
