//! Everything that a state takes in, including what an [`Object`] has no place for.

use podpath_kit::object::{Kind, Version};
use podpath_kit::uid::Uid;
use podpath_kit::watch::Watched;
use serde::Deserialize;

use super::{CsiDriver, Header, Object, Pod, Text, WholeCsiDriver};

/// One API object, for [`State::take_in`](crate::core::State::take_in).
#[derive(Debug)]
pub struct Input(pub(crate) AnyObject);

#[derive(Debug)]
pub(crate) enum AnyObject {
    Object(Object),
    Driver(WholeCsiDriver),
    DeviceClass(DeviceClass),
}

/// A DeviceClass, whose devices may stand in for an extended resource.
#[derive(Debug, Deserialize)]
pub(crate) struct DeviceClass {
    pub metadata: Header,
    #[serde(default)]
    pub spec: DeviceClassSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DeviceClassSpec {
    pub extended_resource_name: Option<Text>,
}

impl Input {
    /// The kinds that a cluster may not serve.
    pub const OPTIONAL_KINDS: &[Kind] = &[DeviceClass::KIND];

    /// Reads an object whose `kind` is one of [`Object::KINDS`] or [`Input::OPTIONAL_KINDS`]. Of a pod that
    /// cannot be read whole, enough is kept for it to take its room.
    pub fn read(kind: &str, json: &str) -> serde_json::Result<Self> {
        match kind {
            "CSIDriver" => serde_json::from_str::<WholeCsiDriver>(json).map(Self::from),
            "DeviceClass" => serde_json::from_str::<DeviceClass>(json).map(Self::from),
            "Pod" => Pod::read_or_salvage(json).map(Self::from),
            _ => Object::read(kind, &mut serde_json::Deserializer::from_str(json)).map(Self::from),
        }
    }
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

impl From<DeviceClass> for Input {
    fn from(class: DeviceClass) -> Self {
        Self(AnyObject::DeviceClass(class))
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

impl Watched for DeviceClass {
    const KIND: Kind = Kind::new("resource.k8s.io/v1", "DeviceClass", "deviceclasses");

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}
