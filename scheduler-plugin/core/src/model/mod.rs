//! The little that scheduling needs of each API object, read straight from the object's JSON.
//!
//! What many objects have in common is interned: the pods of one Deployment share one [`Identity`] and one
//! [`Spec`], which compare and hash as pointers.

mod annotations;
mod csi;
mod custom;
mod devices;
mod features;
mod gang;
mod migration;
mod node;
mod node_rules;
mod object;
mod pod;
mod pod_devices;
mod pod_fields;
mod pod_from_wire;
mod pod_rules;
mod quotas;
mod requests;
mod resources;
mod salvage;
mod storage;
mod text;
mod volume_source;
mod watched;
mod wire;
mod workloads;

pub use internment::ArcIntern as Shared;
pub use podpath_objects::condition::Condition;
use podpath_objects::object::{Kind, Meta, Reference, Version};
use podpath_objects::uid::Uid;
pub use podpath_rules::budget::DisruptionBudget;
use serde::Deserialize;

pub use self::csi::{Attachment, Capacity, CsiDriver, CsiNode};
pub use self::devices::*;
pub(crate) use self::features::Features;
pub use self::features::Unsupported;
pub use self::gang::{
    AnyMember, Counts, DisruptionMode, ForeignGroup, GangRules, Member, Membership, NativeGroup, PodGroup,
    PodGroupStatus, Runs, Spelling, VolcanoGroup, gang_title,
};
pub(crate) use self::node::Toleration;
pub use self::node::{Effect, Node, Taint};
pub(crate) use self::node_rules::{MatchCost, PreferredTerm};
pub use self::node_rules::{NodeAffinity, NodeRules, NodeSelector, NodeTerm};
pub use self::object::Object;
pub(crate) use self::object::StorageObject;
pub(crate) use self::pod::TopologyRequest;
pub use self::pod::{Disruption, HostPort, Pod, Spec};
pub(crate) use self::pod_devices::{ClaimSource, ExtendedRequest, PodClaim};
pub use self::pod_rules::{Identity, Role, Spread, Term};
pub(crate) use self::pod_rules::{PodSelector, SpreadSpec};
pub use self::quotas::{ElasticQuota, ResourceQuota};
pub(crate) use self::requests::Requests;
pub use self::resources::{Resource, Resources};
pub use self::storage::{Claim, StorageClass, Volume};
pub use self::text::Text;
pub(crate) use self::volume_source::{Attachable, ClaimUse, Disk, PodVolumes, driver_of};
pub(crate) use self::workloads::OwnerKind;
pub use self::workloads::{Namespace, Owner, ReplicaSet, ReplicationController, Service, StatefulSet};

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
    pub fn of<Annotations: Default>(metadata: &Meta<Annotations>) -> Self {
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
    labels: podpath_objects::labels::Labels,
}

impl Labelled {
    fn split(self) -> (Header, podpath_objects::labels::Labels) {
        let Self { namespace, name, uid, resource_version, labels } = self;
        (Header { namespace, name, uid, resource_version }, labels)
    }
}
