//! Waiting for the DaemonSets.

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use kube::api::DeleteParams;
use podpath_client::watch::{Mirror, Scope};

use crate::network;
use crate::release::{Release, delete};
use crate::rollout::{Next, down_nodes, next};

pub(crate) async fn run(daemon_sets: &[String], release: &Release) -> Result<()> {
    if daemon_sets.is_empty() {
        return Ok(());
    }
    let mut pods = release.mirror::<Pod>(Scope::default()).await?;
    let mut nodes = Mirror::<Node>::start(&release.client, Api::all, Scope::default()).await?;
    // Only those that are down now. One that goes down later may be our doing.
    let brings_network = daemon_sets.iter().any(|name| name == network::DAEMON_SET);
    let down = down_nodes(&nodes.objects(), &pods.objects(), brings_network);
    for node in &down {
        tracing::warn!(node, "it is not ready, so it is skipped");
    }
    for name in daemon_sets {
        let mut sets = release.mirror::<DaemonSet>(Scope::named(name)).await?;
        let mut done = None;
        loop {
            let set = sets.objects().pop().with_context(|| format!("there is no DaemonSet {name:?}"))?;
            let next = next(&set, &pods.objects(), &nodes.objects(), &down)?;
            match &next {
                _ if done.as_ref() == Some(&next) => {}
                Next::Finish => break,
                Next::Wait(reason) => tracing::info!(daemon_set = name, "{reason}"),
                Next::Replace(pod) => {
                    tracing::info!(pod, "replacing it, since a node that is down holds up the rollout");
                    delete(&release.api::<Pod>(), pod, DeleteParams::background()).await?;
                }
            }
            done = Some(next);
            tokio::select! {
                changed = sets.changed() => drop(changed?),
                changed = pods.changed() => drop(changed?),
                changed = nodes.changed() => drop(changed?),
            }
        }
    }
    Ok(())
}
