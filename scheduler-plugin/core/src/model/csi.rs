//! What CSI drivers say of themselves and of each node.

use podpath_objects::labels::Selector;
use podpath_objects::object::Meta;
use podpath_objects::quantity::Quantity;
use serde::Deserialize;

use super::{Header, Node, Text};

/// A CSIDriver.
#[derive(Clone, Debug, Deserialize)]
pub struct CsiDriver {
    /// Which object this is, and which version of it.
    pub metadata: Header,
    /// Whether it publishes its capacity.
    pub spec: CsiDriverSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CsiDriverSpec {
    /// It reports where it has room.
    pub storage_capacity: bool,
    /// Pods with its volumes must keep off the nodes that lack it.
    pub prevent_pod_scheduling_if_missing: bool,
}

/// A CSINode: the drivers of one node.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WireCsiNode")]
pub struct CsiNode {
    /// Which object this is, and which version of it.
    pub metadata: Header,
    drivers: Box<[NodeDriver]>,
    /// The in-tree plugins whose work its drivers do, joined by commas.
    migrated_plugins: Text,
}

#[derive(Deserialize)]
struct WireCsiNode {
    metadata: Meta<CsiNodeAnnotations>,
    spec: CsiNodeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CsiNodeAnnotations {
    #[serde(rename = "storage.alpha.kubernetes.io/migrated-plugins")]
    migrated_plugins: Text,
}

impl From<WireCsiNode> for CsiNode {
    fn from(WireCsiNode { metadata, spec }: WireCsiNode) -> Self {
        Self {
            metadata: Header::of(&metadata),
            drivers: spec.drivers.unwrap_or_default().into(),
            migrated_plugins: metadata.annotations.migrated_plugins,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
struct CsiNodeSpec {
    drivers: Option<Vec<NodeDriver>>,
}

#[derive(Clone, Debug, Deserialize)]
struct NodeDriver {
    name: Text,
    allocatable: Option<VolumeCount>,
}

#[derive(Clone, Debug, Deserialize)]
struct VolumeCount {
    count: Option<usize>,
}

impl CsiNode {
    /// How many of the driver's volumes the node can attach, if it has a limit.
    pub fn limit(&self, driver: &Text) -> Option<usize> {
        self.driver(driver)?.allocatable.as_ref()?.count
    }

    pub(crate) fn has_driver(&self, name: &Text) -> bool {
        self.driver(name).is_some()
    }

    pub(super) fn has_migrated(&self, plugin: &str) -> bool {
        self.migrated_plugins.split(',').any(|migrated| migrated == plugin)
    }

    fn driver(&self, name: &Text) -> Option<&NodeDriver> {
        self.drivers.iter().find(|installed| installed.name == *name)
    }
}

/// A CSIStorageCapacity.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Capacity {
    /// Which object this is, and which version of it.
    pub metadata: Header,
    /// The class that the room is for.
    pub storage_class_name: Text,
    node_topology: Option<Selector>,
    capacity: Option<Quantity>,
    maximum_volume_size: Option<Quantity>,
}

impl Capacity {
    pub(crate) fn nodes(&self) -> Option<&Selector> {
        self.node_topology.as_ref()
    }

    /// Whether a volume of this size can be made for `node`.
    pub fn has_room(&self, bytes: i64, node: &Node) -> bool {
        self.maximum_volume_size.or(self.capacity).is_some_and(|room| room.units() >= bytes)
            && self.node_topology.as_ref().is_some_and(|nodes| nodes.matches(&node.labels))
    }
}

/// A VolumeAttachment.
#[derive(Clone, Debug, Deserialize)]
pub struct Attachment {
    /// Which object this is, and which version of it.
    pub metadata: Header,
    /// What is attached, and where.
    pub spec: AttachmentSpec,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentSpec {
    pub node_name: Text,
    pub source: AttachmentSource,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentSource {
    pub persistent_volume_name: Option<Text>,
}
