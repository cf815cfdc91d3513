use podpath_rules::queue::{ROOM_IS_HELD, TO_END_THAT, WAITS_ITS_TURN};

use super::*;

fn made(age: i64, pod: Value) -> Value {
    merged(pod, json!({"metadata": {"creationTimestamp": ago(age)}}))
}

fn pending(message: &str, spec: Value) -> Value {
    let refused = merged(condition("PodScheduled", "False", 5), json!({"message": message}));
    let pod = pod("p", json!({"spec": {"nodeName": ""}, "status": {"conditions": [refused]}}));
    merged(pod, json!({"spec": spec}))
}

#[test]
fn before_a_node() {
    let unseen = pod("p", json!({"spec": {"nodeName": "", "schedulerName": "other"}}));
    let nominated = merged(pending("full", json!({})), json!({"status": {"nominatedNodeName": "a"}}));
    let mounts = json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]});
    let unbound = pending("pod has unbound immediate PersistentVolumeClaims", mounts.clone());
    let volumeless = pending("1 node(s) didn't find available persistent volumes to bind", mounts.clone());
    let claim = object(
        "PersistentVolumeClaim",
        "data",
        json!({"spec": {"storageClassName": "ssd", "resources": {"requests": {"storage": "9Gi"}}}}),
    );
    let cloud = object("StorageClass", "ssd", json!({"provisioner": "disks"}));
    let local = merged(
        cloud.clone(),
        json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}),
    );
    let volume = |size| {
        let spec = json!({"storageClassName": "ssd", "capacity": {"storage": size}});
        object("PersistentVolume", "disk", json!({"spec": spec, "status": {"phase": "Available"}}))
    };
    let lost = merged(claim.clone(), json!({"status": {"phase": "Lost"}}));
    #[rustfmt::skip]
    check([
        ("a scheduler gets a moment", vec![made(3, unseen.clone())], "starting", "queued"),
        ("and no more", vec![unseen], "no-scheduler", "other"),
        ("preemption is no fault", vec![nominated], "starting", "room is being made"),
        ("a claim is missing", vec![unbound.clone()], "missing-claim", "shop/data"),
        ("an unread claim is not missing", vec![pending("full", mounts), forbidden("PersistentVolumeClaim")], "unschedulable", "full"),
        ("a lost claim", vec![unbound.clone(), lost], "claim-unusable", "lost its volume"),
        ("a class is missing", vec![unbound.clone(), claim.clone()], "missing-storage-class", "9Gi"),
        ("unread classes are not missing", vec![unbound.clone(), claim.clone(), forbidden("StorageClass")], "no-volume", "ssd"),
        ("volumes need no class object", vec![unbound.clone(), claim.clone(), volume("5Gi")], "no-volume", "disk, with 5Gi"),
        ("a provisioner gets time", vec![made(30, unbound.clone()), made(30, claim.clone()), cloud.clone()], "starting", "being bound"),
        ("unless it fails", vec![made(30, unbound), claim.clone(), cloud, event("data", "ProvisioningFailed", "no money", 1)], "provisioning-failing", "no money"),
        ("a volume is too small", vec![volumeless.clone(), claim.clone(), local.clone(), volume("5Gi")], "no-volume", "5Gi"),
        ("or is elsewhere", vec![volumeless, claim, local, volume("10Gi")], "unschedulable", "to bind"),
    ]);
}

#[test]
fn before_its_containers() {
    let creating = waiting("p", "ContainerCreating", "");
    let young = made(20, creating.clone());
    let no_secret =
        event("p", "FailedMount", "MountVolume.SetUp failed for volume \"v\" : secret \"db\" not found", 9);
    let timeout = event("p", "FailedMount", "Unable to attach or mount volumes: timed out", 1);
    let no_network = |age| event("p", "FailedCreatePodSandBox", "failed to setup network for sandbox", age);
    let pulling = event("p", "Pulling", "Pulling image \"app:1\"", 200);
    let pull = |said| waiting("p", "ErrImagePull", said);
    let lost = object("Node", "a", json!({"status": {"conditions": [condition("Ready", "Unknown", 300)]}}));
    let unreadable = merged(creating.clone(), json!({"status": {"startTime": "9999-12-31T23:59:59Z"}}));
    #[rustfmt::skip]
    check([
        ("no sign, and young", vec![young.clone()], "starting", "kubelet on a"),
        ("no sign, and old", vec![creating.clone()], "unknown", "60 min"),
        ("unread Events give no cause", vec![creating.clone(), no_secret.clone(), forbidden("Event")], "unknown", ""),
        ("the Secret, not the timeout", vec![creating.clone(), no_secret.clone(), timeout], "missing-secret", "shop/db"),
        ("kubelet's word is enough", vec![creating.clone(), no_secret.clone(), forbidden("Secret")], "missing-secret", ""),
        ("the Secret has come", vec![creating.clone(), no_secret, object("Secret", "db", json!({}))], "starting", "exists now"),
        ("one failed sandbox", vec![young.clone(), no_network(15)], "starting", "tries again"),
        ("two", vec![young, no_network(15), no_network(2)], "sandbox-failing", "network"),
        ("a long pull", vec![creating.clone(), no_network(300), pulling], "starting", "pulling for 3 min"),
        ("no such tag", vec![pull("app:1: not found")], "image-not-found", "app:1"),
        ("no login", vec![pull("pull access denied, repository does not exist")], "pull-denied", ""),
        ("another platform", vec![pull("no match for platform in manifest: not found")], "pull-failing", ""),
        ("no registry", vec![pull("dial tcp: lookup r: no such host")], "pull-failing", "no such host"),
        ("a key", vec![waiting("p", "CreateContainerConfigError", "couldn't find key k in Secret shop/db")], "missing-key", "Secret shop/db has no key k"),
        ("a lost node comes first", vec![pull("not found"), lost], "node-lost", "5 min"),
        ("a pod that cannot be read", vec![unreadable], "unknown", "cannot be read"),
    ]);
}

#[test]
fn while_its_containers_run() {
    let run = |code: i32, reason: &str, start| json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": ago(start), "finishedAt": ago(20)}});
    let up = |age, restarts: i32, last: Value| {
        let status = json!({"ready": true, "restartCount": restarts, "state": {"running": {"startedAt": ago(age)}}, "lastState": last});
        merged(
            with_container("p", status),
            json!({"status": {"conditions": [condition("Ready", "True", age)]}}),
        )
    };
    let probed = |probes: Value, pod: Value| {
        merged(pod, json!({"spec": {"containers": [merged(json!({"name": "main"}), probes)]}}))
    };
    let probe = json!({"tcpSocket": {"port": 80}});
    let running = |age| with_container("p", json!({"state": {"running": {"startedAt": ago(age)}}}));
    let unready = |age| probed(json!({"readinessProbe": probe}), running(age));
    let lapsed =
        merged(unready(40), json!({"status": {"conditions": [condition("ContainersReady", "False", 5)]}}));
    let refused = event("p", "Unhealthy", "Readiness probe failed: refused", 1);
    let ended = |code| {
        probed(json!({"livenessProbe": probe}), with_container("p", json!({"state": run(code, "Error", 30)})))
    };
    let old_kill = event("p", "Killing", "Container main failed liveness probe, will be restarted", 900);
    let init = |state: Value| {
        let status = json!({"initContainerStatuses": [{"name": "init", "state": state}]});
        made(30, pod("p", json!({"spec": {"initContainers": [{"name": "init"}]}, "status": status})))
    };
    #[rustfmt::skip]
    check([
        ("ready between two crashes", vec![up(5, 4, run(1, "Error", 25))], "crash-loop", "\"previous\":true"),
        ("one crash is no loop", vec![up(5, 1, run(1, "Error", 25))], "healthy", ""),
        ("nor is a node's restart", vec![up(5, 4, run(255, "Unknown", 90_000))], "healthy", "4 restarts"),
        ("one that has outlasted them may be over it", vec![up(300, 4, run(1, "Error", 25))], "crash-loop?", "runs again"),
        ("memory, with no limit", vec![with_container("p", json!({"state": run(137, "OOMKilled", 30)}))], "out-of-memory", "no memory limit"),
        ("SIGKILL alone is not memory", vec![ended(137)], "crash-loop", "137"),
        ("a kill whose Event was dropped", vec![ended(137), old_kill.clone()], "killed-by-probe", "port 80"),
        ("a crash after an old kill", vec![ended(1), old_kill], "crash-loop", ""),
        ("a probe may fail at first", vec![unready(40), refused.clone()], "starting", "refused"),
        ("but not once it has passed", vec![lapsed, refused.clone()], "probe-failing", "ready until 5 s ago"),
        ("nor for long", vec![unready(100), refused], "probe-failing", "refused"),
        ("a startup probe has its own time", vec![probed(json!({"startupProbe": probe}), running(900))], "starting", "startup"),
        ("an init container gets time", vec![init(json!({"running": {"startedAt": ago(20)}}))], "starting", "init"),
        ("and no more", vec![init(json!({"running": {"startedAt": ago(200)}}))], "init-hung", "3 min"),
        ("it may end", vec![init(run(0, "Completed", 25))], "starting", ""),
    ]);
}

#[test]
fn at_its_end() {
    let deleted = |age: i64, grace: i64, finalizers: &[&str]| {
        let metadata = json!({"deletionTimestamp": ago(age - grace), "deletionGracePeriodSeconds": grace, "finalizers": finalizers});
        merged(ready_pod("p"), json!({"metadata": metadata}))
    };
    let failed = |reason: &str, message: &str| {
        pod("p", json!({"status": {"phase": "Failed", "reason": reason, "message": message}}))
    };
    #[rustfmt::skip]
    check([
        ("an ordinary deletion", vec![deleted(10, 30, &[])], "ending", "20 s"),
        ("a long one", vec![deleted(100, 400, &["a/b"])], "grace-period", "5 min left"),
        ("a finalizer gets time", vec![deleted(10, 0, &["a/b"])], "ending", "a/b"),
        ("and no more", vec![deleted(100, 0, &["a/b"])], "finalizer", "a/b"),
        ("kubelet does not finish", vec![deleted(300, 30, &[]), event("p", "FailedKillPod", "busy", 1)], "cannot-stop", "busy"),
        ("evicted", vec![failed("Evicted", "low on memory")], "evicted", "low on memory"),
        ("a deadline", vec![failed("DeadlineExceeded", "")], "deadline-exceeded", ""),
        ("completed", vec![pod("p", json!({"status": {"phase": "Succeeded"}}))], "healthy", "completed"),
    ]);
}

#[test]
fn a_name_in_a_message_stays_text() {
    let hostile =
        waiting("p", "CreateContainerConfigError", "couldn't find key k in Secret shop/$(reboot) ../x");
    let arguments = diagnose(&[hostile]).findings[0].next[0].arguments();
    assert_eq!(arguments.as_deref(), Some("describe secret '$(reboot) ../x' -n shop"));
}

#[test]
fn the_queue_of_podpaths_scheduler() {
    let told = |message: &str| {
        let scheduled = merged(condition("PodScheduled", "False", 3000), json!({"message": message}));
        vec![pod("p", json!({"spec": {"nodeName": ""}, "status": {"conditions": [scheduled]}}))]
    };
    let full = "0/2 nodes are available: 2 Insufficient nvidia.com/gpu.";
    let stuck = format!("{full} {TO_END_THAT}");
    #[rustfmt::skip]
    check([
        ("no end in sight", told(full), "unschedulable", ""),
        ("its turn comes", told(&format!("{full} {WAITS_ITS_TURN}")), "starting", "waits its turn"),
        ("room is held", told(&format!("{full} {ROOM_IS_HELD}")), "starting", "Room is held"),
        ("a lost rack", told(&format!("{stuck} kubectl -n shop delete pods -l a=b")), "gang-stuck", r#"["delete","pods","-l","a=b","-n","shop"]"#),
        ("no other command is passed on", told(&format!("{stuck} kubectl -n shop exec a")), "unschedulable", ""),
    ]);
}
