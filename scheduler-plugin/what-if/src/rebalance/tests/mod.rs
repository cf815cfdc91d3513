//! Plans for small clusters, and for seeded ones.

mod drift;
mod free;
mod seeded;

use podpath_objects::json::{drop_nulls, merged};
use podpath_objects::object::Kind;
use podpath_scheduler_core::model::{Object, ZONE_LABEL};
use serde_json::{Value, json};

use super::Facts;
use crate::ClusterCopy;
use crate::fixtures::{self, node, owned_by};

fn cluster(objects: &[Value]) -> (Facts, ClusterCopy) {
    let (mut facts, mut copy) = (Facts::default(), ClusterCopy::default());
    for object in objects {
        let kind =
            Object::kinds().chain([Kind::DEPLOYMENT]).find(|kind| object["kind"] == kind.name).unwrap();
        facts.note(kind, &object.to_string());
        if kind != Kind::DEPLOYMENT {
            copy.add(object).unwrap();
        }
    }
    assert_eq!(facts.unreadable, 0);
    (facts, copy)
}

/// Its zone is the first letter of its name.
fn zoned(name: &str, fields: Value) -> Value {
    node(name, merged(json!({"metadata": {"labels": {ZONE_LABEL: name[..1]}}}), fields))
}

fn controlled_by(kind: &str, name: &str) -> Value {
    let mut fields = owned_by(kind, name);
    fields["metadata"]["ownerReferences"][0]["apiVersion"] = "apps/v1".into();
    fields
}

/// A ready pod of the ReplicaSet that its name begins with, as `web-1` is of `web`.
fn replica(name: &str, cpu: &str, node: &str, fields: Value) -> Value {
    let app = name.split('-').next().unwrap();
    let usual = json!({
        "metadata": {"labels": {"app": app, "kubernetes.io/hostname": null}},
        "spec": {"schedulerName": "default-scheduler"},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    });
    let pod = fixtures::pod(name, cpu, node, controlled_by("ReplicaSet", app));
    let mut pod = merged(merged(pod, usual), fields);
    drop_nulls(&mut pod);
    pod
}

/// With its ReplicaSet, whose name is `app`.
fn deployment(app: &str, fields: Value) -> [Value; 2] {
    let name = format!("{app} deployment");
    let spec =
        json!({"replicas": 1, "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}}});
    let set = json!({
        "kind": "ReplicaSet",
        "metadata": {"namespace": "shop", "name": app, "uid": app},
        "spec": {"selector": {"matchLabels": {"app": app}}},
    });
    [
        merged(json!({"kind": "Deployment", "metadata": {"uid": name}, "spec": spec}), fields),
        merged(set, controlled_by("Deployment", &name)),
    ]
}

fn spread(app: &str, key: &str, when: &str) -> Value {
    json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when, "labelSelector": {"matchLabels": {"app": app}}})
}

fn apart(app: &str, key: &str) -> Value {
    let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}});
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}
