//! What the controllers add to `/metrics`.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use crate::progress::ProgressMetrics;

type Labelled<const N: usize, M> = Family<[(&'static str, &'static str); N], M>;

#[derive(Clone)]
pub(crate) struct Metrics {
    pub state: Labelled<2, Gauge>,
    pub syncs: Labelled<2, Counter>,
    pub queued: Gauge,
    pub awaiting_watch: Gauge,
    pub rollouts_held: Gauge,
    pub watches_endpoints: Gauge,
    pub progress: ProgressMetrics,
}

impl Metrics {
    pub(crate) fn new(registry: &podpath_daemon::Metrics) -> Self {
        Self {
            progress: ProgressMetrics::new(registry),
            state: registry.register(
                "controllers_state",
                "1 for the state that each controller is in: active, or why it stands by",
                Family::default(),
            ),
            syncs: registry.register(
                "controllers_syncs",
                "Plans that asked for writes, by controller and outcome",
                Family::default(),
            ),
            queued: registry.register(
                "controllers_queued",
                "Objects waiting to be planned",
                Gauge::default(),
            ),
            awaiting_watch: registry.register(
                "controllers_awaiting_watch",
                "Objects whose last writes the watches do not show yet",
                Gauge::default(),
            ),
            rollouts_held: registry.register(
                "controllers_rollouts_held",
                "ReplicaSets that keep pods because the EndpointSlices would not follow",
                Gauge::default(),
            ),
            watches_endpoints: registry.register(
                "controllers_watches_endpoints",
                "1 while this process watches Services and EndpointSlices, and so can hold a rollout",
                Gauge::default(),
            ),
        }
    }
}

/// Counts one in a gauge for as long as it lives, so that a term which ends leaves nothing counted.
pub(crate) struct Counted(Gauge);

impl Counted {
    pub(crate) fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
