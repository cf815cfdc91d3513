//! What a daemon costs a cluster: its own usage, and the apiserver's CPU meanwhile.

use std::time::Duration;

use anyhow::Result;

use super::{Row, Usage};
use crate::cluster::Cluster;

#[derive(Clone, Copy)]
pub(super) struct Bill {
    /// In seconds, as is the apiserver's.
    pub cpu: f64,
    pub apiserver_cpu: f64,
    pub peak_mib: f64,
}

pub(super) struct Meter<'a> {
    cluster: &'a Cluster,
    apiserver_cpu: Duration,
    daemon_cpu: Duration,
}

fn usage(cluster: &Cluster, daemon: &str) -> Result<Usage> {
    Usage::of(cluster.sandbox().pid(daemon)?)
}

impl<'a> Meter<'a> {
    /// For a daemon that has yet to start.
    pub(super) fn new(cluster: &'a Cluster) -> Result<Self> {
        Ok(Self { cluster, apiserver_cpu: usage(cluster, "kube-apiserver")?.cpu, daemon_cpu: Duration::ZERO })
    }

    pub(super) fn of_running(cluster: &'a Cluster, daemon: &str) -> Result<Self> {
        Ok(Self { daemon_cpu: usage(cluster, daemon)?.cpu, ..Self::new(cluster)? })
    }

    pub(super) fn apiserver_cpu(&self) -> Result<f64> {
        Ok((usage(self.cluster, "kube-apiserver")?.cpu - self.apiserver_cpu).as_secs_f64())
    }

    pub(super) fn read(&self, daemon: &str) -> Result<Bill> {
        let own = usage(self.cluster, daemon)?;
        Ok(Bill {
            cpu: (own.cpu - self.daemon_cpu).as_secs_f64(),
            apiserver_cpu: self.apiserver_cpu()?,
            peak_mib: own.peak_resident_mib,
        })
    }
}

/// The daemon's CPU, the apiserver's, and the daemon's memory. The targets are for the first and the last.
pub(super) fn rows<Sample>(
    work: &str,
    sides: [&[Sample]; 2],
    bill: fn(&Sample) -> Bill,
    [cpu, memory]: [Option<f64>; 2],
) -> [Row; 3] {
    let [ours, baseline] = sides.map(|samples| Vec::from_iter(samples.iter().map(bill)));
    let row = |measure, at_most, read| Row::new(work, measure, at_most).reading([&ours, &baseline], read);
    [
        row("CPU, s", cpu, |bill: &Bill| bill.cpu),
        row("the apiserver's CPU, s", None, |bill| bill.apiserver_cpu),
        row("peak MiB", memory, |bill| bill.peak_mib),
    ]
}
