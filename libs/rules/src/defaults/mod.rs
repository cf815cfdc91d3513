//! The apiserver's common defaults, which it applies before any webhook sees an object.

mod quantities;

use podpath_objects::json::{group_and_version, items_mut, set_default, text};
use serde_json::{Value, json};

use self::quantities::canonicalise;
use crate::workload::{CONTAINER_LISTS, pod_pointer};

/// Gives an object of a built-in kind the fields that its manifest leaves out.
pub fn apply(object: &mut Value) {
    let group = group_and_version(object).0.to_owned();
    let kind = text(&object["kind"]).to_owned();
    if let Some(spec) =
        pod_pointer((&group, &kind)).and_then(|pod| object.pointer_mut(&format!("{pod}/spec")))
    {
        pod_spec(spec, kind == "Pod");
    }
    let rolling = |field: &str, settings: Value| match object["spec"][field]["type"].as_str() {
        None | Some("RollingUpdate") => json!({"type": "RollingUpdate", "rollingUpdate": settings}),
        Some(_) => json!({}),
    };
    let defaults = match (group.as_str(), kind.as_str()) {
        ("apps", "Deployment") => json!({"spec": {
            "replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600,
            "strategy": rolling("strategy", json!({"maxSurge": "25%", "maxUnavailable": "25%"})),
        }}),
        ("apps", "StatefulSet") => json!({"spec": {
            "replicas": 1, "revisionHistoryLimit": 10, "podManagementPolicy": "OrderedReady",
            "updateStrategy": rolling("updateStrategy", json!({"partition": 0})),
        }}),
        ("apps", "DaemonSet") => json!({"spec": {
            "revisionHistoryLimit": 10,
            "updateStrategy": rolling("updateStrategy", json!({"maxSurge": 0, "maxUnavailable": 1})),
        }}),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => json!({"spec": {"replicas": 1}}),
        ("batch", "Job") => json!({"spec": {
            "completions": object["spec"]["parallelism"].is_null().then_some(1),
            "parallelism": 1, "backoffLimit": 6, "completionMode": "NonIndexed", "suspend": false,
        }}),
        ("batch", "CronJob") => json!({"spec": {
            "concurrencyPolicy": "Allow", "suspend": false, "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1,
        }}),
        ("", "Service") => {
            for port in items_mut(object.pointer_mut("/spec/ports")) {
                fill(port, json!({"protocol": "TCP", "targetPort": port["port"]}));
            }
            json!({"spec": {"type": "ClusterIP", "sessionAffinity": "None"}})
        }
        ("", "PersistentVolumeClaim") => {
            object.get_mut("spec").into_iter().for_each(canonicalise);
            json!({"spec": {"volumeMode": "Filesystem"}})
        }
        ("", "Secret") => json!({"type": "Opaque"}),
        ("", "Namespace") => {
            json!({"metadata": {"labels": {"kubernetes.io/metadata.name": object["metadata"]["name"]}}})
        }
        _ => return,
    };
    fill(object, defaults);
}

/// Gives `object` whatever it lacks of `defaults`.
fn fill(object: &mut Value, defaults: Value) {
    let Value::Object(defaults) = defaults else { return };
    for (field, default) in defaults.into_iter().filter(|(_, default)| !default.is_null()) {
        match default {
            Value::Object(_) => {
                set_default(object, &[&field], json!({}));
                if let Some(inner) = object.get_mut(&field) {
                    fill(inner, default);
                }
            }
            _ => _ = set_default(object, &[&field], default),
        }
    }
}

/// The apiserver leaves these fields out when they are false, zero or empty, so `has()` is false for them.
fn drop_zeroes(object: &mut Value, fields: &str) {
    let Some(object) = object.as_object_mut() else { return };
    let zeroes = [json!(false), json!(0), json!(""), json!([]), json!({})];
    object.retain(|field, value| !(zeroes.contains(value) && fields.split(' ').any(|known| known == field)));
}

fn pod_spec(spec: &mut Value, is_pod: bool) {
    drop_zeroes(
        spec,
        "hostNetwork hostPID hostIPC nodeName nodeSelector serviceAccountName priorityClassName volumes tolerations imagePullSecrets initContainers",
    );
    let defaults = json!({
        "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
        "securityContext": {}, "terminationGracePeriodSeconds": 30, "serviceAccountName": spec["serviceAccount"],
    });
    fill(spec, defaults);
    if is_pod {
        fill(spec, json!({"enableServiceLinks": true, "serviceAccountName": "default"}));
        tolerate_lost_nodes(spec);
    }
    fill(spec, json!({"serviceAccount": spec["serviceAccountName"]}));
    let on_host_network = is_pod && spec["hostNetwork"] == true;
    for list in CONTAINER_LISTS {
        items_mut(spec.get_mut(list)).for_each(|one| container(one, is_pod, on_host_network));
    }
    for volume in items_mut(spec.get_mut("volumes")) {
        if volume.as_object().is_some_and(|fields| fields.len() == 1) {
            fill(volume, json!({"emptyDir": {}}));
        }
        for source in ["configMap", "secret", "projected", "downwardAPI"] {
            volume.get_mut(source).into_iter().for_each(|source| fill(source, json!({"defaultMode": 0o644})));
        }
        volume.get_mut("hostPath").into_iter().for_each(|source| fill(source, json!({"type": ""})));
    }
}

/// Not a default, but the work of an admission plugin that every cluster has. Patches rely on the list.
fn tolerate_lost_nodes(spec: &mut Value) {
    set_default(spec, &["tolerations"], json!([]));
    let Some(tolerations) = spec.get_mut("tolerations").and_then(Value::as_array_mut) else { return };
    for key in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        let covers = |one: &Value| {
            ["", key].contains(&text(&one["key"])) && ["", "NoExecute"].contains(&text(&one["effect"]))
        };
        if !tolerations.iter().any(covers) {
            tolerations.push(
                json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}),
            );
        }
    }
}

fn container(container: &mut Value, in_pod: bool, on_host_network: bool) {
    drop_zeroes(container, "args command env envFrom ports volumeMounts stdin tty imagePullPolicy");
    let (name, digest) = text(&container["image"]).split_once('@').unwrap_or((text(&container["image"]), ""));
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    let floats = tag.map_or(digest.is_empty(), |tag| tag == "latest");
    let defaults = json!({
        "imagePullPolicy": if floats { "Always" } else { "IfNotPresent" }, "resources": {},
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
    });
    fill(container, defaults);
    canonicalise(container);
    container
        .get_mut("resources")
        .into_iter()
        .for_each(|resources| drop_zeroes(resources, "limits requests"));
    if in_pod {
        fill(container, json!({"resources": {"requests": container["resources"]["limits"]}}));
    }
    for port in items_mut(container.get_mut("ports")) {
        drop_zeroes(port, "hostPort");
        fill(port, json!({"protocol": "TCP", "hostPort": on_host_network.then_some(&port["containerPort"])}));
    }
    items_mut(container.get_mut("volumeMounts")).for_each(|mount| drop_zeroes(mount, "readOnly subPath"));
    items_mut(container.get_mut("env")).for_each(|variable| drop_zeroes(variable, "value"));
    for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let Some(probe) = container.get_mut(probe) else { continue };
        fill(
            probe,
            json!({"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}),
        );
        probe
            .get_mut("httpGet")
            .into_iter()
            .for_each(|get| fill(get, json!({"path": "/", "scheme": "HTTP"})));
    }
}
