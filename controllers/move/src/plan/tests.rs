use podpath_objects::json::merged;
use podpath_objects::names::{MOVE, MOVE_NOW_ANNOTATION};
use podpath_rules::moves::NoOverlap;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;

const DEADLINE: Duration = Duration::from_secs(90);

fn ago(seconds: i64) -> Timestamp {
    Timestamp::from_second(10_000 - seconds).unwrap()
}

fn read<T: DeserializeOwned>(object: Value) -> T {
    serde_json::from_str(&object.to_string()).unwrap()
}

fn owned_by(owner: &str) -> Value {
    json!([{"uid": owner, "controller": true}])
}

/// A Deployment with one ReplicaSet, built up a pod at a time.
struct Scene {
    snapshot: Snapshot,
    replicas: u32,
}

fn scene(replicas: u32, surge: u32) -> Scene {
    with_deployment(replicas, json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": surge}}}}))
}

fn with_deployment(replicas: u32, more: Value) -> Scene {
    let strategy = json!({"rollingUpdate": {"maxSurge": 1}});
    let spec = json!({"replicas": replicas, "progressDeadlineSeconds": 600, "strategy": strategy});
    let deployment = read(merged(json!({"metadata": {"uid": "deployment"}, "spec": spec}), more));
    Scene { snapshot: Snapshot { deployment: Some(deployment), ..Snapshot::default() }, replicas }
        .set("set", replicas)
}

fn ready_for(seconds: i64) -> Value {
    json!({"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": ago(seconds)}]})
}

fn unschedulable() -> Value {
    json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full"}]})
}

impl Scene {
    fn set(mut self, uid: &str, replicas: u32) -> Self {
        self.snapshot.sets.push(read(json!({"metadata": {"uid": uid}, "spec": {"replicas": replicas}})));
        self
    }

    fn add(&mut self, owner: &str, age: i64, status: Value) -> Pod {
        let name = format!("p{}", self.snapshot.pods.len());
        let metadata = json!({
            "name": name, "uid": name, "labels": {"app": "web"}, "creationTimestamp": ago(age),
            "ownerReferences": owned_by(owner),
        });
        self.snapshot.pods.push(read(json!({"metadata": metadata, "status": status})));
        self.snapshot.pods.last().unwrap().clone()
    }

    fn pod(mut self, age: i64, status: Value) -> Self {
        self.add("set", age, status);
        self
    }

    fn ready(self) -> Self {
        self.pod(5, ready_for(1))
    }

    /// Its eviction came so long ago, and is still being asked for.
    fn asked(self, seconds: i64) -> Self {
        self.evicted("set", seconds)
    }

    fn evicted(mut self, owner: &str, seconds: i64) -> Self {
        let pod = self.add(owner, 5000, ready_for(5000));
        self.snapshot.moves.push(Move {
            pod,
            moving: None,
            eviction: Some(HeldEviction {
                first_asked: ago(seconds),
                was_cordoned: true,
                grace_period_seconds: None,
            }),
            last_asked: Some(ago(0)),
            noticed: ago(seconds),
            is_uncordoned: false,
            obstacle: None,
        });
        self
    }

    /// As [`Self::asked`], and it left its ReplicaSet then.
    fn left(self, seconds: i64) -> Self {
        let ready_before = self.replicas;
        self.evicted("deployment", seconds).with(|it| {
            it.moving = Some(Moving {
                pod_uid: it.pod.metadata.uid,
                deployment: "web".into(),
                replica_set: "set".into(),
                replica_set_uid: "set".into(),
                hash: "a".into(),
                since: ago(seconds),
                ready_before,
                eviction: None,
            });
        })
    }

    fn with(mut self, edit: impl FnOnce(&mut Move)) -> Self {
        edit(self.snapshot.moves.last_mut().unwrap());
        self
    }

    fn ready_before(self, count: u32) -> Self {
        self.with(|it| it.moving.as_mut().unwrap().ready_before = count)
    }

    fn by_annotation(self) -> Self {
        self.with(|it| {
            (it.eviction, it.last_asked) = (None, None);
            it.pod.metadata.annotations = Labels::from_iter([(MOVE_NOW_ANNOTATION, "")]);
        })
    }

    fn listing(mut self, pods: &[&str]) -> Self {
        let (selector, ready) =
            (Labels::from_iter([("app", "web")]), pods.iter().map(|it| Uid::from(*it)).collect());
        self.snapshot.listings.push(Listing { service: "web".into(), selector, ready });
        self
    }

    fn edit(mut self, edit: impl FnOnce(&mut Snapshot)) -> Self {
        edit(&mut self.snapshot);
        self
    }
}

fn only(otherwise: Next) -> Step {
    Step { verdict: None, otherwise }
}

fn wait() -> Step {
    only(Next::Wait)
}

fn leave(ready_before: u32) -> Step {
    only(Next::Leave { ready_before })
}

fn replaced(otherwise: Next) -> Step {
    Step { verdict: Some(Verdict::Replaced), otherwise }
}

fn failed(failure: Failure, otherwise: Next) -> Step {
    Step { verdict: Some(Verdict::Failed(failure)), otherwise }
}

fn no_node_for(pod: &str) -> Failure {
    Failure::CannotStart(format!("pod {pod} fits no node (full)"))
}

fn check(cases: Vec<(&str, Scene, Vec<Step>)>) {
    for (rule, scene, expected) in cases {
        let steps: Vec<_> =
            plan(&scene.snapshot, DEADLINE, ago(0)).into_iter().map(|(_, step)| step).collect();
        assert_eq!(steps, expected, "{rule}");
    }
}

#[test]
#[rustfmt::skip]
fn a_pod_goes_once_as_many_serve_as_before() {
    let slow = || with_deployment(1, json!({"spec": {"minReadySeconds": 5}}));
    check(vec![
        ("it leaves its set first", scene(1, 1).asked(0), vec![leave(1)]),
        ("no replacement yet", scene(1, 1).left(1), vec![wait()]),
        ("one that is starting", scene(1, 1).left(60).pod(60, json!({})), vec![wait()]),
        ("one that is ready", scene(1, 1).left(5).ready(), vec![replaced(Next::Wait)]),
        ("not for minReadySeconds yet", slow().left(9).pod(9, ready_for(4)), vec![wait()]),
        ("for that long", slow().left(9).pod(9, ready_for(5)), vec![replaced(Next::Wait)]),
        ("not listed", scene(1, 1).left(5).ready().listing(&["p0"]), vec![wait()]),
        ("listed by one of two", scene(1, 1).left(5).ready().listing(&["p0", "p1"]).listing(&["p0"]), vec![wait()]),
        ("listed", scene(1, 1).left(5).ready().listing(&["p0", "p1"]), vec![replaced(Next::Wait)]),
        ("a Service that lists neither", scene(1, 1).left(5).ready().listing(&[]), vec![replaced(Next::Wait)]),
        ("a sibling is no replacement", scene(2, 1).left(5).ready(), vec![wait()]),
        ("one replacement frees one pod", scene(2, 2).left(6).left(5).ready(), vec![replaced(Next::Wait), wait()]),
        ("a broken sibling is not counted", scene(2, 1).pod(99, unschedulable()).asked(0), vec![leave(1)]),
        ("nor blamed", scene(2, 1).pod(99, unschedulable()).left(20).ready_before(1).pod(20, json!({})), vec![wait()]),
        ("nor waited for", scene(2, 1).pod(99, unschedulable()).left(5).ready_before(1).ready(), vec![replaced(Next::Wait)]),
        ("a scale-down needs fewer", scene(1, 1).left(5).ready_before(3).ready(), vec![replaced(Next::Wait)]),
    ]);
}

#[test]
#[rustfmt::skip]
fn moves_keep_within_max_surge() {
    let unobserved = with_deployment(1, json!({"metadata": {"generation": 2}}));
    check(vec![
        ("one at a time", scene(2, 1).asked(2).asked(1), vec![leave(2), wait()]),
        ("two at a time", scene(3, 2).asked(3).asked(2).asked(1), vec![leave(3), leave(3), wait()]),
        ("a move under way has the room", scene(2, 1).left(5).asked(5), vec![wait(), wait()]),
        ("until its pod has gone", scene(2, 1).left(5).asked(5).ready(), vec![replaced(Next::Wait), wait()]),
        ("a rollout has it", scene(1, 1).set("new", 1).asked(0), vec![wait()]),
        ("or may be about to", unobserved.asked(0), vec![wait()]),
        ("a rollout takes it back", scene(1, 1).set("new", 1).left(5), vec![only(Next::Return)]),
        ("but no more than it needs", scene(2, 2).set("new", 1).left(6).left(5), vec![only(Next::Return), wait()]),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_eviction_goes_on_when_no_replacement_will_come() {
    let nominated = merged(unschedulable(), json!({"nominatedNodeName": "a"}));
    let crashing = json!({"containerStatuses": [{"name": "c", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
    let crashes = Failure::CannotStart("container c of pod p1 is in CrashLoopBackOff".to_owned());
    let over_quota = |snapshot: &mut Snapshot| {
        let condition = json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": "quota"});
        let metadata = json!({"name": "set", "uid": "set"});
        snapshot.sets = vec![read(json!({"metadata": metadata, "spec": {"replicas": 1}, "status": {"conditions": [condition]}}))];
    };
    let refused = Failure::CannotStart("replica set set cannot create a pod (quota)".to_owned());
    let unlisted = Failure::Overdue(Awaited::Listing { service: "web".into() });
    let opted_out = with_deployment(1, json!({"metadata": {"annotations": {MOVE: "false"}}}));
    let no_overlap = |why| Failure::Obstacle(Obstacle::NoOverlap(why));
    check(vec![
        ("a first try may fail", scene(1, 1).left(9).pod(9, unschedulable()), vec![wait()]),
        ("no node", scene(1, 1).left(10).pod(10, unschedulable()), vec![failed(no_node_for("p1"), Next::Wait)]),
        ("a node is being freed", scene(1, 1).left(20).pod(20, nominated), vec![wait()]),
        ("it crashes", scene(1, 1).left(20).pod(20, crashing), vec![failed(crashes, Next::Wait)]),
        ("over quota", scene(1, 1).left(1).edit(over_quota), vec![failed(refused, Next::Wait)]),
        ("one of two can start", scene(2, 2).left(21).left(20).pod(20, json!({})).pod(20, unschedulable()),
            vec![wait(), failed(no_node_for("p3"), Next::Wait)]),
        ("those behind it would fare no better", scene(2, 1).left(20).asked(20).pod(20, unschedulable()),
            vec![failed(no_node_for("p2"), Next::Wait), failed(no_node_for("p2"), Next::Wait)]),
        ("a stuck rollout", scene(1, 1).set("new", 1).asked(0).pod(99, unschedulable()), vec![failed(no_node_for("p1"), Next::Wait)]),
        ("the deadline", scene(1, 1).left(90), vec![failed(Failure::Overdue(Awaited::Replacement), Next::Wait)]),
        ("never listed", scene(1, 1).left(90).ready().listing(&["p0"]), vec![failed(unlisted, Next::Wait)]),
        ("a late turn may still satisfy a budget", scene(1, 1).asked(90),
            vec![failed(Failure::Overdue(Awaited::Turn), Next::Leave { ready_before: 1 })]),
        ("opted out meanwhile", opted_out.left(5), vec![failed(no_overlap(NoOverlap::OptedOut), Next::Return)]),
        ("no surge", scene(1, 0).asked(0), vec![failed(no_overlap(NoOverlap::NoSurge), Next::Wait)]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_move_that_is_not_wanted_is_undone() {
    let silent = |seconds| move |it: &mut Move| it.last_asked = Some(ago(seconds));
    let overdue = || Failure::Overdue(Awaited::Replacement);
    let refused = || Next::End(Ending::EvictionRefused);
    check(vec![
        ("an uncordon", scene(1, 1).left(5).with(|it| it.is_uncordoned = true), vec![end(Ending::Uncordoned)]),
        ("scaled to zero", scene(0, 1).left(5), vec![end(Ending::NotNeeded)]),
        ("deleted", scene(1, 1).left(5).edit(|it| it.deployment = None), vec![end(Ending::NotNeeded)]),
        ("deleted and made again", scene(1, 1).left(5).with(|it| it.pod.metadata.owner_references.clear()), vec![end(Ending::NotNeeded)]),
        ("a budget refuses, and the drain asks on", scene(1, 1).left(900).ready(), vec![replaced(Next::Wait)]),
        ("the drain has given up", scene(1, 1).left(900).with(silent(30)).ready(), vec![replaced(refused())]),
        ("an eviction that was asked once is carried out", scene(1, 1).left(90).with(silent(90)), vec![failed(overdue(), refused())]),
        ("unless it is from long ago", scene(1, 1).left(900).with(|it| it.last_asked = None), vec![end(Ending::Failed(overdue()))]),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_annotation_never_costs_a_gap() {
    let withdrawn = |it: &mut Move| it.pod.metadata.annotations = Labels::default();
    check(vec![
        ("it begins a move", scene(1, 1).asked(0).by_annotation(), vec![leave(1)]),
        ("and ends it", scene(1, 1).left(5).by_annotation().ready(), vec![replaced(Next::Wait)]),
        ("no drain waits", scene(1, 1).left(599).by_annotation(), vec![wait()]),
        ("the progress deadline", scene(1, 1).left(600).by_annotation(), vec![end(Ending::Failed(Failure::Overdue(Awaited::Replacement)))]),
        ("no node", scene(1, 1).left(20).by_annotation().pod(20, unschedulable()), vec![end(Ending::Failed(no_node_for("p1")))]),
        ("a long queue", scene(2, 1).left(5).by_annotation().asked(900).by_annotation(), vec![wait(), wait()]),
        ("its turn at last", scene(2, 1).asked(901).by_annotation().asked(900).by_annotation(), vec![leave(2), wait()]),
        ("taken off", scene(1, 1).left(5).by_annotation().with(withdrawn), vec![end(Ending::Withdrawn)]),
        ("no Deployment", scene(1, 1).asked(0).by_annotation().edit(|it| it.deployment = None),
            vec![end(Ending::Failed(Failure::Obstacle(Obstacle::NoDeployment)))]),
    ]);
}
