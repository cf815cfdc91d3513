//! After Helm has changed the release's objects: bringing the cluster in line with them.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use podpath_objects::names::{CNI_LABEL, SHIM_LABEL};

use crate::objects::{is_reachable, is_terminating, node_name, ready_status};
use crate::release::Release;
use crate::{leftovers, marks, moves, network, node_pod, scheduler, shim, wait};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The DaemonSets to wait for
    daemon_sets: Vec<String>,

    /// The release has no scheduler that pods can be routed to
    #[arg(long)]
    no_routing: bool,

    /// The release has no controller that moves pods
    #[arg(long)]
    no_moves: bool,

    #[command(flatten)]
    cleanup: Cleanup,
}

/// How to take away what a release no longer has.
#[derive(clap::Args)]
pub(crate) struct Cleanup {
    /// The API path of an object that the chart makes only with other values
    #[arg(long, value_name = "PATH")]
    pub stale: Vec<String>,

    /// The pod that takes the shim off a node
    #[arg(long, value_name = "JSON", value_parser = node_pod::parse)]
    pub shim_remover: Box<Pod>,

    /// The pod that hands a node back to another network
    #[arg(long, value_name = "JSON", value_parser = node_pod::parse)]
    pub network_remover: Box<Pod>,
}

pub(crate) async fn run(args: &Args, release: &Release) -> Result<()> {
    let cleanup = &args.cleanup;
    leftovers::delete_objects(&cleanup.stale, release).await?;
    if args.no_moves {
        moves::undo(release).await?;
    }
    wait::run(&args.daemon_sets, release).await?;
    marks::record(release).await?;
    if args.no_routing {
        scheduler::until_routing_ends(release).await?;
        scheduler::delete_routed_pods(release).await?;
    }

    let left = nodes_to_leave(release, shim::DAEMON_SET, "shim", SHIM_LABEL).await?;
    let (up, down): (Vec<Node>, Vec<Node>) = left.into_iter().partition(is_reachable);
    for node in down {
        tracing::warn!(
            node = node.name_any(),
            "it cannot be reached, so it keeps the shim until the next upgrade"
        );
    }
    shim::take_off(&up, &cleanup.shim_remover, release).await?;
    let left = nodes_to_leave(release, network::DAEMON_SET, "cni", CNI_LABEL).await?;
    network::hand_back(&left, &cleanup.network_remover, release).await
}

/// By the DaemonSet that is there, not by the values, which a tool that does not prune may be ahead of.
async fn nodes_to_leave(release: &Release, daemon_set: &str, stage: &str, label: &str) -> Result<Vec<Node>> {
    let mut nodes = marks::marked(release, label).await?;
    let Some(set) = release.find::<DaemonSet>(daemon_set).await? else { return Ok(nodes) };

    // On a node that is down, a pod that is being replaced stays terminating.
    let down = nodes.iter().filter(|node| ready_status(node) != Some("True"));
    let down: HashSet<String> = down.map(Node::name_any).collect();
    let mut pods = release.pods_of(stage).await?;
    pods.retain(|pod| !is_terminating(pod) || down.contains(node_name(pod)));
    let covered: HashSet<&str> = pods.iter().map(node_name).collect();
    nodes.retain(|node| !covered.contains(node.name_any().as_str()));

    let wanted = set.status.map_or(0, |status| status.desired_number_scheduled);
    let has_every_pod = pods.len() as i64 >= i64::from(wanted);
    ensure!(
        nodes.is_empty() || has_every_pod,
        "{daemon_set} has just lost a pod; run the same command again"
    );
    Ok(nodes)
}
