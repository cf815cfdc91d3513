//! What a pod asks of a node, all its containers taken together.

use std::sync::LazyLock;

use foldhash::HashMap;
use podpath_rules::containers::{add, peak, raise};

use super::resources::Quantities;
use super::wire::{Container, ContainerStatus, PodSpec, PodStatus, Requirements};
use super::{Resource, Resources};

/// What a container that names no CPU or memory is taken to use, when nodes are scored.
static DEFAULTS: LazyLock<Quantities> = LazyLock::new(|| {
    let defaults = [(Resource::Cpu, "100m"), (Resource::Memory, "200Mi")];
    defaults.into_iter().map(|(resource, amount)| (resource, amount.parse().unwrap_or_default())).collect()
});

/// A pod's requests, in the three ways that they are counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Requests {
    /// What must be free on a node, one pod slot included.
    pub actual: Resources,
    /// With defaults for what is not named: what the pod weighs in the scores once it is on a node.
    pub padded: Resources,
    /// What it weighs while it is being placed. As in kube-scheduler, pod-level requests are left out.
    pub padded_incoming: Resources,
}

impl Requests {
    pub(super) fn of(spec: &PodSpec, status: &PodStatus) -> Self {
        let sizes = Sizes::of(status);
        let pod_level = &sizes.of_pod(spec);
        let claimed = of_resource_claims(status);
        let total = |defaults: &Quantities, pod_level: &Quantities| {
            let mut total = of_containers(spec, &sizes, defaults);
            add(&mut total, &claimed);
            total.extend(pod_level.clone());
            add(&mut total, &spec.overhead);
            total
        };
        let none = Quantities::new();
        let actual = total(&none, pod_level);
        let padded_incoming = total(&DEFAULTS, &none);
        let padded = if pod_level.is_empty() {
            padded_incoming.clone()
        } else {
            let mut unnamed = DEFAULTS.clone();
            unnamed.retain(|resource, _| !actual.contains_key(resource));
            total(&unnamed, pod_level)
        };
        let mut actual = Resources::from(actual);
        actual.pods = 1;

        Self { actual, padded: padded.into(), padded_incoming: padded_incoming.into() }
    }
}

/// The most that the containers need at any one time. While they are resized, that is the largest of three totals.
fn of_containers(spec: &PodSpec, sizes: &Sizes, defaults: &Quantities) -> Quantities {
    let counted: &[Size] = if sizes.is_infeasible {
        &[Size::Allocated, Size::Enacted]
    } else {
        &[Size::Wanted, Size::Allocated, Size::Enacted]
    };
    let total = |size: Size| {
        let of = |container: &Container| {
            let mut requests = sizes.of_container(container, size).clone();
            for (resource, default) in defaults {
                if !counted.iter().any(|size| sizes.of_container(container, *size).contains_key(resource)) {
                    requests.insert(resource.clone(), *default);
                }
            }
            requests
        };
        peak(
            spec.init_containers.iter().map(|init| (init.is_sidecar(), of(init))),
            spec.containers.iter().map(of),
        )
    };
    let is_as_wanted = |container: &Container| {
        [Size::Allocated, Size::Enacted]
            .iter()
            .all(|size| *sizes.of_container(container, *size) == container.resources.requests)
    };
    if spec.init_containers.iter().chain(&spec.containers).all(is_as_wanted) {
        return total(Size::Wanted);
    }
    let mut most = Quantities::new();
    counted.iter().for_each(|size| raise(&mut most, &total(*size)));
    most
}

#[derive(Clone, Copy)]
enum Size {
    Wanted,
    Allocated,
    Enacted,
}

/// What the kubelet says of a pod's size. While it is resized in place, it holds the larger of old and new.
struct Sizes<'a> {
    status: &'a PodStatus,
    containers: HashMap<&'a str, &'a ContainerStatus>,
    /// The new size will never be given.
    is_infeasible: bool,
}

impl<'a> Sizes<'a> {
    fn of(status: &'a PodStatus) -> Self {
        let reported = status.container_statuses.iter().chain(&status.init_container_statuses);
        let containers = reported.map(|container| (container.name.as_str(), container)).collect();
        let pending = status.condition("PodResizePending");
        Self { status, containers, is_infeasible: pending.is_some_and(|it| it.reason == "Infeasible") }
    }

    fn of_container(&self, container: &'a Container, size: Size) -> &'a Quantities {
        let wanted = &container.resources.requests;
        let Some(reported) = self.containers.get(container.name.as_str()) else { return wanted };
        let allocated = Some(&reported.allocated_resources).filter(|it| !it.is_empty());
        let enacted = reported.resources.as_ref().map(|it| &it.requests);
        match size {
            Size::Wanted => wanted,
            Size::Allocated => allocated.or(enacted).unwrap_or(wanted),
            Size::Enacted => enacted.or(allocated).unwrap_or(wanted),
        }
    }

    /// Only the resources that the pod requests as a whole.
    fn of_pod(&self, spec: &PodSpec) -> Quantities {
        let wanted = &spec.resources.requests;
        let mut held = self.held(wanted, self.status.resources.as_ref(), &self.status.allocated_resources);
        held.retain(|resource, _| wanted.contains_key(resource));
        held
    }

    fn held(
        &self,
        wanted: &Quantities,
        enacted: Option<&Requirements>,
        allocated: &Quantities,
    ) -> Quantities {
        let Some(enacted) = enacted else { return wanted.clone() };
        let mut held = enacted.requests.clone();
        raise(&mut held, allocated);
        if !self.is_infeasible {
            raise(&mut held, wanted);
        }
        held
    }
}

fn of_resource_claims(status: &PodStatus) -> Quantities {
    let mut total = Quantities::new();
    for claim in &status.node_allocatable_resource_claim_statuses {
        for amount in claim.mapping.iter().chain(&claim.overhead) {
            let sum = total.entry(amount.name.clone()).or_default();
            *sum = *sum + amount.quantity + amount.per_container.times(claim.containers.len());
        }
    }
    total
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::fixtures::pod;

    fn cpu(amount: &str) -> Value {
        json!({"name": "a", "resources": {"requests": {"cpu": amount}}})
    }

    fn sidecar(amount: &str) -> Value {
        json!({"name": "s", "restartPolicy": "Always", "resources": {"requests": {"cpu": amount}}})
    }

    #[test]
    fn a_pod_asks_for_the_most_that_it_needs_at_once() {
        let resized = json!([{"name": "a", "resources": {"requests": {"cpu": "2"}}}]);
        let infeasible = json!([{"type": "PodResizePending", "reason": "Infeasible"}]);
        let named =
            |name: &str, amount: &str| json!({"name": name, "resources": {"requests": {"cpu": amount}}});
        let whole = |amount: &str| json!({"resources": {"requests": {"cpu": amount}}});
        let claimed = json!([{
            "containers": ["a", "b"],
            "mapping": [{"name": "cpu", "quantity": "2"}],
            "overhead": [{"name": "cpu", "perPod": "100m", "perContainer": "10m"}],
        }]);
        #[rustfmt::skip]
        let cases = [
            ("containers add up, and round up once", json!({"containers": [cpu("500u"), cpu("500u")]}), json!({}), 1, 1),
            ("only an absent request is padded", json!({"containers": [cpu("0"), {}]}), json!({}), 0, 100),
            ("init containers run alone", json!({"initContainers": [cpu("3")], "containers": [cpu("1")]}), json!({}), 3000, 3000),
            ("earlier sidecars run beside them", json!({"initContainers": [sidecar("1"), cpu("3"), sidecar("1")], "containers": [cpu("1")]}), json!({}), 4000, 4000),
            ("pod-level replaces, overhead adds", json!({"resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "10m"}, "containers": [cpu("1")]}), json!({}), 2010, 2010),
            ("a shrink counts once enacted", json!({"containers": [cpu("1")]}), json!({"containerStatuses": resized}), 2000, 2000),
            ("a growth counts at once", json!({"containers": [cpu("9")]}), json!({"containerStatuses": resized}), 9000, 9000),
            ("unless it is infeasible", json!({"containers": [cpu("9")]}), json!({"containerStatuses": resized, "conditions": infeasible}), 2000, 2000),
            ("what moves between containers counts once", json!({"containers": [cpu("1"), named("b", "2")]}), json!({"containerStatuses": [cpu("2"), named("b", "1")]}), 3000, 3000),
            ("an init container's shrink counts once enacted", json!({"initContainers": [cpu("1")]}), json!({"initContainerStatuses": resized}), 2000, 2000),
            ("a pod's shrink counts once enacted", whole("1"), whole("2"), 2000, 2000),
            ("a pod holds what was allocated", whole("1"), json!({"resources": {}, "allocatedResources": {"cpu": "3"}}), 3000, 3000),
            ("a pod's growth counts at once", whole("9"), whole("2"), 9000, 9000),
            ("unless that is infeasible", whole("9"), json!({"resources": whole("2")["resources"], "conditions": infeasible}), 2000, 2000),
            ("a pod's status alone replaces nothing", json!({"containers": [cpu("9")]}), whole("2"), 9000, 9000),
            ("a resource claim takes its share", json!({"containers": [cpu("1")]}), json!({"nodeAllocatableResourceClaimStatuses": claimed}), 3120, 3120),
            ("absurd amounts are capped", json!({"containers": [cpu("8Ei"), cpu("8Ei")]}), json!({}), 1 << 53, 1 << 53),
        ];
        for (rule, spec, status, actual, padded) in cases {
            let pod = pod("p", json!({"spec": spec, "status": status}));
            assert_eq!(
                (pod.spec.requests.actual.cpu, pod.spec.requests.padded.cpu),
                (actual, padded),
                "{rule}"
            );
        }
    }
}
