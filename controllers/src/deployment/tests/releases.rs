use podpath_objects::json::merged;
use podpath_objects::names::{ON_FAILURE_ANNOTATION, OUTCOME_ANNOTATION};

use super::*;
use crate::inspection::Fault;
use crate::model::Phase;

/// Of 4 replicas, in the middle of revision 2.
fn asking(on_failure: &str, reason: &str) -> Value {
    let annotations = json!({ON_FAILURE_ANNOTATION: on_failure, "deployment.kubernetes.io/revision": "2"});
    let progress = json!({"type": "Progressing", "status": "True", "reason": reason, "lastUpdateTime": NOW});
    let status = json!({"observedGeneration": 1, "conditions": [progress]});
    merged(deployment(4, 1, 1), json!({"metadata": {"annotations": annotations}, "status": status}))
}

fn revised(image: &str, revision: &str, counts: [i64; 3], outcome: &str) -> Value {
    let uid = Uid::from(image);
    let metadata = json!({"uid": uid, "annotations": {OUTCOME_ANNOTATION: format!("{uid}/{outcome}")}});
    merged(annotated(set(image, counts), &[("revision", revision)]), json!({"metadata": metadata}))
}

fn good(counts: [i64; 3]) -> Value {
    revised("old", "1", counts, "1 worked")
}

fn open(counts: [i64; 3]) -> Value {
    revised("new", "2", counts, "2 open")
}

fn failed(counts: [i64; 3]) -> Value {
    revised("new", "2", counts, "2 failed: It crashes")
}

fn new_pod(ready_for: Option<i64>, restarts: i32) -> Pod {
    let now = NOW.parse::<Timestamp>().unwrap().as_second();
    Pod {
        controller: Some("new".into()),
        created: now - 100,
        phase: Phase::Running,
        ready: ready_for.is_some(),
        ready_since: ready_for.map(|seconds| now - seconds),
        restarts: (restarts, 0),
        ..Pod::default()
    }
}

/// The condition's reason and message, if the status is written.
fn progress(plan: &Plan) -> String {
    let conditions = status_written(plan).and_then(|patch| patch["status"]["conditions"].as_array());
    let condition = conditions.into_iter().flatten().find(|it| it["type"] == "Progressing");
    condition.map(|it| format!("{} {}", it["reason"], it["message"])).unwrap_or_default()
}

#[test]
fn a_fault_fails_the_release_and_may_send_it_back() {
    let fault = Fault { set: "new".into(), summary: "It crashes".into() };
    let sets = [good([3, 3, 3]), open([2, 2, 0])];
    let with =
        |on_failure, releases| plan_with(&asking(on_failure, "ReplicaSetUpdated"), &sets, &[], releases);
    for (on_failure, expected, words) in
        [("fail", "", "has failed. It crashes.\""), ("go-back", "new=0", "It crashes. Went back to")]
    {
        let plan = with(on_failure, Releases::Judged(Some(&fault)));
        assert_eq!(moves(&plan), expected);
        assert!(progress(&plan).contains("ProgressDeadlineExceeded") && progress(&plan).contains(words));
    }
    let of_another = Fault { set: "older".into(), ..fault.clone() };
    for plan in [with("go-back", Releases::Judged(Some(&of_another))), with("go-back", Releases::AsStock)] {
        assert!(moves(&plan).is_empty() && !progress(&plan).contains("Exceeded"));
    }
    let reasons = with("rollback", Releases::Judged(Some(&fault)));
    assert!(!progress(&reasons).contains("Exceeded"));
}

#[test]
fn what_follows_a_failure() {
    let back = || asking("go-back", "ProgressDeadlineExceeded");
    let edited = |fields| merged(merged(back(), json!({"metadata": {"generation": 2}})), fields);
    let next = |image| edited(json!({"spec": {"template": template(image)}}));
    let recreating = |deployment| merged(deployment, json!({"spec": {"strategy": {"type": "Recreate"}}}));
    let gone_back = || vec![good([4, 4, 4]), failed([0, 0, 0])];
    let well = [new_pod(Some(60), 0), new_pod(Some(60), 0)];
    let failing = "ProgressDeadlineExceeded";
    #[rustfmt::skip]
    let cases = [
        ("the good set grows", back(), vec![good([3, 3, 3]), failed([0, 0, 0])], &[][..], "old=4", failing),
        ("and then all rests", back(), gone_back(), &[], "", failing),
        ("pods that serve go only within maxUnavailable", back(), vec![good([2, 2, 2]), failed([3, 3, 2])], &well, "new=1", failing),
        ("from nothing, with Recreate", recreating(back()), vec![good([0, 0, 0]), failed([0, 0, 0])], &[], "old=4", failing),
        ("scaling goes to the good set", edited(json!({"spec": {"replicas": 6}})), gone_back(), &[], "old=6", failing),
        ("the deadline sends it back too", back(), vec![good([3, 3, 3]), open([2, 2, 0])], &[], "new=0", "timed out"),
        ("unless the old pods are unwell", back(), vec![good([3, 3, 1]), open([2, 2, 0])], &[], "", ""),
        ("the next template", next("third"), gone_back(), &[], "+new=1", "True"),
        ("its waiters see no old failure", recreating(next("third")), gone_back(), &[], "old=0", "ReplicaSetUpdated"),
        ("an undo", next("old"), gone_back(), &[], "", "NewReplicaSetAvailable"),
        ("the same template again", edited(json!({"metadata": {"annotations": {"deployment.kubernetes.io/revision": "3"}}})), vec![revised("old", "3", [4, 4, 4], "3 worked"), failed([0, 0, 0])], &[], "new=1", "ReplicaSetUpdated"),
        ("no annotation", edited(json!({"metadata": {"annotations": {ON_FAILURE_ANNOTATION: "off"}}})), gone_back(), &[], "new=1", "ReplicaSetUpdated"),
        ("with fail, pods may recover", asking("fail", failing), vec![good([3, 3, 3]), failed([2, 2, 2])], &well, "old=1", "ReplicaSetUpdated"),
    ];
    for (rule, deployment, sets, pods, expected, words) in cases {
        let plan = plan_with(&deployment, &sets, pods, Releases::Judged(None));
        assert_eq!(moves(&plan), expected, "{rule}");
        let progress = progress(&plan);
        let is_right = if words == "True" { !progress.contains(failing) } else { progress.contains(words) };
        assert!(is_right, "{rule}: {progress}");
    }
}

#[test]
fn old_pods_go_only_for_new_ones_that_have_stayed_ready() {
    for (rule, pods, expected) in [
        ("just ready", [new_pod(Some(3), 0), new_pod(Some(3), 0)], ""),
        ("one vouches for the other", [new_pod(Some(10), 0), new_pod(Some(0), 0)], "old=1"),
        ("but not for one that has restarted", [new_pod(Some(10), 0), new_pod(Some(15), 1)], "old=2"),
        ("which needs longer", [new_pod(Some(20), 1), new_pod(Some(20), 1)], "old=1"),
    ] {
        let sets = [good([3, 3, 3]), open([2, 2, 2])];
        let plan = plan_with(&asking("fail", "ReplicaSetUpdated"), &sets, &pods, Releases::Judged(None));
        assert_eq!(moves(&plan), expected, "{rule}");
    }
}

#[test]
fn only_the_troubled_pods_of_a_rollout_that_asks_for_it_are_inspected() {
    let rolling = asking("fail", "ReplicaSetUpdated");
    for (rule, deployment, pod, expected) in [
        ("it has restarted", rolling.clone(), new_pod(None, 1), true),
        ("it is pending", rolling.clone(), Pod { phase: Phase::Pending, ..new_pod(None, 0) }, true),
        ("it is only slow", rolling, new_pod(None, 0), false),
        ("the rollout is over", asking("fail", "NewReplicaSetAvailable"), new_pod(None, 1), false),
        ("nobody asks", deployment(4, 1, 1), new_pod(None, 1), false),
    ] {
        let plan =
            plan_with(&deployment, &[good([3, 3, 3]), open([2, 2, 0])], &[pod], Releases::Judged(None));
        assert_eq!(plan.inspection.is_some(), expected, "{rule}");
    }
}
