//! What a pod asks of a node, all its containers taken together.

use std::sync::LazyLock;

use super::resources::Quantities;
use super::wire::{Container, PodSpec, PodStatus};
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
        let pod_level = &spec.resources.requests;
        let total = |defaults: &Quantities, pod_level: &Quantities| {
            let mut total = of_containers(spec, status, defaults);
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

/// The most that the containers need at any one time.
fn of_containers(spec: &PodSpec, status: &PodStatus, defaults: &Quantities) -> Quantities {
    let padded = |mut requests: Quantities| {
        for (resource, default) in defaults {
            requests.entry(resource.clone()).or_insert(*default);
        }
        requests
    };
    let mut running = Quantities::new();
    let mut peak = Quantities::new();
    for container in &spec.init_containers {
        if container.is_sidecar() {
            add(&mut running, &padded(while_resizing(container, status)));
        } else {
            let mut during = padded(container.resources.requests.clone());
            add(&mut during, &running);
            raise(&mut peak, &during);
        }
    }
    for container in &spec.containers {
        add(&mut running, &padded(while_resizing(container, status)));
    }
    raise(&mut running, &peak);
    running
}

/// A container that is resized in place holds the larger of its old and new sizes.
fn while_resizing(container: &Container, status: &PodStatus) -> Quantities {
    let mut statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
    let reported = statuses.find(|reported| reported.name == container.name);
    let Some((reported, enacted)) = reported.and_then(|status| Some((status, status.resources.as_ref()?)))
    else {
        return container.resources.requests.clone();
    };
    let mut requests = enacted.requests.clone();
    raise(&mut requests, &reported.allocated_resources);
    if status.condition("PodResizePending").is_none_or(|pending| pending.reason != "Infeasible") {
        raise(&mut requests, &container.resources.requests);
    }
    requests
}

fn add(total: &mut Quantities, more: &Quantities) {
    for (resource, quantity) in more {
        let sum = total.entry(resource.clone()).or_default();
        *sum = *sum + *quantity;
    }
}

fn raise(total: &mut Quantities, floor: &Quantities) {
    for (resource, quantity) in floor {
        let most = total.entry(resource.clone()).or_default();
        *most = (*most).max(*quantity);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::core::fixtures::pod;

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
