//! The objects of dynamic resource allocation, in `resource.k8s.io/v1`.

mod allocation;
mod capacity;
mod claim;
mod class;
mod request;
mod slice;
mod taint;

use podpath_kit::object::{Kind, Version};
use podpath_kit::uid::Uid;
use podpath_kit::watch::Watched;

pub(crate) use self::allocation::{AllocatedConfig, AllocatedDevice, Allocation, Amount, ConfigSource};
pub(crate) use self::capacity::DeviceCapacity;
pub(crate) use self::claim::{Consumer, EXTENDED_ANNOTATION, FINALIZER, Preparation, ResourceClaim};
pub(crate) use self::class::DeviceClass;
pub(crate) use self::request::{ClaimSpec, DeviceRequest, ExactRequest, Relation};
pub(crate) use self::slice::{Attribute, Device, Name, Reach, ResourceSlice};
pub(crate) use self::taint::{DeviceTaintRule, DeviceToleration};

#[derive(Debug)]
pub(crate) enum DeviceObject {
    Class(DeviceClass),
    Slice(ResourceSlice),
    Claim(ResourceClaim),
    TaintRule(DeviceTaintRule),
}

macro_rules! kinds {
    ($($variant:ident($type:ident): $plural:literal $({$($extra:item)*})?;)*) => {$(
        impl Watched for $type {
            const KIND: Kind = Kind::new("resource.k8s.io/v1", stringify!($type), $plural);
            $($($extra)*)?

            fn uid(&self) -> Uid {
                self.metadata.uid
            }

            fn version(&self) -> Version {
                self.metadata.resource_version
            }
        }

        impl From<$type> for super::Input {
            fn from(object: $type) -> Self {
                Self(super::AnyObject::Device(Box::new(DeviceObject::$variant(object))))
            }
        }
    )*};
}

kinds! {
    Class(DeviceClass): "deviceclasses";
    Slice(ResourceSlice): "resourceslices" {
        const PAGE_SIZE: u16 = 100;
    };
    Claim(ResourceClaim): "resourceclaims" {
        fn salvage(json: &str) -> Option<Self> {
            Self::with_only_its_devices(json)
        }
    };
    TaintRule(DeviceTaintRule): "devicetaintrules";
}
