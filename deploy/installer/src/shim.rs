//! Taking the shim off nodes, one after another.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use podpath_objects::names::SHIM_LABEL;
use podpath_objects::text::some_of;
use tokio::time::timeout;

use crate::bystanders::Bystanders;
use crate::objects::is_reachable;
use crate::obstacle::{MAX_NAMED, Obstacle};
use crate::release::{PATIENCE, Release};
use crate::{marks, node_pod};

pub(crate) const DAEMON_SET: &str = "podpath-cri-shim";

fn by_hand() -> String {
    format!("run `podpath-cri-shim uninstall` on each, and then `kubectl label node NODE {SHIM_LABEL}-`")
}

/// After an uninstall, no later step would take the shim off a node that is down now.
pub(crate) async fn obstacle(release: &Release) -> Result<Option<Obstacle>> {
    let nodes = marks::marked(release, SHIM_LABEL).await?;
    let down: Vec<_> = nodes.iter().filter(|node| !is_reachable(node)).map(Node::name_any).collect();
    Ok((!down.is_empty()).then(|| Obstacle {
        cause: format!("These nodes have the shim, and cannot be reached: {}.", some_of(&down, MAX_NAMED)),
        remedy: "Bring them back, or delete their Node objects.".to_owned(),
    }))
}

/// A node that fails does not stop the others. One whose pods do not come back does.
pub(crate) async fn take_off(nodes: &[Node], remover: &Pod, release: &Release) -> Result<()> {
    let mut failed = Vec::new();
    for node in nodes {
        let name = node.name_any();
        let bystanders = Bystanders::on(&name, release).await?;
        if let Err(error) = take_off_one(&name, remover, release).await {
            failed.push(format!("{name}: {error:#}"));
            continue;
        }
        tracing::info!(node = name, "done");
        let ready = timeout(PATIENCE, bystanders.until_ready_again()).await;
        ready
            .with_context(|| format!("pods of {name} are not ready again, so no other node was touched"))??;
    }
    ensure!(failed.is_empty(), "the shim is still on some nodes; {}: {}", by_hand(), failed.join("; "));
    Ok(())
}

async fn take_off_one(node: &str, remover: &Pod, release: &Release) -> Result<()> {
    node_pod::until_stage_is_gone("shim", node, release).await?;
    let end = node_pod::run(remover, node, release).await?;
    ensure!(end.exit_code == 0, "{}", end.message);
    Ok(marks::unmark(release, node, SHIM_LABEL).await?)
}
