//! The planner, with the test playing the apiserver's part and the clock's.

mod devices;
mod gangs;
mod holds;
mod others;
mod racks;
mod teams;
mod volumes;
mod waits;
mod whole;

use std::time::{Duration, Instant};

use podpath_objects::object::Version;
use podpath_scheduler_core::config::Config;
use podpath_scheduler_core::model::Object;
use podpath_scheduler_core::state::AssumedBinding;
use serde_json::{Value, json};

use super::{Action, ClaimWrite, Outcome, Planner};
use crate::fixtures::*;
use crate::metrics::Metrics;

pub(super) struct Bench {
    pub planner: Planner,
    pub now: Instant,
    /// Those that are on their way.
    claim_writes: Vec<Action>,
}

impl Bench {
    pub(super) fn with(objects: impl IntoIterator<Item = Object>) -> Self {
        let planner = Planner::new(&Config::default(), Metrics::new(&Default::default()));
        let mut bench = Self { planner, now: Instant::now(), claim_writes: Vec::new() };
        bench.planner.set_reviewed(true, bench.now);
        bench.now += Duration::from_secs(2);
        objects.into_iter().for_each(|object| bench.apply(object));
        bench
    }

    pub(super) fn apply(&mut self, object: impl Into<Object>) {
        self.planner.apply(object.into(), self.now);
    }

    pub(super) fn delete(&mut self, name: &str) {
        self.planner.delete(uid(name), self.now);
    }

    pub(super) fn refuse_binding(&mut self, name: &str) {
        self.planner.finish(
            Outcome::NotBound { pod: uid(name), sent: Version(1), error: Some("denied".into()) },
            self.now,
        );
    }

    /// Plans until there is nothing to do, and describes the actions. Status writes succeed at once.
    pub(super) fn run(&mut self) -> Vec<String> {
        let mut log = Vec::new();
        loop {
            let stepped = self.planner.step(self.now);
            for action in self.planner.take_actions() {
                log.push(describe(&action));
                if matches!(action, Action::WriteClaim { .. }) {
                    self.claim_writes.push(action);
                } else if let Action::ReportGroup { group, .. } = action {
                    self.planner
                        .finish(Outcome::GroupReported { group: group.key(), has_held: true }, self.now);
                } else if let Action::Report { pod, version, .. } | Action::Nominate { pod, version, .. } =
                    action
                {
                    let outcome = Outcome::Reported {
                        pod: pod.metadata.uid,
                        version: Some(version),
                        spared: Vec::new(),
                        of_gangs: None,
                    };
                    self.planner.finish(outcome, self.now);
                }
            }
            if !stepped {
                return log;
            }
        }
    }
}

fn describe(action: &Action) -> String {
    match action {
        Action::Bind { pod, node, .. } => format!("bind {} to {node}", pod.metadata.name),
        Action::Report { pod, report, victims, .. } => {
            let nomination = report.nominated_node.iter().map(|node| format!(" for {node}"));
            let evictions = victims.iter().map(|victim| format!(" evicting {}", victim.metadata.name));
            format!(
                "{} {}{}",
                report.reason,
                pod.metadata.name,
                nomination.chain(evictions).collect::<String>()
            )
        }
        Action::BindVolumes { bindings, .. } => {
            let describe = |binding: &AssumedBinding| match binding {
                AssumedBinding::Bind { volume, claim } => format!("give {} to {}", volume.name, claim.name),
                AssumedBinding::Provision { claim, node } => format!("make {} on {node}", claim.name),
            };
            bindings.iter().map(describe).collect()
        }
        Action::ReportGroup { status, .. } => {
            format!("group {} {}", status.phase, status.message.split(';').next().unwrap())
        }
        Action::ReportQuota { quota, used } => format!("{} uses {used}", quota.namespace),
        Action::WriteClaim { claim, write, .. } => match write {
            ClaimWrite::Reserve { allocation, consumers } => {
                let results = allocation.iter().flat_map(|allocation| &allocation.devices.results);
                let devices: String = results.map(|it| format!(" {}/{}", it.pool, it.device)).collect();
                let pods: String = consumers.iter().map(|consumer| format!(" {}", consumer.name)).collect();
                format!("reserve {}{devices} for{pods}", claim.metadata.name)
            }
            ClaimWrite::Create { .. } => format!("create {}", claim.metadata.name),
            ClaimWrite::Withdraw { .. } => format!("withdraw from {}", claim.metadata.name),
            ClaimWrite::Clear => format!("clear {}", claim.metadata.name),
            ClaimWrite::Delete => format!("delete {}", claim.metadata.name),
        },
        Action::Remind(pod) => format!("remind of {}", pod.metadata.name),
        Action::NoteBindingConditions { pod, .. } => format!("note {}", pod.metadata.name),
        Action::Evict(eviction) => {
            let mut names = Vec::from_iter(eviction.victims.iter().map(|victim| &*victim.metadata.name));
            names.sort();
            format!("evict {}", names.join(" "))
        }
        Action::Nominate { pod, node, .. } => format!("nominate {} to {node}", pod.metadata.name),
        Action::Denominate(pod) => format!("denominate {}", pod.metadata.name),
    }
}

pub(super) const NOTHING: [&str; 0] = [];

fn newer(fields: Value) -> Value {
    merged(fields, json!({"metadata": {"resourceVersion": "9"}}))
}

#[test]
fn only_our_own_ungated_pods_are_placed_and_by_priority() {
    let mut bench = Bench::with([node("a", json!({}))]);
    bench.apply(pod("foreign", json!({"spec": {"schedulerName": "other"}})));
    bench.apply(pod("gated", json!({"spec": {"schedulingGates": [{"name": "wait"}]}})));
    bench.apply(pod("low", ranked(1, 3)));
    bench.apply(pod("high", ranked(2, 3)));
    bench.apply(pod("grouped", json!({"spec": {"workloadRef": {"name": "g"}}})));
    assert_eq!(bench.run(), ["bind high to a", "Unschedulable low", "SchedulerError grouped"]);
    bench.apply(pod("gated", newer(json!({}))));
    assert_eq!(bench.run(), ["bind gated to a"]);
}

#[test]
fn a_pod_is_tried_again_the_moment_its_blocker_changes() {
    type Step = fn(&mut Bench);
    let web = || labelled(json!({"app": "web"}));
    let port = || json!({"spec": {"containers": [{"ports": [{"hostPort": 80}]}]}});
    let team = |pod: Value| {
        let term = json!({"labelSelector": {}, "namespaceSelector": {"matchLabels": {"team": "x"}}, "topologyKey": "kubernetes.io/hostname"});
        merged(
            pod,
            json!({"spec": {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}}),
        )
    };
    let uneven = || merged(spreading("web", "kubernetes.io/hostname"), cpus(1));
    let leave: Step = |bench| bench.delete("old");
    let change: Step = |bench| bench.apply(placed("old", "a", json!({})));
    #[rustfmt::skip]
    let cases: [(&str, Value, Value, Step); 12] = [
        ("room is freed", cpus(4), cpus(1), leave),
        ("a pod shrinks", cpus(4), cpus(1), change),
        ("a node grows", cpus(4), cpus(1), |bench| bench.apply(node("a", json!({"status": {"allocatable": {"cpu": "8"}}})))),
        ("the pod itself shrinks", cpus(3), cpus(2), |bench| bench.apply(pod("new", newer(cpus(1))))),
        ("a port is freed", port(), port(), leave),
        ("a node is labelled", json!({}), json!({"spec": {"nodeSelector": {"a": "b"}}}), |bench| bench.apply(node("a", labelled(json!({"a": "b"}))))),
        ("a pod that shuns it leaves", requiring("podAntiAffinity", "web"), web(), leave),
        ("a pod that it shuns is relabelled", web(), requiring("podAntiAffinity", "web"), change),
        ("company arrives", json!({}), requiring("podAffinity", "web"), |bench| bench.apply(placed("friend", "a", labelled(json!({"app": "web"}))))),
        ("a namespace is labelled", json!({}), team(json!({})), |bench| bench.apply(object("Namespace", "ns", labelled(json!({"team": "x"}))))),
        ("an empty domain goes", web(), uneven(), |bench| bench.delete("closed")),
        ("an empty domain fills", web(), uneven(), |bench| bench.apply(placed("peer", "closed", labelled(json!({"app": "web"}))))),
    ];
    for (rule, old, new, step) in cases {
        let closed = node("closed", json!({"spec": {"unschedulable": true}}));
        let mut bench =
            Bench::with([node("a", json!({})), closed, placed("old", "a", old), pod("new", new).into()]);
        assert_eq!(bench.run(), ["Unschedulable new"], "{rule}");
        step(&mut bench);
        assert_eq!(bench.run(), ["bind new to a"], "{rule}");
    }
}

#[test]
fn hopeless_pods_are_not_tried_or_told_again_for_churn() {
    let mut bench = Bench::with([node("a", json!({}))]);
    (0..1000).for_each(|index| bench.apply(pod(&format!("huge{index}"), ranked(9, 5 + index))));
    assert_eq!(bench.run().len(), 1000);
    for _ in 0..3 {
        bench.now += Duration::from_secs(60);
        bench.apply(placed("passing", "a", cpus(1)));
        bench.delete("passing");
        assert_eq!(bench.run(), NOTHING);
    }
    let failures = |index| bench.planner.queue.get(format!("huge{index}").as_str().into()).unwrap().failures;
    assert!((0..1000).all(|index| failures(index) == 1));
    bench.now += Duration::from_secs(3600);
    assert_eq!(bench.run(), NOTHING);
}

#[test]
fn a_pod_that_failed_of_late_yields_and_its_new_wording_waits() {
    let mut bench = Bench::with([
        node("a", json!({})),
        pod("picky", merged(ranked(9, 0), requiring("podAffinity", "web"))).into(),
    ]);
    assert_eq!(bench.run(), ["Unschedulable picky"]);
    bench.apply(node("b", json!({})));
    assert_eq!(bench.run(), NOTHING);
    bench.now += Duration::from_secs(5);
    assert_eq!(bench.run(), ["Unschedulable picky"]);
    bench.apply(placed("friend", "a", labelled(json!({"app": "web"}))));
    bench.apply(pod("fresh", json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": "a"}}})));
    assert_eq!(bench.run(), ["bind fresh to a", "bind picky to a"]);
}

#[test]
fn room_is_held_until_a_binding_is_known_dead() {
    let mut bench = Bench::with([node("a", json!({})), pod("first", cpus(4)).into()]);
    assert_eq!(bench.run(), ["bind first to a"]);
    bench.apply(pod("second", cpus(4)));
    assert_eq!(bench.run(), ["Unschedulable second"]);
    // A relist, a node that comes back under a new UID, and a long wait.
    bench.apply(pod("first", cpus(4)));
    bench.delete("a");
    bench.apply(node("a", json!({"metadata": {"uid": "again"}})));
    bench.now += Duration::from_secs(3600);
    assert_eq!(bench.run(), NOTHING);
    bench.refuse_binding("first");
    assert_eq!(bench.run(), ["SchedulerError first", "bind second to a"]);
    bench.now += Duration::from_secs(1);
    assert_eq!(bench.run(), ["Unschedulable first"]);
}

#[test]
fn the_late_deletion_of_a_predecessor_frees_nothing_of_its_successor() {
    let again = |uid: &str| json!({"metadata": {"uid": uid}});
    let mut bench = Bench::with([node("a", json!({})), placed("old", "a", cpus(4))]);
    bench.apply(node("a", again("a2")));
    bench.apply(placed("old", "a", merged(cpus(4), again("old2"))));
    bench.delete("a");
    bench.delete("old");
    bench.apply(pod("new", cpus(1)));
    assert_eq!(bench.run(), ["Unschedulable new"]);
    bench.delete("old2");
    assert_eq!(bench.run(), ["bind new to a"]);
}

#[test]
fn a_preemptor_evicts_once_and_keeps_the_room() {
    let mut bench =
        Bench::with([node("a", json!({})), placed("x", "a", ranked(1, 2)), placed("y", "a", ranked(2, 2))]);
    bench.apply(pod("high", ranked(9, 4)));
    assert_eq!(bench.run(), ["Unschedulable high for a evicting y evicting x"]);
    bench.apply(node("b", json!({"spec": {"unschedulable": true}})));
    bench.delete("x");
    bench.apply(pod("small", ranked(2, 1)));
    assert_eq!(bench.run(), ["Unschedulable small"]);
    bench.delete("y");
    assert_eq!(bench.run(), ["bind high to a"]);
}

#[test]
fn a_preemptor_takes_other_room_that_is_freed_while_its_victims_leave() {
    let mut bench =
        Bench::with([node("a", json!({})), placed("x", "a", ranked(1, 2)), placed("y", "a", ranked(2, 2))]);
    bench.apply(pod("high", ranked(9, 2)));
    assert_eq!(bench.run(), ["Unschedulable high for a evicting x"]);
    bench.delete("y");
    assert_eq!(bench.run(), ["bind high to a"]);
}

#[test]
fn nominations_are_honoured_overridden_and_cleared() {
    let nominated = |fields| merged(fields, json!({"status": {"nominatedNodeName": "a"}}));
    let foreign =
        pod("foreign", merged(nominated(ranked(5, 2)), json!({"spec": {"schedulerName": "other"}})));
    let mut bench = Bench::with([node("a", json!({})), placed("x", "a", ranked(5, 2)), foreign.into()]);
    bench.apply(pod("equal", ranked(5, 2)));
    assert_eq!(bench.run(), ["Unschedulable equal"]);
    bench.apply(pod("high", ranked(9, 4)));
    assert_eq!(bench.run(), ["denominate foreign", "Unschedulable high for a evicting x"]);
    bench.delete("a");
    assert_eq!(bench.run(), ["Unschedulable high"]);
}

#[test]
fn after_a_restart_a_pod_that_was_refused_waits_behind_the_new_ones_of_its_priority() {
    let refused = json!({
        "metadata": {"creationTimestamp": "2001-01-01T00:00:00Z"},
        "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
    });
    let mut bench = Bench::with([node("a", json!({}))]);
    bench.apply(pod("old", refused.clone()));
    bench.apply(pod("urgent", merged(refused, ranked(1, 0))));
    bench.apply(pod("new", json!({"metadata": {"creationTimestamp": "2002-01-01T00:00:00Z"}})));
    assert_eq!(bench.run(), ["bind urgent to a", "bind new to a", "bind old to a"]);
}
