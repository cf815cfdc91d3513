use podpath_objects::names::{MOVE_LEASE, MOVING_ANNOTATION};
use podpath_objects::uid::Uid;

use super::*;

fn labelled(pod: Value) -> Value {
    merged(pod, json!({"metadata": {"labels": {"app": "web"}}}))
}

fn moving(age: i64) -> Value {
    let uid = Uid::from_u128(1);
    let record = json!({
        "podUid": uid, "deployment": "web", "replicaSet": "set", "replicaSetUid": "set", "hash": "a",
        "since": ago(age), "readyBefore": 1,
    });
    let metadata = json!({"uid": uid, "annotations": {MOVING_ANNOTATION: record.to_string()}});
    owned_by("web", labelled(merged(ready_pod("old"), json!({"metadata": metadata}))))
}

fn deployment(surge: u32, more: &[Value]) -> Vec<Value> {
    let spec = json!({"replicas": 1, "strategy": {"rollingUpdate": {"maxSurge": surge}}});
    let set = owned_by("web", object("ReplicaSet", "set", json!({"spec": {"replicas": 1}})));
    [&[object("Deployment", "web", json!({"spec": spec})), set], more].concat()
}

#[test]
fn a_move_is_told_of_and_is_a_fault_only_if_it_does_not_end() {
    let ready = owned_by("set", labelled(ready_pod("new")));
    let broken = owned_by("set", waiting("new", "CreateContainerConfigError", "secret \"db\" not found"));
    let is_moving = "old is moving off a";
    check([
        ("under way", deployment(1, &[moving(5), ready.clone()]), "starting", is_moving),
        ("its replacement fails", deployment(1, &[moving(5), broken]), "missing-secret", is_moving),
        ("nothing ends it", deployment(1, &[moving(500), ready]), "move-unfinished", "doctor"),
    ]);
}

#[test]
fn a_budget_blocks_no_drain_of_a_pod_that_would_move() {
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}});
    let status =
        json!({"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
    let scene = [
        owned_by("set", labelled(ready_pod("p"))),
        object("Node", "a", json!({"spec": {"unschedulable": true}})),
        object("PodDisruptionBudget", "budget", json!({"spec": spec, "status": status})),
        object("ValidatingWebhookConfiguration", MOVE_LEASE, json!({"webhooks": [{}]})),
    ];
    let is_blocked =
        |objects: Vec<Value>| diagnose(&objects).findings.iter().any(|it| it.cause.name() == "drain-blocked");
    assert!(!is_blocked(deployment(1, &scene)));
    assert!(is_blocked(deployment(0, &scene)), "it may not surge");
    assert!(is_blocked(deployment(1, &scene[..3])), "moves are off");
}
