//! Nodes, their taints, and the tolerations that answer them.

use podpath_objects::labels::Labels;
use podpath_objects::protobuf::{Fields, METADATA, Shape};
use podpath_rules::node::Selectable;
use podpath_rules::taint;
use serde::Deserialize;

use super::{Features, Header, Labelled, Resources, Shared, Text};

/// A Node.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Wire")]
pub struct Node {
    /// Which object this is, and which version of it.
    pub metadata: Header,
    /// What node selectors and topology keys see.
    pub labels: Labels,
    /// It is cordoned.
    pub unschedulable: bool,
    /// `spec.taints`.
    pub taints: Vec<Taint>,
    /// What pods may use of it.
    pub allocatable: Resources,
    /// `status.declaredFeatures`.
    pub features: Features,
    /// Each name of each image, with its size in bytes.
    pub images: Box<[Shared<(Text, i64)>]>,
}

impl Selectable for Node {
    #[inline]
    fn name(&self) -> &str {
        &self.metadata.name
    }

    #[inline]
    fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }
}

/// What a taint does to pods that do not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum Effect {
    /// They are not placed there.
    NoSchedule,
    /// They are placed there only for want of better.
    PreferNoSchedule,
    /// They are not placed there, and are evicted.
    NoExecute,
    /// In a toleration: whatever the taint's effect.
    #[serde(rename = "")]
    Any,
}

impl Effect {
    #[inline]
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
            Self::Any => "",
        }
    }
}

/// Keeps pods off a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Taint {
    /// Such as `node.kubernetes.io/not-ready`.
    pub key: Text,
    /// May be empty.
    #[serde(default)]
    pub value: Text,
    /// What it does.
    pub effect: Effect,
}

impl Taint {
    #[inline]
    fn borrowed(&self) -> taint::Taint<'_> {
        taint::Taint { key: &self.key, value: &self.value, effect: self.effect.name() }
    }

    /// Whether any of `tolerations` matches it.
    pub(crate) fn is_tolerated(&self, tolerations: &[Toleration]) -> bool {
        self.borrowed().is_tolerated(tolerations)
    }

    /// Whether it keeps out a pod with these tolerations.
    pub fn bars(&self, tolerations: &[Toleration]) -> bool {
        self.borrowed().bars(tolerations)
    }
}

/// Lets a pod on a node in spite of a taint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    key: Text,
    operator: Text,
    value: Text,
    effect: Option<Effect>,
}

impl<'a> From<&'a Toleration> for taint::Toleration<'a> {
    #[inline]
    fn from(Toleration { key, operator, value, effect }: &'a Toleration) -> Self {
        Self { key, operator, value, effect: effect.map_or("", Effect::name) }
    }
}

/// Where protobuf has the fields of the types below. One that is missing here is never read.
pub(super) const FIELDS: Fields = {
    use podpath_objects::protobuf::Shape::{Bool, List, Map, Message, Number, Quantity, Text};
    const TAINTS: Shape = List(&Message(&[(1, "key", Text), (2, "value", Text), (3, "effect", Text)]));
    const STATUS: Shape = Message(&[
        (2, "allocatable", Map(&Quantity)),
        (8, "images", List(&Message(&[(1, "names", List(&Text)), (2, "sizeBytes", Number)]))),
        (14, "declaredFeatures", List(&Text)),
    ]);
    &[
        (1, "metadata", METADATA),
        (2, "spec", Message(&[(4, "unschedulable", Bool), (5, "taints", TAINTS)])),
        (3, "status", STATUS),
    ]
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Labelled,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    declared_features: Vec<String>,
    allocatable: Resources,
    images: Vec<WireImage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireImage {
    names: Option<Vec<Text>>,
    size_bytes: i64,
}

impl From<Wire> for Node {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let (metadata, labels) = metadata.split();
        let named =
            |image: WireImage| image.names.into_iter().flatten().map(move |name| (name, image.size_bytes));
        let images = status.images.into_iter().flat_map(named).map(Shared::new).collect();
        let WireSpec { unschedulable, taints } = spec;
        let features = Features::declared(&status.declared_features);
        Self { metadata, labels, unschedulable, taints, allocatable: status.allocatable, features, images }
    }
}
