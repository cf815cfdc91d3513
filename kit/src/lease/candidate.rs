//! Taking, renewing and releasing the Lease.

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::record::{Lease, Sighting, claim};
use super::{LeaseArgs, Term};
use crate::api::{Client, Error, Limits, Request};
use crate::backoff::jitter;
use crate::daemon::Readiness;
use crate::object::Kind;

pub(super) struct Candidate<'a> {
    args: &'a LeaseArgs,
    name: &'a str,
    identity: String,
    client: Client,
    seen: Option<Sighting>,
}

impl<'a> Candidate<'a> {
    pub fn new(args: &'a LeaseArgs, name: &'a str, client: &Client) -> Self {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        // Half the deadline, so that one lost renewal leaves time for another.
        let limits = Limits { concurrency: 1, deadline: args.leader_elect_renew_deadline / 2 };
        let identity = format!("{}_{:016x}", host.trim(), fastrand::u64(..));
        Self { args, name, identity, client: client.with_limits(limits), seen: None }
    }

    /// Returns once this process leads. A standby counts as ready while it can read the Lease.
    pub async fn campaign(&mut self, readiness: &Readiness) -> Term {
        let reason = format!("cannot use the Lease {}", self.name);
        let unready = || readiness.hold(reason.as_str());
        let mut _hold = Some(unready());
        let mut announced = String::new();
        loop {
            match self.attempt().await {
                Ok(Some(end)) => {
                    tracing::info!(lease = self.name, identity = self.identity, "leading");
                    return Term::until(end);
                }
                Ok(None) => {
                    _hold = None;
                    if self.holder() != announced {
                        announced = self.holder().to_owned();
                        tracing::info!(lease = self.name, leader = announced, "standing by");
                    }
                }
                Err(error) => {
                    _hold = Some(unready());
                    tracing::warn!(lease = self.name, error = error.to_string(), "cannot take the Lease");
                }
            }
            sleep(jitter(self.args.leader_elect_retry_period)).await;
        }
    }

    /// Returns once the Lease is lost, or could not be renewed in time.
    pub async fn renew_throughout(&mut self, term: &Term) {
        while let Some(end) = term.deadline() {
            let renewal = async {
                sleep(self.args.leader_elect_retry_period).await;
                self.renew().await
            };
            match timeout_at(end, renewal).await {
                Ok(Ok(Some(later))) => term.extend(later),
                Ok(Ok(None)) | Err(_) => return,
                Ok(Err(error)) => {
                    tracing::warn!(lease = self.name, error = error.to_string(), "cannot renew the Lease");
                }
            }
        }
        // The term was ended from outside, by a shutdown that is still draining.
        std::future::pending().await
    }

    /// Lets a standby take over without waiting for the Lease to lapse.
    pub async fn release(&mut self) {
        let release = async {
            // A claim or renewal may have been cut off after it landed, so look again.
            self.read().await?;
            if self.holder() == self.identity {
                self.swap(json!({"holderIdentity": "", "leaseDurationSeconds": 1})).await?;
                tracing::info!(lease = self.name, "released the Lease");
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = release.await {
            tracing::warn!(lease = self.name, error = error.to_string(), "cannot release the Lease");
        }
    }

    /// Takes the Lease if it is free, and says until when this process may then act.
    async fn attempt(&mut self) -> Result<Option<Instant>, Error> {
        let exists = self.read().await?;
        // A Lease that was deleted under its holder is waited out like any other.
        if self.seen.as_ref().is_some_and(|seen| !seen.may_claim(&self.identity, Instant::now())) {
            return Ok(None);
        }
        if !exists {
            self.seen = None;
        }
        self.claim().await
    }

    /// Unlike `attempt`, never takes the Lease back from another holder: that would join two terms.
    async fn renew(&mut self) -> Result<Option<Instant>, Error> {
        match self.claim().await {
            Ok(None) if self.read().await? && self.holder() == self.identity => self.claim().await,
            outcome => outcome,
        }
    }

    async fn claim(&mut self) -> Result<Option<Instant>, Error> {
        let end = Instant::now() + self.args.leader_elect_renew_deadline;
        let current = self.seen.as_ref().map(|seen| &seen.lease.spec);
        let spec = claim(current, &self.identity, self.args.leader_elect_lease_duration, Timestamp::now());
        let existed = self.seen.is_some();
        match self.swap(spec).await {
            Ok(()) => Ok(Some(end)),
            Err(error) if error.code() == Some(409) || existed && error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Writes `spec` only if the Lease is still as it was last seen.
    async fn swap(&mut self, spec: Value) -> Result<(), Error> {
        let request = match &self.seen {
            Some(seen) => {
                let metadata = json!({"resourceVersion": seen.lease.metadata.resource_version});
                Request::merge_patch(self.path(), &json!({"metadata": metadata, "spec": spec}))
            }
            None => Request::post(
                Kind::LEASE.collection(&self.args.leader_elect_resource_namespace),
                &json!({"metadata": {"name": self.name}, "spec": spec}),
            ),
        };
        let lease = self.client.fetch(&request).await?;
        self.observe(lease);
        Ok(())
    }

    /// Whether the Lease exists.
    async fn read(&mut self) -> Result<bool, Error> {
        match self.client.fetch(&Request::get(self.path())).await {
            Ok(lease) => self.observe(lease),
            Err(error) if error.is_not_found() => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    fn observe(&mut self, lease: Lease) {
        self.seen = Some(Sighting::new(self.seen.as_ref(), lease, Instant::now()));
    }

    fn holder(&self) -> &str {
        self.seen.as_ref().map_or("", |seen| &seen.lease.spec.holder_identity)
    }

    fn path(&self) -> String {
        Kind::LEASE.path(&self.args.leader_elect_resource_namespace, self.name)
    }
}
