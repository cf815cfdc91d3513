//! Objects for tests, from as little JSON as possible.

pub(crate) use podpath_kit::json::merged;
use podpath_kit::uid::Uid;
use serde_json::{Value, json};

use super::State;
use super::model::{Input, Object, Pod};

/// Unless it says otherwise, an object's UID follows from its name.
pub(crate) fn uid(name: &str) -> Uid {
    name.into()
}

pub(crate) fn object(kind: &str, name: &str, fields: Value) -> Object {
    Object::read(kind, document(kind, name, fields)).unwrap()
}

pub(crate) fn input(kind: &str, name: &str, fields: Value) -> Input {
    Input::read(kind, &document(kind, name, fields).to_string()).unwrap()
}

pub(crate) fn document(kind: &str, name: &str, fields: Value) -> Value {
    let is_namespaced = !matches!(
        kind,
        "Node"
            | "Namespace"
            | "PersistentVolume"
            | "StorageClass"
            | "CSINode"
            | "CSIDriver"
            | "VolumeAttachment"
            | "DeviceClass"
            | "ResourceSlice"
            | "DeviceTaintRule"
    );
    let namespace = if is_namespaced { "ns" } else { "" };
    let base =
        json!({"metadata": {"name": name, "namespace": namespace, "uid": name, "resourceVersion": "1"}});
    merged(base, fields)
}

/// With 4 CPUs and 4 GiB.
pub(crate) fn node(name: &str, fields: Value) -> Object {
    let allocatable = json!({"cpu": "4", "memory": "4Gi", "pods": "110"});
    let base = json!({"metadata": {"labels": {"kubernetes.io/hostname": name}}, "status": {"allocatable": allocatable}});
    object("Node", name, merged(base, fields))
}

pub(crate) fn pod(name: &str, fields: Value) -> Pod {
    let base = json!({"spec": {"schedulerName": crate::NAME, "containers": [{"image": "app"}]}});
    match object("Pod", name, merged(base, fields)) {
        Object::Pod(pod) => pod,
        other => panic!("{other:?} is no pod"),
    }
}

pub(crate) fn placed(name: &str, node: &str, fields: Value) -> Object {
    pod(name, merged(fields, json!({"spec": {"nodeName": node}}))).into()
}

pub(crate) fn cpus(count: u32) -> Value {
    json!({"spec": {"containers": [{"resources": {"requests": {"cpu": count.to_string()}}}]}})
}

pub(crate) fn ranked(priority: i32, cpu_count: u32) -> Value {
    merged(cpus(cpu_count), json!({"spec": {"priority": priority}}))
}

pub(crate) fn labelled(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

/// A required `podAffinity` or `podAntiAffinity` to the pods of `app`, by host.
pub(crate) fn requiring(affinity: &str, app: &str) -> Value {
    let term =
        json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": "kubernetes.io/hostname"});
    json!({"spec": {"affinity": {affinity: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}})
}

/// A pod of `app` that spreads evenly over `key`.
pub(crate) fn spreading(app: &str, key: &str) -> Value {
    let selector = json!({"matchLabels": {"app": app}});
    let rule = json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    merged(labelled(json!({"app": app})), json!({"spec": {"topologySpreadConstraints": [rule]}}))
}

pub(crate) fn state(objects: impl IntoIterator<Item = Object>) -> State {
    let mut state = State::default();
    for object in objects {
        state.apply(object);
    }
    state
}

/// A pod with `count` extended resources that no node has.
pub(crate) fn greedy(count: usize) -> Value {
    let requests: Value = (0..count).map(|index| (format!("example.com/r{index}"), "1")).collect();
    json!({"spec": {"containers": [{"resources": {"requests": requests}}]}})
}

pub(crate) fn claiming(claim: &str) -> Value {
    json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": claim}}]}})
}

/// A node selector with one term.
pub(crate) fn among(key: &str, value: &str) -> Value {
    json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]})
}
