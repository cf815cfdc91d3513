//! ResourceClaims.

use std::sync::Arc;

use podpath_objects::object::{OwnerReference, Version};
use podpath_objects::uid::Uid;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AllocatedDevice, Allocation, ClaimSpec};
use crate::model::{Condition, Header, Pod, Shared, Text};

/// kube-controller-manager frees only the claims that have it.
pub const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
/// Marks a claim that a scheduler made for a pod's extended resources.
pub const EXTENDED_ANNOTATION: &str = "resource.kubernetes.io/extended-resource-claim";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Wire")]
pub struct ResourceClaim {
    pub metadata: Header,
    pub controller: Option<Uid>,
    pub finalizers: Vec<Text>,
    pub terminating: bool,
    pub is_extended: bool,
    pub spec: Shared<ClaimSpec>,
    pub allocation: Option<Arc<Allocation>>,
    pub reserved_for: Vec<Consumer>,
    pub device_statuses: Vec<DeviceStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Consumer {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_group: Option<Text>,
    pub resource: Text,
    pub name: Text,
    pub uid: Uid,
}

impl Consumer {
    pub(crate) fn is_pod(&self) -> bool {
        &*self.resource == "pods" && self.api_group.as_deref().is_none_or(str::is_empty)
    }
}

impl From<&Pod> for Consumer {
    fn from(pod: &Pod) -> Self {
        let name = pod.metadata.name.clone();
        Self { api_group: None, resource: "pods".into(), name, uid: pod.metadata.uid }
    }
}

/// What a driver says of an allocated device.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct DeviceStatus {
    driver: Text,
    pool: Text,
    device: Text,
    #[serde(rename = "shareID")]
    share_id: Option<Text>,
    conditions: Option<Vec<Condition>>,
}

/// How far the binding conditions of a claim's devices have come.
#[derive(Debug, PartialEq)]
pub enum Preparation {
    Done,
    Awaited(String),
    Failed(String),
}

impl ResourceClaim {
    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| &**finalizer == FINALIZER)
    }

    pub fn is_reserved_for(&self, pod: Uid) -> bool {
        self.reserved_for.iter().any(|consumer| consumer.uid == pod)
    }

    /// False for one that we have decided on, and are yet to create.
    pub fn exists(&self) -> bool {
        self.metadata.uid != Uid::default()
    }

    pub fn preparation(&self) -> Preparation {
        let mut preparation = Preparation::Done;
        for result in self.allocation.iter().flat_map(|allocation| &allocation.devices.results) {
            let device = || format!("device {} of ResourceClaim {}", result.device, self.metadata.name);
            if let Some(failure) = result.binding_failure_conditions.iter().find(|it| self.holds(result, it))
            {
                return Preparation::Failed(format!("{} has the condition {failure}", device()));
            }
            if let Some(awaited) = result.binding_conditions.iter().find(|it| !self.holds(result, it)) {
                preparation = Preparation::Awaited(format!("the condition {awaited} on {}", device()));
            }
        }
        preparation
    }

    fn holds(&self, result: &AllocatedDevice, condition: &str) -> bool {
        let is_its = |status: &&DeviceStatus| {
            (&status.driver, &status.pool, &status.device) == (&result.driver, &result.pool, &result.device)
                && (status.share_id.is_none() || status.share_id == result.share_id)
        };
        let statuses = self.device_statuses.iter().filter(is_its);
        let mut conditions = statuses.flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|known| known.r#type == condition && known.holds())
    }

    /// For a claim that cannot be read whole. It goes on holding its devices, and serves no new pod.
    pub(crate) fn with_only_its_devices(json: &str) -> Option<Self> {
        let mut object: Value = serde_json::from_str(json).ok()?;
        object.as_object_mut()?.remove("spec");
        if let Some(allocation) = object.pointer_mut("/status/allocation").and_then(Value::as_object_mut) {
            allocation.remove("nodeSelector");
        }
        let claim = Self::deserialize(object).ok()?;
        Some(Self { spec: Shared::new(ClaimSpec::unsupported("a field that cannot be read")), ..claim })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: WireMeta,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMeta {
    namespace: Text,
    name: Text,
    uid: Uid,
    resource_version: Version,
    deletion_timestamp: Option<IgnoredAny>,
    finalizers: Vec<Text>,
    owner_references: Vec<OwnerReference>,
    annotations: WireAnnotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireAnnotations {
    #[serde(rename = "resource.kubernetes.io/extended-resource-claim")]
    extended: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    devices: ClaimSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    allocation: Option<Allocation>,
    reserved_for: Vec<Consumer>,
    devices: Vec<DeviceStatus>,
}

impl From<Wire> for ResourceClaim {
    fn from(Wire { metadata, spec, mut status }: Wire) -> Self {
        let WireMeta { namespace, name, uid, resource_version, .. } = metadata;
        // Most claims have one of each, and a list that was read has room for four.
        status.reserved_for.shrink_to_fit();
        if let Some(allocation) = &mut status.allocation {
            allocation.devices.results.shrink_to_fit();
        }
        Self {
            metadata: Header { namespace, name, uid, resource_version },
            controller: metadata.owner_references.iter().find(|it| it.controller).map(|owner| owner.uid),
            finalizers: metadata.finalizers,
            terminating: metadata.deletion_timestamp.is_some(),
            is_extended: metadata.annotations.extended == "true",
            spec: Shared::new(spec.devices),
            allocation: status.allocation.map(Arc::new),
            reserved_for: status.reserved_for,
            device_statuses: status.devices,
        }
    }
}
