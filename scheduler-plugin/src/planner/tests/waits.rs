//! No wait is endless, no pod is woken in vain, and none holds up the rest.

use std::time::Duration;

use podpath_scheduler_core::state::STEPS;
use serde_json::{Value, json};

use super::{Bench, NOTHING};
use crate::fixtures::*;
use crate::planner::{Outcome, WATCH_PATIENCE};

#[test]
fn a_node_wakes_only_the_pods_that_it_can_help() {
    let gpu = || labelled(json!({"gpu": "yes", "zone": "z"}));
    let tainted = json!({"spec": {"taints": [{"key": "new", "effect": "NoSchedule"}]}});
    #[rustfmt::skip]
    let useless = [
        ("without the label", json!({})),
        ("tainted", merged(gpu(), tainted)),
        ("cordoned", merged(gpu(), json!({"spec": {"unschedulable": true}}))),
        ("too small", merged(gpu(), json!({"status": {"allocatable": {"cpu": "1"}}}))),
        ("in no zone", labelled(json!({"gpu": "yes"}))),
    ];
    let picky =
        merged(merged(cpus(2), spreading("web", "zone")), json!({"spec": {"nodeSelector": {"gpu": "yes"}}}));
    for (rule, fields) in useless {
        let zoneless = node("a", labelled(json!({"gpu": "yes"})));
        let mut bench = Bench::with([zoneless, node("b", json!({})), pod("new", picky.clone()).into()]);
        assert_eq!(bench.run(), ["Unschedulable new"]);
        bench.apply(node("c", fields));
        assert!(!bench.planner.step(bench.now), "{rule}");
        bench.apply(node("c", gpu()));
        assert_eq!(bench.run(), ["bind new to c"], "{rule}");
    }
}

#[test]
fn a_node_that_is_of_no_use_itself_may_open_others() {
    let closed = |zone: &str| {
        node("closed", merged(labelled(json!({"zone": zone})), json!({"spec": {"unschedulable": true}})))
    };
    let web = || labelled(json!({"app": "web"}));
    let mut near = requiring("podAffinity", "web");
    near["spec"]["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]["topologyKey"] =
        json!("zone");
    let cases: [(&str, Value); 2] = [("a", spreading("web", "zone")), ("closed", near)];
    for (old_is_on, new) in cases {
        let open = node("a", labelled(json!({"zone": "1"})));
        let mut bench =
            Bench::with([open, closed("2"), placed("old", old_is_on, web()), pod("new", new).into()]);
        assert_eq!(bench.run(), ["Unschedulable new"]);
        bench.apply(closed("1"));
        assert_eq!(bench.run(), ["bind new to a"]);
    }
}

#[test]
fn a_pod_past_the_budget_is_told_so_once_for_all_its_replicas() {
    let mut bench = Bench::with((0..10).map(|index| node(&format!("n{index}"), json!({}))));
    bench.planner.steps = 2000;
    bench.apply(pod("heavy", greedy(100)));
    assert_eq!(bench.run(), ["SchedulerError heavy"]);
    bench.apply(pod("plain", json!({})));
    assert!(bench.run()[0].starts_with("bind plain"));
    bench.apply(pod("replica", greedy(100)));
    assert_eq!(bench.run(), ["SchedulerError replica"]);
    assert_eq!(bench.planner.state.steps_spent(), 100, "each request is compared, and no node is tried");
}

#[test]
fn a_costly_pod_sits_out_its_back_off() {
    let term =
        |index| json!({"matchExpressions": [{"key": "a", "operator": "In", "values": [format!("{index}")]}]});
    let terms = json!({"nodeSelectorTerms": (0..2000).map(term).collect::<Vec<_>>()});
    let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    let mut bench = Bench::with((0..STEPS / 250_000).map(|index| node(&format!("n{index}"), json!({}))));
    bench.apply(pod("costly", json!({"spec": {"affinity": affinity}})));
    assert_eq!(bench.run(), ["Unschedulable costly"]);
    bench.apply(node("fit", labelled(json!({"a": "0"}))));
    assert_eq!(bench.run(), NOTHING);
    bench.now += Duration::from_secs(1);
    assert_eq!(bench.run(), ["bind costly to fit"]);
}

#[test]
fn a_binding_that_the_watch_never_shows_is_sent_again() {
    let mut bench = Bench::with([node("a", json!({})), pod("p", cpus(4)).into()]);
    for _ in 0..2 {
        assert_eq!(bench.run(), ["bind p to a"]);
        bench.planner.finish(Outcome::BindingEnded(uid("p")), bench.now);
        assert_eq!(bench.run(), NOTHING);
        bench.now += WATCH_PATIENCE;
    }
    bench.apply(placed("p", "a", cpus(4)));
    assert_eq!(bench.run(), NOTHING);
}

#[test]
fn a_victim_that_the_watch_never_shows_leaving_is_evicted_again() {
    let leaving = merged(ranked(1, 4), json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    for (victim, again) in [(ranked(1, 4), &["Unschedulable high for a evicting x"][..]), (leaving, &[])] {
        let mut bench = Bench::with([node("a", json!({})), placed("x", "a", ranked(1, 4))]);
        bench.apply(pod("high", ranked(9, 4)));
        assert_eq!(bench.run(), ["Unschedulable high for a evicting x"]);
        bench.apply(placed("x", "a", victim));
        bench.now += WATCH_PATIENCE;
        let mut log = bench.run();
        bench.now += Duration::from_secs(10);
        log.extend(bench.run());
        log.retain(|line| line.contains("evicting"));
        assert_eq!(log, again);
    }
}
