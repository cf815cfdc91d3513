//! Nobody starves, and a long queue is cheap.

use std::time::Duration;

use podpath_rules::queue::waits_its_turn;
use podpath_scheduler_core::model::Object;
use serde_json::{Value, json};

use super::gangs::{cluster, count, group, member};
use super::{Bench, NOTHING};
use crate::fixtures::*;
use crate::planner::holds::Holds;

pub(super) fn ending(fields: Value) -> Value {
    merged(fields, json!({"spec": {"restartPolicy": "Never"}}))
}

/// Four pods of one CPU on each node, named `n0-0` and so on.
fn full_of_small(nodes: usize, fields: &Value) -> Vec<Object> {
    let on =
        |index| placed(&format!("n{}-{}", index / 4, index % 4), &format!("n{}", index / 4), fields.clone());
    (0..4 * nodes).map(on).collect()
}

impl Bench {
    pub(super) fn after(&mut self, seconds: u64) -> Vec<String> {
        self.now += Duration::from_secs(seconds);
        self.run()
    }

    fn message_of(&self, pod: &str) -> String {
        self.planner.queue.get(uid(pod)).unwrap().status.last.as_ref().unwrap().message.to_string()
    }

    /// Each small pod ends after 40 s, one after another, and has a successor waiting. Hands back when `name` is bound.
    fn second_of_start(&mut self, name: &str, nodes: usize) -> Option<u64> {
        let step = 10 / nodes as u64;
        let names = (0..4 * nodes).map(|index| format!("n{}-{}", index % nodes, index / nodes));
        let mut running = std::collections::VecDeque::from_iter(names);
        for round in 1..100 {
            self.apply(pod(&format!("s{round}"), ending(cpus(1))));
            let mut log = self.after(step);
            running.pop_front().inspect(|oldest| self.delete(oldest));
            log.extend(self.run());
            if count(&log, &format!("bind {name}")) > 0 {
                return Some(round * step);
            }
            for (name, node) in log.iter().filter_map(|line| line.strip_prefix("bind ")?.split_once(" to ")) {
                self.apply(placed(name, node, ending(cpus(1))));
                running.push_back(name.to_owned());
            }
        }
        None
    }
}

#[test]
fn under_a_stream_of_small_pods_a_large_job_starts_within_its_patience_and_the_longest_run() {
    let large = |fields| vec![pod("g0", ending(fields)).into()];
    let never_preempts = merged(ranked(5, 4), json!({"spec": {"preemptionPolicy": "Never"}}));
    let gang = || vec![group("g", 2), pod("g0", member("g", 0)).into(), pod("g1", member("g", 0)).into()];
    for (what, job, is_on, latest) in [
        ("a pod", large(cpus(4)), true, Some(30 + 40)),
        ("a gang", gang(), true, Some(30 + 40)),
        ("a higher priority", large(never_preempts), true, Some(40)),
        ("a gang, with holding off", gang(), false, None),
    ] {
        let mut bench = cluster(2, full_of_small(2, &ending(cpus(1))).into_iter().chain(job));
        if !is_on {
            bench.planner.holds = Holds::new(None);
        }
        assert_eq!(count(&bench.run(), "bind"), 0, "{what}");
        let start = bench.second_of_start("g0", 2);
        assert!(start.is_some() == latest.is_some() && start <= latest, "{what}: {start:?}");
    }
}

#[test]
fn room_is_held_on_the_node_that_is_nearest_to_ready() {
    let mut bench = cluster(3, full_of_small(3, &ending(cpus(1))));
    ["n1-0", "n1-1", "n2-0"].into_iter().for_each(|name| bench.delete(name));
    bench.apply(pod("large", cpus(4)));
    assert_eq!(bench.run(), ["Unschedulable large"]);
    assert!(waits_its_turn(&bench.message_of("large")));
    assert_eq!(bench.after(30), ["Unschedulable large for n1"]);
    bench.apply(pod("first", cpus(1)));
    bench.apply(pod("second", cpus(1)));
    let log = bench.run();
    assert_eq!(["to n2", "Unschedulable"].map(|text| count(&log, text)), [1, 1], "{log:?}");
}

#[test]
fn a_gang_does_not_wait_for_its_own_members_to_end() {
    let of_job = |name| pod(name, ending(member("g", 0))).into();
    let gang = [group("g", 2), of_job("g0"), of_job("g1")];
    let mut bench = cluster(3, full_of_small(2, &ending(cpus(1))).into_iter().chain(gang));
    assert_eq!(count(&bench.run(), "bind"), 0);
    assert_eq!(count(&bench.after(30), " for n"), 2);
}

#[test]
fn nothing_is_held_behind_pods_that_never_end() {
    let mut bench = cluster(1, [placed("server", "n0", cpus(1)), placed("job", "n0", ending(cpus(2)))]);
    bench.apply(pod("large", cpus(4)));
    assert_eq!(bench.run(), ["Unschedulable large"]);
    assert!(!waits_its_turn(&bench.message_of("large")));
    assert_eq!(bench.after(31), NOTHING);
    bench.apply(pod("small", cpus(1)));
    assert_eq!(bench.run(), ["bind small to n0"]);
}

#[test]
fn a_pod_whose_deadline_ends_in_time_may_use_held_room() {
    let within = |seconds: u32| merged(cpus(1), json!({"spec": {"activeDeadlineSeconds": seconds}}));
    let mut bench = cluster(1, [placed("job", "n0", within(600)), pod("large", cpus(4)).into()]);
    bench.run();
    assert_eq!(bench.after(30), ["Unschedulable large for n0"]);
    for (name, fields, outcome) in [
        ("endless", ending(cpus(1)), "Unschedulable endless"),
        ("long", within(900), "Unschedulable long"),
        ("short", within(60), "bind short to n0"),
    ] {
        bench.apply(pod(name, fields));
        assert_eq!(bench.run(), [outcome]);
    }
}

#[test]
fn the_next_leader_keeps_a_hold() {
    let holder = json!({
        "metadata": {"creationTimestamp": "2001-01-01T00:00:00Z"},
        "status": {"nominatedNodeName": "n0", "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
    });
    let waiting = [pod("large", merged(cpus(4), holder)).into(), pod("small", cpus(1)).into()];
    let mut bench = cluster(1, waiting.into_iter().chain([placed("job", "n0", ending(cpus(1)))]));
    assert_eq!(count(&bench.run(), "bind"), 0);
    assert_eq!(count(&bench.after(20), "bind"), 0);
    bench.delete("job");
    assert_eq!(bench.run(), ["bind large to n0"]);
}

#[test]
fn a_pod_that_ends_has_one_successor_tried_however_long_the_queue_is() {
    let mut bench = cluster(10, full_of_small(10, &cpus(1)));
    for index in 0..500 {
        let requests = json!({"cpu": "1", "memory": format!("{}Mi", index + 1)});
        bench.apply(pod(
            &format!("p{index}"),
            json!({"spec": {"containers": [{"resources": {"requests": requests}}]}}),
        ));
    }
    for gang in (0..50).map(|index| format!("g{index}")) {
        bench.apply(group(&gang, 2));
        (0..2).for_each(|index| bench.apply(pod(&format!("{gang}-{index}"), member(&gang, 0))));
    }
    bench.run();
    bench.after(15);
    let failures = |bench: &Bench| bench.planner.queue.entries().map(|entry| entry.failures).sum::<u32>();
    let before = failures(&bench);
    for node in 0..10 {
        bench.delete(&format!("n{node}-0"));
        assert_eq!(count(&bench.run(), "bind"), 1);
    }
    assert_eq!(failures(&bench), before);
}

#[test]
fn extended_resources_are_packed() {
    let gpus = |count: &str| json!({"nvidia.com/gpu": count});
    let nodes =
        (0..32).map(|index| node(&format!("n{index}"), json!({"status": {"allocatable": gpus("8")}})));
    let fields = json!({"spec": {"containers": [{"resources": {"requests": gpus("1")}}]}});
    let pods = (0..48).map(|index| pod(&format!("p{index}"), fields.clone()).into());
    let log = Bench::with(nodes.chain(pods)).run();
    let used =
        std::collections::BTreeSet::from_iter(log.iter().filter_map(|line| Some(line.split_once(" to ")?.1)));
    assert_eq!((log.len(), used.len()), (48, 6));
}
