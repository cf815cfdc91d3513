//! Where the apiserver serves each type, and which of its objects matter.

use podpath_objects::object::{Kind, Version};
use podpath_objects::protobuf::Fields;
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;

use super::{
    Attachment, Capacity, Claim, CsiDriver, CsiNode, DeviceClass, DeviceTaintRule, Namespace, Node, Pod,
    PodGroup, ReplicaSet, ReplicationController, ResourceClaim, ResourceSlice, Service, StatefulSet,
    StorageClass, Volume,
};

macro_rules! watched {
    ($($type:ident: $kind:expr $(, {$($extra:item)*})?;)*) => {$(
        impl Watched for $type {
            const KIND: Kind = $kind;
            $($($extra)*)?

            #[inline(never)]
            fn read(json: &str) -> serde_json::Result<Self> {
                serde_json::from_str(json)
            }

            fn uid(&self) -> Uid {
                self.metadata.uid
            }

            fn version(&self) -> Version {
                self.metadata.resource_version
            }
        }
    )*};
}

watched! {
    Namespace: Kind::NAMESPACE;
    Node: Kind::NODE, {
        /// With its images, a node is several times the size of a pod.
        const PAGE_SIZE: u16 = 100;
        const PROTOBUF: Option<Fields> = Some(super::node::FIELDS);
    };
    Pod: Kind::POD, {
        const FIELD_SELECTOR: &str = "status.phase!=Succeeded,status.phase!=Failed";
        const PROTOBUF: Option<Fields> = Some(super::pod_fields::POD);

        fn salvage(json: &str) -> Option<Self> {
            Self::without_unreadable_fields(json)
        }
    };
    Service: Kind::SERVICE;
    ReplicaSet: Kind::REPLICA_SET, { const PAGE_SIZE: u16 = 100; };
    StatefulSet: Kind::STATEFUL_SET, { const PAGE_SIZE: u16 = 100; };
    ReplicationController: Kind::REPLICATION_CONTROLLER;
    Claim: Kind::PERSISTENT_VOLUME_CLAIM, { const PAGE_SIZE: u16 = 500; };
    Volume: Kind::PERSISTENT_VOLUME, { const PAGE_SIZE: u16 = 500; };
    StorageClass: Kind::STORAGE_CLASS;
    CsiDriver: Kind::CSI_DRIVER;
    CsiNode: Kind::CSI_NODE;
    Capacity: Kind::CSI_STORAGE_CAPACITY;
    Attachment: Kind::VOLUME_ATTACHMENT;
    DeviceClass: Kind::DEVICE_CLASS;
    ResourceSlice: Kind::RESOURCE_SLICE, { const PAGE_SIZE: u16 = 100; };
    ResourceClaim: Kind::RESOURCE_CLAIM, {
        fn salvage(json: &str) -> Option<Self> {
            Self::with_only_its_devices(json)
        }
    };
    DeviceTaintRule: Kind::new("resource.k8s.io/v1", "DeviceTaintRule", "devicetaintrules"), {
        fn salvage(json: &str) -> Option<Self> {
            Self::tainting_all(json)
        }
    };
    PodGroup: Kind::new("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups"), {
        fn salvage(json: &str) -> Option<Self> {
            Self::with_only_its_name(json)
        }
    };
}
