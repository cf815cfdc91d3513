//! What the webhook must know of a workload, beyond where its pod is.

use serde_json::Value;

use crate::json::{items, text};

pub(crate) fn belongs_to_a_deployment(object: &Value) -> bool {
    items(&object["metadata"]["ownerReferences"]).any(|owner| {
        owner["controller"] == true
            && owner["kind"] == "Deployment"
            && text(&owner["apiVersion"]).starts_with("apps/")
    })
}
