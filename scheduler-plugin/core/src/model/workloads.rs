//! The objects that group pods: namespaces, Services and controllers.

use podpath_objects::labels::{Labels, Selector};
use serde::Deserialize;

use super::{Header, Labelled};

/// A Namespace.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WireNamespace")]
pub struct Namespace {
    /// Which object this is, and which version of it.
    pub metadata: Header,
    /// What a namespace selector sees.
    pub labels: Labels,
}

#[derive(Deserialize)]
struct WireNamespace {
    metadata: Labelled,
}

impl From<WireNamespace> for Namespace {
    fn from(wire: WireNamespace) -> Self {
        let (metadata, labels) = wire.metadata.split();
        Self { metadata, labels }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Selecting<S: Default> {
    pub selector: S,
}

/// A Service, whose pods are spread by default.
#[derive(Clone, Debug, Deserialize)]
pub struct Service {
    /// Which object this is, and which version of it.
    pub metadata: Header,
    /// Its selector.
    #[serde(default)]
    pub spec: Selecting<Labels>,
}

/// The controllers whose pods are spread by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OwnerKind {
    /// A ReplicaSet.
    ReplicaSet,
    /// A StatefulSet.
    StatefulSet,
    /// A ReplicationController.
    ReplicationController,
}

/// A controller of any [`OwnerKind`].
#[derive(Clone, Debug)]
pub struct Owner {
    /// Which object this is, and which version of it.
    pub metadata: Header,
    /// Its pods.
    pub selector: Selector,
}

/// A ReplicaSet, as it is watched. It is kept as an [`Owner`].
#[derive(Debug, Deserialize)]
pub struct ReplicaSet {
    /// Which object this is, and which version of it.
    pub metadata: Header,
    /// Its selector.
    pub spec: Selecting<Selector>,
}

/// A StatefulSet, as it is watched. It is kept as an [`Owner`].
#[derive(Debug, Deserialize)]
pub struct StatefulSet {
    /// Which object this is, and which version of it.
    pub metadata: Header,
    /// Its selector.
    pub spec: Selecting<Selector>,
}

/// A ReplicationController, as it is watched. It is kept as an [`Owner`].
#[derive(Debug, Deserialize)]
pub struct ReplicationController {
    /// Which object this is, and which version of it.
    pub metadata: Header,
    /// Its selector.
    pub spec: Selecting<Labels>,
}
