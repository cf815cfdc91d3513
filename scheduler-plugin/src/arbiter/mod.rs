//! The webhook through which the leader hears of other schedulers' writes before they are stored.

mod flags;
mod handler;
mod registration;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use podpath_admission::OwnCertificate;
use podpath_admission::server::serve;
use podpath_client::api::{Client, Error};
use podpath_daemon::Daemon;
use podpath_objects::backoff::Backoff;
use prometheus_client::metrics::gauge::Gauge;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

pub(crate) use self::flags::ArbiterArgs;
pub(crate) use self::handler::Question;
use self::handler::{Desk, Handler};
use self::registration::{RENEWAL, Registration, Scope};

const PROBE_PERIOD: Duration = Duration::from_secs(5);
/// The apiserver takes a moment to learn of a registration. No pod is placed meanwhile.
const FIRST_PROBES: Backoff = Backoff { first: Duration::from_millis(10), limit: Duration::from_millis(300) };
const MOST_FIRST_PROBES: u32 = 8;
const LONGEST_PROOF: Duration = Duration::from_secs(4);

/// Whether the apiserver asks us.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Proof {
    Awaited,
    Called,
    NotCalled,
}

pub(crate) struct Arbiter {
    desk: Arc<Desk>,
    registration: Registration,
    called: Gauge,
}

impl Arbiter {
    /// Serves until shutdown. `name` is the Lease's, so that schedulers which do not share one review each other.
    pub(crate) async fn start(
        args: &ArbiterArgs,
        name: &str,
        apiserver: &http::Uri,
        client: &Client,
        daemon: &Daemon,
    ) -> Result<Self> {
        let listen = args.listen_address(apiserver).await;
        let listener =
            TcpListener::bind(listen).await.with_context(|| format!("--arbiter-listen {listen}"))?;
        let address = args.address(listener.local_addr()?, apiserver).await?;
        let certificate = OwnCertificate::new(address.host())?;
        let desk = Arc::new(Desk::new(client, &daemon.metrics)?);
        let registration = Registration::new(name, address, certificate.bundle, desk.secret.clone());
        let (handler, shutdown) = (Handler(desk.clone()), daemon.shutdown.clone());
        tokio::spawn(async move {
            serve(listener, certificate.acceptor, handler, &shutdown, Duration::ZERO).await
        });
        let help = "1 while the apiserver asks this process about other schedulers' writes";
        Ok(Self {
            desk,
            registration,
            called: daemon.metrics.register("scheduler_arbiter_called", help, Gauge::default()),
        })
    }

    /// The questions of one term. Once they are no longer received, every write is allowed.
    pub(crate) fn questions(&self) -> mpsc::UnboundedReceiver<Question> {
        self.desk.open()
    }

    /// Stays registered for as long as that `is_wanted`, and keeps proving that the apiserver calls.
    pub(crate) async fn keep_registered(
        &self,
        client: &Client,
        mut is_wanted: watch::Receiver<bool>,
        proof: watch::Sender<Proof>,
    ) -> Infallible {
        let _lowered = Lowering(&self.called);
        while is_wanted.wait_for(|is_wanted| *is_wanted).await.is_ok() {
            tokio::select! {
                never = self.register(client, &proof) => match never {},
                _ = is_wanted.wait_for(|is_wanted| !is_wanted) => {}
            }
            proof.send_replace(Proof::Awaited);
            self.called.set(0);
            self.withdraw(client).await;
        }
        std::future::pending().await
    }

    async fn register(&self, client: &Client, proof: &watch::Sender<Proof>) -> Infallible {
        loop {
            let reason = match self.prove(client).await {
                Ok(true) => {
                    self.tell(proof, Proof::Called, "");
                    self.until_unproven(client).await;
                    self.tell(proof, Proof::NotCalled, "a trial Binding was not sent here");
                    continue;
                }
                Ok(false) => "a trial Binding was not sent here".to_owned(),
                Err(error) => error.to_string(),
            };
            self.tell(proof, Proof::NotCalled, &reason);
            self.until_reached(client).await;
        }
    }

    async fn prove(&self, client: &Client) -> Result<bool, Error> {
        self.registration.write(client, Scope::Whole).await?;
        let probing = async {
            for probes in 1..=MOST_FIRST_PROBES {
                sleep(FIRST_PROBES.delay(probes)).await;
                if self.probe(client, Scope::Whole).await? {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        timeout(LONGEST_PROOF, probing).await.unwrap_or(Ok(false))
    }

    /// A probe that fails on its way to the apiserver shows nothing.
    async fn until_unproven(&self, client: &Client) {
        let mut written = Instant::now();
        loop {
            sleep(PROBE_PERIOD).await;
            if matches!(self.probe(client, Scope::Whole).await, Ok(false)) {
                return;
            }
            if written.elapsed() >= RENEWAL && self.registration.write(client, Scope::Whole).await.is_ok() {
                written = Instant::now();
            }
        }
    }

    /// Is asked about probes alone meanwhile, since every call that hangs would hold another scheduler up.
    async fn until_reached(&self, client: &Client) {
        loop {
            let is_written = self.registration.write(client, Scope::Probes).await.is_ok();
            sleep(PROBE_PERIOD).await;
            if is_written && matches!(self.probe(client, Scope::Probes).await, Ok(true)) {
                return;
            }
        }
    }

    /// Whether a dry run of a Binding comes by here.
    async fn probe(&self, client: &Client, scope: Scope) -> Result<bool, Error> {
        self.desk.take_probe();
        match client.send(&registration::probe()).await {
            _ if self.desk.take_probe() == Some(scope) => Ok(true),
            Err(error) if !matches!(error.code(), Some(400 | 404)) => Err(error),
            _ => Ok(false),
        }
    }

    fn tell(&self, proof: &watch::Sender<Proof>, found: Proof, reason: &str) {
        self.called.set((found == Proof::Called).into());
        match found {
            _ if proof.send_replace(found) == found => {}
            Proof::NotCalled => tracing::warn!(
                reason,
                "the apiserver does not ask about other schedulers' writes, so their pending pods go first"
            ),
            _ => tracing::info!("the apiserver asks about other schedulers' writes"),
        }
    }

    pub(crate) async fn withdraw(&self, client: &Client) {
        if let Ok(Err(error)) = timeout(LONGEST_PROOF, self.registration.withdraw(client)).await {
            tracing::warn!(%error, "cannot take the registration back; it lapses by itself");
        }
    }
}

/// Sets the gauge to zero when the term ends.
struct Lowering<'a>(&'a Gauge);

impl Drop for Lowering<'_> {
    fn drop(&mut self) {
        self.0.set(0);
    }
}
