//! What the admission plugins of every cluster add to an object, before any policy or webhook sees it.

use podpath_objects::json::{group_and_version, items, set_default, text};
use serde_json::{Value, json};

use crate::Schemas;
use crate::defaults::fill;

/// For an object that has its defaults. What depends on other objects, such as a pod's token, is left to the caller.
pub fn apply(object: &mut Value) {
    if !Schemas::is_built_in_group(group_and_version(object).0) {
        return;
    }
    match text(&object["kind"]) {
        "Pod" => object.get_mut("spec").into_iter().for_each(pod),
        "PersistentVolumeClaim" => protect(object, "kubernetes.io/pvc-protection"),
        "PersistentVolume" => protect(object, "kubernetes.io/pv-protection"),
        "VolumeAttributesClass" => protect(object, "kubernetes.io/vac-protection"),
        "Node" => {
            let taint = json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"});
            let is_same = |one: &Value| one["key"] == taint["key"] && one["effect"] == taint["effect"];
            if !items(&object["spec"]["taints"]).any(is_same) {
                append(object, &["spec", "taints"], taint);
            }
        }
        _ => {}
    }
}

fn pod(spec: &mut Value) {
    fill(spec, json!({"serviceAccountName": "default", "serviceAccount": "default"}));
    for key in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        let covers = |one: &Value| {
            ["", key].contains(&text(&one["key"])) && ["", "NoExecute"].contains(&text(&one["effect"]))
        };
        if !items(&spec["tolerations"]).any(covers) {
            let toleration =
                json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
            append(spec, &["tolerations"], toleration);
        }
    }
    let priority = match text(&spec["priorityClassName"]) {
        "" => 0,
        "system-cluster-critical" => 2_000_000_000,
        "system-node-critical" => 2_000_001_000,
        _ => return,
    };
    fill(spec, json!({"priority": priority, "preemptionPolicy": "PreemptLowerPriority"}));
}

fn protect(object: &mut Value, finalizer: &str) {
    add(object, &["metadata", "finalizers"], finalizer.into());
}

/// Appends `item` to the list at `path`, unless it is there.
pub(crate) fn add(object: &mut Value, path: &[&str], item: Value) {
    if !items(path.iter().fold(&*object, |place, field| &place[field])).any(|known| *known == item) {
        append(object, path, item);
    }
}

/// Appends `item` to the list at `path`, which it makes if need be.
pub fn append(object: &mut Value, path: &[&str], item: Value) {
    set_default(object, path, json!([]));
    if let Some(Value::Array(items)) = path.iter().try_fold(object, |place, field| place.get_mut(field)) {
        items.push(item);
    }
}
