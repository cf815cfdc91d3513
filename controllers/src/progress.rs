//! What the watches show of the whole cluster's rollouts and starts, as metrics.

use std::time::Duration;

use podpath_daemon::pod_start::StepTime;
use prometheus_client::metrics::gauge::Gauge;

use crate::deployment::is_stuck;
use crate::model::{Deployment, Pod};

#[derive(Clone)]
pub(crate) struct ProgressMetrics {
    stuck: Gauge,
    ready: StepTime,
}

impl ProgressMetrics {
    pub(crate) fn new(registry: &podpath_daemon::Metrics) -> Self {
        let help = "Deployments that are past their progress deadline";
        let [ready] = StepTime::register(registry, ["creation_to_ready"]);
        Self { stuck: registry.register("controllers_rollouts_stuck", help, Gauge::default()), ready }
    }
}

/// Of one snapshot. What it has counted goes with it, so that only the leader tells of stuck rollouts.
pub(crate) struct Progress(pub ProgressMetrics);

impl Progress {
    pub(crate) fn deployment_changed(&self, before: Option<&Deployment>, after: Option<&Deployment>) {
        self.0.stuck.inc_by(i64::from(after.is_some_and(is_stuck)) - i64::from(before.is_some_and(is_stuck)));
    }

    /// A pod counts when it is first ready, if it was seen pending. One whose probe fails and recovers does not again.
    pub(crate) fn pod_changed(&self, before: &Pod, after: &mut Pod) {
        after.is_starting = before.is_starting && !after.ready;
        if let Some(ready_since) = after.ready_since.filter(|_| before.is_starting) {
            self.0.ready.observe(Duration::from_secs((ready_since - after.created).try_into().unwrap_or(0)));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.stuck.set(0);
    }
}
