//! The objects that group pods: namespaces, Services, controllers and disruption budgets.

use std::collections::BTreeMap;

use podpath_kit::labels::{Labels, Selector};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Header, Labelled, Text};

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WireNamespace")]
pub struct Namespace {
    pub metadata: Header,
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

#[derive(Clone, Debug, Deserialize)]
pub struct Service {
    pub metadata: Header,
    #[serde(default)]
    pub spec: Selecting<Labels>,
}

/// The controllers whose pods are spread by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OwnerKind {
    ReplicaSet,
    StatefulSet,
    ReplicationController,
}

#[derive(Clone, Debug)]
pub struct Owner {
    pub metadata: Header,
    pub selector: Selector,
}

#[derive(Debug, Deserialize)]
pub struct ReplicaSet {
    pub metadata: Header,
    pub spec: Selecting<Selector>,
}

#[derive(Debug, Deserialize)]
pub struct StatefulSet {
    pub metadata: Header,
    pub spec: Selecting<Selector>,
}

#[derive(Debug, Deserialize)]
pub struct ReplicationController {
    pub metadata: Header,
    pub spec: Selecting<Labels>,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Deserialize)]
pub struct DisruptionBudget {
    pub metadata: Header,
    #[serde(default)]
    pub spec: Selecting<Selector>,
    #[serde(default)]
    pub status: DisruptionBudgetStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DisruptionBudgetStatus {
    pub disruptions_allowed: i32,
    /// Pods whose eviction the budget has counted already.
    pub disrupted_pods: BTreeMap<Text, IgnoredAny>,
}
