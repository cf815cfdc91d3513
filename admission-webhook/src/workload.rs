//! Where pods, and the templates of pods, are in objects.

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use crate::json::{items, text};

pub(crate) const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// The group, kind and resource of each workload, and a pointer to its pod template.
pub(crate) const WORKLOADS: [(&str, &str, &str, &str); 8] = [
    ("", "PodTemplate", "podtemplates", "/template"),
    ("", "ReplicationController", "replicationcontrollers", "/spec/template"),
    ("apps", "DaemonSet", "daemonsets", "/spec/template"),
    ("apps", "Deployment", "deployments", "/spec/template"),
    ("apps", "ReplicaSet", "replicasets", "/spec/template"),
    ("apps", "StatefulSet", "statefulsets", "/spec/template"),
    ("batch", "CronJob", "cronjobs", "/spec/jobTemplate/spec/template"),
    ("batch", "Job", "jobs", "/spec/template"),
];

/// A pointer to the pod template in objects of this kind; the empty one for a pod.
pub(crate) fn pod_pointer(group: &str, kind: &str) -> Option<&'static str> {
    let workload = WORKLOADS.iter().find(|known| (known.0, known.1) == (group, kind));
    workload.map(|known| known.3).or(((group, kind) == ("", "Pod")).then_some(""))
}

/// Init, ordinary and ephemeral containers, in that order.
pub(crate) fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    CONTAINER_LISTS.into_iter().flat_map(|list| items(&pod["spec"][list]))
}

pub(crate) fn belongs_to_a_deployment(object: &Value) -> bool {
    items(&object["metadata"]["ownerReferences"]).any(|owner| {
        owner["controller"] == true
            && owner["kind"] == "Deployment"
            && text(&owner["apiVersion"]).starts_with("apps/")
    })
}

/// Names a field of the wrong type, which the apiserver would refuse and a check would take as unset.
pub(crate) fn check_types(object: &Value, pod_pointer: Option<&str>) -> Result<(), String> {
    fn check<T: serde::de::DeserializeOwned>(object: &Value, pointer: &str) -> Result<(), String> {
        let Some(part) = object.pointer(pointer) else { return Ok(()) };
        serde_path_to_error::deserialize::<_, Option<T>>(part).map(drop).map_err(|error| {
            let place = format!("{}.{}", pointer[1..].replace('/', "."), error.path());
            format!("{}: {}", place.trim_end_matches('.'), error.inner())
        })
    }
    check::<ObjectMeta>(object, "/metadata")?;
    let Some(pod) = pod_pointer else { return Ok(()) };
    if !pod.is_empty() {
        check::<ObjectMeta>(object, &format!("{pod}/metadata"))?;
    }
    check::<PodSpec>(object, &format!("{pod}/spec"))
}
