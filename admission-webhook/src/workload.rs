//! What the webhook must know of a workload, beyond where its pod is.

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use crate::json::{items, text};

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
