//! What a pod's containers need together.

use std::collections::BTreeMap;

use podpath_objects::json::{items, text};
use podpath_objects::quantity::Quantity;
use serde::Deserialize;
use serde_json::Value;

/// A `ResourceList`, exact. A resource that is absent differs from one that is zero.
pub type Quantities<Name = String> = BTreeMap<Name, Quantity>;

/// Whether an init container with this `restartPolicy` goes on running beside the others.
pub fn is_sidecar(restart_policy: &str) -> bool {
    restart_policy == "Always"
}

/// The most that the containers need at any one time. Each init container comes with whether it is a sidecar.
pub fn peak<Name: Ord + Clone>(
    init_containers: impl Iterator<Item = (bool, Quantities<Name>)>,
    containers: impl Iterator<Item = Quantities<Name>>,
) -> Quantities<Name> {
    let mut running = Quantities::new();
    let mut peak = Quantities::new();
    for (is_sidecar, mut needed) in init_containers {
        if is_sidecar {
            add(&mut running, &needed);
            continue;
        }
        for (resource, quantity) in &mut needed {
            *quantity = *quantity + running.get(resource).copied().unwrap_or_default();
        }
        raise(&mut peak, &needed);
    }
    containers.for_each(|needed| add(&mut running, &needed));
    raise(&mut running, &peak);
    running
}

pub fn add<Name: Ord + Clone>(total: &mut Quantities<Name>, more: &Quantities<Name>) {
    for (resource, quantity) in more {
        let sum = total.entry(resource.clone()).or_default();
        *sum = *sum + *quantity;
    }
}

/// Makes each resource of `total` at least what `floor` has.
pub fn raise<Name: Ord + Clone>(total: &mut Quantities<Name>, floor: &Quantities<Name>) {
    for (resource, quantity) in floor {
        let most = total.entry(resource.clone()).or_default();
        *most = (*most).max(*quantity);
    }
}

/// The `requests` or the `limits` of a container, or those of a pod's `spec` itself. Bad amounts count as none.
pub fn amounts(holder: &Value, side: &str) -> Quantities {
    Quantities::deserialize(&holder["resources"][side]).unwrap_or_default()
}

/// The [`peak`] of the `requests` or the `limits` of the containers in a pod's `spec`.
pub fn total(spec: &Value, side: &str) -> Quantities {
    let init =
        items(&spec["initContainers"]).map(|it| (is_sidecar(text(&it["restartPolicy"])), amounts(it, side)));
    peak(init, items(&spec["containers"]).map(|it| amounts(it, side)))
}
