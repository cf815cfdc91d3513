//! Devices and claims for tests. All devices are of the driver `d`, and the class `any` has no selector.

use serde_json::{Value, json};

use crate::core::fixtures::{input, merged};
use crate::core::model::{FINALIZER, Input};

pub(crate) fn class() -> Input {
    input("DeviceClass", "any", json!({}))
}

/// The pool of `node`, whose devices are named `g0` and so on.
pub(crate) fn slice(node: &str, devices: impl IntoIterator<Item = Value>) -> Input {
    slice_with(node, json!({"nodeName": node}), devices)
}

pub(crate) fn slice_with(pool: &str, spec: Value, devices: impl IntoIterator<Item = Value>) -> Input {
    let named = |(index, device)| merged(json!({"name": format!("g{index}")}), device);
    let devices: Value = devices.into_iter().enumerate().map(named).collect();
    let base = json!({"driver": "d", "pool": {"name": pool, "resourceSliceCount": 1}, "devices": devices});
    input("ResourceSlice", &format!("slice-{pool}"), json!({"spec": merged(base, spec)}))
}

pub(crate) fn plain(count: usize) -> Vec<Value> {
    vec![json!({}); count]
}

pub(crate) fn with_int(attribute: &str, value: usize) -> Value {
    json!({"attributes": {attribute: {"int": value}}})
}

pub(crate) fn option(count: usize, selector: &str) -> Value {
    let selectors = if selector.is_empty() { json!([]) } else { json!([{"cel": {"expression": selector}}]) };
    json!({"deviceClassName": "any", "count": count, "selectors": selectors})
}

/// A claim's `spec.devices`, whose requests are named `r0` and so on. A list stands for `firstAvailable`.
pub(crate) fn asking(options: impl IntoIterator<Item = Value>) -> Value {
    let request = |(index, option): (usize, Value)| match option {
        Value::Array(options) => {
            let named =
                options.into_iter().enumerate().map(|(at, it)| merged(it, json!({"name": format!("o{at}")})));
            json!({"name": format!("r{index}"), "firstAvailable": Value::from_iter(named)})
        }
        exactly => json!({"name": format!("r{index}"), "exactly": exactly}),
    };
    json!({"requests": Value::from_iter(options.into_iter().enumerate().map(request))})
}

/// The claim `NAME-claim`, which is of the pod `name` unless others name it too.
pub(crate) fn claim(name: &str, devices: Value) -> Input {
    input("ResourceClaim", &format!("{name}-claim"), json!({"spec": {"devices": devices}}))
}

/// As [`claim`], allocated and reserved for `pods`.
pub(crate) fn held(name: &str, node: &str, devices: &[usize], pods: &[&str]) -> Input {
    let result = |index| json!({"request": "r0", "driver": "d", "pool": node, "device": format!("g{index}")});
    let by_name = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let allocation = json!({
        "devices": {"results": Value::from_iter(devices.iter().map(result))},
        "nodeSelector": {"nodeSelectorTerms": [by_name]},
    });
    let consumers =
        Value::from_iter(pods.iter().map(|pod| json!({"resource": "pods", "name": pod, "uid": pod})));
    let fields = json!({
        "metadata": {"finalizers": [FINALIZER]},
        "spec": {"devices": asking([option(devices.len(), "")])},
        "status": {"allocation": allocation, "reservedFor": consumers},
    });
    input("ResourceClaim", &format!("{name}-claim"), fields)
}

/// The fields of a pod that uses the claims of these names.
pub(crate) fn using(names: &[&str]) -> Value {
    let claim = |name| json!({"name": name, "resourceClaimName": format!("{name}-claim")});
    json!({"spec": {"resourceClaims": Value::from_iter(names.iter().map(claim))}})
}
