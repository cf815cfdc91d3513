//! What the shadows have found, and how much that says.

use k8s_openapi::api::core::v1::Pod;
use podpath_daemon::shadow::Outcome;
use podpath_objects::names::STAGE_LABEL;
use podpath_objects::text::count;

use super::facts::{Facts, Known, Tally, known};
use super::health::StageHealth;
use super::metrics::{metrics_of, sample};
use super::pods::begin;
use crate::cluster::Cluster;
use crate::objects::{ContainerStatusExt, Object, PodExt, time};

const CONTROLLERS: &str = "shadow-controllers";
const STAGES: [&str; 2] = ["shadow-scheduler", CONTROLLERS];
/// With fewer, that none differs says little.
const ENOUGH: u64 = 100;
const ENOUGH_ROLLOUTS: usize = 10;

impl Tally {
    fn of(metrics: &str) -> Self {
        let count = |outcome: Outcome| {
            sample(metrics, &format!("podpath_shadow_comparisons_total{{result=\"{}\"}}", outcome.label()))
        };
        Self {
            same: count(Outcome::Same),
            races: count(Outcome::Race),
            deliberate: count(Outcome::Deliberate),
            different: count(Outcome::Different),
        }
    }
}

pub(super) async fn tallies(cluster: &Cluster, pods: &[Pod]) -> Vec<(&'static str, Known<Tally>)> {
    let mut tallies = Vec::new();
    for stage in STAGES {
        if let Some(pod) = pods.iter().find(|pod| pod.label(STAGE_LABEL) == Some(stage)) {
            tallies.push((stage, known(metrics_of(pod, cluster).await).map(|metrics| Tally::of(&metrics))));
        }
    }
    tallies
}

pub(super) fn check(facts: &Facts) -> impl Iterator<Item = StageHealth> {
    facts.shadows.iter().map(|(stage, tally)| check_one(stage, tally, facts))
}

fn check_one(stage: &'static str, tally: &Known<Tally>, facts: &Facts) -> StageHealth {
    let mut health = begin(stage, facts, Ok(None));
    let Some(Tally { same, races, deliberate, different }) = health.check("what it has found", tally) else {
        return health;
    };
    let compared = same + deliberate + different;
    health.detail = format!(
        "{compared} compared, {different} differ; {deliberate} on purpose, and {races} could not be judged"
    );
    if *different > 0 {
        let fault = "Stock has acted otherwise than we would.";
        health.fault(fault, "Read both sides' reasons in its log.", vec![facts.logs(stage)]);
    } else {
        health.notes.push(if stage == CONTROLLERS { of_rollouts(facts) } else { of_decisions(compared) });
    }
    health
}

fn of_decisions(compared: u64) -> String {
    if compared < ENOUGH {
        return format!("Too few to tell. Leave it running until it has compared {ENOUGH}.");
    }
    "It agrees with each of stock's decisions that it has seen. That says nothing of two schedulers placing pods at once.".to_owned()
}

/// The shadow also compares workloads that are at rest or have no pods, which says little.
fn of_rollouts(facts: &Facts) -> String {
    let runs = facts.pods_of(CONTROLLERS).into_iter().flat_map(PodExt::statuses);
    let since = runs.filter_map(|status| time(&status.running()?.started_at)).max();
    let seen = facts.rollouts.iter().filter(|finished| since.is_some_and(|since| **finished > since)).count();
    let rolled_out = format!("{} with pods rolled out since it started", count(seen, "Deployment"));
    if seen < ENOUGH_ROLLOUTS {
        format!("Too few to tell: {rolled_out}. Leave it running until {ENOUGH_ROLLOUTS} have.")
    } else {
        format!("{rolled_out}, and each came to rest as it would have with podpath's controllers.")
    }
}

#[cfg(test)]
mod tests {
    use podpath_daemon::Metrics;
    use podpath_daemon::shadow::{Comparison, Comparisons};

    use super::*;

    #[test]
    fn a_shadows_own_metrics_are_read() {
        let metrics = Metrics::default();
        let comparisons = Comparisons::new(&metrics);
        for outcome in [Outcome::Same, Outcome::Same, Outcome::Different] {
            comparisons.record(Comparison {
                outcome,
                object: String::new(),
                stock: String::new(),
                ours: String::new(),
            });
        }
        assert_eq!(
            Tally::of(&metrics.encode().unwrap()),
            Tally { same: 2, different: 1, ..Tally::default() }
        );
    }
}
