//! The loop that keeps certificates and registration current. Every replica runs it, with no leader.

use std::time::Duration;

use anyhow::Result;
use podpath_client::api::{self, Client, Limits};
use podpath_daemon::Daemon;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::certificates::Rotation;
use crate::flags::ServingArgs;
use crate::registration::{Registration, Webhooks};

const AFTER_A_CONFLICT: Duration = Duration::from_millis(100);

struct Reconciler<W> {
    client: Client,
    period: Duration,
    rotation: Rotation,
    registration: Option<Registration<W>>,
    registered: Gauge,
}

/// Starts the loop, which runs until shutdown. The acceptor always has the current certificate.
pub fn start(
    args: &ServingArgs,
    webhooks: Option<impl Webhooks>,
    client: &Client,
    daemon: &Daemon,
) -> Result<TlsAcceptor> {
    let mut rotation = Rotation::new(args, daemon)?;
    rotation.serve_the_best();
    let acceptor = rotation.acceptor()?;
    let help = "1 if the webhook configurations exist and are current";
    let reconciler = Reconciler {
        // Reviews that wait for the apiserver must not hold up a rotation.
        client: client.with_limits(Limits { concurrency: 1, ..client.limits() }),
        period: args.sync_period,
        rotation,
        registration: args
            .register
            .as_ref()
            .zip(webhooks)
            .map(|(name, webhooks)| Registration::new(name, webhooks)),
        registered: daemon.metrics.register("admission_registered", help, Gauge::default()),
    };
    tokio::spawn(daemon.shutdown.clone().run_until_cancelled_owned(reconciler.run()));
    Ok(acceptor)
}

impl<W: Webhooks> Reconciler<W> {
    async fn run(mut self) {
        let mut logged = Vec::new();
        loop {
            let outcomes = [self.rotation.reload(&self.client).await, self.register().await];
            self.rotation.serve_the_best();
            let errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
            let (conflicts, failures): (Vec<_>, Vec<_>) = errors.partition(|error| is_conflict(error));
            let failures: Vec<_> =
                failures.iter().map(|error| format!("{:.2000}", format!("{error:#}"))).collect();
            for error in failures.iter().filter(|error| !logged.contains(*error)) {
                tracing::warn!(error, "will try again");
            }
            logged = failures;
            let pause = if conflicts.is_empty() { self.period } else { AFTER_A_CONFLICT };
            match &mut self.registration {
                Some(registration) => _ = timeout(pause, registration.webhooks.changed()).await,
                None => sleep(pause).await,
            }
        }
    }

    async fn register(&mut self) -> Result<()> {
        let Some(registration) = self.registration.as_mut().filter(|_| self.rotation.has_certificate())
        else {
            return Ok(());
        };
        let published = registration.read(&self.client).await.inspect_err(|_| _ = self.registered.set(0))?;
        let bundle = self.rotation.bundle(&published);
        let outcome = registration.write(&self.client, &bundle).await;
        // What is stored counts, even if a write failed.
        self.rotation.saw_published(&registration.stored_of(bundle));
        self.registered.set(outcome.is_ok().into());
        outcome
    }
}

fn is_conflict(error: &anyhow::Error) -> bool {
    error.downcast_ref::<api::Error>().is_some_and(|error| error.code() == Some(409))
}
