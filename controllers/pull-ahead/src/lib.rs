//! Has nodes pull a workload's new images before the rollout gets to them.
//!
//! A *puller* is a pod with those images and a command that cannot exist. kubelet pulls as it would for the
//! workload, fails to start anything, and the pod is deleted. A *round* sends one to each node that is likely
//! to run the workload's next pods, a few at a time.

mod guard;
mod nodes;
mod puller;
mod reconcile;
mod round;
mod warning;
mod workload;

use std::sync::Arc;

use anyhow::{Result, bail};
use futures::StreamExt;
use futures::future::LocalBoxFuture;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{Controller, watcher};
use kube::{Api, ResourceExt};
use podpath_client::api::{Client, Error};
use podpath_daemon::{Daemon, Readiness};
use podpath_objects::names::PULL_AHEAD_FOR_LABEL;
use prometheus_client::metrics::family::Family;

use self::reconcile::{Context, Outcomes, RETRY, error_policy, reconcile};
use self::workload::Workload;

/// The flags of pull-ahead.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "pull-ahead")]
pub struct Options {
    /// On how many nodes at once one workload's images are pulled ahead
    #[arg(long, value_name = "COUNT", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    pull_ahead_nodes: u16,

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
        Box::pin(self.control_all(client))
    }

    async fn control_all(&self, client: &Client) -> Result<()> {
        tokio::select! {
            () = self.control::<Deployment>(client) => {}
            () = self.control::<StatefulSet>(client) => {}
            () = self.control::<DaemonSet>(client) => {}
            () = collect_orphans(client) => {}
        }
        bail!("a watch has ended")
    }

    async fn control<W: Workload>(&self, client: &Client) {
        let unready = self.readiness.hold(format!("{} are not listed yet", W::plural(&())));
        let controller = Controller::new(Api::<W>::all(client.kube()), watcher::Config::default());
        let workloads = controller.store();
        let context = Arc::new(Context::new(client, &self.options, &self.outcomes, workloads.clone()));
        // As `owns`, but it also notes whose pullers there are, so that no other workload costs a request.
        let noting = context.clone();
        let owner_of = move |pod: Pod| {
            let owner = pod.owner_references().iter().find(|owner| owner.kind == W::kind(&()))?;
            noting.note_puller_of(&owner.uid);
            Some(ObjectRef::new(&owner.name).within(&pod.namespace()?))
        };
        let controller = controller.watches(Api::all(client.kube()), pullers(), owner_of);
        let results = controller.run(reconcile, error_policy, context).for_each(async |result| log(result));
        let listed = async move {
            if workloads.wait_until_ready().await.is_ok() {
                drop(unready);
            }
        };
        tokio::join!(results, listed);
    }
}

fn pullers() -> watcher::Config {
    watcher::Config::default().labels(PULL_AHEAD_FOR_LABEL)
}

/// `kubectl delete --cascade=orphan` leaves pullers that no workload answers for.
async fn collect_orphans(client: &Client) {
    let collect = async |pod: Arc<Pod>, client: Arc<Client>| {
        if pod.owner_references().is_empty() {
            reconcile::delete(&client, &pod).await?;
        }
        Ok(Action::await_change())
    };
    let retry = |_, _: &Error, _| Action::requeue(RETRY);
    let controller = Controller::new(Api::all(client.kube()), pullers());
    controller.run(collect, retry, Arc::new(client.clone())).for_each(async |result| log(result)).await;
}

fn log<T>(result: Result<T, controller::Error<Error, watcher::Error>>) {
    match result {
        Err(controller::Error::QueueError(error)) => {
            tracing::warn!(error = Error::from(error).to_string(), "cannot list or watch");
        }
        Err(controller::Error::ReconcilerFailed(error, object)) => {
            tracing::warn!(%object, error = error.to_string(), "cannot pull ahead");
        }
        _ => {}
    }
}

#[cfg(test)]
fn read<T: serde::de::DeserializeOwned>(object: &serde_json::Value) -> T {
    T::deserialize(object).unwrap()
}
