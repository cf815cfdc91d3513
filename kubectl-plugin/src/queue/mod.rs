//! `queue`: who waits for the scheduler, and who has what.

mod jobs;
mod report;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::Timestamp;
use podpath_client::api::Error;
use podpath_objects::names::SCHEDULER;
use podpath_objects::object::Kind;
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::{ElasticQuota, Object, Pod, Text};
use podpath_scheduler_core::{Inventory, State};
use podpath_what_if::{ClusterCopy, Profiles};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use self::jobs::Job;
use crate::cluster::{Cluster, object_name};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Fail unless every namespace can be shown [default: all that you may see, or the one that -n names]
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// The schedulerName whose pods are shown
    #[arg(long, value_name = "NAME", default_value = SCHEDULER, value_parser = object_name)]
    scheduler_name: String,

    /// List every job and node, however many
    #[arg(long)]
    all: bool,
}

#[derive(Default, Serialize)]
pub(crate) struct Queue {
    jobs: Vec<Job>,
    teams: Vec<Share>,
    /// By extended resource, or by driver.
    devices: BTreeMap<Text, Inventory>,
    notes: Vec<String>,
    #[serde(skip)]
    shows_all: bool,
}

/// One resource of one ElasticQuota, in the quota's own words.
#[derive(Serialize)]
struct Share {
    namespace: String,
    resource: String,
    used: Option<String>,
    min: Option<String>,
    max: Option<String>,
}

pub(crate) async fn run(args: &Args, cluster: &Cluster) -> Result<Queue> {
    let mut queue = Queue { shows_all: args.all, ..Queue::default() };
    let (namespace, pods, mut state) = match waiting_pods(args, "", cluster).await {
        Err(error) if error.is_forbidden() && !args.all_namespaces => {
            queue.notes.push(
                "You may not list other namespaces' pods, so their jobs and the free nodes are left out."
                    .to_owned(),
            );
            let pods = waiting_pods(args, &cluster.namespace, cluster).await;
            (&*cluster.namespace, pods, own_claims(cluster).await)
        }
        pods => match ClusterCopy::load(&cluster.client, Profiles::default(), &mut |_, _| {}).await {
            Ok(copy) => ("", pods, copy.state),
            Err(error) => {
                queue.notes.push(format!("The free nodes are left out: {error:#}"));
                ("", pods, State::default())
            }
        },
    };
    queue.jobs = jobs::in_order(&pods.context("cannot list pods")?, &state, Timestamp::now());
    queue.devices = state.inventory();
    match cluster.client.list::<Value>(ElasticQuota::KIND, namespace, &[]).await {
        Ok(quotas) => queue.teams.extend(quotas.iter().flat_map(shares)),
        Err(error) if error.is_not_found() => {}
        Err(error) => queue.notes.push(format!("The teams' shares are left out: {error}")),
    }
    if cluster.is_namespace_given && !args.all_namespaces {
        queue.jobs.retain(|job| job.namespace == cluster.namespace);
        queue.teams.retain(|share| share.namespace == cluster.namespace);
    }
    Ok(queue)
}

async fn waiting_pods(args: &Args, namespace: &str, cluster: &Cluster) -> Result<Vec<Pod>, Error> {
    let selector = format!("status.phase=Pending,spec.nodeName=,spec.schedulerName={}", args.scheduler_name);
    let mut pods = Vec::new();
    let take =
        |json: &RawValue| Pod::read(json.get()).map(|pod| pods.extend((!pod.terminating).then_some(pod)));
    cluster.client.each(Kind::POD, namespace, &[("fieldSelector", &selector)], take).await?;
    Ok(pods)
}

/// Without the right to list them, the devices of claims are not among what a job needs.
async fn own_claims(cluster: &Cluster) -> State {
    let mut state = State::default();
    let take = |json: &RawValue| {
        Object::read(Kind::RESOURCE_CLAIM, json.get()).map(|claim| drop(state.apply(claim)))
    };
    _ = cluster.client.each(Kind::RESOURCE_CLAIM, &cluster.namespace, &[], take).await;
    state
}

fn shares(quota: &Value) -> Vec<Share> {
    let [used, min, max] = [&quota["status"]["used"], &quota["spec"]["min"], &quota["spec"]["max"]]
        .map(|amounts| BTreeMap::<String, Value>::deserialize(amounts).unwrap_or_default());
    let amount = |of: &BTreeMap<String, Value>, resource: &String| {
        of.get(resource).map(|amount| amount.as_str().map_or_else(|| amount.to_string(), str::to_owned))
    };
    let share = |resource: &String| Share {
        namespace: podpath_objects::json::text(&quota["metadata"]["namespace"]).to_owned(),
        resource: resource.clone(),
        used: amount(&used, resource),
        min: amount(&min, resource),
        max: amount(&max, resource),
    };
    min.keys().chain(max.keys().filter(|resource| !min.contains_key(*resource))).map(share).collect()
}
