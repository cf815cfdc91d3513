use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use jiff::Timestamp;
use podpath_client::watch::Event;
use podpath_daemon::Metrics;
use podpath_daemon::shadow::Outcome;
use podpath_daemon::shadow::Outcome::{Deliberate, Different, Race, Same};
use podpath_objects::object::Version;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::judge::Judge;
use crate::model::read;
use crate::options::Options;
use crate::progress::ProgressMetrics;
use crate::snapshot::Snapshot;

struct Scene {
    judge: Judge,
    metrics: Metrics,
    start: Instant,
}

impl Scene {
    /// With a patience of 20 s.
    fn new() -> Self {
        let options =
            Options::from_arg_matches(&Options::augment_args(Command::new("a")).get_matches_from(["a"]))
                .unwrap();
        let metrics = Metrics::default();
        let mut judge = Judge::new(&options, ProgressMetrics::new(&metrics), Duration::from_secs(20));
        let start = Instant::now();
        judge.take_in(vec![Event::Reached(Version(1))], Snapshot::apply_deployment, start);
        judge.take_in(vec![Event::Reached(Version(1))], Snapshot::apply_set, start);
        judge.take_in(vec![Event::Reached(Version(1))], Snapshot::apply_pod, start);
        Self { judge, metrics, start }
    }

    fn set(&mut self, second: u64, replicas: u8, conditions: Value) {
        let labels = json!({"app": "a"});
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        let status = json!({"observedGeneration": 1, "conditions": conditions});
        let set = json!({"metadata": {"namespace": "x", "name": "a", "uid": "a", "generation": 1}, "spec": spec, "status": status});
        self.judge.take_in(
            vec![Event::Applied(read(&set))],
            Snapshot::apply_set,
            self.start + Duration::from_secs(second),
        );
    }

    fn outcomes_at(&mut self, second: u64) -> Vec<Outcome> {
        self.judge.look(self.start + Duration::from_secs(second), Timestamp::UNIX_EPOCH);
        self.judge.found.drain(..).map(|comparison| comparison.outcome).collect()
    }

    fn has_sample(&self, line: &str) -> bool {
        self.metrics.encode().unwrap().contains(&format!("{line}\n"))
    }
}

#[test]
fn what_is_left_undone_through_two_waits_is_told_once() {
    let refused = json!([{"type": "ReplicaFailure", "status": "True"}]);
    for (replicas, conditions, expected) in [
        (0, json!([]), [vec![], vec![Same], vec![], vec![]]),
        (1, json!([]), [vec![], vec![], vec![Different], vec![]]),
        (1, refused, [vec![], vec![], vec![Deliberate], vec![]]),
    ] {
        let mut scene = Scene::new();
        scene.set(0, replicas, conditions);
        assert_eq!([19, 20, 40, 600].map(|second| scene.outcomes_at(second)), expected);
    }
}

#[test]
fn a_slow_stock_is_no_difference() {
    let mut scene = Scene::new();
    scene.set(0, 1, json!([]));
    assert_eq!(scene.outcomes_at(20), []);
    scene.set(39, 0, json!([]));
    assert_eq!([40, 59].map(|second| scene.outcomes_at(second)), [[Race], [Same]]);
}

#[test]
fn a_pods_start_counts_once_and_only_if_it_was_seen_pending() {
    let mut scene = Scene::new();
    for (uid, phase, ready) in [
        ("old", "Running", "False"),
        ("old", "Running", "True"),
        ("new", "Pending", "False"),
        ("new", "Running", "False"),
        ("new", "Running", "True"),
        ("new", "Running", "False"),
        ("new", "Running", "True"),
    ] {
        let conditions =
            json!([{"type": "Ready", "status": ready, "lastTransitionTime": "2026-01-01T00:00:07Z"}]);
        let metadata = json!({"uid": uid, "creationTimestamp": "2026-01-01T00:00:00Z"});
        let pod = json!({"metadata": metadata, "status": {"phase": phase, "conditions": conditions}});
        scene.judge.take_in(vec![Event::Applied(read(&pod))], Snapshot::apply_pod, scene.start);
    }
    assert!(
        scene.has_sample("_count{step=\"creation_to_ready\"} 1")
            && scene.has_sample("_sum{step=\"creation_to_ready\"} 7.0")
    );
}

#[test]
fn a_rollout_counts_as_stuck_while_it_is_past_its_deadline() {
    let mut scene = Scene::new();
    let with = |reason: &str| {
        let status = json!({"conditions": [{"type": "Progressing", "reason": reason}]});
        Event::Applied(read(&json!({"metadata": {"uid": "a"}, "status": status})))
    };
    let stuck = || with("ProgressDeadlineExceeded");
    for (event, count) in [
        (stuck(), 1),
        (stuck(), 1),
        (with("ReplicaSetUpdated"), 0),
        (stuck(), 1),
        (Event::Deleted("a".into()), 0),
    ] {
        scene.judge.take_in(vec![event], Snapshot::apply_deployment, scene.start);
        assert!(scene.has_sample(&format!("podpath_controllers_rollouts_stuck {count}")));
    }
}
