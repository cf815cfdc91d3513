//! Everything that a state takes in, including what an [`Object`] has no place for.

use podpath_kit::object::{Kind, Version};
use podpath_kit::uid::Uid;
use podpath_kit::watch::Watched;

use super::{
    CsiDriver, DeviceClass, DeviceObject, DeviceTaintRule, NativeGroup, Object, Pod, ResourceClaim,
    ResourceSlice, WholeCsiDriver,
};

/// One API object, for [`State::take_in`](crate::core::State::take_in).
#[derive(Debug)]
pub struct Input(pub(crate) AnyObject);

#[derive(Debug)]
pub(crate) enum AnyObject {
    Object(Object),
    Driver(WholeCsiDriver),
    Device(Box<DeviceObject>),
    NativeGroup(Box<NativeGroup>),
}

impl Input {
    /// The kinds that a cluster may not serve.
    pub const OPTIONAL_KINDS: &[Kind] =
        &[DeviceClass::KIND, ResourceSlice::KIND, ResourceClaim::KIND, DeviceTaintRule::KIND];

    /// Kubernetes' own PodGroup, which [`Input::read_native_group`] reads.
    pub const NATIVE_GROUP: Kind = NativeGroup::KIND;

    /// Reads an object whose `kind` is one of [`Object::KINDS`] or [`Input::OPTIONAL_KINDS`]. Of a pod or a
    /// resource claim that cannot be read whole, enough is kept for it to take its room.
    pub fn read(kind: &str, json: &str) -> serde_json::Result<Self> {
        match kind {
            "CSIDriver" => read::<WholeCsiDriver>(json),
            "DeviceClass" => read::<DeviceClass>(json),
            "ResourceSlice" => read::<ResourceSlice>(json),
            "ResourceClaim" => read::<ResourceClaim>(json),
            "DeviceTaintRule" => read::<DeviceTaintRule>(json),
            "Pod" => read::<Pod>(json),
            _ => Object::read(kind, &mut serde_json::Deserializer::from_str(json)).map(Self::from),
        }
    }

    /// Reads a PodGroup of `scheduling.k8s.io`.
    pub fn read_native_group(json: &str) -> serde_json::Result<Self> {
        read::<NativeGroup>(json)
    }
}

fn read<T: Watched + Into<Input>>(json: &str) -> serde_json::Result<Input> {
    serde_json::from_str(json).or_else(|error| T::salvage(json).ok_or(error)).map(T::into)
}

impl<T: Into<Object>> From<T> for Input {
    fn from(object: T) -> Self {
        Self(AnyObject::Object(object.into()))
    }
}

impl From<WholeCsiDriver> for Input {
    fn from(driver: WholeCsiDriver) -> Self {
        Self(AnyObject::Driver(driver))
    }
}

impl From<NativeGroup> for Input {
    fn from(group: NativeGroup) -> Self {
        Self(AnyObject::NativeGroup(Box::new(group)))
    }
}

impl Watched for WholeCsiDriver {
    const KIND: Kind = CsiDriver::KIND;

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}
