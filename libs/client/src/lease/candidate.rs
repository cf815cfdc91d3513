//! Taking, renewing and releasing the Lease.

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::Api;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use podpath_daemon::Readiness;
use podpath_objects::backoff::jitter;
use tokio::time::{Instant, sleep, timeout_at};

use super::flags::LeaseArgs;
use super::record::{self, ObservedLease};
use crate::api::{Client, Error, Limits, Term};

pub(super) struct Candidate<'a> {
    args: &'a LeaseArgs,
    name: &'a str,
    identity: String,
    leases: Api<Lease>,
    seen: Option<ObservedLease>,
}

impl<'a> Candidate<'a> {
    pub(super) fn new(args: &'a LeaseArgs, name: &'a str, client: &Client) -> Self {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        // Half the deadline, so that one lost renewal leaves time for another.
        let limits = Limits { concurrency: 1, deadline: args.leader_elect_renew_deadline / 2 };
        let identity = format!("{}_{:016x}", host.trim(), fastrand::u64(..));
        let leases =
            Api::namespaced(client.with_limits(limits).kube(), &args.leader_elect_resource_namespace);
        Self { args, name, identity, leases, seen: None }
    }

    /// Returns once this process leads. A standby counts as ready while it can read the Lease.
    pub(super) async fn campaign(&mut self, readiness: &Readiness) -> Term {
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
    pub(super) async fn renew_throughout(&mut self, term: &Term) {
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
    pub(super) async fn release(&mut self) {
        let release = async {
            // A claim or renewal may have been cut off after it landed, so look again.
            self.read().await?;
            if self.holder() == self.identity {
                self.swap(record::release()).await?;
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
        let current = self.seen.as_ref().map(|seen| &seen.spec);
        let spec =
            record::claim(current, &self.identity, self.args.leader_elect_lease_duration, Timestamp::now());
        let existed = self.seen.is_some();
        match self.swap(spec).await {
            Ok(()) => Ok(Some(end)),
            Err(error) if error.is_name_taken() || existed && error.is_overtaken() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Writes `spec` only if the Lease is still as it was last seen.
    async fn swap(&mut self, spec: LeaseSpec) -> Result<(), Error> {
        let metadata = ObjectMeta {
            name: Some(self.name.to_owned()),
            resource_version: self.seen.as_ref().and_then(|seen| seen.version.clone()),
            ..ObjectMeta::default()
        };
        let lease = Lease { metadata, spec: Some(spec) };
        let written = if self.seen.is_some() {
            self.leases.patch(self.name, &PatchParams::default(), &Patch::Merge(lease)).await?
        } else {
            self.leases.create(&PostParams::default(), &lease).await?
        };
        self.observe(written);
        Ok(())
    }

    /// Whether the Lease exists.
    async fn read(&mut self) -> Result<bool, Error> {
        let Some(lease) = self.leases.get_opt(self.name).await? else { return Ok(false) };
        self.observe(lease);
        Ok(true)
    }

    fn observe(&mut self, lease: Lease) {
        self.seen = Some(ObservedLease::new(self.seen.as_ref(), lease, Instant::now()));
    }

    fn holder(&self) -> &str {
        self.seen.as_ref().map_or("", ObservedLease::holder)
    }
}
