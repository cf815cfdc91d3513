//! Small clusters for tests. The kubectl plugin's tests include this module too.

use podpath_objects::json::merged;
use podpath_what_if::ClusterCopy;
use serde_json::{Value, json};

fn header(name: &str) -> Value {
    json!({"name": name, "uid": name, "namespace": "shop", "labels": {"kubernetes.io/hostname": name}})
}

/// With 4 CPUs.
pub(crate) fn node(name: &str, fields: Value) -> Value {
    merged(
        json!({"kind": "Node", "metadata": header(name), "status": {"allocatable": {"cpu": "4", "pods": "110"}}}),
        fields,
    )
}

pub(crate) fn pod(name: &str, cpu: &str, node: &str, fields: Value) -> Value {
    let containers = json!([{"name": "main", "image": "a", "resources": {"requests": {"cpu": cpu}}}]);
    merged(
        json!({"kind": "Pod", "metadata": header(name), "spec": {"nodeName": node, "containers": containers}}),
        fields,
    )
}

pub(crate) fn copy_of(objects: &[Value]) -> ClusterCopy {
    let mut copy = ClusterCopy::default();
    for object in objects {
        copy.add(object).unwrap();
    }
    copy
}

/// The fields of an object whose controller has this kind and name. Its UID is its name.
pub(crate) fn owned_by(kind: &str, name: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{"kind": kind, "name": name, "uid": name, "controller": true}]}})
}
