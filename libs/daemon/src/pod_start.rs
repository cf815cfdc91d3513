//! `podpath_pod_start_duration_seconds`: one histogram, to which each stage adds the steps that it sees.

use std::time::Duration;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

use crate::Metrics;

/// From a review's fraction of a millisecond to a large image's minutes.
const BUCKETS: [f64; 18] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 180.0,
    600.0,
];

type Steps = Family<[(&'static str, &'static str); 1], Histogram, fn() -> Histogram>;

/// The time of one step of pods' starts.
#[derive(Clone)]
pub struct StepTime(Histogram);

impl StepTime {
    /// Exports these values of the label `step`. A process calls it once.
    pub fn register<const N: usize>(metrics: &Metrics, steps: [&'static str; N]) -> [Self; N] {
        let family = Steps::new_with_constructor(|| Histogram::new(BUCKETS));
        let family =
            metrics.register("pod_start_duration_seconds", "The time of each step of a pod's start", family);
        steps.map(|step| Self(family.get_or_create(&[("step", step)]).clone()))
    }

    /// Counts one pod's time.
    pub fn observe(&self, time: Duration) {
        self.0.observe(time.as_secs_f64());
    }
}
