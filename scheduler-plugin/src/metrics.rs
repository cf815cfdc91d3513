//! What `/metrics` says of scheduling.

use std::time::Duration;

use podpath_daemon::pod_start::StepTime;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

type Label = [(&'static str, &'static str); 1];

#[derive(Clone)]
pub(crate) struct Metrics {
    attempts: Family<Label, Counter>,
    pending: Family<Label, Gauge>,
    victims: Counter,
    latency: Histogram,
    scheduling: StepTime,
}

impl Metrics {
    pub(crate) fn new(registry: &podpath_daemon::Metrics) -> Self {
        let [scheduling] = StepTime::register(registry, ["scheduling"]);
        Self {
            scheduling,
            attempts: registry.register(
                "scheduler_attempts",
                "Tries at placing a pod, by result",
                Family::default(),
            ),
            pending: registry.register(
                "scheduler_pending_pods",
                "Pods not yet bound, by queue",
                Family::default(),
            ),
            victims: registry.register(
                "scheduler_preemption_victims",
                "Pods chosen for eviction",
                Counter::default(),
            ),
            latency: registry.register(
                "scheduler_pod_scheduling_duration_seconds",
                "From first seeing a pod, ungated, to seeing it bound",
                Histogram::new(exponential_buckets(0.001, 4.0, 11)),
            ),
        }
    }

    pub(crate) fn attempted(&self, result: &'static str) {
        self.attempts.get_or_create(&[("result", result)]).inc();
    }

    pub(crate) fn preempted(&self, victims: usize) {
        self.victims.inc_by(victims as u64);
    }

    pub(crate) fn bound_after(&self, wait: Duration) {
        self.scheduling.observe(wait);
        self.latency.observe(wait.as_secs_f64());
    }

    pub(crate) fn set_pending(&self, sizes: impl IntoIterator<Item = (&'static str, usize)>) {
        for (queue, pods) in sizes {
            self.pending.get_or_create(&[("queue", queue)]).set(pods as i64);
        }
    }
}
