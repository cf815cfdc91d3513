//! `--shadow`: what we would still do to a workload once stock has come to rest.

mod judge;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use podpath_client::api::Client;
use podpath_client::watch::watch;
use podpath_daemon::Daemon;
use podpath_daemon::shadow::Comparisons;
use tokio::time::{Instant, MissedTickBehavior, interval};

use self::judge::Judge;
use crate::model::{Deployment, Pod, ReplicaSet};
use crate::options::Options;
use crate::progress::ProgressMetrics;
use crate::snapshot::Snapshot;

const TICK: Duration = Duration::from_secs(1);

pub(crate) async fn run(
    options: &Options,
    patience: Duration,
    client: &Client,
    daemon: &Daemon,
) -> Infallible {
    let comparisons = Comparisons::new(&daemon.metrics);
    let mut judge = Judge::new(options, ProgressMetrics::new(&daemon.metrics), patience);
    let mut deployments = stream::pending().boxed();
    if options.needs_deployments() {
        deployments = watch::<Deployment>(client, &daemon.readiness);
    }
    let mut sets = watch::<ReplicaSet>(client, &daemon.readiness);
    let mut pods = watch::<Pod>(client, &daemon.readiness);
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some(batch) = deployments.next() => judge.take_in(batch, Snapshot::apply_deployment, Instant::now()),
            Some(batch) = sets.next() => judge.take_in(batch, Snapshot::apply_set, Instant::now()),
            Some(batch) = pods.next() => judge.take_in(batch, Snapshot::apply_pod, Instant::now()),
            now = ticks.tick() => judge.look(now, Timestamp::now()),
        }
        judge.found.drain(..).for_each(|comparison| comparisons.record(comparison));
    }
}
