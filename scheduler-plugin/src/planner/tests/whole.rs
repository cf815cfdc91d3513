//! Gangs stay whole through faults.

use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::{DeviceTaintRule, Object, PodGroup};
use podpath_scheduler_core::state::Availability;
use serde_json::{Value, json};

use super::devices::with_devices;
use super::gangs::{cluster, count, group, member, members};
use super::others::bound_ago;
use super::volumes::claim;
use super::{Bench, newer};
use crate::fixtures::devices::{asking, option, using};
use crate::fixtures::*;
use crate::planner::{Cause, Eviction, Outcome};

fn evictions(log: Vec<String>) -> String {
    Vec::from_iter(log.into_iter().filter(|line| line.contains("evict"))).join(", ")
}

fn running(name: &str, index: usize, fields: Value) -> Object {
    placed(&format!("{name}{index}"), &format!("n{index}"), merged(member(name, 1), fields))
}

#[test]
fn no_member_is_bound_until_all_have_their_volumes() {
    let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": "disk"}});
    for (outcome, bindings) in [(bound, 3), (json!({}), 0)] {
        let class = object(
            "StorageClass",
            "late",
            json!({"provisioner": "x", "volumeBindingMode": "WaitForFirstConsumer"}),
        );
        let slow = pod("slow", merged(member("g", 0), claiming("data"))).into();
        let mut bench = cluster(
            3,
            members("g", 2, 0).into_iter().chain([group("g", 3), class, claim("data", json!({})), slow]),
        );
        let log = bench.run();
        assert_eq!(["bind", "make data", "nominate"].map(|text| count(&log, text)), [0, 1, 3], "{log:?}");
        bench.add([object("PersistentVolume", "disk", json!({})), claim("data", newer(outcome))]);
        assert_eq!(count(&bench.run(), "bind"), bindings);
        assert_eq!(bench.planner.state.placed_pods().count(), bindings);
    }
}

#[test]
fn no_member_is_bound_until_all_have_their_devices() {
    let mut bench = with_devices(&["a"], 1);
    let small = || merged(member("g", 0), cpus(1));
    bench.add([group("g", 2), pod("plain", small()).into()]);
    bench.ask("claiming", 1, small());
    assert_eq!(count(&bench.run(), "bind"), 0);
    assert_eq!(count(&bench.land(), "bind"), 2);
}

#[test]
fn a_gang_that_is_bound_in_part_lets_go_unless_it_is_completed_in_time() {
    for (is_completed, expected) in [(false, "evict g0"), (true, "")] {
        let mut bench = cluster(2, members("g", 2, 1).into_iter().chain([group("g", 2)]));
        assert_eq!(count(&bench.run(), "bind"), 2);
        bench.apply(running("g", 0, newer(json!({}))));
        if is_completed {
            bench.apply(running("g", 1, newer(json!({}))));
        } else {
            bench.refuse_binding("g1");
            bench.apply(placed("rival", "n1", ranked(9, 4)));
        }
        assert_eq!(evictions(bench.run_after(59)), "");
        assert_eq!(evictions(bench.run_after(1)), expected);
    }
}

#[test]
fn a_new_leader_tells_a_gang_that_was_cut_off_from_one_that_has_lost_a_member() {
    let now = jiff::Timestamp::now().to_string();
    for (made, expected) in [("2001-01-01T00:00:00Z", "evict g0"), (&now, "")] {
        let waiting = pod("g1", merged(member("g", 1), json!({"metadata": {"creationTimestamp": made}})));
        let brief = object("PodGroup", "g", json!({"spec": {"minMember": 2, "scheduleTimeoutSeconds": 5}}));
        let mut bench = cluster(1, [brief, running("g", 0, bound_ago(30, json!({}))), waiting.into()]);
        assert_eq!(evictions(bench.run()), "");
        assert_eq!(evictions(bench.run_after(5)), expected);
    }
}

#[test]
fn a_new_leader_finishes_an_eviction_that_was_cut_off() {
    let mark = |status, by: &str| {
        let condition = json!({"type": "DisruptionTarget", "status": status, "reason": "PreemptionByScheduler", "message": format!("{by}: why")});
        json!({"status": {"conditions": [condition]}})
    };
    let (none, ours, theirs, lapsed) =
        (json!({}), mark("True", "rust-scheduler"), mark("True", "other"), mark("False", ""));
    #[rustfmt::skip]
    let cases = [
        ("while it marked", 2, [&ours, &none], "evict g0 g1"), ("while it deleted", 3, [&ours, &ours], "evict g0 g1"),
        ("long ago", 3, [&lapsed, &lapsed], "evict g0 g1"), ("of a member to spare", 1, [&ours, &none], "evict g0"),
        ("long ago, before any delete", 2, [&lapsed, &lapsed], ""), ("by another scheduler", 2, [&theirs, &none], ""),
    ];
    for (rule, minimum, marks, expected) in cases {
        let members = marks.into_iter().enumerate().map(|(index, mark)| running("g", index, mark.clone()));
        assert_eq!(evictions(cluster(2, members.chain([group("g", minimum)])).run()), expected, "{rule}");
    }
}

#[test]
fn a_member_whose_delete_was_refused_is_tried_until_it_goes() {
    let mut bench = cluster(2, [group("g", 2), running("g", 0, json!({})), running("g", 1, json!({}))]);
    let victims = Vec::from_iter(bench.planner.state.placed_pods().map(|(pod, _)| pod.clone()));
    bench
        .planner
        .finish(Outcome::Evicted(Eviction { victims, cause: Cause::Resumed, failures: 1 }), bench.now);
    bench.delete("g0");
    assert_eq!(evictions(bench.run_after(1)), "evict g1");
}

#[test]
fn what_cannot_be_read_counts_on_the_safe_side() {
    for (availability, acts) in [(Availability::NotServed, 1), (Availability::Unreadable, 0)] {
        let mut bench = cluster(1, [running("g", 0, json!({})), pod("high", ranked(9, 4)).into()]);
        bench.planner.set_availability(PodGroup::KIND, availability, bench.now);
        assert_eq!(count(&bench.run(), "evicting"), acts);
        bench.planner.set_availability(PodGroup::KIND, Availability::Listed, bench.now);
        assert_eq!(count(&bench.run(), "evicting"), 1 - acts);

        let mut bench = with_devices(&["a"], 1);
        bench.planner.set_availability(DeviceTaintRule::KIND, availability, bench.now);
        bench.ask("p", 1, json!({}));
        assert_eq!(count(&bench.run(), "reserve"), acts);
    }
    let mut bench = with_devices(&["a"], 1);
    bench.apply(object("DeviceTaintRule", "odd", json!({"spec": {"taint": 7}})));
    bench.ask("p", 1, json!({}));
    assert_eq!(bench.run(), ["Unschedulable p"]);
}

#[test]
fn an_earlier_jobs_successes_count_only_if_it_ran_beside_the_present_one() {
    for (ended, bindings) in [("2026-01-01T00:00:00Z", 0), ("2026-03-01T00:00:00Z", 1)] {
        let mut bench = cluster(2, [group("g", 2), pod("new", member("g", 0)).into()]);
        for (name, job, phase) in
            [("a", "first", "Succeeded"), ("b", "second", "Failed"), ("new", "second", "Pending")]
        {
            let metadata = json!({"creationTimestamp": "2026-02-01T00:00:00Z", "ownerReferences": [{"uid": job, "controller": true}]});
            let status = json!({"containerStatuses": [{"state": {"terminated": {"finishedAt": ended}}}]});
            bench.set_phase(
                name,
                merged(member("g", 0), json!({"metadata": metadata, "status": status})),
                phase,
            );
        }
        assert_eq!(count(&bench.run(), "bind new"), bindings);
    }
}

#[test]
fn min_resources_may_name_what_only_a_class_provides() {
    let mut bench: Bench = with_devices(&["a"], 1);
    let gpu = json!({"example.com/gpu": "1"});
    let asks = json!({"spec": {"containers": [{"resources": {"requests": gpu}}]}});
    bench.add([
        object("DeviceClass", "gpus", json!({"spec": {"extendedResourceName": "example.com/gpu"}})),
        object("PodGroup", "g", json!({"spec": {"minMember": 1, "minResources": gpu}})),
        pod("p", merged(member("g", 0), asks)).into(),
    ]);
    assert_eq!(count(&bench.run(), "create p-extended"), 1);
}

#[test]
fn a_selector_that_fails_on_every_device_is_an_error_and_no_lack_of_nodes() {
    let mut bench = with_devices(&["a"], 1);
    let misspelt =
        crate::fixtures::devices::claim("p", asking([option(1, "device.attributes['d'].modle == 1")]));
    bench.add([misspelt, pod("p", using(&["p"])).into()]);
    assert_eq!(bench.run(), ["SchedulerError p"]);
}
