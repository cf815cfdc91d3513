//! What must be undone before Helm deletes the release's objects. It may be run again after a failure.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::DeleteParams;
use podpath_client::watch::until;
use podpath_objects::duration::parse_duration;
use podpath_objects::names::SHIM_LABEL;
use tokio::time::timeout;

use crate::release::{Release, delete};
use crate::{controllers, marks, network, shim};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Refuse if our controllers are installed and stock's do not answer a probe in this namespace
    #[arg(long, value_name = "NAME")]
    need_stock: Option<String>,

    /// Delete the webhook configurations of this name
    #[arg(long, value_name = "NAME")]
    webhook: Option<String>,

    /// Delete this DaemonSet and wait for its pods to go, so that none installs again
    #[arg(long, value_name = "NAME")]
    daemon_set: Option<String>,

    /// Run this pod to its end on each Linux node, one after another
    #[arg(long, value_name = "JSON", value_parser = shim::parse_pod)]
    on_each_node: Option<Box<Pod>>,

    /// Run it only on the nodes that a release has put the shim on
    #[arg(long)]
    marked_nodes: bool,

    /// How long each of those steps may take
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = parse_duration)]
    patience: Duration,
}

pub(crate) async fn run(args: &Args, release: &Release) -> Result<()> {
    network::ensure_none_enforces(release).await?;
    if let Some(namespace) = &args.need_stock {
        controllers::ensure_stock_runs(release, namespace).await?;
    }
    if args.marked_nodes {
        marks::record(release).await?;
    }
    if let Some(name) = &args.webhook {
        unregister(name, release).await?;
    }
    if let Some(name) = &args.daemon_set {
        remove_daemon_set(name, release, args.patience).await?;
    }
    if let Some(pod) = &args.on_each_node {
        let label = if args.marked_nodes { SHIM_LABEL } else { "kubernetes.io/os=linux" };
        let nodes = marks::marked(release, label).await?;
        shim::take_off(&nodes, pod, release, args.patience).await?;
    }
    Ok(())
}

async fn unregister(name: &str, release: &Release) -> Result<()> {
    let validating = release.cluster_api::<ValidatingWebhookConfiguration>();
    delete(&validating, name, DeleteParams::background()).await?;
    let mutating = release.cluster_api::<MutatingWebhookConfiguration>();
    delete(&mutating, name, DeleteParams::background()).await?;
    tracing::info!("the webhook is unregistered");
    Ok(())
}

async fn remove_daemon_set(name: &str, release: &Release, patience: Duration) -> Result<()> {
    let daemon_sets = release.api::<DaemonSet>();
    delete(&daemon_sets, name, DeleteParams::foreground()).await?;
    let is_gone = |set: Option<&DaemonSet>| set.is_none();
    // A pod on a node that is down never goes. The next step names that node.
    if let Ok(outcome) = timeout(patience, until(&daemon_sets, name, is_gone)).await {
        outcome?;
    }
    Ok(())
}
