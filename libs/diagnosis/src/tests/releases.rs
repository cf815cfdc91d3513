use super::*;

fn crashed(name: &str, node: &str, restarts: i32) -> Value {
    let status = json!({"restartCount": restarts, "state": {"terminated": {"exitCode": 1}}});
    merged(with_container(name, status), json!({"spec": {"nodeName": node}}))
}

/// The pod `new` fails as `message` says, and kubelet has tried for so many seconds.
fn tried(reason: &str, message: &str, seconds: i64) -> Vec<Value> {
    let failure = merged(event("new", "Failed", message, 100), json!({"firstTimestamp": ago(100 + seconds)}));
    vec![waiting("new", reason, message), failure, event("new", "Failed", "Error: ImagePullBackOff", 1)]
}

fn refused(message: &str, age: i64) -> Vec<Value> {
    let failure = merged(condition("ReplicaFailure", "True", age), json!({"message": message}));
    vec![object("ReplicaSet", "set", json!({"spec": {"replicas": 1}, "status": {"conditions": [failure]}}))]
}

#[test]
fn only_a_fault_that_will_not_pass_and_is_the_releases_own_counts() {
    let no_secret = |seconds| tried("CreateContainerConfigError", "secret \"db\" not found", seconds);
    let no_image = |seconds| tried("ErrImagePull", "app:1: not found", seconds);
    let and = |mut objects: Vec<Value>, more: Value| {
        objects.push(more);
        objects
    };
    let well = |name: &str, node: &str| merged(ready_pod(name), json!({"spec": {"nodeName": node}}));
    let other_nodes = ["b", "c"].map(|name| object("Node", name, json!({})));
    let reader = running("old", json!({"envFrom": [{"secretRef": {"name": "db"}}]}));
    let full = object("Node", "a", json!({"status": {"conditions": [condition("DiskPressure", "True", 9)]}}));
    let unplaced = json!({"spec": {"nodeName": ""}, "status": {"conditions": [condition("PodScheduled", "False", 900)]}});
    let unready = with_container("new", json!({"state": {"running": {"startedAt": ago(900)}}}));
    let slow = merged(unready, json!({"spec": {"containers": [{"name": "main", "readinessProbe": {}}]}}));
    let of_a_job = merged(crashed("new", "a", 5), json!({"spec": {"restartPolicy": "OnFailure"}}));
    #[rustfmt::skip]
    let cases = [
        ("no image's name", vec![waiting("new", "InvalidImageName", "")], "invalid-image"),
        ("one pull", no_image(0), ""),
        ("two", no_image(12), "image-not-found"),
        ("of the old pods' image", and(no_image(12), well("old", "a")), ""),
        ("a registry that does not answer", tried("ErrImagePull", "i/o timeout", 500), ""),
        ("a Secret may be late", no_secret(15), ""),
        ("but not later", no_secret(25), "missing-secret"),
        ("the old pods need it too", and(no_secret(25), reader), ""),
        ("two runs", vec![crashed("new", "a", 1)], ""),
        ("three", vec![crashed("new", "a", 2), well("old", "a")], "crash-loop"),
        ("the old pods crash too", vec![crashed("new", "a", 2), crashed("old", "a", 1)], ""),
        ("one of many does", vec![crashed("new", "a", 2), crashed("old", "a", 1), well("old2", "a"), well("old3", "a")], "crash-loop"),
        ("it works on another node", vec![crashed("new", "a", 2), crashed("new2", "a", 2), well("new3", "b")], ""),
        ("but on few", vec![crashed("new", "a", 2), crashed("new2", "c", 2), well("new3", "b")], "crash-loop"),
        ("its node is at fault", vec![crashed("new", "a", 2), full], ""),
        ("no node", vec![pod("new", unplaced)], ""),
        ("a slow start", vec![slow], ""),
        ("a Job's retries", vec![of_a_job], ""),
        ("just denied", refused("violates PodSecurity", 2), ""),
        ("and again", refused("violates PodSecurity", 10), "denied"),
        ("quota may come free", refused("exceeded quota: a, b", 500), ""),
    ];
    for (rule, objects, expected) in cases {
        let new = ["new", "new2", "new3"].map(Into::into).into();
        let objects = [&other_nodes[..], &objects].concat();
        let fault = consult(&objects, |snapshot| snapshot.lasting_fault("set".into(), &new));
        assert_eq!(fault.map(|finding| finding.cause.name()).unwrap_or_default(), expected, "{rule}");
    }
}
