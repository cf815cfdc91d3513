//! Claims, volumes, and what says where they can be.

use podpath_objects::labels::{Labels, Selector};
use podpath_objects::object::Meta;
use podpath_objects::quantity::Quantity;
use podpath_objects::uid::Uid;
use serde::Deserialize;

use super::migration::Migrated;
use super::node_rules::steps_to_match;
use super::volume_source::{Attachable, Source};
use super::{CsiNode, Header, Node, NodeSelector, Shared, Text};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Annotations {
    #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
    class: Option<Text>,
    #[serde(rename = "pv.kubernetes.io/bind-completed")]
    bind_completed: Option<Text>,
    #[serde(rename = "volume.kubernetes.io/selected-node")]
    selected_node: Option<Text>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Storage {
    storage: Quantity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Phase {
    phase: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire<Spec: Default> {
    metadata: Meta<Annotations>,
    spec: Spec,
    status: Phase,
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Wire<ClaimSpec>")]
pub struct Claim {
    /// Which object this is, and which version of it.
    pub metadata: Header,
    /// It is being deleted.
    pub terminating: bool,
    /// Its phase is `Lost`.
    pub lost: bool,
    /// The owner that manages it.
    pub controller: Option<Uid>,
    /// The name of its StorageClass.
    pub class: Text,
    /// The size that it requests.
    pub bytes: i64,
    /// The volume that it names.
    pub volume_name: Option<Text>,
    /// Both it and its volume say so.
    pub bound: bool,
    /// The node that its volume is to be made for.
    pub selected_node: Option<Text>,
    /// The selected node is our own choice, which the watch does not show yet.
    pub assumed: bool,
    selector: Option<Box<Selector>>,
    traits: Shared<Traits>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Traits {
    access_modes: Vec<Text>,
    is_block: bool,
    attributes_class: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    access_modes: Vec<Text>,
    volume_mode: Text,
    volume_attributes_class_name: Option<Text>,
    storage_class_name: Option<Text>,
    volume_name: Option<Text>,
    selector: Option<Box<Selector>>,
    resources: ClaimResources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimResources {
    requests: Storage,
}

impl Traits {
    fn new(access_modes: Vec<Text>, mode: &str, attributes_class: Option<Text>) -> Shared<Self> {
        Shared::new(Self {
            access_modes,
            is_block: mode == "Block",
            attributes_class: attributes_class.unwrap_or_default(),
        })
    }
}

impl From<Wire<ClaimSpec>> for Claim {
    fn from(Wire { metadata, spec, status }: Wire<ClaimSpec>) -> Self {
        let volume_name = spec.volume_name.filter(|name| !name.is_empty());
        Self {
            metadata: Header::of(&metadata),
            terminating: metadata.deletion_timestamp.is_some(),
            lost: &*status.phase == "Lost",
            controller: metadata.controller().map(|owner| owner.uid),
            class: metadata.annotations.class.or(spec.storage_class_name).unwrap_or_default(),
            bytes: spec.resources.requests.storage.units(),
            bound: volume_name.is_some() && metadata.annotations.bind_completed.is_some(),
            volume_name,
            selected_node: metadata.annotations.selected_node,
            assumed: false,
            selector: spec.selector,
            traits: Traits::new(spec.access_modes, &spec.volume_mode, spec.volume_attributes_class_name),
        }
    }
}

impl Claim {
    /// Whether its access mode is `ReadWriteOncePod`.
    pub(crate) fn is_for_one_pod(&self) -> bool {
        self.traits.access_modes.iter().any(|mode| &**mode == "ReadWriteOncePod")
    }

    /// Whether `volume` is set aside for this claim.
    pub fn holds(&self, volume: &Volume) -> bool {
        let is_this = |to: &Header| {
            (&to.namespace, &to.name) == (&self.metadata.namespace, &self.metadata.name)
                && [Uid::default(), self.metadata.uid].contains(&to.uid)
        };
        volume.claim.as_ref().is_some_and(is_this)
    }

    pub(crate) fn steps_to_accept(&self) -> usize {
        self.selector.as_ref().map_or(0, |it| steps_to_match(it.match_labels.len(), &it.match_expressions))
    }

    /// Whether `volume` would do, wherever it is.
    pub fn accepts(&self, volume: &Volume) -> bool {
        let wanted = &self.traits;
        let offered = &volume.traits;
        let is_free = || {
            volume.claim.is_none()
                && volume.available
                && self.selector.as_ref().is_none_or(|selector| selector.matches(&volume.labels))
                && wanted.access_modes.iter().all(|mode| offered.access_modes.contains(mode))
        };
        volume.class == self.class
            && volume.bytes >= self.bytes
            && !volume.terminating
            && (wanted.is_block, &wanted.attributes_class) == (offered.is_block, &offered.attributes_class)
            && (self.holds(volume) || is_free())
    }
}

/// A PersistentVolume.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Wire<VolumeSpec>")]
pub struct Volume {
    /// Which object this is, and which version of it.
    pub metadata: Header,
    /// What a claim's selector, and the zone rule, see.
    pub labels: Labels,
    /// Its capacity.
    pub bytes: i64,
    /// The nodes that can reach it.
    pub affinity: Option<Shared<NodeSelector>>,
    /// What it takes of a node's limit on volumes.
    pub attachable: Option<Attachable>,
    /// The claim that it is bound to, or set aside for.
    pub claim: Option<Header>,
    /// The claim is our own choice, which the watch does not show yet.
    pub assumed: bool,
    class: Text,
    available: bool,
    terminating: bool,
    traits: Shared<Traits>,
    migrated: Option<Shared<Migrated>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    access_modes: Vec<Text>,
    volume_mode: Text,
    volume_attributes_class_name: Option<Text>,
    storage_class_name: Text,
    capacity: Storage,
    claim_ref: Option<ClaimReference>,
    node_affinity: VolumeAffinity,
    #[serde(flatten)]
    source: Source,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimReference {
    namespace: Text,
    name: Text,
    uid: Uid,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VolumeAffinity {
    required: Option<NodeSelector>,
}

impl From<Wire<VolumeSpec>> for Volume {
    fn from(Wire { metadata, spec, status }: Wire<VolumeSpec>) -> Self {
        let claim =
            |ClaimReference { namespace, name, uid }| Header { namespace, name, uid, ..Header::default() };
        let affinity = spec.node_affinity.required.map(Shared::new);
        let migrate = |to| Shared::new(Migrated::new(to, affinity.as_deref(), &metadata.labels));
        Self {
            migrated: spec.source.migration().map(migrate),
            metadata: Header::of(&metadata),
            labels: metadata.labels,
            bytes: spec.capacity.storage.units(),
            affinity,
            attachable: spec.source.attachable(),
            claim: spec.claim_ref.map(claim),
            assumed: false,
            class: metadata.annotations.class.unwrap_or(spec.storage_class_name),
            available: &*status.phase == "Available",
            terminating: metadata.deletion_timestamp.is_some(),
            traits: Traits::new(spec.access_modes, &spec.volume_mode, spec.volume_attributes_class_name),
        }
    }
}

impl Volume {
    /// Whether `node` meets its affinity.
    pub(crate) fn reaches(&self, node: &Node) -> bool {
        self.affinity.as_ref().is_none_or(|affinity| affinity.matches(node))
    }

    /// As [`Volume::reaches`], once it is bound: on a node whose CSI driver has taken over the volume's
    /// in-tree plugin, the driver's labels count.
    pub(crate) fn can_be_mounted_on(&self, node: &Node, drivers: Option<&CsiNode>) -> bool {
        match &self.migrated {
            Some(migrated) if drivers.is_some_and(|drivers| drivers.has_migrated(migrated.plugin)) => {
                migrated.affinity.as_ref().is_none_or(|affinity| affinity.matches(node))
            }
            _ => self.reaches(node),
        }
    }

    /// Its class, if a claim that it is not set aside for may take it.
    pub(crate) fn free_in_class(&self) -> Option<&Text> {
        (self.claim.is_none() && self.available && !self.terminating).then_some(&self.class)
    }
}

/// A StorageClass.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageClass {
    /// Which object this is, and which version of it.
    pub metadata: Header,
    /// The driver that makes its volumes.
    pub provisioner: Text,
    volume_binding_mode: Text,
    allowed_topologies: Vec<TopologyTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TopologyTerm {
    match_label_expressions: Vec<TopologyValues>,
}

#[derive(Clone, Debug, Deserialize)]
struct TopologyValues {
    key: Text,
    values: Vec<Text>,
}

impl StorageClass {
    /// The steps that [`StorageClass::provisions_on`] takes.
    pub(crate) fn steps(&self) -> usize {
        let rules = self.allowed_topologies.iter().flat_map(|term| &term.match_label_expressions);
        1 + rules.map(|rule| 4 + rule.values.len() / 2).sum::<usize>()
    }

    /// Whether its volumes are bound only once a pod has a node.
    pub fn waits_for_consumer(&self) -> bool {
        &*self.volume_binding_mode == "WaitForFirstConsumer"
    }

    /// Whether its allowed topologies include `node`.
    pub(crate) fn provisions_on(&self, node: &Node) -> bool {
        let holds = |rule: &TopologyValues| {
            node.labels.get(&rule.key).is_some_and(|label| rule.values.iter().any(|value| **value == *label))
        };
        let allows = |TopologyTerm { match_label_expressions: rules }: &_| {
            !rules.is_empty() && rules.iter().all(holds)
        };
        &*self.provisioner != "kubernetes.io/no-provisioner"
            && (self.allowed_topologies.is_empty() || self.allowed_topologies.iter().any(allows))
    }
}
