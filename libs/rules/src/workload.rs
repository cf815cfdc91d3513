//! Where each kind keeps its pod template, and the pod that its controller makes from that.

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podpath_objects::json::{group_and_version, items, items_mut, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// Each kind that has a pod template, with a JSON pointer to it.
pub const WORKLOADS: [(Kind, &str); 8] = [
    (Kind::POD_TEMPLATE, "/template"),
    (Kind::REPLICATION_CONTROLLER, "/spec/template"),
    (Kind::DAEMON_SET, "/spec/template"),
    (Kind::DEPLOYMENT, "/spec/template"),
    (Kind::REPLICA_SET, "/spec/template"),
    (Kind::STATEFUL_SET, "/spec/template"),
    (Kind::CRON_JOB, "/spec/jobTemplate/spec/template"),
    (Kind::JOB, "/spec/template"),
];

/// The taints under `node.kubernetes.io/` that every DaemonSet's pod tolerates.
const DAEMON_TOLERATES: [(&str, &str); 6] = [
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
];

/// A pointer to the pod template in objects of this group and kind; the empty one for a pod.
pub fn pod_pointer(group_and_kind: (&str, &str)) -> Option<&'static str> {
    let mut known = WORKLOADS.into_iter().chain([(Kind::POD, "")]);
    known.find(|(kind, _)| (kind.group(), kind.name) == group_and_kind).map(|(_, pointer)| pointer)
}

/// Init, ordinary and ephemeral containers, in that order.
pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    CONTAINER_LISTS.into_iter().flat_map(|list| items(&pod["spec"][list]))
}

/// The pod that the workload's controller would send to the apiserver, without its name and owner. None for an
/// object that has no template.
pub fn pod_from_template(workload: &Value) -> Option<Value> {
    let kind = text(&workload["kind"]);
    let pointer = pod_pointer((group_and_version(workload).0, kind)).filter(|pointer| !pointer.is_empty())?;
    let template = workload.pointer(pointer)?;
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
    if kind == Kind::DAEMON_SET.name && pod["spec"].is_object() {
        tolerate_node_conditions(&mut pod["spec"]);
    }
    Some(pod)
}

fn tolerate_node_conditions(spec: &mut Value) {
    let of_network = (spec["hostNetwork"] == true).then_some(("network-unavailable", "NoSchedule"));
    for (name, effect) in DAEMON_TOLERATES.into_iter().chain(of_network) {
        let added =
            json!({"key": format!("node.kubernetes.io/{name}"), "operator": "Exists", "effect": effect});
        let is_same =
            |own: &&mut Value| ["key", "operator", "effect"].iter().all(|field| own[field] == added[field]);
        let own = items_mut(spec.get_mut("tolerations")).find(is_same);
        match own {
            // The template's own loses its tolerationSeconds.
            Some(own) => *own = added,
            None => spec["tolerations"] = items(&spec["tolerations"]).cloned().chain([added]).collect(),
        }
    }
}

/// Names a field of the wrong type, which the apiserver would refuse and a check would take as unset.
pub fn check_types(object: &Value, pod_pointer: Option<&str>) -> Result<(), String> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_has_its_template_and_what_its_controller_adds() {
        let brief = json!({"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5});
        let template =
            |on_host: bool| json!({"template": {"spec": {"hostNetwork": on_host, "tolerations": [brief]}}});
        for (api_version, kind, spec, expected) in [
            ("apps/v1", "Deployment", template(true), Some((1, true))),
            ("batch/v1", "CronJob", json!({"jobTemplate": {"spec": template(false)}}), Some((1, true))),
            ("apps/v1", "DaemonSet", template(false), Some((6, false))),
            ("apps/v1", "DaemonSet", template(true), Some((7, false))),
            ("example.com/v1", "Deployment", template(false), None),
            ("v1", "Pod", template(false), None),
        ] {
            let pod = pod_from_template(&json!({"apiVersion": api_version, "kind": kind, "spec": spec}));
            let tolerations = pod.as_ref().map(|pod| &pod["spec"]["tolerations"]);
            assert_eq!(tolerations.map(|all| (items(all).count(), all[0] == brief)), expected, "{kind}");
        }
    }
}
