use jiff::Timestamp;
use podpath_objects::uid::Uid;
use serde_json::{Value, json};

use super::*;

mod releases;

use crate::model::{Pod, ReplicaSet, read};

const NOW: &str = "2030-01-01T01:00:00Z";

fn template(image: &str) -> Value {
    json!({"metadata": {"labels": {"app": "a"}}, "spec": {"image": image}})
}

/// Its template is `new`.
fn deployment(replicas: i64, surge: impl Into<Value>, unavailable: impl Into<Value>) -> Value {
    let strategy = json!({"rollingUpdate": {"maxSurge": surge.into(), "maxUnavailable": unavailable.into()}});
    let spec = json!({
        "replicas": replicas,
        "selector": {"matchLabels": {"app": "a"}},
        "template": template("new"),
        "strategy": strategy,
        "progressDeadlineSeconds": 600,
    });
    json!({"metadata": {"name": "a", "uid": Uid::from_u128(1), "generation": 1}, "spec": spec})
}

/// Named after its image. `counts` are its size, its pods and its available pods.
fn set(image: &str, [size, pods, available]: [i64; 3]) -> Value {
    let owner = json!({"uid": Uid::from_u128(1), "controller": true});
    json!({
        "metadata": {"name": image, "generation": 2, "labels": {"app": "a"}, "ownerReferences": [owner]},
        "spec": {"replicas": size, "template": template(image)},
        "status": {"observedGeneration": 2, "replicas": pods, "availableReplicas": available},
    })
}

fn annotated(mut set: Value, pairs: &[(&str, &str)]) -> Value {
    for (key, value) in pairs {
        set["metadata"]["annotations"][format!("deployment.kubernetes.io/{key}")] = json!(value);
    }
    set
}

/// `sets` are oldest first.
fn plan_for(deployment: &Value, sets: &[Value]) -> Plan {
    plan_with(deployment, sets, &[], Releases::Judged(None))
}

fn plan_with(deployment: &Value, sets: &[Value], pods: &[Pod], releases: Releases) -> Plan {
    let mut sets: Vec<ReplicaSet> = sets.iter().map(read).collect();
    for (set, second) in sets.iter_mut().zip(0..) {
        set.metadata.creation_timestamp = Timestamp::from_second(second).ok();
    }
    let inputs = DeploymentInputs {
        sets: sets.iter().collect(),
        orphans: Vec::new(),
        pods_of: &|set| pods.iter().filter(|pod| pod.controller == Some(set.metadata.uid)).collect(),
        taken_name: None,
        releases,
        surge_counts_terminating: false,
        now: NOW.parse().unwrap(),
    };
    plan(&read(deployment), &inputs)
}

/// The sizes that change, such as `old=3 +new=1`.
fn moves(plan: &Plan) -> String {
    let describe = |action: &Action| match action {
        Action::CreateSet(set) => Some(format!("+new={}", set["spec"]["replicas"])),
        Action::DeleteSet(set) => Some(format!("-{}", set.name)),
        Action::Report(_, "ScalingReplicaSet", message) => {
            let words: Vec<_> = message.split(' ').collect();
            Some(format!("{}={}", words[4], words[8])).filter(|_| !words[4].starts_with("a-"))
        }
        _ => None,
    };
    plan.actions.iter().filter_map(describe).collect::<Vec<_>>().join(" ")
}

fn status_written(plan: &Plan) -> Option<&Value> {
    plan.actions
        .iter()
        .find_map(|action| if let Action::WriteStatus(patch) = action { Some(patch) } else { None })
}

#[test]
fn surge_rounds_up_and_unavailability_down() {
    for (replicas, surge, unavailable, bounds) in [
        (10, json!("25%"), json!("25%"), (8, 13)),
        (1, json!("25%"), json!("25%"), (1, 2)),
        (3, json!(0), json!("10%"), (2, 3)),
        (2, json!(1), json!(5), (0, 3)),
        (0, json!("25%"), json!("25%"), (0, 0)),
        (5, json!("99999999999999999999%"), json!(0), (5, 107_374_188)),
    ] {
        let Deployment { spec, .. } = read(&deployment(replicas, surge, unavailable));
        assert_eq!((spec.min_available(), spec.max_replicas()), bounds);
    }
}

#[test]
fn a_rolling_update_moves_within_its_bounds() {
    let mut unobserved = set("old", [8, 8, 8]);
    unobserved["metadata"]["generation"] = 3.into();
    for (rule, sets, expected) in [
        ("the first set is made whole", vec![], "+new=10"),
        ("the new set starts at the surge", vec![set("old", [10, 10, 10])], "+new=3"),
        ("then the old one shrinks", vec![set("old", [10, 10, 10]), set("new", [3, 3, 0])], "old=8"),
        ("which makes room", vec![set("old", [8, 8, 8]), set("new", [3, 3, 0])], "new=5"),
        ("but only once its pods are gone", vec![set("old", [8, 10, 10]), set("new", [3, 3, 0])], ""),
        ("and its status is of its spec", vec![unobserved, set("new", [3, 3, 3])], ""),
        ("it waits for availability", vec![set("old", [8, 8, 8]), set("new", [5, 5, 0])], ""),
        (
            "pods about to go are not available",
            vec![set("a", [0, 2, 2]), set("b", [8, 8, 8]), set("new", [3, 3, 0])],
            "",
        ),
        (
            "broken pods go first",
            vec![set("a", [8, 8, 8]), set("b", [5, 5, 0]), set("new", [0, 0, 0])],
            "b=0",
        ),
        ("then the oldest", vec![set("a", [2, 2, 2]), set("b", [6, 6, 6]), set("new", [5, 5, 3])], "a=0 b=5"),
        ("a new set that is too large is cut", vec![set("new", [12, 12, 12])], "new=10"),
    ] {
        assert_eq!(moves(&plan_for(&deployment(10, 3, 2), &sets)), expected, "{rule}");
    }
}

#[test]
fn scaling_in_mid_rollout_is_proportional() {
    let sized = |image, size| {
        annotated(set(image, [size, size, 0]), &[("desired-replicas", "10"), ("max-replicas", "13")])
    };
    for (replicas, sizes, expected) in [
        (30, [8, 5], "old=20 new=13"),
        (5, [8, 5], "old=5 new=3"),
        (0, [8, 5], "old=0 new=0"),
        (12, [6, 6], "old=7 new=8"),
        (8, [6, 6], "old=5"),
        (4, [10, 0], "old=4"),
    ] {
        let plan = plan_for(&deployment(replicas, 3, 2), &[sized("old", sizes[0]), sized("new", sizes[1])]);
        assert_eq!(moves(&plan), expected, "to {replicas}");
    }
}

#[test]
fn history_is_trimmed_by_revision_without_substitutes() {
    let mut paused = deployment(1, 1, 0);
    paused["spec"]["paused"] = true.into();
    paused["spec"]["revisionHistoryLimit"] = 1.into();
    let old = |image, pods, revision| annotated(set(image, [0, pods, 0]), &[("revision", revision)]);
    let sets = [old("a", 0, "10"), old("b", 1, "2"), old("c", 0, "9"), set("new", [1, 1, 1])];
    assert_eq!(moves(&plan_for(&paused, &sets)), "-c");
}

#[test]
fn a_long_revision_history_loses_its_oldest_entries() {
    let history = format!("1{}", ",2".repeat(999));
    let new = annotated(set("new", [1, 1, 1]), &[("revision", "30"), ("revision-history", &history)]);
    let plan = plan_for(&deployment(1, 1, 0), &[new, annotated(set("old", [0; 3]), &[("revision", "31")])]);
    let Action::EditSet { patch, .. } = &plan.actions[0] else { panic!("{:?}", plan.actions) };
    let annotations = &patch["metadata"]["annotations"];
    assert_eq!(annotations["deployment.kubernetes.io/revision"], "32");
    assert_eq!(annotations["deployment.kubernetes.io/revision-history"], "2,".repeat(999) + "30");
}

#[test]
fn progress_is_judged_against_the_stored_status() {
    let long_ago = "2030-01-01T00:49:59Z";
    let lately = "2030-01-01T00:59:00Z";
    for (rule, reason, since, available, expected, again_at) in [
        ("waiting sets an alarm", "ReplicaSetUpdated", lately, 0, "ReplicaSetUpdated", Some("01:09:01")),
        ("the deadline passes", "ReplicaSetUpdated", long_ago, 0, "ProgressDeadlineExceeded", None),
        (
            "progress restarts the clock",
            "ProgressDeadlineExceeded",
            long_ago,
            1,
            "ReplicaSetUpdated",
            Some("01:10:01"),
        ),
        ("so does a resume", "DeploymentPaused", long_ago, 0, "DeploymentResumed", Some("01:10:01")),
        ("completion stops it", "ReplicaSetUpdated", long_ago, 2, "NewReplicaSetAvailable", None),
        ("for good", "NewReplicaSetAvailable", long_ago, 0, "NewReplicaSetAvailable", None),
    ] {
        let mut deployment = deployment(2, 1, 0);
        let condition =
            json!({"type": "Progressing", "status": "True", "reason": reason, "lastUpdateTime": since});
        deployment["status"] = json!({"replicas": 2, "updatedReplicas": 2, "conditions": [condition]});
        let plan = plan_for(&deployment, &[set("new", [2, 2, available])]);
        let conditions: crate::model::Conditions =
            read(&status_written(&plan).unwrap()["status"]["conditions"]);
        assert_eq!(conditions.get("Progressing").unwrap().reason, expected, "{rule}");
        assert_eq!(plan.again_at.map(|time| time.strftime("%T").to_string()).as_deref(), again_at, "{rule}");
    }
}

#[test]
fn a_deployment_at_rest_takes_no_write() {
    let mut deployment = deployment(2, 1, 0);
    let sets = [annotated(set("new", [2; 3]), &[("revision", "1")])];
    let written = status_written(&plan_for(&deployment, &sets)).unwrap().clone();
    deployment["status"] = written["status"].clone();
    deployment["metadata"]["annotations"] = written["metadata"]["annotations"].clone();
    assert!(plan_for(&deployment, &sets).actions.is_empty());
}

#[test]
fn an_unreadable_set_holds_its_deployment() {
    let set = ReplicaSet::unreadable(read(&set("new", [1; 3])["metadata"]));
    let inputs = DeploymentInputs {
        sets: vec![&set],
        orphans: Vec::new(),
        pods_of: &|_| Vec::new(),
        taken_name: None,
        releases: Releases::Judged(None),
        surge_counts_terminating: false,
        now: Timestamp::UNIX_EPOCH,
    };
    assert!(plan(&read(&deployment(1, 1, 0)), &inputs).actions.is_empty());
}
