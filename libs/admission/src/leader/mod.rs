//! A webhook that only the holder of a Lease answers. It fails open.
//!
//! The leader registers its own address and certificate, and keeps proving with a dry run that the apiserver calls. Its
//! own writes, which name the Lease as their `fieldManager`, are not sent to it.

mod configuration;
mod door;
mod place;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use podpath_client::api::{self, Client, Error};
use podpath_daemon::CancellationToken;
use podpath_objects::backoff::Backoff;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use self::configuration::{Configuration, RENEWAL, Scope};
use self::door::{Door, Handler};
pub use self::place::{Place, parse_service};
use crate::certificates::OwnCertificate;
use crate::review::{Request, Response};
use crate::server::serve;

const NOT_SENT: &str = "a trial request was not sent here";
const PROBE_PERIOD: Duration = Duration::from_secs(5);
/// The apiserver takes a moment to learn of a registration.
const FIRST_PROBES: Backoff = Backoff { first: Duration::from_millis(10), limit: Duration::from_millis(300) };
const MOST_FIRST_PROBES: u32 = 8;
const LONGEST_PROOF: Duration = Duration::from_secs(4);

/// Whether the apiserver asks us.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proof {
    Awaited,
    Called,
    NotCalled,
}

/// What a program is to be asked about.
pub struct Duty {
    /// Of the Lease, and so of the webhook configuration.
    pub name: String,
    /// On the configuration, to say whether the apiserver can call.
    pub annotation: &'static str,
    pub hooks: Vec<Hook>,
    pub timeout_seconds: i32,
    /// A dry run that the first hook matches, for an object called `probe_name` that does not exist.
    pub probe: api::Request,
    pub probe_name: &'static str,
    /// For the log: what is reviewed, and what follows while it is not.
    pub subject: &'static str,
    pub consequence: &'static str,
    /// Is 1 while the apiserver calls.
    pub called: Gauge,
}

/// One webhook, for namespaced resources of version `v1`.
pub struct Hook {
    /// podpath's group is added to it.
    pub name: &'static str,
    pub group: &'static str,
    pub resources: &'static [&'static str],
    pub operation: &'static str,
    /// In CEL.
    pub condition: Option<&'static str>,
}

pub trait Reviewer: Send + Sync + 'static {
    fn review(&self, request: &Request) -> impl Future<Output = Response> + Send;
}

pub struct LeaderWebhook {
    door: Arc<Door>,
    registration: Configuration,
}

impl LeaderWebhook {
    /// Serves until `shutdown`.
    pub async fn start(
        duty: Duty,
        place: &Place,
        reviewer: Arc<impl Reviewer>,
        apiserver: &http::Uri,
        shutdown: CancellationToken,
    ) -> Result<Self> {
        let listener = place.bind(apiserver).await?;
        let address = place.address(listener.local_addr()?, apiserver).await?;
        let certificate = OwnCertificate::new(address.host())?;
        let door = Arc::new(Door::new(duty.probe_name)?);
        let registration = Configuration::new(duty, address, certificate.bundle, door.secret.clone());
        let handler = Handler { door: door.clone(), reviewer };
        tokio::spawn(async move {
            serve(listener, certificate.acceptor, handler, &shutdown, Duration::ZERO).await
        });
        Ok(Self { door, registration })
    }

    /// Stays registered for as long as that `is_wanted`, and keeps proving that the apiserver calls.
    pub async fn keep_registered(
        &self,
        client: &Client,
        mut is_wanted: watch::Receiver<bool>,
        proof: watch::Sender<Proof>,
    ) -> Infallible {
        let _lowered = Lowering(&self.registration.duty.called);
        while is_wanted.wait_for(|is_wanted| *is_wanted).await.is_ok() {
            tokio::select! {
                never = self.register(client, &proof) => match never {},
                _ = is_wanted.wait_for(|is_wanted| !is_wanted) => {}
            }
            proof.send_replace(Proof::Awaited);
            self.registration.duty.called.set(0);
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
                    self.tell(proof, Proof::NotCalled, NOT_SENT);
                    continue;
                }
                Ok(false) => NOT_SENT.to_owned(),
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

    /// Is asked about probes alone meanwhile, since every call that hangs would hold a request up.
    async fn until_reached(&self, client: &Client) {
        loop {
            let is_written = self.registration.write(client, Scope::Probes).await.is_ok();
            sleep(PROBE_PERIOD).await;
            if is_written && matches!(self.probe(client, Scope::Probes).await, Ok(true)) {
                return;
            }
        }
    }

    /// Whether the dry run comes by here.
    async fn probe(&self, client: &Client, scope: Scope) -> Result<bool, Error> {
        self.door.take_probe();
        match client.send(&self.registration.duty.probe).await {
            _ if self.door.take_probe() == Some(scope) => Ok(true),
            Err(error) if !matches!(error.code(), Some(400 | 404)) => Err(error),
            _ => Ok(false),
        }
    }

    fn tell(&self, proof: &watch::Sender<Proof>, found: Proof, reason: &str) {
        let Duty { called, subject, consequence, .. } = &self.registration.duty;
        called.set((found == Proof::Called).into());
        match found {
            _ if proof.send_replace(found) == found => {}
            Proof::NotCalled => {
                tracing::warn!(reason, "the apiserver does not ask about {subject}, so {consequence}");
            }
            _ => tracing::info!("the apiserver asks about {subject}"),
        }
    }

    pub async fn withdraw(&self, client: &Client) {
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
