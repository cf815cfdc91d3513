//! What few pods ask for: devices, a place beside their gang, and Kubernetes' own kind of gang.

use super::native_group::native_name;
use super::{ClaimSpec, Pod, Resource, Shared, Spec, Text, wire};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Extras {
    pub claims: Vec<PodClaim>,
    pub extended: Vec<ExtendedRequest>,
    pub topology: Option<TopologyRequest>,
    /// The gang that `spec.schedulingGroup` names.
    pub group: Option<Text>,
}

/// An entry of `spec.resourceClaims`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PodClaim {
    pub name: Text,
    pub source: ClaimSource,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ClaimSource {
    Named(Text),
    /// Made from a template, for this pod alone.
    Generated(Text),
    /// kube-controller-manager is yet to make it.
    Unmade,
    /// Any claim that asks for this and has no devices. By it, replicas are told to be alike.
    Like(Shared<ClaimSpec>),
}

impl PodClaim {
    pub(crate) fn claim_name(&self) -> Option<&Text> {
        match &self.source {
            ClaimSource::Named(name) | ClaimSource::Generated(name) => Some(name),
            ClaimSource::Unmade | ClaimSource::Like(_) => None,
        }
    }
}

/// One container's request for an extended resource, which devices may come to serve.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ExtendedRequest {
    pub container: Text,
    pub resource: Text,
    pub count: usize,
    /// Of the container in the pod, and of the resource in the container.
    position: (usize, usize),
}

impl ExtendedRequest {
    /// What it is called in the claim that is made for it.
    pub(crate) fn name(&self) -> Text {
        format!("container-{}-request-{}", self.position.0, self.position.1).as_str().into()
    }
}

/// The members of a gang that have this belong in one domain of a node label.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TopologyRequest {
    pub label: Text,
    pub is_required: bool,
}

impl Extras {
    pub(super) fn of(spec: &wire::PodSpec, status: &wire::PodStatus, annotations: wire::Annotations) -> Self {
        let required =
            annotations.required_topology.map(|label| TopologyRequest { label, is_required: true });
        let preferred =
            annotations.preferred_topology.map(|label| TopologyRequest { label, is_required: false });
        Self {
            claims: spec.resource_claims.iter().filter_map(|claim| read_claim(claim, status)).collect(),
            extended: extended_requests(spec),
            topology: required.or(preferred),
            group: spec
                .scheduling_group
                .as_ref()
                .and_then(|it| it.pod_group_name.as_deref())
                .map(native_name),
        }
    }
}

/// None if the pod's status says that no claim is needed.
fn read_claim(claim: &wire::ClaimName, status: &wire::PodStatus) -> Option<PodClaim> {
    let made = status.resource_claim_statuses.iter().find(|made| made.name == claim.name);
    let source = match (&claim.resource_claim_name, made) {
        (Some(name), _) => ClaimSource::Named(name.clone()),
        (None, Some(made)) => ClaimSource::Generated(made.resource_claim_name.clone()?),
        (None, None) => ClaimSource::Unmade,
    };
    Some(PodClaim { name: claim.name.clone(), source })
}

fn extended_requests(spec: &wire::PodSpec) -> Vec<ExtendedRequest> {
    let mut extended = Vec::new();
    for (container_index, container) in spec.init_containers.iter().chain(&spec.containers).enumerate() {
        let requests = &container.resources.requests;
        if !requests.keys().any(|resource| matches!(resource, Resource::Other(_))) {
            continue;
        }
        let mut by_name = Vec::from_iter(requests);
        by_name.sort_by_cached_key(|(resource, _)| resource.to_string());
        for (index, (resource, quantity)) in by_name.into_iter().enumerate() {
            if let Resource::Other(name) = resource
                && name.contains('/')
                && let Ok(count @ 1..) = usize::try_from(quantity.units())
            {
                extended.push(ExtendedRequest {
                    container: container.name.as_str().into(),
                    resource: name.clone(),
                    count,
                    position: (container_index, index),
                });
            }
        }
    }
    extended
}

impl Spec {
    pub(crate) fn with_claims(&self, claims: Vec<PodClaim>) -> Self {
        let mut spec = self.clone();
        let extras = spec.requests.actual.extras().cloned().unwrap_or_default();
        spec.requests.actual.set_extras(Extras { claims, ..extras });
        spec
    }
}

impl Pod {
    #[inline]
    pub(crate) fn extras(&self) -> Option<&Extras> {
        self.spec.requests.actual.extras()
    }

    pub(crate) fn resource_claims(&self) -> &[PodClaim] {
        self.extras().map_or(&[], |extras| &extras.claims)
    }

    pub(crate) fn extended_requests(&self) -> &[ExtendedRequest] {
        self.extras().map_or(&[], |extras| &extras.extended)
    }

    #[inline]
    pub(crate) fn may_use_devices(&self) -> bool {
        self.extras().is_some_and(|extras| !extras.claims.is_empty() || !extras.extended.is_empty())
    }
}
