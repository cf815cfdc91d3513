//! The little that scheduling needs of each API object, read straight from the object's JSON.
//!
//! What many objects have in common is interned: the pods of one Deployment share one [`Identity`] and one
//! [`Spec`], which compare and hash as pointers.

mod csi;
mod devices;
mod features;
mod input;
mod migration;
mod native_group;
mod node;
mod node_rules;
mod object;
mod pod;
mod pod_extras;
mod pod_from_wire;
mod pod_group;
mod pod_rules;
mod requests;
mod resources;
mod salvage;
mod storage;
mod text;
mod volume_source;
mod wire;
mod workloads;

pub use internment::ArcIntern as Shared;
pub use podpath_kit::condition::Condition;
use podpath_kit::object::{Kind, Meta, Reference, Version};
use podpath_kit::uid::Uid;
use serde::Deserialize;

pub(crate) use self::csi::WholeCsiDriver;
pub use self::csi::{Attachment, Capacity, CsiDriver, CsiNode};
pub(crate) use self::devices::*;
pub(crate) use self::features::Features;
pub(crate) use self::input::AnyObject;
pub use self::input::Input;
pub(crate) use self::native_group::{GangRules, NativeGroup, is_native};
pub use self::node::{Effect, Node, Taint, Toleration};
pub use self::node_rules::{NodeAffinity, NodeRules, NodeSelector, NodeTerm, PreferredTerm};
pub use self::object::{Object, StorageObject};
pub use self::pod::{HostPort, Pod, Spec};
pub(crate) use self::pod_extras::{ClaimSource, ExtendedRequest, Extras, PodClaim, TopologyRequest};
pub(crate) use self::pod_group::{AnyMember, FinalCounts, Member};
pub use self::pod_group::{PodGroup, PodGroupStatus};
pub use self::pod_rules::{Identity, PodSelector, Role, Spread, SpreadSpec, Term};
pub use self::requests::Requests;
pub use self::resources::{Resource, Resources};
pub use self::storage::{Claim, StorageClass, Volume};
pub use self::text::Text;
pub use self::volume_source::{Attachable, ClaimUse, Disk, PodVolumes, driver_of};
pub use self::workloads::{
    DisruptionBudget, Namespace, Owner, OwnerKind, ReplicaSet, ReplicationController, Service, StatefulSet,
};
#[expect(deprecated)]
pub use crate::deprecated::Budget;

/// The node label that holds its host name.
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// The node label that holds its zone.
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// A namespace, empty for an object that has none, and a name.
pub type Key = (Text, Text);

/// Names one version of one object.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Header {
    /// Empty for a kind that has none.
    pub namespace: Text,
    /// Its name.
    pub name: Text,
    /// Tells it from a successor of the same name.
    pub uid: Uid,
    /// The version that was read.
    pub resource_version: Version,
}

impl Header {
    fn of<Annotations: Default>(metadata: &Meta<Annotations>) -> Self {
        let namespace = (*metadata.namespace).into();
        let name = (*metadata.name).into();
        Self { namespace, name, uid: metadata.uid, resource_version: metadata.resource_version }
    }

    /// Its namespace and name.
    pub fn key(&self) -> Key {
        (self.namespace.clone(), self.name.clone())
    }

    /// Names the object, which is of `kind`.
    pub fn reference(&self, kind: Kind) -> Reference {
        Reference { kind, namespace: (*self.namespace).into(), name: (*self.name).into(), uid: self.uid }
    }
}

/// Metadata with labels.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Labelled {
    namespace: Text,
    name: Text,
    uid: Uid,
    resource_version: Version,
    labels: podpath_kit::labels::Labels,
}

impl Labelled {
    fn split(self) -> (Header, podpath_kit::labels::Labels) {
        let Self { namespace, name, uid, resource_version, labels } = self;
        (Header { namespace, name, uid, resource_version }, labels)
    }
}
