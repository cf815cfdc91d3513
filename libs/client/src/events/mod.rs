//! Kubernetes Events, queued and aggregated so that they never slow a stage or flood the apiserver.

mod event;
mod queue;
mod wire;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use podpath_daemon::Metrics;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

pub use self::event::{Event, Severity};
pub use self::queue::COMBINED_PREFIX;
use self::queue::{Outcome, Queue, Write};
pub use self::wire::{object_reference, shorten};
use crate::api::{Client, Error, Limits};

const WRITES_AT_ONCE: u16 = 16;

struct Shared {
    queue: Mutex<Queue>,
    recorded: Notify,
    outcomes: Family<[(&'static str, &'static str); 1], Counter>,
}

/// Takes Events without waiting. [`Recorder::write`] sends them.
#[derive(Clone)]
pub struct Recorder(Arc<Shared>);

impl Recorder {
    /// Counts its Events in `metrics`.
    pub fn new(metrics: &Metrics) -> Self {
        let outcomes = metrics.register("events", "Events recorded, written and dropped", Family::default());
        Self(Arc::new(Shared { queue: Mutex::default(), recorded: Notify::new(), outcomes }))
    }

    /// Queues the Event, or drops and counts it if the queue is full.
    pub fn record(&self, event: Event) {
        let queued = self.queue().record(event, Instant::now(), Timestamp::now());
        self.count(if queued { "recorded" } else { "dropped" });
        self.0.recorded.notify_one();
    }

    /// Writes recorded Events for as long as it is polled.
    pub async fn write(&self, client: &Client) -> std::convert::Infallible {
        let client = client.with_limits(Limits { concurrency: WRITES_AT_ONCE, ..client.limits() });
        let mut writes = FuturesUnordered::new();
        self.queue().forget_writes_in_flight(Instant::now());
        loop {
            while writes.len() < WRITES_AT_ONCE.into()
                && let Some(write) = self.queue().take_due(Instant::now())
            {
                writes.push(self.send(&client, write));
            }
            let next_due = self.queue().next_due().filter(|_| writes.len() < WRITES_AT_ONCE.into());
            tokio::select! {
                Some(()) = writes.next() => {}
                () = self.0.recorded.notified() => {}
                () = sleep_until(next_due.unwrap_or_else(Instant::now)), if next_due.is_some() => {}
            }
        }
    }

    async fn send(&self, client: &Client, write: Write) {
        let reply = client.send(&wire::request(&write)).await;
        let outcome = match &reply {
            Ok(_) => Outcome::Written,
            Err(error) if error.is_name_taken() => Outcome::Exists,
            Err(error) if error.is_overtaken() && write.exists => Outcome::Expired,
            Err(error) if error.is_ambiguous() || error.code() == Some(429) => Outcome::TryAgain,
            Err(Error::NotLeader) => Outcome::TryAgain,
            Err(_) => Outcome::Refused,
        };
        let given_up = self.queue().finish(&write, outcome, Instant::now());
        match reply {
            Ok(_) => self.count("written"),
            Err(error) if given_up => {
                self.count("dropped");
                let regarding = write.event.regarding.to_string();
                tracing::warn!(
                    regarding,
                    reason = write.event.reason,
                    error = error.to_string(),
                    "dropped an Event"
                );
            }
            Err(_) => {}
        }
    }

    fn count(&self, outcome: &'static str) {
        self.0.outcomes.get_or_create(&[("outcome", outcome)]).inc();
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
