//! Every kind of object that bears on a decision.

use podpath_objects::json::text;
use podpath_objects::labels::Selector;
use podpath_objects::object::Kind;
use podpath_objects::watched::Watched;
use serde_json::Value;

use super::{
    Attachment, Capacity, Claim, CsiDriver, CsiNode, DeviceClass, DeviceObject, DeviceTaintRule,
    DisruptionBudget, ElasticQuota, ForeignGroup, Namespace, NativeGroup, Node, Owner, OwnerKind, Pod,
    PodGroup, ReplicaSet, ReplicationController, ResourceClaim, ResourceQuota, ResourceSlice, Service,
    StatefulSet, StorageClass, VolcanoGroup, Volume,
};

/// Anything that a [`State`](crate::State) takes in.
#[derive(Debug)]
pub enum Object {
    /// A Pod, of any scheduler.
    Pod(Pod),
    /// A Node.
    Node(Box<Node>),
    /// A Namespace.
    Namespace(Namespace),
    /// A Service.
    Service(Service),
    /// A controller of pods.
    Owner(OwnerKind, Owner),
    /// A PodDisruptionBudget.
    Budget(Box<DisruptionBudget>),
    /// Anything about volumes.
    Storage(Box<StorageObject>),
    /// A PodGroup.
    PodGroup(Box<PodGroup>),
    /// A PodGroup of Kubernetes' own, or of Volcano's.
    ForeignGroup(Box<ForeignGroup>),
    /// An ElasticQuota.
    ElasticQuota(Box<ElasticQuota>),
    /// A ResourceQuota.
    ResourceQuota(Box<ResourceQuota>),
    /// Anything about devices.
    Device(Box<DeviceObject>),
}

/// An object that bears on a pod's volumes.
#[derive(Debug)]
pub enum StorageObject {
    /// A PersistentVolumeClaim.
    Claim(Claim),
    /// A PersistentVolume.
    Volume(Volume),
    /// A StorageClass.
    Class(StorageClass),
    /// A CSIDriver.
    Driver(CsiDriver),
    /// A CSINode.
    Node(CsiNode),
    /// A CSIStorageCapacity.
    Capacity(Capacity),
    /// A VolumeAttachment.
    Attachment(Attachment),
}

impl From<StorageObject> for Object {
    fn from(object: StorageObject) -> Self {
        Self::Storage(Box::new(object))
    }
}

impl From<DeviceObject> for Object {
    fn from(object: DeviceObject) -> Self {
        Self::Device(Box::new(object))
    }
}

impl Object {
    /// The kinds that every cluster serves.
    pub const REQUIRED_KINDS: [Kind; 15] = [
        Namespace::KIND,
        Node::KIND,
        Pod::KIND,
        Service::KIND,
        ReplicaSet::KIND,
        StatefulSet::KIND,
        ReplicationController::KIND,
        DisruptionBudget::KIND,
        Claim::KIND,
        Volume::KIND,
        StorageClass::KIND,
        CsiDriver::KIND,
        CsiNode::KIND,
        Capacity::KIND,
        Attachment::KIND,
    ];
    /// A cluster may not serve these.
    pub const DEVICE_KINDS: [Kind; 4] =
        [DeviceClass::KIND, ResourceSlice::KIND, ResourceClaim::KIND, DeviceTaintRule::KIND];
    /// A cluster may not serve these either.
    pub const GANG_KINDS: [Kind; 3] = [PodGroup::KIND, NativeGroup::KIND, VolcanoGroup::KIND];

    /// Every kind that bears on scheduling.
    pub fn kinds() -> impl Iterator<Item = Kind> {
        Self::REQUIRED_KINDS
            .into_iter()
            .chain(Self::DEVICE_KINDS)
            .chain(Self::GANG_KINDS)
            .chain([ElasticQuota::KIND])
    }

    /// Reads an object that names its own kind. With no `apiVersion`, a PodGroup is the CRD's.
    pub fn from_manifest(manifest: &Value) -> serde_json::Result<Self> {
        let name = text(&manifest["kind"]);
        let is_meant = |kind: &Kind| {
            kind.name == name && ["", kind.api_version].contains(&text(&manifest["apiVersion"]))
        };
        let kind = Self::kinds().find(is_meant).ok_or_else(|| no_bearing(name))?;
        Self::read(kind, &manifest.to_string())
    }
}

fn no_bearing(kind: &str) -> serde_json::Error {
    serde::de::Error::custom(format!("a {kind} of this version has no bearing on scheduling"))
}

/// Says how each type becomes an [`Object`].
macro_rules! objects {
    ($($type:ident => $wrap:expr;)*) => {
        $(
            impl From<$type> for Object {
                fn from(object: $type) -> Self {
                    let wrap: fn($type) -> Self = $wrap;
                    wrap(object)
                }
            }
        )*

        impl Object {
            /// Of a pod or a resource claim that cannot be read whole, enough is kept to count what it holds.
            pub fn read(kind: Kind, json: &str) -> serde_json::Result<Self> {
                match kind {
                    $($type::KIND => $type::read_or_salvage(json).map(Self::from),)*
                    _ => Err(no_bearing(kind.name)),
                }
            }
        }
    };
}

objects! {
    Namespace => Object::Namespace;
    Node => |node| Object::Node(Box::new(node));
    Pod => Object::Pod;
    Service => Object::Service;
    ReplicaSet => |set| {
        Object::Owner(OwnerKind::ReplicaSet, Owner { metadata: set.metadata, selector: set.spec.selector })
    };
    StatefulSet => |set| {
        Object::Owner(OwnerKind::StatefulSet, Owner { metadata: set.metadata, selector: set.spec.selector })
    };
    ReplicationController => |controller| {
        let selector = Selector { match_labels: controller.spec.selector, ..Selector::default() };
        Object::Owner(OwnerKind::ReplicationController, Owner { metadata: controller.metadata, selector })
    };
    DisruptionBudget => |budget| Object::Budget(Box::new(budget));
    Claim => |claim| StorageObject::Claim(claim).into();
    Volume => |volume| StorageObject::Volume(volume).into();
    StorageClass => |class| StorageObject::Class(class).into();
    CsiDriver => |driver| StorageObject::Driver(driver).into();
    CsiNode => |node| StorageObject::Node(node).into();
    Capacity => |capacity| StorageObject::Capacity(capacity).into();
    Attachment => |attachment| StorageObject::Attachment(attachment).into();
    DeviceClass => |class| DeviceObject::Class(class).into();
    ResourceSlice => |slice| DeviceObject::Slice(slice).into();
    ResourceClaim => |claim| DeviceObject::Claim(claim).into();
    DeviceTaintRule => |rule| DeviceObject::TaintRule(rule).into();
    PodGroup => |group| Object::PodGroup(Box::new(group));
    NativeGroup => |group| Object::ForeignGroup(Box::new(group.0));
    VolcanoGroup => |group| Object::ForeignGroup(Box::new(group.0));
    ElasticQuota => |quota| Object::ElasticQuota(Box::new(quota));
    ResourceQuota => |quota| Object::ResourceQuota(Box::new(quota));
}
