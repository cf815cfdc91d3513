//! Taking the shim off nodes, one after another, by a pod on each.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Node, Pod, PodStatus};
use kube::ResourceExt;
use kube::api::{DeleteParams, PostParams};
use podpath_client::api::Error;
use podpath_client::watch::{Scope, until};
use podpath_objects::names::SHIM_LABEL;
use tokio::time::timeout;

use crate::bystanders::Bystanders;
use crate::marks;
use crate::objects::{has_ended, ready_status};
use crate::release::{Release, delete, stage_selector};

pub(crate) fn parse_pod(text: &str) -> serde_json::Result<Box<Pod>> {
    serde_json::from_str(text)
}

/// A node that fails does not stop the others. One whose pods do not come back does.
pub(crate) async fn take_off(nodes: &[Node], pod: &Pod, release: &Release, patience: Duration) -> Result<()> {
    let mut failed = Vec::new();
    for node in nodes {
        let name = node.name_any();
        let bystanders = Bystanders::on(&name, release).await?;
        if let Err(error) = take_off_one(node, pod.clone(), release, patience).await {
            failed.push(format!("{name}: {error:#}"));
            continue;
        }
        tracing::info!(node = name, "done");
        let ready = timeout(patience, bystanders.until_ready_again()).await;
        ready
            .with_context(|| format!("pods of {name} are not ready again, so no other node was touched"))??;
    }
    ensure!(
        failed.is_empty(),
        "run `podpath-cri-shim uninstall` on these nodes, then helm with --no-hooks: {}",
        failed.join("; ")
    );
    Ok(())
}

async fn take_off_one(node: &Node, pod: Pod, release: &Release, patience: Duration) -> Result<()> {
    let name = node.name_any();
    ensure!(ready_status(node) != Some("Unknown"), "it cannot be reached");
    let gone = timeout(patience, until_installer_is_gone(&name, release)).await;
    gone.context("the pod that installs the shim is still there")??;
    run_on(&name, pod, release, patience).await?;
    if node.labels().contains_key(SHIM_LABEL) {
        marks::unmark(release, &name, SHIM_LABEL).await?;
    }
    Ok(())
}

/// An install that has begun runs to its end, and would put the shim back.
async fn until_installer_is_gone(node: &str, release: &Release) -> Result<(), Error> {
    let fields = Some(format!("spec.nodeName={node}"));
    let scope = Scope { labels: Some(stage_selector("shim")), fields, name: None };
    let mut pods = release.mirror::<Pod>(scope).await?;
    while !pods.objects().is_empty() {
        pods.changed().await?;
    }
    Ok(())
}

async fn run_on(node: &str, mut pod: Pod, release: &Release, patience: Duration) -> Result<()> {
    pod.spec.as_mut().context("the pod has no spec")?.node_name = Some(node.to_owned());
    let pods = release.api::<Pod>();
    // Sent once, since a repeat would make a second pod.
    let created = pods.create(&PostParams::default(), &pod).await.map_err(Error::from)?;
    let name = created.name_any();

    let is_over = |pod: Option<&Pod>| pod.is_none_or(has_ended);
    let ended = timeout(patience, until(&pods, &name, is_over)).await;
    delete(&pods, &name, DeleteParams::background()).await?;
    let ended = ended.with_context(|| format!("its pod did not end within {patience:?}"))??;
    let status = ended.and_then(|pod| pod.status).context("its pod was deleted")?;
    if status.phase.as_deref() == Some("Failed") {
        let message = last_words(&status).or(status.message.as_deref());
        bail!("{}", message.unwrap_or("its pod failed").trim());
    }
    Ok(())
}

fn last_words(status: &PodStatus) -> Option<&str> {
    let container = status.container_statuses.as_ref()?.first()?;
    container.state.as_ref()?.terminated.as_ref()?.message.as_deref()
}
