//! Has kubelet probe a starting pod as soon as it may be ready, and not only once in each period.
//!
//! kubelet probes an unready container whenever it syncs its pod, and a changed annotation causes a sync. A *prompt*
//! is one such change. kubelet's probe still decides. `starts` says which write is due, and this file sends it.

mod lessons;
mod pod;
mod start;
mod starts;
#[cfg(test)]
mod tests;
mod timing;

use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::StreamExt;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use podpath_client::api::{Client, Request};
use podpath_client::watch::watch;
use podpath_daemon::{Daemon, Readiness};
use podpath_objects::names::READINESS_PROMPTS_ANNOTATION;
use podpath_objects::object::MetaOnly;
use podpath_objects::span::{Span, Step};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use serde_json::json;
use tokio::time::{sleep, sleep_until, timeout};

use self::pod::Pod;
use self::start::{Prompted, Reply, Write};
use self::starts::Starts;

/// So that an apiserver which has stalled gets no burst when it recovers.
const WRITES_AT_ONCE: usize = 16;
/// How long a process that stops may spend on taking its annotations off.
const TIDYING: Duration = Duration::from_secs(5);

/// The flags of prompt readiness.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "prompt-readiness")]
pub struct Options {
    /// The most writes to pods in a second, in the whole cluster, that prompt readiness makes
    #[arg(long, value_name = "COUNT", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=1000))]
    prompt_readiness_rate: u32,
}

/// What lasts from one term of leadership to the next.
pub struct PromptReadiness {
    /// The least time between two writes.
    pause: Duration,
    readiness: Readiness,
    /// Of the latest term.
    starts: Starts,
    writes: Family<[(&'static str, &'static str); 1], Counter>,
    pods: Counter,
    saved: Counter<f64, AtomicU64>,
}

impl PromptReadiness {
    pub fn new(options: &Options, daemon: &Daemon) -> Self {
        let metrics = &daemon.metrics;
        let writes = "Writes to starting pods, by outcome: written or failed";
        let pods = "Pods that a prompt made ready sooner";
        let saved = "How much sooner, in all";
        Self {
            pause: Duration::from_secs(1) / options.prompt_readiness_rate,
            readiness: daemon.readiness.clone(),
            starts: Starts::default(),
            writes: metrics.register("prompt_readiness_writes", writes, Family::default()),
            pods: metrics.register("prompt_readiness_pods", pods, Counter::default()),
            saved: metrics.register("prompt_readiness_saved_seconds", saved, Counter::default()),
        }
    }

    /// Runs for one term of leadership. The box keeps this crate's code from being compiled in the caller's.
    pub fn run<'a>(&'a mut self, client: &'a Client) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(self.prompt(client))
    }

    /// Takes the annotation off the pods that have it, in case no leader follows this one.
    pub fn tidy<'a>(&'a self, client: &'a Client) -> LocalBoxFuture<'a, ()> {
        let remove_all = async move {
            for pod in self.starts.marked() {
                tokio::join!(send(client, Write { pod, mark: None }), sleep(self.pause));
            }
        };
        Box::pin(async move {
            if timeout(TIDYING, remove_all).await.is_err() {
                tracing::warn!("some pods keep the annotation until another process leads");
            }
        })
    }

    async fn prompt(&mut self, client: &Client) -> Result<()> {
        self.starts = Starts::default();
        let mut pods = watch::<Pod>(client, &self.readiness);
        let mut in_flight = FuturesUnordered::new();
        let mut next_turn = Instant::now();
        loop {
            let due = self.starts.next_due().filter(|_| in_flight.len() < WRITES_AT_ONCE);
            tokio::select! {
                events = pods.next() => {
                    for event in events.context("the watch of pods has ended")? {
                        if let Some(prompted) = self.starts.observe(event, Instant::now(), Timestamp::now()) {
                            self.tell_of(prompted);
                        }
                    }
                }
                Some((write, reply)) = in_flight.next() => {
                    let outcome = if matches!(reply, Reply::Written(_)) { "written" } else { "failed" };
                    self.writes.get_or_create(&[("outcome", outcome)]).inc();
                    self.starts.settle(&write, reply, Instant::now());
                }
                () = sleep_until(due.unwrap_or(next_turn).max(next_turn).into()), if due.is_some() => {
                    let now = Instant::now();
                    next_turn = now + self.pause;
                    in_flight.extend(self.starts.next_write(now).map(|write| send(client, write)));
                }
            }
        }
    }

    fn tell_of(&self, Prompted { pod, running_since, prompts, saved }: Prompted) {
        tracing::debug!(%pod, prompts, ?saved, "ready");
        if !saved.is_zero() {
            self.pods.inc();
            self.saved.inc_by(saved.as_secs_f64());
        }
        podpath_span_export::emit(|| {
            let span = Span::since(Step::ReadinessPrompt, pod.into(), running_since);
            span.with("prompts", prompts).with("savedMs", saved.as_millis())
        });
    }
}

async fn send(client: &Client, write: Write) -> (Write, Reply) {
    let Write { pod, mark } = &write;
    // With the UID, the patch cannot land on a successor of the same name.
    let annotations = json!({READINESS_PROMPTS_ANNOTATION: mark.map(|count| count.to_string())});
    let patch = json!({"metadata": {"uid": pod.uid, "annotations": annotations}});
    let reply = match client
        .fetch::<MetaOnly>(&Request::merge_patch(pod.path(), &patch).metadata_only())
        .await
    {
        Ok(written) => Reply::Written(written.metadata.resource_version),
        Err(error) => {
            if !error.is_overtaken() {
                tracing::warn!(%pod, error = error.to_string(), "cannot change the annotation that prompts kubelet");
            }
            if error.is_ambiguous() { Reply::Unknown } else { Reply::Refused }
        }
    };
    (write, reply)
}
