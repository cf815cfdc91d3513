//! What the apiserver does to a new object after its mutation, and before its validation. What only the cluster
//! can choose, such as a UID or a cluster IP, gets a stand-in.

use podpath_objects::json::{group_and_version, items, items_mut, merged, text};
use podpath_objects::quantity::Quantity;
use podpath_rules::workload::{STAND_IN_UID, job_labels};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Schemas;
use crate::defaults::{self, fill, remove};
use crate::plugins::add;

pub(crate) const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
pub(crate) const STAND_IN_TIME: &str = "2000-01-01T00:00:00Z";
/// From a range that is kept for documentation.
const STAND_IN_ADDRESS: &str = "192.0.2.1";
const FIRST_NODE_PORT: u16 = 30_000;

/// The built-in kinds whose objects start at generation 1. Custom objects do too.
const WITH_GENERATION: &str = "CronJob CustomResourceDefinition DaemonSet Deployment DeviceClass EndpointSlice \
    FlowSchema Ingress IngressClass Job MutatingAdmissionPolicy MutatingAdmissionPolicyBinding \
    MutatingWebhookConfiguration NetworkPolicy Pod PodDisruptionBudget PodTemplate PriorityClass \
    PriorityLevelConfiguration ReplicaSet ReplicationController ResourceSlice StatefulSet ValidatingAdmissionPolicy \
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration";

/// For an object that has its defaults.
pub fn apply(object: &mut Value) {
    let is_built_in = Schemas::is_built_in_group(group_and_version(object).0);
    let kind = text(&object["kind"]).to_owned();
    let name = object["metadata"]["generateName"].as_str().map(|start| format!("{start}xxxxx"));
    let counts = !is_built_in || WITH_GENERATION.split(' ').any(|known| known == kind);
    let assigned = json!({"name": name, "uid": STAND_IN_UID, "creationTimestamp": STAND_IN_TIME, "generation": counts.then_some(1)});
    fill(object, json!({"metadata": assigned}));
    if !is_built_in || !object["metadata"].is_object() {
        return;
    }
    if kind == "Pod" {
        object["status"] = json!({"phase": "Pending", "qosClass": qos_class(&object["spec"])});
        return merge_label_keys(object);
    }
    if kind != "Node" {
        remove(object, "status");
    }
    match kind.as_str() {
        "DaemonSet" => {
            *object = merged(object.take(), json!({"metadata": {"annotations": {TEMPLATE_GENERATION: "1"}}}));
        }
        "Job" if object["spec"]["manualSelector"] != true => {
            let uid = &object["metadata"]["uid"];
            let selector = json!({"matchLabels": {"batch.kubernetes.io/controller-uid": uid}});
            let labels = job_labels(text(&object["metadata"]["name"]), text(uid));
            // A Job that took its template's labels shares them with it.
            if object["metadata"]["labels"] == object["spec"]["template"]["metadata"]["labels"] {
                fill(object, json!({"metadata": {"labels": labels}}));
            }
            fill(
                object,
                json!({"spec": {"selector": selector, "template": {"metadata": {"labels": labels}}}}),
            );
        }
        "Namespace" => add(object, &["spec", "finalizers"], "kubernetes".into()),
        "PersistentVolume" => object["status"] = json!({"lastPhaseTransitionTime": STAND_IN_TIME}),
        "Service" => object.get_mut("spec").filter(|spec| spec.is_object()).into_iter().for_each(allocate),
        "Node" => drop(object.get_mut("spec").and_then(|spec| remove(spec, "configSource"))),
        "PersistentVolumeClaim" => object.get_mut("spec").into_iter().for_each(settle_data_source),
        "ServiceAccount" => {
            items_mut(object.get_mut("secrets")).for_each(|secret| *secret = json!({"name": secret["name"]}))
        }
        "APIService" if object["spec"]["service"].is_null() => {
            let available = json!({"type": "Available", "status": "True", "reason": "Local", "message": "Local APIServices are always available", "lastTransitionTime": STAND_IN_TIME});
            object["status"] = json!({"conditions": [available]});
        }
        _ => {}
    }
    defaults::apply(object);
    // A claim has no phase until it is read again.
    if kind == "PersistentVolumeClaim" {
        object["status"] = json!({});
    }
}

/// Each of the two fields follows from the other. The older takes only claims and snapshots.
fn settle_data_source(spec: &mut Value) {
    if spec["dataSourceRef"].is_null()
        && !matches!(text(&spec["dataSource"]["kind"]), "PersistentVolumeClaim" | "VolumeSnapshot")
    {
        remove(spec, "dataSource");
    }
    let source = Some(&spec["dataSourceRef"]).filter(|source| source["namespace"].is_null());
    fill(spec, json!({"dataSource": source, "dataSourceRef": spec["dataSource"]}));
}

fn allocate(spec: &mut Value) {
    if spec["type"] == "ExternalName" {
        return;
    }
    fill(spec, json!({"clusterIP": STAND_IN_ADDRESS}));
    let is_for_any_family = spec["clusterIP"] == "None" && spec["selector"].is_null();
    let policy = if is_for_any_family { "RequireDualStack" } else { "SingleStack" };
    fill(spec, json!({"ipFamilyPolicy": policy}));
    let has_both = is_for_any_family && spec["ipFamilyPolicy"] != "SingleStack";
    let families = if has_both { json!(["IPv4", "IPv6"]) } else { json!(["IPv4"]) };
    fill(spec, json!({"clusterIPs": [spec["clusterIP"]], "ipFamilies": families}));
    if spec["type"] == "NodePort" || spec["allocateLoadBalancerNodePorts"] == true {
        for (port, number) in items_mut(spec.get_mut("ports")).zip(FIRST_NODE_PORT..u16::MAX) {
            fill(port, json!({"nodePort": number}));
        }
    }
}

fn qos_class(spec: &Value) -> &'static str {
    const RESOURCES: [&str; 2] = ["cpu", "memory"];
    let amount = |holder: &Value, side: &str, resource: &str| {
        Quantity::deserialize(&holder["resources"][side][resource]).unwrap_or_default()
    };
    let has_any = |holder: &Value| {
        RESOURCES.iter().any(|resource| {
            ["requests", "limits"].iter().any(|side| amount(holder, side, resource).nanos() > 0)
        })
    };
    let is_exact = |holder: &Value| {
        RESOURCES.iter().all(|resource| {
            let limit = amount(holder, "limits", resource);
            limit.nanos() > 0 && limit == amount(holder, "requests", resource)
        })
    };
    let containers = items(&spec["initContainers"]).chain(items(&spec["containers"]));
    let holders: Vec<_> = if has_any(spec) { vec![spec] } else { containers.collect() };
    if !holders.iter().copied().any(has_any) {
        "BestEffort"
    } else if holders.into_iter().all(is_exact) {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

/// Narrows the selectors of a pod's affinity and spread by its own values of their `matchLabelKeys`.
fn merge_label_keys(pod: &mut Value) {
    let labels = pod["metadata"]["labels"].clone();
    let narrow = |rule: &mut Value| {
        for (field, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
            let keys: Vec<_> = items(&rule[field]).map(|key| text(key).to_owned()).collect();
            for key in keys {
                if rule["labelSelector"].is_object() && labels[&key].is_string() {
                    let requirement = json!({"key": key, "operator": operator, "values": [labels[&key]]});
                    add(rule, &["labelSelector", "matchExpressions"], requirement);
                }
            }
        }
    };
    for kind in ["podAffinity", "podAntiAffinity"] {
        let Some(terms) = pod.pointer_mut(&format!("/spec/affinity/{kind}")) else { continue };
        items_mut(terms.get_mut("requiredDuringSchedulingIgnoredDuringExecution")).for_each(narrow);
        let preferred = items_mut(terms.get_mut("preferredDuringSchedulingIgnoredDuringExecution"));
        preferred.filter_map(|weighted| weighted.get_mut("podAffinityTerm")).for_each(narrow);
    }
    items_mut(pod.pointer_mut("/spec/topologySpreadConstraints")).for_each(narrow);
}
