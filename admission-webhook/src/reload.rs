//! Keeps the policies current with their folder. A set that does not load leaves the last good one.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use podpath_client::api::{self, Client};
use podpath_daemon::Metrics;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};

use crate::enforceable;
use crate::last_good::LastGood;
use crate::policy::{Files, Policies};

const POLL: Duration = Duration::from_millis(500);
/// For a set that compiles, and lacks a right or a kind in the cluster.
const RETRY: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct LivePolicies {
    receiver: watch::Receiver<Arc<Policies>>,
    publisher: Publisher,
}

impl LivePolicies {
    /// Fails if the first set does not load, and there is no last good one.
    pub(crate) async fn start(source: Option<Source>, metrics: &Metrics) -> Result<Self> {
        let (sender, receiver) = watch::channel(Arc::default());
        let publisher = Publisher {
            sender,
            bindings: metrics.register(
                "admission_policy_bindings",
                "Policy bindings in force",
                Gauge::default(),
            ),
            stale: metrics.register(
                "admission_policies_stale",
                "1 while the policy folder does not load, or cannot be registered",
                Gauge::default(),
            ),
        };
        if let Some(source) = source {
            let mut attempt = source.attempt(source.read(), &publisher).await;
            // The set may be good, and the apiserver only away.
            while attempt.failure.as_ref().is_some_and(is_passing) {
                sleep(RETRY).await;
                attempt = source.attempt(source.read(), &publisher).await;
            }
            if let Some(failure) = attempt.failure.take() {
                let Some(policies) = source.load_last_good().await? else {
                    return Err(failure.context("--policies"));
                };
                publisher.publish(policies);
                publisher.stale.set(1);
            }
            tokio::spawn(source.follow(attempt, publisher.clone()));
        }
        Ok(Self { receiver, publisher })
    }

    pub(crate) fn current(&self) -> Arc<Policies> {
        self.receiver.borrow().clone()
    }

    pub(crate) async fn changed(&mut self) {
        // The channel never closes, since this holds a sender too.
        _ = self.receiver.changed().await;
    }

    /// Puts `last_good` back, unless a newer set has replaced `refused` meanwhile.
    pub(crate) fn withdraw(&self, refused: &Arc<Policies>, last_good: Arc<Policies>) {
        self.publisher.sender.send_if_modified(|current| {
            if !Arc::ptr_eq(current, refused) {
                return false;
            }
            self.publisher.bindings.set(last_good.binding_count() as i64);
            self.publisher.stale.set(1);
            *current = last_good;
            true
        });
    }
}

#[derive(Clone)]
struct Publisher {
    sender: watch::Sender<Arc<Policies>>,
    bindings: Gauge,
    stale: Gauge,
}

impl Publisher {
    fn publish(&self, policies: Policies) {
        for policy in &policies.unbound {
            tracing::warn!(policy, "this policy has no binding, and so no effect");
        }
        let bindings = policies.binding_count();
        tracing::info!(bindings, exemptions = policies.exemptions.len(), "loaded the policies");
        self.bindings.set(bindings as i64);
        self.stale.set(0);
        self.sender.send_replace(policies.into());
    }
}

/// Where policies come from, and what it takes to load them.
pub(crate) struct Source {
    pub folder: PathBuf,
    pub last_good: Option<LastGood>,
    pub excluded_namespaces: Vec<String>,
    pub client: Client,
}

/// The folder's files, or why they cannot be read.
type Content = Result<Files, String>;

struct Attempt {
    content: Content,
    failure: Option<anyhow::Error>,
    /// When the same content is worth another try.
    again_at: Option<Instant>,
}

impl Source {
    fn read(&self) -> Content {
        block_in_place(|| Files::read(&self.folder)).map_err(|error| format!("{error:#}"))
    }

    fn compile(&self, files: &Files) -> Result<Policies> {
        block_in_place(|| enforceable::compile(files, &self.excluded_namespaces))
    }

    async fn load_last_good(&self) -> Result<Option<Policies>> {
        let Some(last_good) = &self.last_good else { return Ok(None) };
        let Some(files) = last_good.read().await.context("--last-good")? else { return Ok(None) };
        let mut policies = self.compile(&files).context("--last-good")?;
        enforceable::connect(&mut policies, &self.client).await.context("--last-good")?;
        Ok(Some(policies))
    }

    async fn attempt(&self, content: Content, publisher: &Publisher) -> Attempt {
        let files = content.as_ref().map_err(|error| anyhow::anyhow!("{error}"));
        let compiled = files.and_then(|files| self.compile(files));
        let does_compile = compiled.is_ok();
        let put_in_force = async {
            let mut policies = compiled?;
            enforceable::connect(&mut policies, &self.client).await?;
            publisher.publish(policies);
            anyhow::Ok(())
        };
        let failure = put_in_force.await.err();
        if let Some(error) = &failure {
            tracing::error!(
                error = format!("{error:#}"),
                "cannot load the policies; the last good set stays in force"
            );
            publisher.stale.set(1);
        }
        let again_at = (does_compile && failure.is_some()).then(|| Instant::now() + RETRY);
        Attempt { content, failure, again_at }
    }

    /// Compares contents, which sees every kind of change: in place, by rename, or by a swapped link.
    async fn follow(self, mut last: Attempt, publisher: Publisher) {
        while !publisher.sender.is_closed() {
            sleep(POLL).await;
            let content = self.read();
            if content == last.content && last.again_at.is_none_or(|time| Instant::now() < time) {
                continue;
            }
            // A file that is half written may load, with policies missing.
            sleep(POLL).await;
            if self.read() == content {
                last = self.attempt(content, &publisher).await;
            }
        }
    }
}

fn is_passing(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(api::Error::is_ambiguous)
}
