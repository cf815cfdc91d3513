//! What a pod asks for in devices: resource claims, and extended resources that devices may serve.

use std::collections::BTreeMap;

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

/// A request for an extended resource, which devices may come to serve.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ExtendedRequest {
    /// Those that use it. An init container has ended before those after it start, so it borrows their devices.
    pub containers: Vec<Text>,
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

/// Their total is the most that the pod needs at any one time.
pub(super) fn extended_requests(spec: &wire::PodSpec) -> Vec<ExtendedRequest> {
    let mut requests = Vec::new();
    let mut brief = Vec::new();
    for (index, container) in spec.init_containers.iter().chain(&spec.containers).enumerate() {
        let is_brief = index < spec.init_containers.len() && !container.is_sidecar();
        if is_brief { &mut brief } else { &mut requests }.extend(requests_of(index, container));
    }
    // For each resource, what the init containers need beyond all that they can borrow.
    let mut further = BTreeMap::<Text, ExtendedRequest>::new();
    for mut own in brief {
        let later =
            requests.iter_mut().filter(|it| it.resource == own.resource && it.position > own.position);
        for lender in later {
            if own.count > 0 {
                own.count = own.count.saturating_sub(lender.count);
                lender.containers.push(own.containers[0].clone());
            }
        }
        match further.get_mut(&own.resource) {
            _ if own.count == 0 => {}
            None => drop(further.insert(own.resource.clone(), own)),
            Some(shared) => {
                shared.containers.append(&mut own.containers);
                if own.count > shared.count {
                    (shared.count, shared.position) = (own.count, own.position);
                }
            }
        }
    }
    requests.extend(further.into_values());
    requests
}

fn requests_of(container_index: usize, container: &wire::Container) -> Vec<ExtendedRequest> {
    let requests = &container.resources.requests;
    if !requests.keys().any(|resource| matches!(resource, Resource::Other(_))) {
        return Vec::new();
    }
    let mut by_name = Vec::from_iter(requests);
    by_name.sort_by_key(|(resource, _)| resource.name());
    let mut extended = Vec::new();
    for (index, (resource, quantity)) in by_name.into_iter().enumerate() {
        if let Resource::Other(name) = resource
            && name.contains('/')
            && let Ok(count @ 1..) = usize::try_from(quantity.units())
        {
            extended.push(ExtendedRequest {
                containers: vec![container.name.as_str().into()],
                resource: name.clone(),
                count,
                position: (container_index, index),
            });
        }
    }
    extended
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::fixtures::pod;

    #[test]
    fn an_init_container_borrows_the_devices_of_those_after_it() {
        // A name that begins with `i` is an init container's, and one with `s` a sidecar's.
        let cases: [(&[(&str, usize)], &str); 5] = [
            (&[("i", 8), ("m", 8)], "8 m i"),
            (&[("i", 1), ("m", 2), ("n", 2)], "2 m i, 2 n"),
            (&[("i", 3), ("i2", 5), ("m", 2)], "2 m i i2, 3 i i2"),
            (&[("s", 1), ("i", 2), ("m", 1)], "1 s, 1 m i, 1 i"),
            (&[("i", 2), ("s", 1), ("m", 1)], "1 s i, 1 m i"),
        ];
        for (containers, expected) in cases {
            let container = |(name, count): &(&str, usize)| {
                let requests = json!({"example.com/gpu": count.to_string()});
                let policy = if name.starts_with('s') { "Always" } else { "" };
                json!({"name": name, "restartPolicy": policy, "resources": {"requests": requests}})
            };
            let of = |is_init| {
                Value::from_iter(
                    containers.iter().filter(|it| it.0.starts_with(['i', 's']) == is_init).map(container),
                )
            };
            let spec = pod("p", json!({"spec": {"initContainers": of(true), "containers": of(false)}})).spec;
            let requests = spec.extended_requests.iter();
            let described = requests.clone().map(|it| {
                it.containers.iter().fold(it.count.to_string(), |all, name| format!("{all} {name}"))
            });
            assert_eq!(Vec::from_iter(described).join(", "), expected);
            assert_eq!(
                requests.map(|it| it.count as i64).sum::<i64>(),
                spec.requests.actual.get(&"example.com/gpu".into())
            );
        }
    }
}
