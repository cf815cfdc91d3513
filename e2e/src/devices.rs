//! Devices for tests and benchmarks. They need no driver: a ResourceSlice is a plain object.

use podpath_objects::json::merged;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::cluster::Spec;
use crate::scheduling;

pub const CLASS: Kind = Kind::DEVICE_CLASS;
pub const SLICE: Kind = Kind::RESOURCE_SLICE;
pub const CLAIM: Kind = Kind::RESOURCE_CLAIM;
pub const TEMPLATE: Kind = Kind::RESOURCE_CLAIM_TEMPLATE;

/// Turns on in Kubernetes 1.34 what is on by default from 1.36.
pub const GATES: &str = "--feature-gates=DRADeviceTaints=true,DRAPartitionableDevices=true,\
    DRAConsumableCapacity=true,DRADeviceBindingConditions=true,DRAExtendedResource=true";

/// As [`scheduling::spec`], with [`GATES`], and with the kind that kube-scheduler then waits for.
pub fn spec() -> Spec {
    let mut spec = scheduling::spec();
    spec.apiserver_flags.extend([GATES.into(), "--runtime-config=resource.k8s.io/v1alpha3=true".into()]);
    spec
}

/// Of all devices of `driver`, and named as it is.
pub fn class(driver: &str) -> Value {
    json!({"metadata": {"name": driver}, "spec": {"selectors": selecting(&format!("device.driver == '{driver}'"))}})
}

pub fn selecting(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

/// The one slice of a node's pool. Its devices are named `gpu-0` and so on.
pub fn slice(driver: &str, node: &str, devices: impl IntoIterator<Item = Value>) -> Value {
    let named = |(index, device)| merged(json!({"name": format!("gpu-{index}")}), device);
    let devices: Value = devices.into_iter().enumerate().map(named).collect();
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": driver, "nodeName": node, "pool": pool, "devices": devices});
    json!({"metadata": {"name": format!("{node}.{driver}")}, "spec": spec})
}

/// A claim's spec with the one request `gpu`, which has `fields` too.
pub fn asking(class: &str, fields: Value) -> Value {
    let exactly = merged(json!({"deviceClassName": class}), fields);
    json!({"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}})
}

pub fn claim(name: &str, spec: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": spec})
}

pub fn template(name: &str, spec: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": {"spec": spec}})
}

/// The fields of a pod that uses the claim of this name.
pub fn using(claim: &str) -> Value {
    json!({"spec": {"resourceClaims": [{"name": "gpus", "resourceClaimName": claim}]}})
}

/// The fields of a pod that has a claim made from the template of this name.
pub fn using_template(template: &str) -> Value {
    json!({"spec": {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": template}]}})
}
