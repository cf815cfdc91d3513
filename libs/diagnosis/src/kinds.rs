//! The kinds other than pods and workloads, with the fields that the rules read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscalerSpec, HorizontalPodAutoscalerStatus};
use k8s_openapi::api::core::v1::{NodeCondition, ServicePort, ServiceStatus};
use k8s_openapi::api::networking::v1::{IngressSpec, IngressStatus};
use k8s_openapi::api::policy::v1::PodDisruptionBudgetStatus;
use podpath_objects::labels::{Labels, Selector};
use podpath_objects::object::{Kind, Meta};
use serde::Deserialize;
use serde_json::Value;

use super::model::Metadata;
use super::pod_state::PodState;
use crate::target::Subject;

pub const INGRESS: Kind = Kind::new("networking.k8s.io/v1", "Ingress", "ingresses");
pub const AUTOSCALER: Kind =
    Kind::new("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers");
pub(crate) const INGRESS_CLASS: Kind = Kind::new("networking.k8s.io/v1", "IngressClass", "ingressclasses");
pub(crate) const CONTROLLER_REVISION: Kind =
    Kind::new("apps/v1", "ControllerRevision", "controllerrevisions");

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resource<Spec: Default, Status: Default> {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

pub type Service = Resource<ServiceSpec, ServiceStatus>;
pub(crate) type Ingress = Resource<IngressSpec, IngressStatus>;
pub(crate) type Autoscaler = Resource<HorizontalPodAutoscalerSpec, HorizontalPodAutoscalerStatus>;
pub(crate) type Budget = Resource<BudgetSpec, PodDisruptionBudgetStatus>;
pub(crate) type Node = Resource<NodeSpec, NodeStatus>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    pub r#type: String,
    pub selector: Labels,
    pub ports: Vec<ServicePort>,
    #[serde(rename = "clusterIP")]
    pub cluster_ip: String,
    pub external_name: String,
    pub internal_traffic_policy: String,
    pub external_traffic_policy: String,
}

impl Service {
    pub(crate) fn subject(&self) -> Subject {
        self.metadata.subject(Kind::SERVICE)
    }

    pub(crate) fn selects(&self, pod: &PodState) -> bool {
        let selector = &self.spec.selector;
        *pod.metadata.namespace == self.metadata.namespace
            && !selector.is_empty()
            && pod.metadata.labels.contains_all(selector)
    }

    pub(crate) fn is_headless(&self) -> bool {
        self.spec.cluster_ip == "None"
    }

    /// Whether its ports are the only ones that lead anywhere.
    pub(crate) fn maps_ports(&self) -> bool {
        !self.is_headless() && self.spec.r#type != "ExternalName"
    }

    /// `80, 443 (https)`.
    pub(crate) fn ports_text(&self) -> String {
        let text = |port: &ServicePort| match &port.name {
            Some(name) => format!("{} ({name})", port.port),
            None => port.port.to_string(),
        };
        self.spec.ports.iter().map(text).collect::<Vec<_>>().join(", ")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct EndpointSlice {
    pub metadata: Meta,
    endpoints: Option<Vec<Endpoint>>,
    ports: Option<Vec<EndpointPort>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Endpoint {
    conditions: EndpointConditions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EndpointConditions {
    ready: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EndpointPort {
    name: String,
}

impl EndpointSlice {
    pub(crate) fn has_ready_endpoint(&self) -> bool {
        self.endpoints.iter().flatten().any(|endpoint| endpoint.conditions.ready != Some(false))
    }

    pub(crate) fn has_port(&self, name: &str) -> bool {
        self.ports.iter().flatten().any(|port| port.name == name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct BudgetSpec {
    pub selector: Option<Selector>,
    pub min_available: Option<Value>,
    pub max_unavailable: Option<Value>,
    pub unhealthy_pod_eviction_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub conditions: Vec<NodeCondition>,
}

/// A ConfigMap, or the metadata of a Secret or of any other object.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Stored {
    metadata: History,
    pub(crate) data: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct History {
    creation_timestamp: Option<Timestamp>,
    managed_fields: Vec<Write>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Write {
    time: Option<Timestamp>,
    fields_v1: Value,
}

impl Stored {
    /// The last write by whoever owns `key`, or any key. That write may have changed another field.
    pub(crate) fn written(&self, key: Option<&str>) -> Option<Timestamp> {
        let owns_it = |write: &&Write| {
            let mut maps = ["f:data", "f:stringData"].into_iter().filter_map(|map| write.fields_v1.get(map));
            maps.any(|map| key.is_none_or(|key| map.get(format!("f:{key}")).is_some()))
        };
        let writes = self.metadata.managed_fields.iter().filter(owns_it);
        writes.filter_map(|write| write.time).chain(self.metadata.creation_timestamp).max()
    }
}

/// What the rules need of the first certificate in a Secret.
pub struct Certificate {
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    pub hosts: Vec<String>,
}
