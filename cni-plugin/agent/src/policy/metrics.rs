//! The kernel's counts of dropped packets, as metrics.

use podpath_cni::netlink::Nftables;
use podpath_daemon::Metrics;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use super::table::{BRIDGE, INET};
use super::wiring::SOURCE;

const COUNTERS: [(podpath_cni::netlink::Table, &str); 4] =
    [(INET, "ingress"), (INET, "egress"), (INET, SOURCE), (BRIDGE, SOURCE)];

pub(super) struct PolicyMetrics {
    pub policies: Gauge,
    dropped: Family<[(&'static str, &'static str); 1], Counter>,
    last_read: [u64; COUNTERS.len()],
}

impl PolicyMetrics {
    pub(super) fn new(metrics: &Metrics) -> Self {
        Self {
            policies: metrics.register(
                "node_policies",
                "NetworkPolicies that the agent enforces",
                Gauge::default(),
            ),
            dropped: metrics.register(
                "node_dropped_packets",
                "Packets dropped for NetworkPolicy",
                Family::default(),
            ),
            last_read: Default::default(),
        }
    }

    pub(super) fn read_counters(&mut self, kernel: &Nftables) {
        for ((table, reason), last) in COUNTERS.into_iter().zip(&mut self.last_read) {
            let Some(count) = kernel.packets(table, reason) else { continue };
            // A table that was made again counts from nought.
            self.dropped
                .get_or_create(&[("reason", reason)])
                .inc_by(count.checked_sub(*last).unwrap_or(count));
            *last = count;
        }
    }
}
