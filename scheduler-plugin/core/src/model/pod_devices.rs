//! What a pod asks for in devices: resource claims, and extended resources that devices may serve.

use super::{ClaimSpec, Resource, Shared, Text, wire};

/// An entry of `spec.resourceClaims`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodClaim {
    pub name: Text,
    pub source: ClaimSource,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClaimSource {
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
pub struct ExtendedRequest {
    pub container: Text,
    pub resource: Text,
    pub count: usize,
    /// Of the container in the pod, and of the resource in the container.
    position: (usize, usize),
}

impl ExtendedRequest {
    /// What it is called in the claim that is made for it.
    pub fn name(&self) -> Text {
        format!("container-{}-request-{}", self.position.0, self.position.1).as_str().into()
    }
}

/// None if the pod's status says that no claim is needed.
pub(super) fn read_claim(claim: &wire::ClaimName, status: &wire::PodStatus) -> Option<PodClaim> {
    let made = status.resource_claim_statuses.iter().find(|made| made.name == claim.name);
    let source = match (&claim.resource_claim_name, made) {
        (Some(name), _) => ClaimSource::Named(name.clone()),
        (None, Some(made)) => ClaimSource::Generated(made.resource_claim_name.clone()?),
        (None, None) => ClaimSource::Unmade,
    };
    Some(PodClaim { name: claim.name.clone(), source })
}

pub(super) fn extended_requests(spec: &wire::PodSpec) -> Vec<ExtendedRequest> {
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
