//! Labels that say what a release has put on a node. They outlast its values and its objects, so that any later step
//! can go by what the nodes have.

use std::collections::HashSet;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::api::{ListParams, Patch, PatchParams};
use podpath_client::api::Error;
use podpath_objects::names::{CNI_LABEL, SHIM_LABEL};
use serde_json::json;

use crate::objects::{is_ready, node_name};
use crate::release::{Release, insist};

const WRITES_AT_ONCE: usize = 16;

/// Marks the nodes that have a pod of a node stage. That takes in those which an earlier version installed.
pub(crate) async fn record(release: &Release) -> Result<()> {
    // A shim's pod that is not ready may have got half way. An agent that is not ready may be standing by.
    let shims = release.pods_of("shim").await?;
    mark_all(release, SHIM_LABEL, &shims).await?;
    let mut agents = release.pods_of("cni").await?;
    agents.retain(is_ready);
    mark_all(release, CNI_LABEL, &agents).await
}

async fn mark_all(release: &Release, label: &str, pods: &[Pod]) -> Result<()> {
    let marked: HashSet<String> = marked(release, label).await?.iter().map(Node::name_any).collect();
    let unmarked = pods.iter().map(node_name).filter(|node| !node.is_empty() && !marked.contains(*node));
    let writes = stream::iter(unmarked).map(|node| mark(release, node, label));
    writes.buffer_unordered(WRITES_AT_ONCE).try_collect().await.context("cannot label the nodes")
}

pub(crate) async fn marked(release: &Release, label: &str) -> Result<Vec<Node>, Error> {
    let nodes = release.cluster_api::<Node>();
    let selector = ListParams::default().labels(label);
    Ok(insist(async || nodes.list(&selector).await).await?.items)
}

pub(crate) async fn mark(release: &Release, node: &str, label: &str) -> Result<(), Error> {
    set_label(release, node, label, Some("installed")).await
}

pub(crate) async fn unmark(release: &Release, node: &str, label: &str) -> Result<(), Error> {
    set_label(release, node, label, None).await
}

async fn set_label(release: &Release, node: &str, label: &str, value: Option<&str>) -> Result<(), Error> {
    let nodes = release.cluster_api::<Node>();
    let patch = Patch::Merge(json!({"metadata": {"labels": {label: value}}}));
    match insist(async || nodes.patch(node, &PatchParams::default(), &patch).await).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}
