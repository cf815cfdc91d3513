//! The known ways in which stock comes to rest elsewhere, each by its exact signature.

use serde_json::{Value, json};

use super::steps::Step;
use crate::controllers::mirror::Fields;

const PROGRESSING: &str = "/deployment/conditions/Progressing";
const DESIRED_REPLICAS: &str = "/1/annotations/deployment.kubernetes.io~1desired-replicas";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Excuse {
    /// Stock's ReplicaSet controller was so quick that its Deployment controller never counted the new set
    /// without pods. It saw no count rise, and so left the Progressing condition as the rollout found it.
    StockMissedTheFirstProgress,
    /// Scaled to the size that its only active set has, stock leaves that set's annotation stale, and never
    /// rolls out again. Ours mends it on purpose.
    StockIsStuckScaling,
}

/// Summaries of both sides after `step`, and the one that they agreed on before it.
pub(super) struct Difference<'a> {
    pub step: &'a Step,
    pub before: &'a Value,
    pub stock: &'a Value,
    pub ours: &'a Value,
}

impl Difference<'_> {
    pub(super) fn excuse(&self) -> Option<Excuse> {
        if self.stock_missed_the_first_progress() {
            return Some(Excuse::StockMissedTheFirstProgress);
        }
        self.stock_is_stuck_scaling().then_some(Excuse::StockIsStuckScaling)
    }

    fn stock_missed_the_first_progress(&self) -> bool {
        let image = self.ours.text("/image");
        let created = json!(["True", "NewReplicaSetCreated", format!("Created new replica set \"{image}\"")]);
        let as_found = match self.step {
            _ if self.before["sets"][image].is_null() => created,
            Step::SetImage(_) if self.before["image"] != image => progress(self.before),
            Step::Edit(spec) if spec["paused"] == false => {
                json!(["Unknown", "DeploymentResumed", "Deployment is resumed"])
            }
            _ => return false,
        };
        let updated = json!(["True", "ReplicaSetUpdated", format!("ReplicaSet \"{image}\" is progressing.")]);
        progress(self.ours) == updated && *self.stock == with_progress(self.ours, as_found)
    }

    fn stock_is_stuck_scaling(&self) -> bool {
        let Step::Edit(spec) = self.step else { return false };
        let replicas = &spec["replicas"];
        let [only] = active_sets(self.before)[..] else { return false };
        let is_sized_for_it = |set: &&Value| set.text(DESIRED_REPLICAS).parse().ok() == replicas.as_i64();
        only[0] == *replicas
            && !is_sized_for_it(&only)
            && [&self.stock["sets"], &self.stock["pods"]] == [&self.before["sets"], &self.before["pods"]]
            && active_sets(self.ours).iter().all(is_sized_for_it)
    }
}

fn progress(summary: &Value) -> Value {
    summary.pointer(PROGRESSING).cloned().unwrap_or_default()
}

fn with_progress(summary: &Value, condition: Value) -> Value {
    let mut summary = summary.clone();
    summary["deployment"]["conditions"]["Progressing"] = condition;
    summary
}

fn active_sets(summary: &Value) -> Vec<&Value> {
    let sets = summary["sets"].as_object().into_iter().flat_map(|sets| sets.values());
    sets.filter(|set| set[0] != 0).collect()
}

#[test]
fn a_near_miss_is_not_excused() {
    let set = |size: u8, desired: &str| json!([size, {"annotations": {"deployment.kubernetes.io/desired-replicas": desired}}]);
    let summary = |image, sets: Value, reason: &str, message: &str| {
        with_progress(&json!({"image": image, "sets": sets}), json!(["True", reason, message]))
    };
    let before = summary("v0", json!({"v0": set(3, "4")}), "NewReplicaSetAvailable", "done");
    let rolling = |size| json!({"v0": set(3, "4"), "v1": set(size, "4")});
    let created = summary("v1", rolling(1), "NewReplicaSetCreated", "Created new replica set \"v1\"");
    let updated =
        |size| summary("v1", rolling(size), "ReplicaSetUpdated", "ReplicaSet \"v1\" is progressing.");
    let scaled =
        |size, desired| summary("v0", json!({"v0": set(size, desired)}), "NewReplicaSetAvailable", "done");
    let roll = Step::SetImage("v1".into());
    let scale = |replicas| Step::Edit(json!({"replicas": replicas}));
    for (case, step, stock, ours, expected) in [
        ("the race", &roll, &created, &updated(1), Some(Excuse::StockMissedTheFirstProgress)),
        ("the same race in ours", &roll, &updated(1), &created, None),
        ("the race, and a size too", &roll, &created, &updated(2), None),
        ("stuck", &scale(3), &before, &scaled(3, "3"), Some(Excuse::StockIsStuckScaling)),
        ("ours is stuck", &scale(3), &scaled(3, "3"), &before, None),
        ("stock did not scale", &scale(2), &before, &scaled(2, "2"), None),
    ] {
        assert_eq!(Difference { step, before: &before, stock, ours }.excuse(), expected, "{case}");
    }
}
