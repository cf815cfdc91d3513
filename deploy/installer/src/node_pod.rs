//! Doing one thing on one node, by a pod that runs there to its end.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, PostParams};
use podpath_client::api::Error;
use podpath_client::watch::{Scope, until};
use tokio::time::timeout;

use crate::objects::has_ended;
use crate::release::{PATIENCE, Release, delete, stage_selector};

pub(crate) struct End {
    pub exit_code: i32,
    /// The end of its log, if it failed.
    pub message: String,
}

pub(crate) fn parse(text: &str) -> serde_json::Result<Box<Pod>> {
    serde_json::from_str(text)
}

/// A stage's pod would put back what the next pod takes off the node.
pub(crate) async fn until_stage_is_gone(stage: &str, node: &str, release: &Release) -> Result<()> {
    let fields = Some(format!("spec.nodeName={node}"));
    let scope = Scope { labels: Some(stage_selector(stage)), fields, name: None };
    let gone = async {
        let mut pods = release.mirror::<Pod>(scope).await?;
        while !pods.objects().is_empty() {
            pods.changed().await?;
        }
        anyhow::Ok(())
    };
    timeout(PATIENCE, gone).await.with_context(|| format!("the pod of {stage} is still on {node}"))?
}

pub(crate) async fn run(pod: &Pod, node: &str, release: &Release) -> Result<End> {
    let mut pod = pod.clone();
    pod.spec.as_mut().context("the pod has no spec")?.node_name = Some(node.to_owned());
    let pods = release.api::<Pod>();
    // Sent once, since a repeat would make a second pod.
    let created = pods.create(&PostParams::default(), &pod).await.map_err(Error::from)?;
    let name = created.name_any();

    let is_over = |pod: Option<&Pod>| pod.is_none_or(has_ended);
    let ended = timeout(PATIENCE, until(&pods, &name, is_over)).await;
    delete(&pods, &name, DeleteParams::background()).await?;
    let ended = ended.with_context(|| format!("its pod did not end within {PATIENCE:?}"))??;
    let status = ended.and_then(|pod| pod.status).context("its pod was deleted")?;
    let container = status.container_statuses.into_iter().flatten().next();
    let run = container.and_then(|container| container.state?.terminated);
    let run = run.with_context(|| status.message.unwrap_or_else(|| "its pod did not run".to_owned()))?;
    Ok(End { exit_code: run.exit_code, message: run.message.unwrap_or_default().trim().to_owned() })
}
