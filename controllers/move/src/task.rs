//! One Deployment's moves, from the first ask until none is left.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use podpath_client::api::{Client, Error};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::board::{Board, Key, Tracked};
use crate::gather;
use crate::plan::{Verdict, plan};
use crate::report::Reporter;

/// A change to one of its pods wakes a task at once. Nodes, Services and budgets are not watched, so it also looks this
/// often.
const POLL: Duration = Duration::from_secs(2);
/// For what follows a pod's readiness at once: its EndpointSlices, and its budget's status.
const QUICK_POLL: Duration = Duration::from_millis(250);
const QUICK_POLLS: u32 = 3;
/// The least time between two looks, so that the changes of a large Deployment are taken together.
const PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Context<'a> {
    pub client: &'a Client,
    pub board: &'a Board,
    pub reporter: &'a Reporter,
    pub deadline: Duration,
}

impl Context<'_> {
    pub(crate) async fn tend(&self, key: Key, wake: Arc<Notify>) {
        let mut close_calls = 0;
        while let Some(tracked) = self.board.pods_of(&key) {
            match self.look(&key, &tracked).await {
                Ok(is_close) => close_calls = if is_close { close_calls + 1 } else { 0 },
                Err(error) if error.is_overtaken() => wake.notify_one(),
                Err(error) => {
                    let (namespace, deployment) = (&*key.namespace, &*key.deployment);
                    tracing::warn!(namespace, deployment, %error, "cannot go on with a move; will try again");
                    close_calls = 0;
                }
            }
            sleep(PAUSE).await;
            let poll = if (1..=QUICK_POLLS).contains(&close_calls) { QUICK_POLL } else { POLL };
            let _ = timeout(poll, wake.notified()).await;
        }
    }

    /// Says whether some replacement is available, so that only a Service or a budget can be missing.
    async fn look(&self, key: &Key, tracked: &BTreeMap<Box<str>, Tracked>) -> Result<bool, Error> {
        let mut snapshot = gather::snapshot(self.client, key, tracked).await?;
        for (name, tracked) in tracked {
            if snapshot.moves.iter().any(|it| it.pod.metadata.name == *name) {
                self.board.edit(key, name, |tracked| tracked.has_begun = true);
            } else {
                self.reporter.is_gone(&snapshot, name, tracked);
                self.board.forget(key, name, tracked.notices);
            }
        }

        // The Services are read only once all else is in place.
        let mut steps = plan(&snapshot, self.deadline, Timestamp::now());
        let is_close = steps.iter().any(|(_, step)| step.verdict == Some(Verdict::Replaced));
        if is_close {
            snapshot.listings = gather::listings(self.client, &key.namespace, &snapshot.moves).await?;
            steps = plan(&snapshot, self.deadline, Timestamp::now());
        }

        let mut outcome = Ok(is_close);
        for (position, step) in steps {
            let Some(it) = snapshot.moves.get(position) else { continue };
            let Some(tracked) = tracked.get(&it.pod.metadata.name) else { continue };
            let done = if self.board.is_closing() {
                self.let_go(key, it, tracked).await
            } else {
                self.take(step, key, &snapshot, it, tracked).await
            };
            outcome = done.and(outcome);
        }
        outcome
    }
}
