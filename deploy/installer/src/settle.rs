//! After Helm has changed the release's objects: bringing the nodes in line with them.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use podpath_objects::duration::parse_duration;
use podpath_objects::names::SHIM_LABEL;

use crate::objects::{is_terminating, node_name, ready_status};
use crate::release::{Release, insist};
use crate::{marks, shim, wait};

const SHIM_DAEMON_SET: &str = "podpath-cri-shim";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The DaemonSets to wait for
    daemon_sets: Vec<String>,

    /// Run this pod to its end on each node that has the shim and should not
    #[arg(long, value_name = "JSON", value_parser = shim::parse_pod)]
    on_each_node: Box<Pod>,

    /// How long each step on a node may take
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = parse_duration)]
    patience: Duration,
}

pub(crate) async fn run(args: &Args, release: &Release) -> Result<()> {
    wait::run(&args.daemon_sets, release).await?;
    marks::record(release).await?;
    let left = nodes_to_leave(release).await?;
    let (up, down): (Vec<Node>, Vec<Node>) =
        left.into_iter().partition(|node| ready_status(node) != Some("Unknown"));
    for node in down {
        tracing::warn!(
            node = node.name_any(),
            "it cannot be reached, so it keeps the shim until the next upgrade"
        );
    }
    shim::take_off(&up, &args.on_each_node, release, args.patience).await
}

/// By the DaemonSet that is there, not by the values, which a tool that does not prune may be ahead of.
async fn nodes_to_leave(release: &Release) -> Result<Vec<Node>> {
    let mut nodes = marks::marked(release, SHIM_LABEL).await?;
    let daemon_sets = release.api::<DaemonSet>();
    let set = insist(async || daemon_sets.get_opt(SHIM_DAEMON_SET).await).await?;
    let Some(set) = set.filter(|set| set.metadata.deletion_timestamp.is_none()) else { return Ok(nodes) };

    // On a node that is down, a pod that is being replaced stays terminating.
    let down = nodes.iter().filter(|node| ready_status(node) != Some("True"));
    let down: HashSet<String> = down.map(Node::name_any).collect();
    let mut pods = release.pods_of("shim").await?;
    pods.retain(|pod| !is_terminating(pod) || down.contains(node_name(pod)));
    let covered: HashSet<&str> = pods.iter().map(node_name).collect();
    nodes.retain(|node| !covered.contains(node.name_any().as_str()));

    let wanted = set.status.map_or(0, |status| status.desired_number_scheduled);
    let has_every_pod = pods.len() as i64 >= i64::from(wanted);
    ensure!(
        nodes.is_empty() || has_every_pod,
        "{SHIM_DAEMON_SET} has just lost a pod; run the same command again"
    );
    Ok(nodes)
}
