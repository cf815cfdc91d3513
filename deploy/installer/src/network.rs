//! Leaving podpath's network: only for another one, and not while the agents enforce policies.

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::ResourceExt;
use kube::api::ListParams;
use podpath_objects::names::CNI_LABEL;
use podpath_objects::text::some_of;

use crate::conflist::{FILE, NO_OTHER_NETWORK};
use crate::objects::is_reachable;
use crate::obstacle::{MAX_NAMED, Obstacle, is_overridden};
use crate::release::{Release, insist};
use crate::{marks, node_pod};

pub(crate) const DAEMON_SET: &str = "podpath-node";
const NODES_AT_ONCE: usize = 32;

/// What stands in the way of removing the agents, if they are installed.
pub(crate) async fn obstacles(release: &Release, remover: &Pod) -> Result<Vec<Obstacle>> {
    let Some(agents) = release.find::<DaemonSet>(DAEMON_SET).await? else { return Ok(Vec::new()) };
    let mut obstacles = Vec::new();
    if enforces_policies(&agents, release).await? {
        obstacles.push(Obstacle {
            cause: "The node agents enforce NetworkPolicies, and without them no pod could start.".to_owned(),
            remedy: "First upgrade with --set cni.networkPolicy=false, and keep the agents on.".to_owned(),
        });
    }
    if is_overridden(&agents) {
        return Ok(obstacles);
    }
    let stranded = nodes_without_another_network(release, remover).await?;
    if !stranded.is_empty() {
        let obstacle = Obstacle {
            cause: format!(
                "There is no other pod network on {}, and nothing would keep their routes.",
                some_of(&stranded, MAX_NAMED)
            ),
            remedy: "Install another network first.".to_owned(),
        };
        obstacles.push(obstacle.with_override(&agents));
    }
    Ok(obstacles)
}

async fn enforces_policies(agents: &DaemonSet, release: &Release) -> Result<bool> {
    let pod = agents.spec.iter().filter_map(|spec| spec.template.spec.as_ref());
    let mut arguments =
        pod.flat_map(|pod| &pod.containers).flat_map(|container| container.args.iter().flatten());
    if !arguments.any(|argument| argument == "--network-policy=true") {
        return Ok(false);
    }
    let policies = release.cluster_api::<NetworkPolicy>();
    let first = ListParams::default().limit(1);
    Ok(!insist(async || policies.list_metadata(&first).await).await?.items.is_empty())
}

async fn nodes_without_another_network(release: &Release, remover: &Pod) -> Result<Vec<String>> {
    let mut trial = remover.clone();
    for container in trial.spec.iter_mut().flat_map(|spec| &mut spec.containers) {
        container.args.get_or_insert_default().push("--dry-run".to_owned());
    }
    let nodes = marks::marked(release, CNI_LABEL).await?;
    let trials = stream::iter(nodes.iter().filter(|node| is_reachable(node))).map(async |node| {
        let name = node.name_any();
        let can_leave = leave(&name, &trial, release).await?;
        anyhow::Ok((!can_leave).then_some(name))
    });
    let names: Vec<Option<String>> = trials.buffered(NODES_AT_ONCE).try_collect().await?;
    Ok(names.into_iter().flatten().collect())
}

/// Deletes our config from each of `nodes` that has another. The rest keep their label, so a later step tries again.
pub(crate) async fn hand_back(nodes: &[Node], remover: &Pod, release: &Release) -> Result<()> {
    let each = stream::iter(nodes).map(async |node| {
        let name = node.name_any();
        if !is_reachable(node) {
            tracing::warn!(node = name, "it cannot be reached, so it keeps {FILE}");
            return Ok(());
        }
        node_pod::until_stage_is_gone("cni", &name, release).await?;
        if !leave(&name, remover, release).await? {
            tracing::warn!(node = name, "it has no other network, so it keeps {FILE}");
            return Ok(());
        }
        anyhow::Ok(marks::unmark(release, &name, CNI_LABEL).await?)
    });
    each.buffer_unordered(NODES_AT_ONCE).try_collect().await
}

/// False if the node has no other network.
async fn leave(node: &str, remover: &Pod, release: &Release) -> Result<bool> {
    let end = node_pod::run(remover, node, release).await.with_context(|| format!("on {node}"))?;
    ensure!([0, NO_OTHER_NETWORK.into()].contains(&end.exit_code), "on {node}: {}", end.message);
    Ok(end.exit_code == 0)
}
