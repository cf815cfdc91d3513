//! What must be undone before Helm deletes the release's objects. It may be run again after a failure.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod, PodStatus};
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, PostParams};
use podpath_kit::api::Error;
use podpath_kit::daemon::parse_duration;
use podpath_kit::watch::until;
use tokio::time::timeout;

use crate::release::{Release, delete, insist, ready_status};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Delete the webhook configurations of this name
    #[arg(long, value_name = "NAME")]
    webhook: Option<String>,

    /// Delete this DaemonSet and wait for its pods to go, so that none installs again
    #[arg(long, value_name = "NAME")]
    daemon_set: Option<String>,

    /// Run this pod to its end on each Linux node, one after another
    #[arg(long, value_name = "JSON", value_parser = parse_pod)]
    on_each_node: Option<Box<Pod>>,

    /// How long each of those steps may take
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = parse_duration)]
    patience: Duration,
}

fn parse_pod(text: &str) -> serde_json::Result<Box<Pod>> {
    serde_json::from_str(text)
}

pub(crate) async fn run(args: &Args, release: &Release) -> Result<()> {
    if let Some(name) = &args.webhook {
        unregister(name, release).await?;
    }
    if let Some(name) = &args.daemon_set {
        remove_daemon_set(name, release, args.patience).await?;
    }
    if let Some(pod) = &args.on_each_node {
        run_on_each_node(pod, release, args.patience).await?;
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

async fn run_on_each_node(pod: &Pod, release: &Release, patience: Duration) -> Result<()> {
    let nodes = release.cluster_api::<Node>();
    let linux = ListParams::default().labels("kubernetes.io/os=linux");
    let mut failed = Vec::new();
    for node in insist(async || nodes.list(&linux).await).await? {
        match run_on(&node, pod.clone(), release, patience).await {
            Ok(()) => tracing::info!(node = node.name_any(), "done"),
            Err(error) => failed.push(format!("{}: {error:#}", node.name_any())),
        }
    }
    ensure!(
        failed.is_empty(),
        "run `podpath-cri-shim uninstall` on these nodes, then helm with --no-hooks: {}",
        failed.join("; ")
    );
    Ok(())
}

async fn run_on(node: &Node, mut pod: Pod, release: &Release, patience: Duration) -> Result<()> {
    ensure!(ready_status(node) != Some("Unknown"), "it cannot be reached");
    pod.spec.as_mut().context("the pod has no spec")?.node_name = Some(node.name_any());
    let pods = release.api::<Pod>();
    // Sent once, since a repeat would make a second pod.
    let created = pods.create(&PostParams::default(), &pod).await.map_err(Error::from)?;
    let name = created.name_any();

    let ended = timeout(patience, until(&pods, &name, has_ended)).await;
    delete(&pods, &name, DeleteParams::background()).await?;
    let ended = ended.with_context(|| format!("its pod did not end within {patience:?}"))??;
    let status = ended.and_then(|pod| pod.status).context("its pod was deleted")?;
    if status.phase.as_deref() == Some("Failed") {
        let message = last_words(&status).or(status.message.as_deref());
        bail!("{}", message.unwrap_or("its pod failed").trim());
    }
    Ok(())
}

fn has_ended(pod: Option<&Pod>) -> bool {
    let Some(pod) = pod else { return true };
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

fn last_words(status: &PodStatus) -> Option<&str> {
    let container = status.container_statuses.as_ref()?.first()?;
    container.state.as_ref()?.terminated.as_ref()?.message.as_deref()
}
