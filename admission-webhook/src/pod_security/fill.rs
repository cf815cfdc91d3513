//! Fills in the fields that the restricted level needs and a pod leaves unset.

use podpath_rules::workload::{CONTAINER_LISTS, containers};
use serde_json::{Value, json};

use super::{Exemptions, is_confined};
use crate::json::{items, items_mut, set_default, text};

/// Fills for the standard of this minor version. Changes only containers that `old_pod` lacks, since the others cannot
/// change. Returns the names of those that will now start only if their image names a user other than root.
pub(crate) fn fill(minor: u32, pod: &mut Value, old_pod: &Value, exemptions: &Exemptions) -> Vec<String> {
    let may_be_root = is_confined(&pod["spec"], minor);
    let inherited = pod["spec"]["securityContext"].clone();
    let linux = pod["spec"]["os"]["name"] != "windows";
    let existing: std::collections::HashSet<_> = containers(old_pod).map(|old| text(&old["name"])).collect();
    let mut relying_on_image = Vec::new();
    for list in CONTAINER_LISTS {
        for container in items_mut(pod.pointer_mut(&format!("/spec/{list}"))) {
            let own = container["securityContext"].clone();
            if own["privileged"] == true || existing.contains(text(&container["name"])) {
                continue;
            }
            let mut set = |check, wanted: bool, path: &[&str], value: Value| {
                wanted
                    && !exemptions.cover(check, container)
                    && set_default(container, &[&["securityContext"], path].concat(), value)
            };
            // The apiserver refuses this capability beside allowPrivilegeEscalation=false.
            let is_admin = items(&own["capabilities"]["add"]).any(|added| text(added).ends_with("SYS_ADMIN"));
            set("allowPrivilegeEscalation", linux && !is_admin, &["allowPrivilegeEscalation"], json!(false));
            set("capabilities_restricted", linux, &["capabilities", "drop"], json!(["ALL"]));
            let unconfined = linux && inherited["seccompProfile"].is_null();
            set(
                "seccompProfile_restricted",
                unconfined,
                &["seccompProfile"],
                json!({"type": "RuntimeDefault"}),
            );
            let user = own["runAsUser"].as_i64().or(inherited["runAsUser"].as_i64());
            let undecided = !may_be_root && inherited["runAsNonRoot"].is_null() && user != Some(0);
            if set("runAsNonRoot", undecided, &["runAsNonRoot"], json!(true)) && user.is_none() {
                relying_on_image.push(text(&container["name"]).to_owned());
            }
        }
    }
    relying_on_image
}
