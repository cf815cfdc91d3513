//! The defaults and conversions of all other kinds that depend on other fields.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use podpath_objects::json::{items, merged, text};
use serde_json::{Value, json};

use super::{fill, remove};
use crate::creation::STAND_IN_TIME;

pub(super) fn defaults(type_name: &str, object: &mut Value) {
    match type_name {
        "resource.v1.DeviceTaint" => fill(object, json!({"timeAdded": STAND_IN_TIME})),
        "core.v1.Secret" => {
            let Some(Value::Object(plain)) = remove(object, "stringData") else { return };
            let data = plain.into_iter().map(|(key, value)| (key, STANDARD.encode(text(&value))));
            object["data"] = merged(object["data"].take(), data.collect());
        }
        "core.v1.Namespace" if object["metadata"]["name"].is_string() => {
            let labels = json!({"kubernetes.io/metadata.name": object["metadata"]["name"]});
            *object = merged(object.take(), json!({"metadata": {"labels": labels}}));
        }
        "core.v1.Service" => {
            fill(object, json!({"spec": {"type": "ClusterIP", "sessionAffinity": "None"}}));
            object.get_mut("spec").into_iter().for_each(service);
        }
        "core.v1.ServicePort" => {
            if object["targetPort"] == 0 || object["targetPort"] == "" {
                remove(object, "targetPort");
            }
            fill(object, json!({"targetPort": object["port"]}));
        }
        "core.v1.PersistentVolume" => {
            fill(
                object,
                json!({"spec": {"persistentVolumeReclaimPolicy": "Retain", "volumeMode": "Filesystem"}}),
            );
        }
        "core.v1.NodeSpec" => {
            let first =
                [&object["podCIDR"], &object["podCIDRs"][0]].into_iter().find(|it| it.is_string()).cloned();
            let Some(first) = first else { return };
            if object["podCIDRs"][0] != first {
                object["podCIDRs"] = json!([first]);
            }
            fill(object, json!({"podCIDR": Some(first).filter(|first| first != "")}));
        }
        "core.v1.NodeStatus" if object["allocatable"].is_null() => {
            fill(object, json!({"allocatable": object["capacity"]}));
        }
        "core.v1.LimitRangeItem" if object["type"] == "Container" => {
            for (field, from) in
                [("default", "max"), ("defaultRequest", "default"), ("defaultRequest", "min")]
            {
                fill(object, json!({field: object[from]}));
            }
        }
        "networking.v1.NetworkPolicySpec" => {
            let types =
                if object["egress"].is_null() { json!(["Ingress"]) } else { json!(["Ingress", "Egress"]) };
            fill(object, json!({"policyTypes": types}));
        }
        "rbac.v1.Subject" if object["kind"] == "User" || object["kind"] == "Group" => {
            fill(object, json!({"apiGroup": "rbac.authorization.k8s.io"}));
        }
        "resource.v1.ExactDeviceRequest" | "resource.v1.DeviceSubRequest" => {
            fill(object, json!({"allocationMode": "ExactCount"}));
            fill(object, json!({"count": (object["allocationMode"] == "ExactCount").then_some(1)}));
        }
        "apiextensions.v1.CustomResourceConversion"
            if ["clientConfig", "conversionReviewVersions"]
                .iter()
                .all(|field| object["webhook"][field].is_null()) =>
        {
            remove(object, "webhook");
        }
        "apiextensions.v1.CustomResourceDefinition" => custom_resource_definition(object),
        _ => {}
    }
}

fn service(spec: &mut Value) {
    match text(&spec["sessionAffinity"]) {
        "None" => drop(remove(spec, "sessionAffinityConfig")),
        "ClientIP" => fill(spec, json!({"sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 10_800}}})),
        _ => {}
    }
    let kind = text(&spec["type"]);
    let is_external =
        matches!(kind, "NodePort" | "LoadBalancer") || kind == "ClusterIP" && spec["externalIPs"].is_array();
    let defaults = json!({
        "externalTrafficPolicy": is_external.then_some("Cluster"),
        "internalTrafficPolicy": matches!(kind, "ClusterIP" | "NodePort" | "LoadBalancer").then_some("Cluster"),
        "allocateLoadBalancerNodePorts": (kind == "LoadBalancer").then_some(true),
    });
    fill(spec, defaults);
}

fn custom_resource_definition(definition: &mut Value) {
    if let Some(kind) = definition["spec"]["names"]["kind"].as_str() {
        let names = json!({"singular": kind.to_lowercase(), "listKind": format!("{kind}List")});
        fill(definition, json!({"spec": {"names": names}}));
    }
    let stored = items(&definition["spec"]["versions"]).find(|version| version["storage"] == true);
    if let Some(name) = stored.map(|version| text(&version["name"]).to_owned()) {
        fill(definition, json!({"status": {"storedVersions": [name]}}));
    }
}
