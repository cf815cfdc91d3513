//! Gangs that ask for a topology, that are preempted, that end, and that are Kubernetes' own.

use std::collections::BTreeMap;
use std::time::Duration;

use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::{Member, NativeGroup, Object};
use serde_json::{Value, json};

use super::Bench;
use super::gangs::{cluster, count, group, member, members};
use crate::fixtures::*;

const REQUIRED: &str = "kueue.x-k8s.io/podset-required-topology";
const PREFERRED: &str = "kueue.x-k8s.io/podset-preferred-topology";

/// A node takes one member. Those of the rack `a` are `a0` and so on, and `x0` to `x8` are in none.
fn racks(sizes: &[(&str, usize)]) -> Bench {
    let mut bench = Bench::with((0..9).map(|index| node(&format!("x{index}"), json!({}))));
    for (rack, size) in sizes {
        (0..*size)
            .for_each(|index| bench.apply(node(&format!("{rack}{index}"), labelled(json!({"rack": rack})))));
    }
    bench
}

fn asking(annotation: &str, priority: i32) -> Value {
    merged(member("g", priority), json!({"metadata": {"annotations": {annotation: "rack"}}}))
}

/// How many Bindings go to each rack, such as `a2 b1`.
fn by_rack(log: &[String]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for node in log.iter().filter(|line| line.starts_with("bind")).filter_map(|line| line.rsplit(' ').next())
    {
        *counts.entry(&node[..1]).or_default() += 1;
    }
    Vec::from_iter(counts.iter().map(|(rack, count)| format!("{rack}{count}"))).join(" ")
}

#[test]
fn a_gang_goes_into_the_smallest_rack_that_holds_it_or_into_as_few_as_it_can() {
    #[rustfmt::skip]
    let cases = [
        // annotation, members, minimum, Bindings
        (REQUIRED, 2, 2, "a2"), (REQUIRED, 3, 3, "c3"), (REQUIRED, 4, 4, "b4"), (REQUIRED, 6, 6, ""),
        (REQUIRED, 4, 2, "b4"), (REQUIRED, 7, 2, "b5"),
        (PREFERRED, 3, 3, "c3"), (PREFERRED, 7, 7, "a2 b5"), (PREFERRED, 8, 8, "b5 c3"), (PREFERRED, 4, 2, "b4"),
        (PREFERRED, 19, 19, "a2 b5 c3 x9"),
    ];
    for (annotation, size, minimum, expected) in cases {
        let mut bench = racks(&[("a", 2), ("b", 5), ("c", 3)]);
        bench.apply(group("g", minimum));
        (0..size).for_each(|index| bench.apply(pod(&format!("g{index}"), asking(annotation, 0))));
        assert_eq!(by_rack(&bench.run()), expected, "{annotation}, {minimum} of {size}");
    }
}

#[test]
fn a_replacement_joins_its_gang() {
    for (annotation, when_full) in [(REQUIRED, 0), (PREFERRED, 1)] {
        let mut bench = racks(&[("a", 4), ("b", 1)]);
        bench.add(
            [group("g", 2), placed("g0", "a0", asking(annotation, 0)), placed("other", "a3", cpus(4))]
                .map(Object::from),
        );
        for name in ["g1", "g2"] {
            bench.apply(pod(name, asking(annotation, 0)));
            assert_eq!(by_rack(&bench.run()), "a1");
        }
        bench.apply(pod("g3", asking(annotation, 0)));
        assert_eq!(count(&bench.run(), "bind"), when_full);
        bench.delete("other");
        assert_eq!(count(&bench.run(), "bind g3 to a3"), 1 - when_full);
    }
}

#[test]
fn a_gang_preempts_in_the_rack_where_that_does_least_harm() {
    let mut bench = racks(&[("a", 2), ("b", 2), ("c", 1)]);
    for (node, priority) in [("a0", 1), ("a1", 3), ("b0", 2), ("b1", 2)] {
        bench.apply(placed(&format!("on-{node}"), node, ranked(priority, 4)));
    }
    bench.add([group("g", 2), pod("g0", asking(REQUIRED, 5)).into(), pod("g1", asking(REQUIRED, 5)).into()]);
    let log = bench.run();
    assert_eq!([count(&log, "evicting"), count(&log, "evicting on-b")], [2, 2], "{log:?}");
    ["on-b0", "on-b1"].into_iter().for_each(|name| bench.delete(name));
    assert_eq!(by_rack(&bench.run()), "b2");
}

#[test]
fn a_topology_that_cannot_be_is_named() {
    let other = merged(member("g", 0), json!({"metadata": {"annotations": {REQUIRED: "block"}}}));
    for (first, expected) in [
        (asking(REQUIRED, 0), "1 of 2 fit"),
        (other.clone(), "no node has the label \"block\""),
        (asking("kueue.x-k8s.io/podset-slice-required-topology", 0), "does not place slices"),
    ] {
        let mut bench = racks(&[("a", 2)]);
        bench.add([group("g", 2), pod("g0", first).into(), pod("g1", other.clone()).into()]);
        assert_eq!(by_rack(&bench.run()), "");
        assert!(bench.message("g0").contains(expected), "{}", bench.message("g0"));
    }
}

#[test]
fn preemption_takes_surplus_members_singly_and_else_a_whole_gang_or_none() {
    #[rustfmt::skip]
    let cases = [
        // rule, the gang's minimum, its members' priorities, a plain pod's, victims
        ("one above the minimum", 2, [1, 1, 1], 2, 1),
        ("the whole gang", 3, [1, 1, 1], 9, 3),
        ("a whole gang costs more than one pod", 3, [1, 1, 1], 1, 1),
        ("but less than a more important one", 3, [1, 1, 1], 2, 3),
        ("none, since a member is more important", 3, [1, 1, 9], 9, 0),
    ];
    for (rule, minimum, priorities, plain, victims) in cases {
        let gang = priorities
            .into_iter()
            .enumerate()
            .map(|(at, rank)| placed(&format!("g{at}"), &format!("n{at}"), member("g", rank)));
        let mut bench =
            cluster(4, gang.chain([group("g", minimum), placed("plain", "n3", ranked(plain, 4))]));
        bench.apply(pod("high", ranked(5, 4)));
        let log = bench.run().concat();
        assert_eq!(log.matches("evicting").count(), victims, "{rule}: {log}");
        assert_eq!(log.contains("evicting plain"), plain == 1, "{rule}: {log}");
    }
}

#[test]
fn a_gang_that_evicts_a_whole_gang_uses_all_of_its_room() {
    let old = (0..2).map(|at| placed(&format!("old{at}"), &format!("n{at}"), member("old", 1)));
    let others = [group("old", 2), group("g", 2), placed("plain", "n2", ranked(2, 4))];
    let log = cluster(3, old.chain(others).chain(members("g", 2, 5))).run().concat();
    assert_eq!([log.matches("evicting old").count(), log.matches("evicting").count()], [2, 2], "{log}");
}

impl Bench {
    pub(super) fn message(&self, pod: &str) -> String {
        self.planner.queue.get(uid(pod)).unwrap().status.last.as_ref().unwrap().message.to_string()
    }

    pub(super) fn set_phase(&mut self, name: &str, fields: Value, phase: &str) {
        let more =
            json!({"spec": {"schedulerName": podpath_objects::names::SCHEDULER}, "status": {"phase": phase}});
        let member: Member = serde_json::from_value(document("Pod", name, merged(fields, more))).unwrap();
        self.planner.apply_member(uid(name), Some(&member), self.now);
    }

    pub(super) fn run_after(&mut self, seconds: u64) -> Vec<String> {
        self.now += Duration::from_secs(seconds);
        self.run()
    }
}

#[test]
fn members_that_failed_count_once_it_is_plain_that_they_are_not_replaced() {
    for (nodes, bindings) in [(1, 0), (2, 2)] {
        let mut bench = cluster(nodes, members("g", 2, 0).into_iter().chain([group("g", 3)]));
        for (name, phase) in
            [("lost", "Failed"), ("lost too", "Failed"), ("g0", "Pending"), ("g1", "Pending")]
        {
            bench.set_phase(name, member("g", 0), phase);
        }
        assert_eq!(count(&bench.run(), "bind"), 0);
        assert_eq!(count(&bench.run_after(3), "bind"), bindings);
    }
}

#[test]
fn a_groups_status_is_kept_to_its_end() {
    for (last, expected) in [("Succeeded", "group Finished "), ("Failed", "group Failed ")] {
        let running = || merged(member("g", 0), json!({"status": {"phase": "Running"}}));
        let mut bench =
            cluster(2, [group("g", 2), placed("g0", "n0", running()), placed("g1", "n1", running())]);
        ["g0", "g1"].into_iter().for_each(|name| bench.set_phase(name, member("g", 0), "Running"));
        assert_eq!(bench.run(), ["group Running "]);
        bench.delete("g0");
        bench.set_phase("g0", member("g", 0), "Succeeded");
        assert_eq!(bench.run_after(1), ["group Running "]);
        bench.delete("g1");
        assert_eq!(count(&bench.run_after(1), "group"), 0);
        bench.set_phase("g1", member("g", 0), last);
        assert_eq!(bench.run_after(1), [expected]);
    }
}

#[test]
fn a_jobs_last_pods_count_even_if_they_come_and_go_between_two_reports() {
    let mut bench = cluster(2, [group("g", 2)]);
    bench.set_phase("g0", member("g", 0), "Failed");
    bench.set_phase("g1", member("g", 0), "Succeeded");
    assert_eq!(bench.run(), ["group Failed "]);
    let ended = json!({"spec": {"minMember": 2}, "status": {"phase": "Failed"}});
    bench.apply(object("PodGroup", "g", ended));
    bench.set_phase("g2", member("g", 0), "Succeeded");
    assert_eq!(bench.run_after(1), ["group Finished "]);
    bench.planner.apply_member(uid("g1"), None, bench.now);
    assert_eq!(count(&bench.run_after(1), "group"), 0, "a clean-up changes nothing");
}

fn native_group(spec: Value) -> Object {
    let spec = merged(json!({"schedulingPolicy": {"gang": {"minCount": 3}}}), spec);
    Object::read(NativeGroup::KIND, &document("PodGroup", "g", json!({"spec": spec})).to_string()).unwrap()
}

fn native_member(priority: i32) -> Value {
    merged(ranked(priority, 4), json!({"spec": {"schedulingGroup": {"podGroupName": "g"}}}))
}

/// No apiserver that the tests run serves that kind, so this is its only test.
#[test]
fn a_scheduling_group_is_never_bound_in_part() {
    let in_a_rack = json!({"schedulingConstraints": {"topology": [{"key": "rack"}]}});
    let mut bench = racks(&[("a", 2), ("b", 2)]);
    bench.apply(object(
        "PodGroup",
        "g",
        json!({"metadata": {"uid": "of the CRD"}, "spec": {"minMember": 1}}),
    ));
    (0..3).for_each(|index| bench.apply(pod(&format!("g{index}"), native_member(0))));
    assert_eq!(count(&bench.run_after(3), "bind"), 0);
    assert!(bench.message("g0").contains("scheduling.k8s.io serves no PodGroups"));
    bench.apply(native_group(json!({"resourceClaims": [{}]})));
    assert_eq!(count(&bench.run(), "SchedulerError"), 3);
    bench.apply(native_group(json!({"priority": 7})));
    bench.run_after(10);
    assert!(bench.message("g0").contains("another priority"), "{}", bench.message("g0"));
    bench.apply(native_group(in_a_rack));
    assert_eq!(count(&bench.run(), "bind"), 0);
    bench.apply(node("b2", labelled(json!({"rack": "b"}))));
    let log = bench.run_after(1);
    assert_eq!((by_rack(&log).as_str(), count(&log, "group")), ("b3", 0));
}

#[test]
fn a_scheduling_group_says_how_it_is_disrupted() {
    for (mode, victims) in [("single", 1), ("all", 3)] {
        let mut bench =
            cluster(3, (0..3).map(|at| placed(&format!("g{at}"), &format!("n{at}"), native_member(1))));
        bench.add([native_group(json!({"disruptionMode": {mode: {}}})), pod("high", ranked(5, 4)).into()]);
        assert_eq!(bench.run().concat().matches("evicting").count(), victims);
    }
}

#[test]
fn each_pod_set_gets_a_rack_unless_one_holds_all_or_kueue_has_chosen() {
    let by_kueue = |set| json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload": "w"}}, "spec": {"nodeSelector": {"rack": set}}});
    let by_owner = |set| json!({"metadata": {"ownerReferences": [{"name": set, "controller": true}]}});
    let by_label = |set| labelled(json!({"ray.io/group": set}));
    type Mark<'a> = &'a dyn Fn(&'static str) -> Value;
    let cases: [(Mark, usize, &str); 5] = [
        (&by_owner, 1, "a2 b2"),
        (&by_label, 1, "a2 b2"),
        (&by_owner, 4, "c4"),
        (&by_kueue, 4, "a2 b2"),
        (&|_| json!({}), 1, ""),
    ];
    for (mark, largest, expected) in cases {
        let mut bench = racks(&[("a", 2), ("b", 2), ("c", largest)]);
        bench.apply(group("g", 4));
        for (index, set) in ["a", "a", "b", "b"].into_iter().enumerate() {
            bench.apply(pod(&format!("g{index}"), merged(asking(REQUIRED, 0), mark(set))));
        }
        assert_eq!(by_rack(&bench.run()), expected, "{}", mark("a"));
    }
}
