//! The service account's token, which an admission plugin of every cluster mounts in pods.

use podpath_schema::plugins::append;
use serde_json::{Value, json};

use crate::json::{items, items_mut, text};

const VOLUME_PREFIX: &str = "kube-api-access-";
const MOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// `by_default` is what the pod's service account says.
pub(super) fn mount(pod: &mut Value, by_default: bool) {
    let is_mirror = !pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_null();
    let Some(spec) = pod.get_mut("spec") else { return };
    if is_mirror || !spec["automountServiceAccountToken"].as_bool().unwrap_or(by_default) {
        return;
    }
    let names = items(&spec["volumes"]).map(|volume| text(&volume["name"]));
    let existing = names.filter(|name| name.starts_with(VOLUME_PREFIX)).map(str::to_owned).next();
    let name = existing.clone().unwrap_or_else(|| format!("{VOLUME_PREFIX}xxxxx"));
    let mut is_needed = false;
    for list in ["initContainers", "containers"] {
        for container in items_mut(spec.get_mut(list)) {
            if items(&container["volumeMounts"]).all(|mount| mount["mountPath"] != MOUNT_PATH) {
                append(
                    container,
                    &["volumeMounts"],
                    json!({"name": name, "readOnly": true, "mountPath": MOUNT_PATH}),
                );
                is_needed = true;
            }
        }
    }
    if is_needed && existing.is_none() {
        let namespace = json!({"apiVersion": "v1", "fieldPath": "metadata.namespace"});
        let sources = json!([
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": namespace}]}},
        ]);
        append(
            spec,
            &["volumes"],
            json!({"name": name, "projected": {"sources": sources, "defaultMode": 0o644}}),
        );
    }
}
