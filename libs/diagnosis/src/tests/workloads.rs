use super::*;
use crate::Cause;

fn workload(kind: &str, name: &str, replicas: usize, fields: Value) -> Value {
    let spec = json!({"replicas": replicas, "template": {"metadata": {"labels": {"app": "web"}}}});
    merged(object(kind, name, json!({"spec": spec})), fields)
}

fn set(name: &str, revision: &str, replicas: usize) -> Value {
    let annotations = json!({"deployment.kubernetes.io/revision": revision});
    owned_by("web", workload("ReplicaSet", name, replicas, json!({"metadata": {"annotations": annotations}})))
}

fn lacking_a_secret(name: &str) -> Value {
    waiting(name, "CreateContainerConfigError", "secret \"db\" not found")
}

fn crashing(name: &str) -> Value {
    with_container(name, json!({"state": {"terminated": {"exitCode": 1}}}))
}

fn evicted(name: &str, age: i64) -> Value {
    let status =
        json!({"phase": "Failed", "reason": "Evicted", "conditions": [condition("Ready", "False", age)]});
    owned_by("new", pod(name, json!({"status": status})))
}

#[test]
fn deployments() {
    let web = |fields| workload("Deployment", "web", 1, fields);
    let plain = web(json!({}));
    let new = set("new", "2", 1);
    let ready = owned_by("new", ready_pod("p"));
    let old_pod = owned_by("old", ready_pod("q"));
    let refused = |message: &str| {
        let failure = merged(condition("ReplicaFailure", "True", 5), json!({"message": message}));
        merged(new.clone(), json!({"status": {"conditions": [failure]}}))
    };
    let no_account =
        refused("error looking up service account shop/robot: serviceaccount \"robot\" not found");
    let edited = |age| web(json!({"metadata": {"generation": 2, "managedFields": [{"time": ago(age)}]}}));
    let paused = |updated: usize| {
        web(json!({"spec": {"paused": true}, "status": {"replicas": 1, "updatedReplicas": updated}}))
    };
    let leaving = json!({"metadata": {"deletionTimestamp": ago(-500), "deletionGracePeriodSeconds": 600}});
    let leaving = merged(old_pod.clone(), leaving);
    let recreate = web(json!({"spec": {"strategy": {"type": "Recreate"}}}));
    let held = event("web", "RolloutHeld", "Keeping pods of replica set old", 5);
    #[rustfmt::skip]
    check([
        ("all is well", vec![plain.clone(), new.clone(), ready.clone()], "healthy", "1 of 1 pod ready"),
        ("just edited", vec![edited(2), new.clone(), ready.clone()], "starting", "yet to see"),
        ("never seen", vec![edited(20), new.clone(), ready.clone()], "no-controller", "generation 2"),
        ("paused at rest", vec![paused(1), new.clone(), ready.clone()], "healthy", ""),
        ("paused with a change", vec![paused(0), new.clone(), ready.clone()], "paused", "resume"),
        ("held", vec![plain.clone(), new.clone(), ready.clone(), set("old", "1", 0), old_pod.clone(), held.clone()], "rollout-held", "Keeping"),
        ("held no longer", vec![plain.clone(), new.clone(), ready.clone(), set("old", "1", 0), held], "healthy", ""),
        ("a long drain holds up nothing", vec![plain.clone(), new.clone(), ready.clone(), set("old", "1", 0), leaving.clone()], "healthy", ""),
        ("except with Recreate", vec![recreate, set("old", "1", 0), leaving], "grace-period", "8 min left"),
        ("an account is missing", vec![plain.clone(), no_account.clone()], "missing-service-account", "shop/robot"),
        ("it has come", vec![plain.clone(), no_account, object("ServiceAccount", "robot", json!({}))], "starting", "exists now"),
        ("a refusal of another sort", vec![plain.clone(), refused("the moon is full")], "cannot-create", "moon"),
        ("pods are missing", vec![plain.clone(), new.clone()], "unknown", "0 of 1"),
        ("an eviction is made good", vec![plain.clone(), new.clone(), ready.clone(), evicted("e", 5)], "healthy", "1 failed pod left over"),
        ("evictions go on", vec![plain.clone(), new.clone(), ready, evicted("e", 5), evicted("f", 90)], "evicted", ""),
        ("a way back", vec![plain, new, owned_by("new", crashing("p")), set("old", "1", 1), old_pod], "crash-loop", "\"--to-revision\",\"1\""),
    ]);
}

#[test]
fn stateful_sets_and_jobs() {
    let db = workload("StatefulSet", "db", 3, json!({}));
    let starting =
        merged(owned_by("db", pod("db-0", json!({}))), json!({"metadata": {"creationTimestamp": ago(5)}}));
    let quota = event("db", "FailedCreate", "exceeded quota: pods, requested: pods=1", 9);
    let job = |name: &str, end: &str, age| {
        let end = merged(condition(end, "True", age), json!({"reason": "BackoffLimitExceeded"}));
        let fields = json!({"metadata": {"creationTimestamp": ago(age)}, "status": {"conditions": [end]}});
        owned_by("nightly", object("Job", name, fields))
    };
    let nightly = object("CronJob", "nightly", json!({}));
    #[rustfmt::skip]
    check([
        ("a predecessor is broken", vec![db.clone(), owned_by("db", lacking_a_secret("db-0"))], "missing-secret", "2 more pods only once db-0"),
        ("or is starting", vec![db.clone(), starting.clone()], "starting", "db-0"),
        ("a create is refused", vec![db.clone(), quota.clone()], "quota", "shop/pods"),
        ("no longer", vec![db, starting, quota, event("db", "SuccessfulCreate", "", 5)], "starting", ""),
        ("the last Job failed", vec![nightly.clone(), job("a", "Complete", 200), job("b", "Failed", 100)], "job-failed", "pods are gone"),
        ("an earlier one did", vec![nightly, job("a", "Failed", 200), job("b", "Complete", 100)], "healthy", "job/b"),
    ]);
}

#[test]
fn services() {
    let service = |name| object("Service", "s", json!({"spec": {"selector": {"app": name}}}));
    let labelled = |pod| merged(pod, json!({"metadata": {"labels": {"app": "web"}}}));
    let slice = json!({"metadata": {"labels": {"kubernetes.io/service-name": "s"}}, "endpoints": [{}], "ports": null});
    #[rustfmt::skip]
    check([
        ("it has endpoints", vec![service("web"), object("EndpointSlice", "e", slice)], "healthy", ""),
        ("it has no selector", vec![object("Service", "s", json!({}))], "no-endpoints?", "Nothing was found"),
        ("a mistyped selector", vec![service("wbe"), labelled(ready_pod("p"))], "no-endpoints", "nearest is p, with app=web"),
        ("no slice is written", vec![service("web"), labelled(ready_pod("p"))], "no-endpoints", "kube-controller-manager"),
        ("its pod is broken", vec![service("web"), labelled(crashing("p"))], "crash-loop", "\"pods\":1,"),
        ("it is scaled to zero", vec![service("web"), workload("Deployment", "web", 0, json!({}))], "scaled-to-zero?", ""),
    ]);
}

#[test]
fn what_podpath_leaves_idle_on_purpose_is_no_fault() {
    let probe = |kind| workload(kind, "podpath-stock-probe", 0, json!({"metadata": {"generation": 2}}));
    let service = object("Service", "podpath-stock-probe", json!({"spec": {"selector": {"a": "b"}}}));
    let labels = json!({"podpath.dev/pull-ahead-for": "web"});
    let puller =
        merged(crashing("p"), json!({"metadata": {"labels": labels}, "status": {"phase": "Failed"}}));
    check([
        ("the Deployment's probe", vec![probe("Deployment")], "healthy", "a probe"),
        ("the ReplicaSet's", vec![probe("ReplicaSet")], "healthy", "a probe"),
        ("the EndpointSlices'", vec![service], "healthy", "a probe"),
        ("a pod that has pulled ahead", vec![puller], "healthy", "pull images"),
    ]);
}

#[test]
fn forty_pods_that_lack_one_secret_are_one_finding_and_come_first() {
    let mut objects =
        vec![owned_by("a", crashing("a-1")), owned_by("a", crashing("a-2")), owned_by("b", crashing("b-1"))];
    for owner in ["x", "y"] {
        objects.push(workload("ReplicaSet", owner, 20, json!({})));
        objects.extend((0..20).map(|number| owned_by(owner, lacking_a_secret(&format!("{owner}-{number}")))));
    }
    let findings = diagnose(&objects).findings;
    let found: Vec<_> = findings.iter().map(|it| (it.cause, it.pods, it.affects.len())).collect();
    assert_eq!(found, [(Cause::MissingSecret, 40, 2), (Cause::CrashLoop, 2, 2), (Cause::CrashLoop, 1, 1)]);
}
