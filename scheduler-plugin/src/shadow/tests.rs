use std::time::{Duration, Instant};

use podpath_daemon::shadow::Outcome;
use podpath_daemon::shadow::Outcome::{Deliberate, Different, Race, Same};
use podpath_objects::json::merged;
use podpath_scheduler_core::config::Config;
use podpath_scheduler_core::model::Object;
use serde_json::{Value, json};

use super::judge::Judge;
use crate::fixtures::{cpus, labelled, node, placed, pod, requiring, uid};

/// Two nodes of 4 CPUs, and a patience of 20 s.
struct Scene {
    judge: Judge,
    now: Instant,
}

impl Scene {
    fn new() -> Self {
        let mut scene =
            Self { judge: Judge::new(&Config::default(), Duration::from_secs(20)), now: Instant::now() };
        let size = json!({"status": {"allocatable": {"cpu": "4"}}});
        scene.see(node("a", size.clone()));
        scene.see(node("b", size));
        scene.judge.listed_since = Some(scene.now);
        scene.wait(60);
        scene
    }

    fn see(&mut self, object: Object) {
        self.judge.apply(object, self.now);
    }

    fn bind(&mut self, name: &str, node: &str, fields: Value) {
        self.see(Object::Pod(pod(name, fields.clone())));
        self.see(placed(name, node, fields));
    }

    fn refuse(&mut self, name: &str, message: &str, fields: Value) {
        let condition =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        self.see(Object::Pod(pod(name, merged(fields, json!({"status": {"conditions": [condition]}})))));
    }

    fn delete(&mut self, name: &str) {
        self.judge.delete(uid(name), self.now);
    }

    /// What was found by then.
    fn wait(&mut self, seconds: u64) -> Vec<Outcome> {
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            self.judge.look(self.now);
        }
        self.judge.found.drain(..).map(|comparison| comparison.outcome).collect()
    }
}

fn tainted() -> Value {
    json!({"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}})
}

fn web() -> Value {
    labelled(json!({"app": "web"}))
}

#[test]
fn a_difference_is_what_no_lag_and_no_order_explains() {
    type Story = fn(&mut Scene);
    let stories: &[(&str, Story, &[Outcome])] = &[
        ("a pod that fits", |it| it.bind("p", "a", cpus(4)), &[Same]),
        ("a pod that came with its node", |it| it.see(placed("p", "a", cpus(9))), &[]),
        ("a node that is not known yet", |it| it.bind("p", "c", cpus(1)), &[Race]),
        (
            "one scheduler overfills a node",
            |it| {
                it.bind("q", "a", cpus(3));
                it.bind("p", "a", cpus(3));
                it.delete("q");
            },
            &[Same, Different],
        ),
        (
            "a pod had just come to it otherwise",
            |it| {
                it.see(placed("q", "a", cpus(3)));
                it.bind("p", "a", cpus(3));
            },
            &[Race],
        ),
        (
            "that one had come long before",
            |it| {
                it.see(placed("q", "a", cpus(3)));
                it.wait(30);
                it.bind("p", "a", cpus(3));
            },
            &[Different],
        ),
        (
            "a node was just tainted",
            |it| {
                it.see(node("a", tainted()));
                it.bind("p", "a", json!({}));
            },
            &[Race],
        ),
        (
            "it had long been",
            |it| {
                it.see(node("a", tainted()));
                it.wait(30);
                it.bind("p", "a", json!({}));
            },
            &[Different],
        ),
        (
            "its companion's Binding lands after it",
            |it| {
                it.bind("p", "a", requiring("podAffinity", "web"));
                it.bind("q", "a", web());
            },
            &[Same, Race],
        ),
        (
            "it has no companion",
            |it| {
                it.bind("p", "a", requiring("podAffinity", "web"));
                it.bind("q", "a", json!({}));
            },
            &[Same, Different],
        ),
        ("a pod that fits nowhere is counted once", |it| it.refuse("p", "no", cpus(5)), &[Same]),
        ("one that fits is told once", |it| it.refuse("p", "no", cpus(1)), &[Different]),
        (
            "stock tries it again",
            |it| {
                it.refuse("p", "no", cpus(1));
                it.wait(15);
                it.see(placed("p", "a", cpus(1)));
            },
            &[Race, Same],
        ),
        (
            "others keep taking the room",
            |it| {
                it.see(placed("q", "b", cpus(4)));
                it.refuse("p", "no", cpus(4));
                for _ in 0..9 {
                    it.see(placed("r", "a", cpus(4)));
                    it.delete("r");
                    assert!(!it.wait(15).contains(&Different));
                }
                it.delete("p");
            },
            &[],
        ),
        (
            "stock misses that room has opened",
            |it| {
                it.see(placed("q", "a", cpus(4)));
                it.see(placed("r", "b", cpus(4)));
                it.refuse("p", "no", cpus(4));
                it.delete("q");
            },
            &[Same, Different],
        ),
        (
            "or that a pod with anti-affinity has left",
            |it| {
                it.see(placed("q", "a", requiring("podAntiAffinity", "web")));
                it.see(placed("r", "b", requiring("podAntiAffinity", "web")));
                it.refuse("p", "2 node(s) didn't satisfy existing pods anti-affinity rules", web());
                it.delete("q");
            },
            &[Same, Deliberate],
        ),
    ];
    for (name, story, expected) in stories {
        let mut scene = Scene::new();
        story(&mut scene);
        assert_eq!(scene.wait(300), *expected, "{name}");
    }
}

#[test]
fn the_rank_counts_the_feasible_nodes_that_score_higher() {
    let mut scene = Scene::new();
    scene.see(node("b", json!({"spec": {"taints": [{"key": "a", "effect": "PreferNoSchedule"}]}})));
    for (name, node) in [("p", "a"), ("q", "b"), ("r", "a")] {
        scene.bind(name, node, json!({}));
    }
    assert_eq!(scene.judge.ranks, [1, 2, 1]);
}
