//! Nodes, their taints, and the tolerations that answer them.

use std::cmp::Ordering;

use podpath_kit::labels::Labels;
use serde::Deserialize;

use super::{Features, Header, Labelled, Resources, Text};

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
    /// Each name of each image, with its size in bytes.
    pub images: Vec<(Text, i64)>,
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
    /// Whether any of `tolerations` matches it.
    pub fn is_tolerated(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|toleration| toleration.tolerates(self))
    }

    /// Whether it keeps out a pod with these tolerations.
    pub fn bars(&self, tolerations: &[Toleration]) -> bool {
        self.effect != Effect::PreferNoSchedule && !self.is_tolerated(tolerations)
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

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == Effect::Any || effect == taint.effect)
            && (self.key == taint.key || self.key.is_empty())
            && match &*self.operator {
                "Exists" => true,
                "Equal" | "" => self.value == taint.value,
                "Gt" => self.compare(taint).is_some_and(Ordering::is_gt),
                "Lt" => self.compare(taint).is_some_and(Ordering::is_lt),
                _ => false,
            }
    }

    /// The taint's value beside this one, if both are integers.
    fn compare(&self, taint: &Taint) -> Option<Ordering> {
        Some(integer(&taint.value)?.cmp(&integer(&self.value)?))
    }
}

/// Kubernetes takes no plus sign here, and no leading zero.
fn integer(text: &str) -> Option<i64> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    text.parse().ok().filter(|_| text == "0" || !digits.starts_with(['0', '+']))
}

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
        let mut images: Vec<_> = status.images.into_iter().flat_map(named).collect();
        images.shrink_to_fit();
        let WireSpec { unschedulable, taints } = spec;
        let mut allocatable = status.allocatable;
        allocatable.set_features(Features::declared(&status.declared_features));
        Self { metadata, labels, unschedulable, taints, allocatable, images }
    }
}
