//! Keeps the policies current with their folder. A set that does not load leaves the last good one.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use podpath_daemon::Metrics;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;

use crate::policy::{Files, Policies};

const POLL: Duration = Duration::from_millis(500);
/// As much as the main thread has, which reads the first set.
const STACK_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub(crate) struct LivePolicies {
    receiver: watch::Receiver<Arc<Policies>>,
    publisher: Publisher,
}

impl LivePolicies {
    /// Fails if the first set does not load, since there is none to fall back on.
    pub(crate) fn start(folder: Option<PathBuf>, metrics: &Metrics) -> Result<Self> {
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
        if let Some(folder) = folder {
            let files = Files::read(&folder).context("--policies")?;
            publisher.publish(files.load().context("--policies")?);
            let publisher = publisher.clone();
            std::thread::Builder::new()
                .name("policies".into())
                .stack_size(STACK_BYTES)
                .spawn(move || publisher.follow(&folder, files))?;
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
        for (policy, resource) in &policies.left_out {
            tracing::warn!(
                policy,
                resource,
                "this policy is not applied to this resource, since that could lock the cluster"
            );
        }
        let bindings = policies.binding_count();
        tracing::info!(bindings, exemptions = policies.exemptions.len(), "loaded the policies");
        self.bindings.set(bindings as i64);
        self.stale.set(0);
        self.sender.send_replace(policies.into());
    }

    /// Compares contents, which sees every kind of change: in place, by rename, or by a swapped link.
    fn follow(&self, folder: &Path, loaded: Files) {
        let read = || Files::read(folder).map_err(|error| format!("{error:#}"));
        let mut tried = Ok(loaded);
        while !self.sender.is_closed() {
            std::thread::sleep(POLL);
            let now = read();
            if now == tried {
                continue;
            }
            // A file that is half written may load, with policies missing.
            std::thread::sleep(POLL);
            if read() != now {
                continue;
            }
            tried = now;
            match tried
                .as_ref()
                .map_err(String::clone)
                .and_then(|files| files.load().map_err(|error| format!("{error:#}")))
            {
                Ok(policies) => self.publish(policies),
                Err(error) => {
                    tracing::error!(error, "cannot load the policies; the last good set stays in force");
                    self.stale.set(1);
                }
            }
        }
    }
}
