//! What `/metrics` says of scheduling.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use podpath_daemon::pod_start::StepTime;
use podpath_scheduler_core::model::{Resource, Text};
use podpath_scheduler_core::{Inventory, State};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

type Label = [(&'static str, &'static str); 1];

type Gauges = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;

/// The pods of one namespace that have no node.
#[derive(Default)]
pub(crate) struct Waiting {
    pub pods: usize,
    pub held: usize,
    pub since_ms: Option<i64>,
}

#[derive(Clone)]
pub(crate) struct Metrics {
    waiting: Gauges,
    held: Gauges,
    waiting_since: Gauges,
    quotas: Gauges,
    devices: Gauges,
    whole_nodes: Gauges,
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
            waiting: registry.register(
                "scheduler_waiting_pods",
                "Pods that have no node, by namespace",
                Gauges::default(),
            ),
            held: registry.register(
                "scheduler_held_pods",
                "Those of them for which room is held",
                Gauges::default(),
            ),
            waiting_since: registry.register(
                "scheduler_waiting_since_seconds",
                "Since when the oldest of them has waited",
                Gauges::default(),
            ),
            quotas: registry.register(
                "scheduler_quota",
                "Each ElasticQuota's min and max, and what is used of it",
                Gauges::default(),
            ),
            devices: registry.register(
                "scheduler_devices",
                "Devices and extended resources, in all and free",
                Gauges::default(),
            ),
            whole_nodes: registry.register(
                "scheduler_whole_free_nodes",
                "Nodes on which all of a resource is free",
                Gauges::default(),
            ),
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

    pub(crate) fn set_waiting<'a>(&self, namespaces: impl IntoIterator<Item = (&'a Text, Waiting)>) {
        [&self.waiting, &self.held, &self.waiting_since].iter().for_each(|gauges| gauges.clear());
        for (namespace, waiting) in namespaces {
            let labels = [("team", &**namespace)];
            set(&self.waiting, &labels, waiting.pods as f64);
            set(&self.held, &labels, waiting.held as f64);
            set(&self.waiting_since, &labels, waiting.since_ms.unwrap_or(0) as f64 / 1000.0);
        }
    }

    pub(crate) fn set_inventory(&self, resources: BTreeMap<Text, Inventory>) {
        self.devices.clear();
        self.whole_nodes.clear();
        for (resource, inventory) in resources {
            set(&self.devices, &[("resource", &resource), ("type", "total")], inventory.total as f64);
            set(&self.devices, &[("resource", &resource), ("type", "free")], inventory.free as f64);
            set(&self.whole_nodes, &[("resource", &resource)], inventory.whole_nodes as f64);
        }
    }

    pub(crate) fn set_teams(&self, state: &State) {
        self.quotas.clear();
        for (namespace, team) in state.teams.all() {
            let named = team.min.keys().chain(team.max.keys());
            let used = BTreeMap::from_iter(named.map(|resource| (resource.clone(), team.used.get(resource))));
            for (kind, amounts) in [("min", &team.min), ("max", &team.max), ("used", &used)] {
                for (resource, amount) in amounts {
                    let unit = if *resource == Resource::Cpu { 1000.0 } else { 1.0 };
                    let labels = [("team", &**namespace), ("resource", resource.name()), ("type", kind)];
                    set(&self.quotas, &labels, *amount as f64 / unit);
                }
            }
        }
    }

    pub(crate) fn set_pending(&self, sizes: impl IntoIterator<Item = (&'static str, usize)>) {
        for (queue, pods) in sizes {
            self.pending.get_or_create(&[("queue", queue)]).set(pods as i64);
        }
    }
}

/// The library writes a label's value as it is, and a quota may name any resource.
fn set(gauges: &Gauges, labels: &[(&'static str, &str)], value: f64) {
    let labels = labels.iter().map(|(name, value)| (*name, value.replace(['"', '\\', '\n'], "_")));
    gauges.get_or_create(&labels.collect()).set(value);
}
