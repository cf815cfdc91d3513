//! Leader election on a Lease.
//!
//! Every write is a compare-and-swap, and no clock of another machine is trusted: a candidate takes the
//! Lease once it has itself seen it unchanged for its whole duration. The leader counts from before it
//! sent its last renewal and stops after the shorter renew deadline, so it has stopped by then.

mod candidate;
mod flags;
mod record;

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use podpath_daemon::{CancellationToken, Daemon};
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::timeout;

use self::candidate::Candidate;
pub use self::flags::LeaseArgs;
use crate::api::{Client, Term};

/// How long writes in flight get to land before the Lease is handed on.
const DRAIN: Duration = Duration::from_secs(5);

/// [`Elections::lead`], for a process that has one Lease.
pub async fn lead(
    args: &LeaseArgs,
    name: &str,
    client: &Client,
    daemon: &Daemon,
    work: impl AsyncFnMut(Client) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    Elections::new(args, client, daemon)?.lead(name, work).await
}

/// What the Leases of one process share.
pub struct Elections<'a> {
    args: &'a LeaseArgs,
    client: &'a Client,
    daemon: &'a Daemon,
    running_terms: AtomicI64,
    leading: Gauge,
}

impl<'a> Elections<'a> {
    pub fn new(args: &'a LeaseArgs, client: &'a Client, daemon: &'a Daemon) -> anyhow::Result<Self> {
        args.check()?;
        let leading = daemon.metrics.register("leader", "1 while this process leads", Gauge::default());
        Ok(Self { args, client, daemon, running_terms: AtomicI64::new(0), leading })
    }

    fn count_terms(&self, change: i64) {
        let running = self.running_terms.fetch_add(change, Ordering::Relaxed) + change;
        self.leading.set(running.min(1));
    }

    /// Runs `work` whenever this process holds the Lease `name`, until shutdown.
    ///
    /// `work` gets a client that refuses to send once the term is over, and is then dropped with all that it
    /// holds. The next term starts it afresh, so nothing stale outlives another leader's writes.
    pub async fn lead(
        &self,
        name: &str,
        work: impl AsyncFnMut(Client) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.lead_until(&self.daemon.shutdown, name, work).await
    }

    /// As [`Self::lead`], for work that outlasts the signal to shut down.
    pub async fn lead_until(
        &self,
        shutdown: &CancellationToken,
        name: &str,
        mut work: impl AsyncFnMut(Client) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Self { args, client, daemon, .. } = *self;
        let mut candidate = args.leader_elect.then(|| Candidate::new(args, name, client));
        let mut outcome = Ok(());
        while outcome.is_ok() && !shutdown.is_cancelled() {
            let term = match &mut candidate {
                None => Term::endless(),
                Some(candidate) => tokio::select! {
                    term = candidate.campaign(&daemon.readiness) => term,
                    () = shutdown.cancelled() => break,
                },
            };
            self.count_terms(1);
            let renewals = async {
                match &mut candidate {
                    Some(candidate) => candidate.renew_throughout(&term).await,
                    None => std::future::pending().await,
                }
            };
            let stop = async {
                shutdown.cancelled().await;
                term.end();
                timeout(DRAIN, client.drain()).await
            };
            tokio::select! {
                biased;
                _ = stop => {}
                () = renewals => tracing::warn!(lease = name, "stopped leading"),
                ended = work(client.during(term.clone())) => {
                    outcome = ended;
                    shutdown.cancel();
                }
            }
            term.end();
            self.count_terms(-1);
            // Its own Lease is free to this process at once, but its last writes need the time that a successor gives them.
            let margin = args.leader_elect_lease_duration - args.leader_elect_renew_deadline;
            shutdown.run_until_cancelled(tokio::time::sleep(margin)).await;
        }
        if let Some(candidate) = &mut candidate {
            candidate.release().await;
        }
        outcome
    }
}
