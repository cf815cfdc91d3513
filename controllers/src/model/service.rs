//! Services and their EndpointSlices, cut down to which pods get traffic.

use podpath_objects::labels::Labels;
use podpath_objects::object::{Kind, Meta, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;

const SERVICE_NAME: &str = "kubernetes.io/service-name";
const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
const STOCK: &str = "endpointslice-controller.k8s.io";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Service {
    pub metadata: Meta,
    spec: ServiceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceSpec {
    r#type: String,
    selector: Labels,
}

impl Service {
    /// None if kube-controller-manager does not keep its slices, though it leaves those that it once made.
    pub(crate) fn selector(&self) -> Option<&Labels> {
        let selects_pods = self.spec.r#type != "ExternalName" && !self.spec.selector.is_empty();
        selects_pods.then_some(&self.spec.selector)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct EndpointSlice {
    pub metadata: Meta,
    endpoints: Option<Vec<Endpoint>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Endpoint {
    conditions: EndpointConditions,
    target_ref: Target,
}

#[derive(Default, Deserialize)]
struct EndpointConditions {
    ready: Option<bool>,
}

#[derive(Default, Deserialize)]
struct Target {
    uid: Option<Uid>,
}

impl EndpointSlice {
    /// The name of its Service, if kube-controller-manager keeps this slice.
    pub(crate) fn service(&self) -> Option<&str> {
        let labels = &self.metadata.labels;
        labels.get(SERVICE_NAME).filter(|_| labels.get(MANAGED_BY) == Some(STOCK))
    }

    pub(crate) fn ready_pods(&self) -> impl Iterator<Item = Uid> {
        let endpoints = self.endpoints.iter().flatten();
        let ready = endpoints.filter(|endpoint| endpoint.conditions.ready.unwrap_or(true));
        ready.filter_map(|endpoint| endpoint.target_ref.uid)
    }
}

impl Watched for Service {
    const KIND: Kind = Kind::SERVICE;

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

impl Watched for EndpointSlice {
    const KIND: Kind = Kind::ENDPOINT_SLICE;

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}
