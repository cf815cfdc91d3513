//! Where each kind keeps its pod template, and the pod that its controller makes from that.

use podpath_objects::json::{group_and_version, items, items_mut, merged, set_default, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// In place of a UID that only the cluster can choose.
pub const STAND_IN_UID: &str = "00000000-0000-0000-0000-000000000000";
/// In place of the hash of a template.
const STAND_IN_HASH: &str = "xxxxxxxxxx";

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

/// The first pod that the workload's controller would send to the apiserver. None for an object that has no template.
pub fn pod_from_template(workload: &Value) -> Option<Value> {
    nth_pod(workload, 0)
}

/// As [`pod_from_template`]. The pods of a StatefulSet or an Indexed Job differ by their number.
pub fn nth_pod(workload: &Value, number: usize) -> Option<Value> {
    let kind = text(&workload["kind"]);
    let pointer = pod_pointer((group_and_version(workload).0, kind)).filter(|pointer| !pointer.is_empty())?;
    let mut pod = pod_owned_by(workload, workload.pointer(pointer)?);
    let name = name_of(workload);
    let made_by = |kind: Kind, name: String| {
        let owner = owner_reference(kind.api_version, kind.name, &name);
        json!({"generateName": format!("{name}-"), "ownerReferences": [owner]})
    };
    let added = match kind {
        "Deployment" => {
            let metadata = made_by(Kind::REPLICA_SET, format!("{name}-{STAND_IN_HASH}"));
            json!({"metadata": merged(metadata, json!({"labels": {"pod-template-hash": STAND_IN_HASH}}))})
        }
        "DaemonSet" => {
            pod.get_mut("spec")
                .filter(|spec| spec.is_object())
                .into_iter()
                .for_each(tolerate_node_conditions);
            json!({"metadata": {"labels": {"controller-revision-hash": STAND_IN_HASH, "pod-template-generation": "1"}}})
        }
        "StatefulSet" => of_stateful_set(&name, &workload["spec"], &pod, number),
        "Job" => of_job(&name, &workload["spec"], number),
        "CronJob" => {
            let job = format!("{name}-00000000");
            let added = of_job(&job, &workload["spec"]["jobTemplate"]["spec"], number);
            merged(json!({"metadata": made_by(Kind::JOB, job)}), added)
        }
        _ => json!({}),
    };
    Some(merged(pod, added))
}

/// The pod that any controller would make from `template`, with `owner` as its controller.
pub fn pod_owned_by(owner: &Value, template: &Value) -> Value {
    let name = name_of(owner);
    let reference = owner_reference(text(&owner["apiVersion"]), text(&owner["kind"]), &name);
    let mut metadata = json!({"generateName": format!("{name}-"), "ownerReferences": [reference]});
    for field in ["labels", "annotations", "finalizers"] {
        if let Some(value) = template["metadata"].get(field) {
            set_default(&mut metadata, &[field], value.clone());
        }
    }
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
}

fn name_of(object: &Value) -> String {
    let metadata = &object["metadata"];
    metadata["name"]
        .as_str()
        .map_or_else(|| format!("{}xxxxx", text(&metadata["generateName"])), str::to_owned)
}

fn owner_reference(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": STAND_IN_UID, "controller": true, "blockOwnerDeletion": true})
}

fn of_stateful_set(set: &str, spec: &Value, pod: &Value, number: usize) -> Value {
    let ordinal = spec["ordinals"]["start"].as_u64().unwrap_or(0).saturating_add(number as u64);
    let name = format!("{set}-{ordinal}");
    let labels = json!({
        "statefulset.kubernetes.io/pod-name": name,
        "apps.kubernetes.io/pod-index": ordinal.to_string(),
        "controller-revision-hash": format!("{set}-{STAND_IN_HASH}"),
    });
    let claims: Vec<_> =
        items(&spec["volumeClaimTemplates"]).map(|claim| text(&claim["metadata"]["name"])).collect();
    let claimed = claims.iter().map(
        |claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": format!("{claim}-{name}")}}),
    );
    let others = items(&pod["spec"]["volumes"]).filter(|volume| !claims.contains(&text(&volume["name"])));
    let volumes: Vec<_> = claimed.chain(others.cloned()).collect();
    let added = json!({"hostname": name, "subdomain": text(&spec["serviceName"]), "volumes": volumes});
    json!({"metadata": {"name": name, "labels": labels}, "spec": added})
}

/// The labels by which the apiserver ties pods to a Job.
pub fn job_labels(name: &str, uid: &str) -> Value {
    json!({"job-name": name, "batch.kubernetes.io/job-name": name, "controller-uid": uid, "batch.kubernetes.io/controller-uid": uid})
}

fn of_job(name: &str, spec: &Value, index: usize) -> Value {
    const INDEX: &str = "batch.kubernetes.io/job-completion-index";
    let mut added = json!({"metadata": {"finalizers": ["batch.kubernetes.io/job-tracking"]}});
    if spec["manualSelector"] != true {
        added["metadata"]["labels"] = job_labels(name, STAND_IN_UID);
    }
    if spec["completionMode"] != "Indexed" {
        return added;
    }
    let numbered = json!({INDEX: index.to_string()});
    let metadata =
        json!({"generateName": format!("{name}-{index}-"), "labels": numbered, "annotations": numbered});
    merged(added, json!({"metadata": metadata, "spec": {"hostname": format!("{name}-{index}")}}))
}

/// What looks like a pod template in an object of a kind that is not built in, each with its path, such as
/// `spec.template`. A bare pod spec is given as a template.
pub fn templates_in(object: &Value) -> Vec<(String, Value)> {
    fn search(value: &Value, path: &str, key: &str, found: &mut Vec<(String, Value)>) {
        let has_containers = |spec: &Value| items(&spec["containers"]).any(Value::is_object);
        let key = key.to_lowercase();
        let is_for_pods = key.contains("template") || key.contains("pod");
        if is_for_pods && has_containers(&value["spec"]) {
            return found.push((path.to_owned(), value.clone()));
        }
        if (is_for_pods || path == "spec") && has_containers(value) {
            found.push((path.to_owned(), json!({"spec": value})));
        }
        for (index, item) in items(value).enumerate() {
            search(item, &format!("{path}[{index}]"), &key, found);
        }
        for (key, field) in value.as_object().into_iter().flatten() {
            // Policy engines describe other objects' pods under these.
            let describes = ["pattern", "anyPattern", "patchStrategicMerge"].contains(&key.as_str());
            if !describes && (field.is_object() || field.is_array()) {
                search(field, &format!("{path}.{key}"), key, found);
            }
        }
    }
    let mut found = Vec::new();
    search(&object["spec"], "spec", "", &mut found);
    found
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

    #[test]
    fn templates_are_found_in_other_kinds() {
        let pod = json!({"containers": [{"name": "a"}]});
        for (spec, expected) in [
            (json!({"template": {"spec": pod}}), vec!["spec.template"]),
            (
                json!({"jobs": [{"template": {"spec": {"template": {"spec": pod}}}}]}),
                vec!["spec.jobs[0].template.spec.template"],
            ),
            (json!({"driver": {"podSpec": pod}}), vec!["spec.driver.podSpec"]),
            (pod.clone(), vec!["spec"]),
            (json!({"rules": [{"pattern": {"spec": {"template": {"spec": pod}}}}]}), vec![]),
            (json!({"template": {"data": {"a": "b"}}}), vec![]),
        ] {
            let found = templates_in(&json!({"spec": spec}));
            assert_eq!(Vec::from_iter(found.iter().map(|(path, _)| path)), expected);
        }
    }
}
