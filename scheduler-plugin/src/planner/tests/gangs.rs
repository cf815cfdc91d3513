use std::time::Duration;

use podpath_scheduler_core::model::{Member, Object};
use serde_json::{Value, json};

use super::Bench;
use crate::fixtures::*;

pub(super) fn group(name: &str, minimum: usize) -> Object {
    object("PodGroup", name, json!({"spec": {"minMember": minimum}}))
}

pub(super) fn member(group: &str, priority: i32) -> Value {
    merged(ranked(priority, 4), labelled(json!({"scheduling.x-k8s.io/pod-group": group})))
}

pub(super) fn members(group: &str, count: usize, priority: i32) -> Vec<Object> {
    (0..count).map(|index| pod(&format!("{group}{index}"), member(group, priority)).into()).collect()
}

pub(super) fn cluster(nodes: usize, objects: impl IntoIterator<Item = Object>) -> Bench {
    Bench::with((0..nodes).map(|index| node(&format!("n{index}"), json!({}))).chain(objects))
}

pub(super) fn count(log: &[String], text: &str) -> usize {
    log.iter().filter(|line| line.contains(text)).count()
}

#[test]
fn a_gang_that_does_not_fit_takes_nothing_and_says_how_near_it_is() {
    let mut bench = cluster(6, members("g", 8, 0).into_iter().chain([group("g", 8)]));
    let mut log = bench.run();
    bench.now += Duration::from_secs(1);
    log.extend(bench.run());
    assert_eq!(
        ["bind", "Unschedulable", "group Pending 6 of 8 fit"].map(|text| count(&log, text)),
        [0, 8, 1]
    );
    bench.apply(pod("plain", cpus(4)));
    assert_eq!(count(&bench.run(), "bind plain"), 1);
    (6..9).for_each(|index| bench.apply(node(&format!("n{index}"), json!({}))));
    assert_eq!(count(&bench.run(), "bind g"), 8);
}

#[test]
fn a_gang_waits_for_its_group_and_its_members() {
    let mut bench = cluster(4, members("g", 2, 0));
    assert_eq!(count(&bench.run(), "bind"), 0);
    bench.apply(group("g", 3));
    assert_eq!(count(&bench.run(), "bind"), 0);
    bench.apply(pod("last", member("g", 0)));
    bench.apply(pod("extra", member("g", 0)));
    assert_eq!(count(&bench.run(), "bind"), 4);
}

#[test]
fn a_gang_evicts_only_if_its_whole_minimum_then_fits() {
    for (minimum, evictions) in [(3, 0), (2, 2)] {
        let residents = [1, 1, 9]
            .into_iter()
            .enumerate()
            .map(|(at, rank)| placed(&format!("r{at}"), &format!("n{at}"), ranked(rank, 4)));
        let mut bench = cluster(3, residents.chain(members("g", 3, 5)).chain([group("g", minimum)]));
        assert_eq!(count(&bench.run(), "evicting"), evictions);
        bench.delete("r0");
        let log = bench.run();
        assert_eq!((count(&log, "bind"), count(&log, "evicting")), (0, 0));
        bench.delete("r1");
        assert_eq!(count(&bench.run(), "bind g"), evictions);
    }
}

#[test]
fn the_rest_of_a_gang_go_first_after_a_crash_or_a_failed_binding() {
    let older = merged(cpus(4), json!({"metadata": {"creationTimestamp": null}}));
    let younger = merged(member("g", 0), json!({"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}}));
    let pods = [pod("plain", older).into(), placed("g0", "n0", member("g", 0)), pod("g1", younger).into()];
    let mut bench = cluster(2, pods.into_iter().chain([group("g", 2)]));
    assert_eq!(count(&bench.run(), "bind g1"), 1);
    bench.refuse_binding("g1");
    assert_eq!(count(&bench.run(), "bind"), 0);
    bench.now += Duration::from_secs(1);
    assert_eq!(count(&bench.run(), "bind g1"), 1);
}

#[test]
fn a_gang_waits_for_its_minimum_of_resources() {
    let group = object(
        "PodGroup",
        "g",
        json!({"spec": {"minMember": 1, "minResources": {"cpu": 8, "memory": "1Gi"}}}),
    );
    let mut bench = cluster(2, members("g", 1, 0).into_iter().chain([group, placed("old", "n0", cpus(1))]));
    assert_eq!(count(&bench.run(), "bind"), 0);
    bench.delete("old");
    assert_eq!(count(&bench.run(), "bind"), 1);
}

#[test]
fn a_gang_does_not_evict_its_own() {
    let members = [pod("low", member("g", 1)).into(), pod("high", merged(member("g", 9), cpus(3))).into()];
    let mut bench =
        cluster(2, members.into_iter().chain([placed("first", "n0", member("g", 1)), group("g", 3)]));
    let log = bench.run();
    assert_eq!(["bind", "evicting", "Unschedulable"].map(|text| count(&log, text)), [0, 0, 2]);
}

#[test]
fn members_that_succeeded_count_towards_the_minimum_of_their_own_run() {
    let owned = |job: &str| json!({"metadata": {"ownerReferences": [{"uid": job, "controller": true}]}});
    for (job_of_new, bindings) in [("first", 1), ("second", 0)] {
        let mut bench = cluster(2, [group("g", 2), pod("new", member("g", 0)).into()]);
        assert_eq!(count(&bench.run(), "bind"), 0);
        for (name, job, phase) in
            [("a", "first", "Succeeded"), ("b", "first", "Failed"), ("new", job_of_new, "Pending")]
        {
            let fields = merged(merged(member("g", 0), owned(job)), json!({"status": {"phase": phase}}));
            let member: Member = serde_json::from_value(document("Pod", name, fields)).unwrap();
            bench.planner.apply_member(uid(name), Some(&member), bench.now);
        }
        assert_eq!(count(&bench.run(), "bind new"), bindings);
    }
}

#[test]
fn a_pod_of_many_rules_leaves_nothing_for_a_later_gang_to_pay_for() {
    let steps_of_gang = |rules: usize| {
        let rule = |index| {
            let unindexed =
                json!({"matchExpressions": [{"key": format!("k{index}"), "operator": "DoesNotExist"}]});
            json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": unindexed})
        };
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": Vec::from_iter((0..rules).map(rule))});
        let heavy = pod("heavy", json!({"spec": {"affinity": {"podAntiAffinity": required}}}));
        let mut bench = cluster(6, [heavy.into()]);
        assert_eq!(count(&bench.run(), "bind heavy"), 1);
        bench.delete("heavy");
        members("g", 8, 0).into_iter().chain([group("g", 8)]).for_each(|object| bench.apply(object));
        assert_eq!(count(&bench.run(), "Unschedulable"), 8);
        bench.planner.state.steps_spent()
    };
    assert_eq!(steps_of_gang(1000), steps_of_gang(0));
}

#[test]
fn members_whose_messages_are_due_one_by_one_do_not_each_have_the_gang_tried() {
    const MEMBERS: usize = 50;
    const TICK: Duration = Duration::from_millis(20);
    let mut bench = cluster(6, []);
    let pass = |bench: &mut Bench, ticks: usize| {
        for _ in 0..ticks {
            bench.now += TICK;
            bench.run();
        }
    };
    for member in members("g", MEMBERS, 0) {
        bench.apply(member);
        pass(&mut bench, 1);
    }
    pass(&mut bench, 200);
    let tries = |bench: &Bench| bench.planner.queue.get(uid("g0")).unwrap().failures;
    let before = tries(&bench);
    bench.apply(group("g", MEMBERS));
    pass(&mut bench, 1000);
    assert!((2..=4).contains(&(tries(&bench) - before)), "{before} and then {}", tries(&bench));
    assert!(
        bench
            .planner
            .queue
            .get(uid("g49"))
            .unwrap()
            .status
            .last
            .as_ref()
            .unwrap()
            .message
            .contains("6 of 50 fit")
    );
}
