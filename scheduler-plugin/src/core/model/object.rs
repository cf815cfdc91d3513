//! Every kind of object that bears on a decision.

use podpath_kit::labels::Selector;
use podpath_kit::object::{Kind, Version};
use podpath_kit::uid::Uid;
use podpath_kit::watch::Watched;

use super::{
    Attachment, Capacity, Claim, CsiDriver, CsiNode, DisruptionBudget, Namespace, Node, Owner, OwnerKind,
    Pod, PodGroup, ReplicaSet, ReplicationController, Service, StatefulSet, StorageClass, Volume,
};

/// Anything that a [`State`](crate::core::State) takes in.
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
    Budget(DisruptionBudget),
    /// Anything about volumes.
    Storage(Box<StorageObject>),
    /// A PodGroup.
    PodGroup(Box<PodGroup>),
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

/// Says of each type where it is served, which objects matter, and how it becomes an [`Object`].
macro_rules! kinds {
    ($($type:ident: $version:literal $kind:literal $plural:literal $({$($extra:item)*})? => $wrap:expr;)*) => {
        $(
            impl Watched for $type {
                const KIND: Kind = Kind::new($version, $kind, $plural);
                $($($extra)*)?

                fn uid(&self) -> Uid {
                    self.metadata.uid
                }

                fn version(&self) -> Version {
                    self.metadata.resource_version
                }
            }

            impl From<$type> for Object {
                fn from(object: $type) -> Self {
                    let wrap: fn($type) -> Self = $wrap;
                    wrap(object)
                }
            }
        )*

        impl Object {
            /// A cluster may not serve PodGroups.
            pub const KINDS: &[Kind] = &[$($type::KIND),*];

            /// Reads an object whose `kind` is one of [`Object::KINDS`].
            pub fn read<'de, D: serde::Deserializer<'de>>(kind: &str, object: D) -> Result<Self, D::Error> {
                match kind {
                    $($kind => <$type as serde::Deserialize>::deserialize(object).map(Self::from),)*
                    _ => Err(serde::de::Error::custom(format!("a {kind} has no bearing on scheduling"))),
                }
            }
        }
    };
}

kinds! {
    Namespace: "v1" "Namespace" "namespaces" => Object::Namespace;
    Node: "v1" "Node" "nodes" {
        /// With its images, a node is several times the size of a pod.
        const PAGE_SIZE: u16 = 100;
    } => |node| Object::Node(Box::new(node));
    Pod: "v1" "Pod" "pods" {
        const FIELD_SELECTOR: &str = "status.phase!=Succeeded,status.phase!=Failed";

        fn salvage(json: &str) -> Option<Self> {
            Self::without_unreadable_fields(json)
        }
    } => Object::Pod;
    Service: "v1" "Service" "services" => Object::Service;
    ReplicaSet: "apps/v1" "ReplicaSet" "replicasets" {
        const PAGE_SIZE: u16 = 100;
    } => |set| {
        Object::Owner(OwnerKind::ReplicaSet, Owner { metadata: set.metadata, selector: set.spec.selector })
    };
    StatefulSet: "apps/v1" "StatefulSet" "statefulsets" {
        const PAGE_SIZE: u16 = 100;
    } => |set| {
        Object::Owner(OwnerKind::StatefulSet, Owner { metadata: set.metadata, selector: set.spec.selector })
    };
    ReplicationController: "v1" "ReplicationController" "replicationcontrollers" => |controller| {
        let selector = Selector { match_labels: controller.spec.selector, ..Selector::default() };
        Object::Owner(OwnerKind::ReplicationController, Owner { metadata: controller.metadata, selector })
    };
    DisruptionBudget: "policy/v1" "PodDisruptionBudget" "poddisruptionbudgets" => Object::Budget;
    Claim: "v1" "PersistentVolumeClaim" "persistentvolumeclaims" {
        const PAGE_SIZE: u16 = 500;
    } => |claim| StorageObject::Claim(claim).into();
    Volume: "v1" "PersistentVolume" "persistentvolumes" {
        const PAGE_SIZE: u16 = 500;
    } => |volume| StorageObject::Volume(volume).into();
    StorageClass: "storage.k8s.io/v1" "StorageClass" "storageclasses" => |class| StorageObject::Class(class).into();
    CsiDriver: "storage.k8s.io/v1" "CSIDriver" "csidrivers" => |driver| StorageObject::Driver(driver).into();
    CsiNode: "storage.k8s.io/v1" "CSINode" "csinodes" => |node| StorageObject::Node(node).into();
    Capacity: "storage.k8s.io/v1" "CSIStorageCapacity" "csistoragecapacities" => |room| {
        StorageObject::Capacity(room).into()
    };
    Attachment: "storage.k8s.io/v1" "VolumeAttachment" "volumeattachments" => |link| {
        StorageObject::Attachment(link).into()
    };
    PodGroup: "scheduling.x-k8s.io/v1alpha1" "PodGroup" "podgroups" => |group| Object::PodGroup(Box::new(group));
}
