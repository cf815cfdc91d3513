//! The extended resources that a DeviceClass can stand in for.

use foldhash::HashMap;
use podpath_kit::uid::Uid;

use crate::core::model::{DeviceClass, Resource, Text};

/// Every class also goes by this and its name.
const IMPLICIT_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

#[derive(Default)]
pub(crate) struct DeviceClasses(HashMap<Uid, Text>);

impl DeviceClasses {
    pub(super) fn set(&mut self, class: DeviceClass) {
        self.remove(class.metadata.uid);
        if let Some(name) = class.spec.extended_resource_name {
            self.0.insert(class.metadata.uid, name);
        }
    }

    pub(super) fn remove(&mut self, uid: Uid) {
        self.0.remove(&uid);
    }

    pub(crate) fn provide(&self, resource: &Resource) -> bool {
        let Resource::Other(name) = resource else { return false };
        name.starts_with(IMPLICIT_PREFIX) || self.0.values().any(|provided| provided == name)
    }
}
