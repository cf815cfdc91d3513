//! The loop that keeps certificates and registration current. Every replica runs it, with no leader.

mod flags;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use podpath_kit::api::{self, Client, Limits};
use podpath_kit::daemon::{Daemon, NotReady};
use prometheus_client::metrics::gauge::Gauge;
use tokio_rustls::TlsAcceptor;

pub use self::flags::UpkeepArgs;
use crate::certificates::{Chooser, Secret, Serving, ServingCertificate};
#[expect(deprecated)]
pub use crate::deprecated::Upkeep;
use crate::policy::Policies;
use crate::registration::{Configuration, Plan, is_refusal};
use crate::reload::LivePolicies;

/// A new CA is published for this many periods before it is relied on.
const SETTLING_PERIODS: u32 = 2;
/// The last third of a lifetime must hold a rotation: making, publishing and settling.
const PERIODS_A_LIFETIME: u32 = 20;
const AFTER_A_CONFLICT: Duration = Duration::from_millis(100);

/// Brings the certificate and the two webhook configurations to what they should be, again and again.
pub struct Reconciler {
    args: UpkeepArgs,
    client: Client,
    policies: LivePolicies,
    /// The last set that the apiserver took.
    last_registered: Option<Arc<Policies>>,
    secret: Option<Secret>,
    registration: Option<(Plan, [Configuration; 2])>,
    /// The last that could be read, oldest first.
    identities: Vec<ServingCertificate>,
    chooser: Chooser,
    serving: Arc<Serving>,
    unready: Option<NotReady>,
    expiry: Gauge,
    registered: Gauge,
}

impl Reconciler {
    /// Runs until shutdown. The acceptor always has the current certificate.
    pub fn start(
        args: &UpkeepArgs,
        client: &Client,
        policies: LivePolicies,
        daemon: &Daemon,
    ) -> Result<TlsAcceptor> {
        let plan = args.plan();
        let host = plan.as_ref().map_or_else(|| "localhost".to_owned(), |plan| plan.address.host());
        let secret = args.namespace.clone().zip(args.tls_secret.clone());
        let secret = secret.map(|(namespace, name)| Secret {
            namespace,
            name,
            host: host.clone(),
            lifetime: args.tls_lifetime,
        });
        ensure!(
            secret.is_none() || args.tls_lifetime >= args.sync_period * PERIODS_A_LIFETIME,
            "--tls-lifetime must be at least {PERIODS_A_LIFETIME} times --sync-period"
        );
        let identities = match from_files(args)? {
            Some(identity) => vec![identity],
            None if secret.is_some() => Vec::new(),
            None => {
                ensure!(plan.is_none(), "--register needs --tls-secret or --tls-cert-file");
                tracing::warn!(
                    "no --tls-secret or --tls-cert-file: serving a self-signed certificate, which no apiserver trusts"
                );
                vec![ServingCertificate::self_signed(vec![host])?]
            }
        };
        let mut upkeep = Self {
            args: args.clone(),
            // Reviews that wait for a namespace must not hold up a rotation.
            client: client.with_limits(Limits { concurrency: 1, ..client.limits() }),
            policies,
            last_registered: None,
            secret,
            registration: plan.zip(args.register.as_deref().map(Configuration::both)),
            identities,
            chooser: Chooser::default(),
            serving: Arc::default(),
            unready: Some(daemon.readiness.hold("no certificate that the apiserver trusts yet")),
            expiry: daemon.metrics.register(
                "admission_certificate_expiry_timestamp_seconds",
                "When the served chain first expires",
                Gauge::default(),
            ),
            registered: daemon.metrics.register(
                "admission_registered",
                "1 if both webhook configurations exist and are current",
                Gauge::default(),
            ),
        };
        upkeep.serve();
        let acceptor = upkeep.serving.acceptor()?;
        let shutdown = daemon.shutdown.clone();
        tokio::spawn(shutdown.run_until_cancelled_owned(upkeep.run()));
        Ok(acceptor)
    }

    async fn run(mut self) {
        let mut complaints = Vec::new();
        loop {
            let outcomes = [self.load().await, self.register().await];
            self.serve();
            let errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
            let (lost, failed): (Vec<_>, Vec<_>) = errors.partition(|error| lost_a_race(error));
            let failed: Vec<_> =
                failed.iter().map(|error| format!("{:.2000}", format!("{error:#}"))).collect();
            for error in failed.iter().filter(|error| !complaints.contains(*error)) {
                tracing::warn!(error, "will try again");
            }
            complaints = failed;
            let pause = if lost.is_empty() { self.args.sync_period } else { AFTER_A_CONFLICT };
            _ = tokio::time::timeout(pause, self.policies.changed()).await;
        }
    }

    async fn load(&mut self) -> Result<()> {
        if let Some(secret) = &self.secret {
            self.identities = secret
                .identities(&self.client)
                .await
                .with_context(|| format!("--tls-secret {}", secret.name))?;
        } else if let Some(identity) = from_files(&self.args)? {
            self.identities = vec![identity];
        }
        Ok(())
    }

    async fn register(&mut self) -> Result<()> {
        let Some((plan, configurations)) = self.registration.as_mut().filter(|_| !self.identities.is_empty())
        else {
            return Ok(());
        };
        let client = &self.client;
        let policies = self.policies.current();
        let mut sync = async || {
            for configuration in &mut *configurations {
                configuration.read(client).await?;
            }
            let published: Vec<_> = configurations.iter().flat_map(Configuration::bundle).collect();
            let in_use: Vec<_> = self.identities.iter().cloned().chain(self.serving.get()).collect();
            let bundle = self.chooser.bundle(&published, &in_use, Instant::now());
            let mut outcome = Ok(());
            for configuration in &mut *configurations {
                let mut written = configuration.update(client, plan, &policies, &bundle).await;
                if written.as_ref().is_err_and(is_refusal) {
                    written = configuration.update_all_but_policies(client, plan, &bundle).await.and(written);
                }
                outcome = outcome.and(written);
            }
            // What is stored counts, even if a write failed. One that is missing calls nobody.
            let stored: Vec<_> =
                configurations.iter().filter(|one| one.exists()).map(Configuration::bundle).collect();
            let trusted: Vec<_> =
                bundle.into_iter().filter(|one| stored.iter().all(|bundle| bundle.contains(one))).collect();
            self.chooser.saw_published(&trusted, Instant::now());
            ensure!(
                stored.len() == 2,
                "a webhook configuration named by --register does not exist, and is never created here"
            );
            outcome
        };
        let outcome = sync().await;
        self.registered.set(outcome.is_ok().into());
        match (&outcome, &self.last_registered) {
            (Ok(()), _) => self.last_registered = Some(policies),
            (Err(error), Some(last)) if is_refusal(error) && !Arc::ptr_eq(last, &policies) => {
                tracing::error!("cannot register the policies; the last good set stays in force");
                self.policies.withdraw(&policies, last.clone());
            }
            _ => {}
        }
        outcome
    }

    fn serve(&mut self) {
        let now = Instant::now();
        let settle = self.args.sync_period * SETTLING_PERIODS;
        let chosen = match self.registration {
            Some(_) => self.chooser.choose(&self.identities, self.serving.get(), settle, now),
            None => self.identities.last().cloned(),
        };
        let Some(identity) = chosen else { return };
        let is_trusted =
            self.registration.is_none() || self.chooser.is_trusted(&identity, Duration::ZERO, now);
        self.expiry.set(identity.expires.as_second());
        self.serving.set(identity);
        self.unready.take_if(|_| is_trusted);
    }
}

fn lost_a_race(error: &anyhow::Error) -> bool {
    error.downcast_ref::<api::Error>().is_some_and(|error| error.code() == Some(409))
}

fn from_files(args: &UpkeepArgs) -> Result<Option<ServingCertificate>> {
    let Some((chain, key)) = args.tls_cert_file.as_ref().zip(args.tls_private_key_file.as_ref()) else {
        return Ok(None);
    };
    let read = |flag: &str, path: &std::path::Path| {
        std::fs::read(path).with_context(|| format!("--{flag} {}", path.display()))
    };
    let authorities =
        args.tls_ca_file.as_ref().map(|path| read("tls-ca-file", path)).transpose()?.unwrap_or_default();
    let identity = ServingCertificate::from_pem(
        &read("tls-cert-file", chain)?,
        &read("tls-private-key-file", key)?,
        &authorities,
    );
    identity.map(Some).with_context(|| format!("--tls-cert-file {}", chain.display()))
}
