//! Has nodes pull a workload's new images before the rollout gets to them.
//!
//! A *puller* is a pod with those images and a command that cannot exist. kubelet pulls as it would for the
//! workload, fails to start anything, and the pod is deleted. A *round* sends one to each node that is likely
//! to run the workload's next pods, a few at a time.
//!
//! The watches feed `views`. Each workload that needs something done has an `attendant`, which does what its `round` says.

mod attendant;
mod guard;
mod nodes;
mod puller;
mod round;
mod status;
mod survey;
mod views;
mod warning;
mod workload;

use anyhow::{Context as _, Result};
use futures::future::LocalBoxFuture;
use futures::stream::{BoxStream, FuturesUnordered, select_all};
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use podpath_client::api::Client;
use podpath_client::watch::{Event, watch};
use podpath_daemon::{Daemon, Readiness};
use podpath_objects::uid::Uid;
use prometheus_client::metrics::family::Family;
use tokio::sync::Semaphore;
use tracing::Instrument;

use self::attendant::{Attendant, Context, Outcomes};
use self::status::Puller;
use self::views::Views;
use self::workload::{OfKind, Sighting};

/// By default, this many workloads can pull at their full pace at once.
const WORKLOADS_AT_ONCE: usize = 5;

/// The flags of pull-ahead.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "pull-ahead")]
pub struct Options {
    /// On how many nodes at once one workload's images are pulled ahead
    #[arg(long, value_name = "COUNT", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    pull_ahead_nodes: u16,

    /// How many pods pull ahead at once, for all workloads together [default: five times --pull-ahead-nodes]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    pull_ahead_pods: Option<u16>,

    /// The PriorityClass of the pods that pull ahead [default: the cluster's]
    #[arg(long, value_name = "NAME")]
    pull_ahead_priority_class: Option<String>,
}

/// What lasts from one term of leadership to the next.
pub struct PullAhead {
    options: Options,
    readiness: Readiness,
    outcomes: Outcomes,
}

impl PullAhead {
    pub fn new(options: &Options, daemon: &Daemon) -> Self {
        let help = "Pods that pulled ahead, by outcome: pulled, failed or skipped";
        let outcomes = daemon.metrics.register("pull_ahead_pods", help, Family::default());
        Self { options: options.clone(), readiness: daemon.readiness.clone(), outcomes }
    }

    /// Runs for one term of leadership. The box keeps this crate's code from being compiled in the caller's.
    pub fn run<'a>(&'a self, client: &'a Client) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(self.control(client))
    }

    async fn control(&self, client: &Client) -> Result<()> {
        let Self { options, readiness, outcomes } = self;
        let most = options
            .pull_ahead_pods
            .map_or(WORKLOADS_AT_ONCE * usize::from(options.pull_ahead_nodes), usize::from);
        let context = Context { client, options, outcomes, slots: Semaphore::new(most) };
        let mut views = Views::default();
        let mut attendants = FuturesUnordered::new();

        // The pullers are listed first, so that a round finds those which an earlier leader has sent.
        let mut pullers = watch::<Puller>(client, readiness);
        let mut workloads = select_all([
            workloads::<Deployment>(client, readiness),
            workloads::<StatefulSet>(client, readiness),
            workloads::<DaemonSet>(client, readiness),
        ]);
        let mut kinds_unlisted = workloads.len();
        let mut are_pullers_listed = false;
        loop {
            tokio::select! {
                events = pullers.next() => {
                    for event in events.context("the watch of pullers has ended")? {
                        match event {
                            Event::Applied(puller) => views.apply_puller(puller),
                            Event::Unreadable(metadata) => views.remove_puller(metadata.uid),
                            Event::Deleted(uid) => views.remove_puller(uid),
                            Event::Listed => are_pullers_listed = true,
                            Event::Listing | Event::Reached(_) => {}
                        }
                    }
                }
                change = workloads.next(), if are_pullers_listed => {
                    match change.context("the watches of workloads have ended")? {
                        Change::Applied(sighting) => views.apply_workload(sighting),
                        Change::Gone(uid) => views.remove_workload(uid),
                        Change::FirstListed => kinds_unlisted -= 1,
                    }
                }
                Some(workload) = attendants.next() => views.close(workload),
            }
            // Until then, a puller's workload may only seem to be gone.
            if kinds_unlisted == 0 {
                for (uid, view) in views.take_unattended() {
                    let name = view.borrow().wanted.as_ref().map(|workload| workload.reference.to_string());
                    let span = tracing::info_span!("pull-ahead", workload = name);
                    attendants
                        .push(Attendant::new(&context).attend(view).instrument(span).map(move |()| uid));
                }
            }
        }
    }
}

enum Change {
    Applied(Sighting),
    Gone(Uid),
    FirstListed,
}

fn workloads<K: k8s_openapi::Resource + 'static>(
    client: &Client,
    readiness: &Readiness,
) -> BoxStream<'static, Change> {
    let mut first_list = Some(Change::FirstListed);
    let change = move |event: Event<OfKind<K>>| {
        std::future::ready(match event {
            Event::Applied(sighting) => Some(Change::Applied(sighting.0)),
            Event::Unreadable(metadata) => Some(Change::Gone(metadata.uid)),
            Event::Deleted(uid) => Some(Change::Gone(uid)),
            Event::Listed => first_list.take(),
            Event::Listing | Event::Reached(_) => None,
        })
    };
    watch(client, readiness).flat_map(futures::stream::iter).filter_map(change).boxed()
}

#[cfg(test)]
fn read<T: serde::de::DeserializeOwned>(object: &serde_json::Value) -> T {
    T::deserialize(object).unwrap()
}
