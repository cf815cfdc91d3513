//! The verdict on a request, given its namespace's labels.

use podpath_kit::labels::Labels;
use serde_json::{Value, json};

use crate::pod_security::{self, containers};
use crate::review::{Request, Verdict};

pub const ENFORCE_LABEL: &str = "podpath.dev/enforce";
pub const SCHEDULER_LABEL: &str = "podpath.dev/scheduler";
const OUR_SCHEDULER: &str = "rust-scheduler";

pub fn mutate(request: &Request, namespace: &Labels) -> Verdict {
    let spec = &request.object["spec"];
    let routable = request.is_for_pod()
        && request.operation == "CREATE"
        && spec["schedulerName"].as_str().is_none_or(|name| name == "default-scheduler")
        && spec["nodeName"].as_str().is_none_or(str::is_empty)
        && spec["resourceClaims"].as_array().is_none_or(Vec::is_empty);
    match namespace.get(SCHEDULER_LABEL).filter(|_| routable) {
        None => Verdict::Allow,
        Some(OUR_SCHEDULER) => {
            Verdict::Patch(json!([{"op": "add", "path": "/spec/schedulerName", "value": OUR_SCHEDULER}]))
        }
        Some(other) => {
            Verdict::Warn(format!("not routed: {SCHEDULER_LABEL} is {other:?}, not {OUR_SCHEDULER:?}"))
        }
    }
}

pub fn validate(request: &Request, namespace: &Labels) -> Verdict {
    let Some(level) = namespace.get(ENFORCE_LABEL).filter(|level| *level != "privileged") else {
        return Verdict::Allow;
    };
    if !request.is_for_pod() || !changes_what_runs(request) {
        return Verdict::Allow;
    }
    let version = namespace.get("podpath.dev/enforce-version").unwrap_or("latest");
    if (level, version) != ("baseline", "latest") {
        return Verdict::Deny(format!(
            "podpath supports the level \"baseline:latest\" only, not \"{level}:{version}\""
        ));
    }
    match pod_security::baseline(&request.object).as_slice() {
        [] => Verdict::Allow,
        violations => {
            let violations: Vec<_> = violations.iter().map(ToString::to_string).collect();
            Verdict::Deny(format!("violates PodSecurity \"{level}:{version}\": {}", violations.join(", ")))
        }
    }
}

/// A pod that predates the label must still be able to lose a finalizer or gain a label.
fn changes_what_runs(request: &Request) -> bool {
    fn images(pod: &Value) -> impl Iterator<Item = &Value> {
        containers(pod).map(|container| &container["image"])
    }
    match (request.operation.as_str(), request.sub_resource.as_str()) {
        ("CREATE", "") => true,
        ("UPDATE", _) => !images(&request.object).eq(images(&request.old_object)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(operation: &str, spec: Value, old_spec: Value) -> Request {
        let request = json!({
            "kind": {"kind": "Pod"},
            "operation": operation,
            "object": {"spec": spec},
            "oldObject": {"spec": old_spec},
        });
        serde_json::from_value(request).unwrap()
    }

    #[test]
    fn routes_only_new_pods_that_the_default_scheduler_would_place() {
        for (label, operation, spec, verdict) in [
            (Some("rust-scheduler"), "CREATE", json!({"schedulerName": "default-scheduler"}), "patched"),
            (Some("rust-scheduler"), "CREATE", json!({"schedulerName": "rust-scheduler"}), "allowed"),
            (Some("rust-scheduler"), "CREATE", json!({"schedulerName": "volcano"}), "allowed"),
            (Some("rust-scheduler"), "CREATE", json!({"nodeName": "a"}), "allowed"),
            (Some("rust-scheduler"), "CREATE", json!({"resourceClaims": [{}]}), "allowed"),
            (Some("rust-scheduler"), "UPDATE", json!({}), "allowed"),
            (Some("other"), "CREATE", json!({}), "allowed"),
            (None, "CREATE", json!({}), "allowed"),
        ] {
            let labels = label.map(|value| (SCHEDULER_LABEL, value)).into_iter().collect();
            assert_eq!(
                mutate(&request(operation, spec.clone(), json!({})), &labels).label(),
                verdict,
                "{spec}"
            );
        }
    }

    #[test]
    fn enforces_when_something_new_would_run() {
        let privileged =
            |image| json!({"containers": [{"image": image, "securityContext": {"privileged": true}}]});
        for (level, operation, spec, verdict) in [
            ("baseline", "CREATE", privileged("old"), "denied"),
            ("baseline", "CREATE", json!({}), "allowed"),
            ("baseline", "UPDATE", privileged("old"), "allowed"),
            ("baseline", "UPDATE", privileged("new"), "denied"),
            ("privileged", "CREATE", privileged("old"), "allowed"),
            ("restricted", "CREATE", json!({}), "denied"),
        ] {
            let labels = Labels::from_iter([(ENFORCE_LABEL, level)]);
            assert_eq!(
                validate(&request(operation, spec, privileged("old")), &labels).label(),
                verdict,
                "{level} {operation}"
            );
        }
    }
}
