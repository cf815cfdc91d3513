//! Moves a Deployment's pod with no gap: the new pod first.
//!
//! ```text
//! eviction ──> webhook: 429 ──┐
//!                             ├──> board ──> one task a Deployment: gather, plan, act
//! move-now ──> watch ─────────┘
//! ```
//!
//! A move is two writes. The first takes the pod out of its ReplicaSet, which makes another, and records on the pod how
//! to undo that. The second evicts it. Only pods that are moving are kept in memory; the rest is read when it is needed.

mod act;
mod board;
mod gather;
mod model;
mod obstacle;
mod plan;
mod report;
mod task;
mod webhook;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use podpath_admission::leader::{LeaderWebhook, Place, Proof, parse_service};
use podpath_client::api::Client;
use podpath_client::lease::Elections;
use podpath_client::watch::{Event, watch};
use podpath_daemon::{CancellationToken, Daemon};
use podpath_objects::duration::parse_duration;
use podpath_objects::names::MOVE_LEASE;
use tokio::sync::watch::channel;
use tokio::time::timeout;

use self::board::Board;
use self::model::Sighting;
use self::report::Reporter;
use self::task::Context;
use self::webhook::Desk;

/// How long a leader that is told to stop may take to put its pods back.
const WIND_DOWN: Duration = Duration::from_secs(10);

/// The flags of moves.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "move")]
pub struct Options {
    /// The longest that an eviction waits for the pod's replacement
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = parse_duration)]
    move_deadline: Duration,

    /// Where the apiserver asks about evictions [default: the address from which the apiserver is reached, and any free port]
    #[arg(long, value_name = "IP:PORT")]
    move_listen: Option<SocketAddr>,

    /// A Service, named as this pod, whose port 443 leads to it alone. The webhook configuration must then exist, and is never created
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = parse_service, requires = "move_listen")]
    move_service: Option<(String, String)>,
}

/// What lasts from one term of leadership to the next.
pub struct Mover {
    client: Client,
    daemon: Daemon,
    deadline: Duration,
    board: Arc<Board>,
    reporter: Reporter,
    webhook: LeaderWebhook,
    /// Cancelled after the signal to shut down, once no pod is left outside its ReplicaSet.
    wound_down: CancellationToken,
}

impl Mover {
    pub async fn start(
        options: &Options,
        apiserver: &http::Uri,
        client: &Client,
        daemon: &Daemon,
    ) -> Result<Self> {
        let metrics = &daemon.metrics;
        let board = Arc::new(Board::new(metrics));
        let desk = Arc::new(Desk::new(options, board.clone(), client, metrics));
        let place = Place {
            flag: "--move-listen",
            listen: options.move_listen,
            service: options.move_service.clone(),
        };
        let wound_down = CancellationToken::new();
        let webhook =
            LeaderWebhook::start(webhook::duty(metrics), &place, desk, apiserver, wound_down.clone());
        Ok(Self {
            client: client.clone(),
            daemon: daemon.clone(),
            deadline: options.move_deadline,
            board,
            reporter: Reporter::new(metrics),
            webhook: webhook.await?,
            wound_down,
        })
    }

    /// Runs until shutdown. The box keeps this crate's code from being compiled in the caller's.
    pub fn run<'a>(self, elections: &'a Elections<'a>) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let work = async |client| self.lead(&client).await;
            let leading = async {
                let outcome = elections.lead_until(&self.wound_down, MOVE_LEASE, work).await;
                self.daemon.shutdown.cancel();
                self.webhook.withdraw(&self.client).await;
                outcome
            };
            tokio::join!(leading, self.wind_down()).0
        })
    }

    /// This process cannot know whether another will come after it, so it leaves no move half done.
    async fn wind_down(&self) {
        self.daemon.shutdown.cancelled().await;
        if timeout(WIND_DOWN, self.board.close()).await.is_err() {
            tracing::warn!("some pods are still outside their ReplicaSets; the next leader will find them");
        }
        self.wound_down.cancel();
    }

    async fn lead(&self, client: &Client) -> Result<()> {
        let mut term = self.board.open();
        let context =
            Context { client, board: &self.board, reporter: &self.reporter, deadline: self.deadline };
        let mut pods = watch::<Sighting>(client, &self.daemon.readiness);
        let mut tasks = FuturesUnordered::new();
        let moving = async {
            loop {
                tokio::select! {
                    Some(batch) = pods.next() => self.take_in(batch),
                    Some((deployment, wake)) = term.begun.recv() => tasks.push(context.tend(deployment, wake)),
                    Some(()) = tasks.next() => {}
                    else => break,
                }
            }
        };
        tokio::select! {
            () = moving => anyhow::bail!("the watch of pods has ended"),
            never = self.stay_registered(client) => match never {},
            never = self.reporter.recorder.write(client) => match never {},
        }
    }

    fn take_in(&self, batch: Vec<Event<Sighting>>) {
        for event in batch {
            if let Event::Applied(pod) = event {
                self.board.saw(&pod);
            }
        }
    }

    async fn stay_registered(&self, client: &Client) -> std::convert::Infallible {
        let unready = self.daemon.readiness.hold("the webhook for evictions is not registered yet");
        let (_always, is_wanted) = channel(true);
        let (proving, mut proof) = channel(Proof::Awaited);
        let tried = async move {
            let _ = proof.wait_for(|proof| *proof != Proof::Awaited).await;
            drop(unready);
        };
        tokio::join!(self.webhook.keep_registered(client, is_wanted, proving), tried).0
    }
}
