//! The defaults of pods and their parts that depend on other fields.

use podpath_objects::json::{items, items_mut, text};
use podpath_rules::containers::total;
use serde_json::{Value, json};

use super::fill;
use crate::quantity::written_like;

pub(super) fn defaults(type_name: &str, object: &mut Value) {
    match type_name {
        "core.v1.Pod" => {
            fill(object, json!({"spec": {"enableServiceLinks": true}}));
            object.get_mut("spec").into_iter().for_each(pod);
        }
        "core.v1.PodSpec" => {
            let account = [&object["serviceAccountName"], &object["serviceAccount"]];
            let name = account.into_iter().find(|name| name.is_string()).cloned();
            if let Some(name) = name {
                object["serviceAccount"] = name.clone();
                object["serviceAccountName"] = name;
            }
        }
        "core.v1.Container" | "core.v1.EphemeralContainer" => {
            fill(object, json!({"imagePullPolicy": pull_policy(text(&object["image"]))}));
        }
        "core.v1.Volume"
            if object.as_object().is_some_and(|fields| fields.keys().all(|key| key == "name")) =>
        {
            fill(object, json!({"emptyDir": {}}));
        }
        _ => {}
    }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    let floats = tag.map_or(digest.is_empty(), |tag| tag == "latest");
    if floats && !name.is_empty() { "Always" } else { "IfNotPresent" }
}

/// What a pod gets, and a template does not.
fn pod(spec: &mut Value) {
    let is_on_host = spec["hostNetwork"] == true;
    for list in ["initContainers", "containers"] {
        for container in items_mut(spec.get_mut(list)) {
            fill(container, json!({"resources": {"requests": container["resources"]["limits"]}}));
            for port in items_mut(container.get_mut("ports")).filter(|_| is_on_host) {
                fill(port, json!({"hostPort": port["containerPort"]}));
            }
        }
    }
    if spec["resources"]["limits"].is_object() || spec["resources"]["requests"].is_object() {
        pod_level_resources(spec);
    }
    if spec["terminationGracePeriodSeconds"].as_i64().is_some_and(|seconds| seconds < 0) {
        spec["terminationGracePeriodSeconds"] = json!(1);
    }
}

/// Where the pod has limits, a request that it lacks is its containers' total, or else its limit.
fn pod_level_resources(spec: &mut Value) {
    let is_pages = |resource: &str| resource.starts_with("hugepages-");
    let sum = |spec: &Value, side: &str, is_wanted: &dyn Fn(&str) -> bool| -> Value {
        let amounts = total(spec, side).into_iter().filter(|(resource, _)| is_wanted(resource));
        let written = amounts.map(|(resource, amount)| {
            let mut all = items(&spec["containers"]).chain(items(&spec["initContainers"]));
            let like = all.find_map(|container| container["resources"][side].get(&resource));
            let amount = written_like(amount, like.map_or("", text));
            (resource, amount)
        });
        let amounts: serde_json::Map<_, _> = written.collect();
        if amounts.is_empty() { Value::Null } else { amounts.into() }
    };
    let is_unrequested = |resource: &str| spec["resources"]["requests"][resource].is_null();
    let pages = sum(spec, "limits", &|resource| is_pages(resource) && is_unrequested(resource));
    fill(spec, json!({"resources": {"limits": pages}}));

    let Some(mut limits) = spec["resources"]["limits"].as_object().cloned() else { return };
    let is_shared = |resource: &str| matches!(resource, "cpu" | "memory");
    fill(spec, json!({"resources": {"requests": sum(spec, "requests", &is_shared)}}));
    limits.retain(|resource, _| is_shared(resource) || is_pages(resource));
    fill(spec, json!({"resources": {"requests": Some(limits).filter(|limits| !limits.is_empty())}}));
}
