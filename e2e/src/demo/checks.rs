//! What must hold for the demo to pass, beyond the pods being Ready.

use anyhow::{Context, Result, bail, ensure};
use podpath_objects::object::Kind;

use super::Narrator;
use crate::cluster::{BRIDGE, Cluster, Stage, leases, metric};
use crate::wait::eventually;

/// The calls that each pod needs from the runtime.
pub(super) const SHIM_CALLS: [&str; 3] = ["RunPodSandbox", "PullImage", "StartContainer"];

#[derive(Default)]
pub(super) struct Pod {
    pub name: String,
    pub node: String,
    pub address: String,
    pub ready: bool,
}

pub(super) async fn privileged_pod_is_denied(cluster: &Cluster, narrator: &Narrator) -> Result<()> {
    let run = ["run", "privileged", "--image=nginx", "--privileged"];
    // The apiserver learns of the namespace's labels a moment after they are written.
    eventually("the namespace has opted in", async || {
        ensure!(
            cluster.kubectl(&[&run[..], &["--dry-run=server"]].concat()).await.is_err(),
            "a privileged pod passes"
        );
        Ok(())
    })
    .await?;
    let Err(refusal) = cluster.kubectl(&run).await else { bail!("a privileged pod was admitted") };
    let refusal = refusal.to_string();
    let denial = refusal.split_once("\"enforce.podpath.dev\" denied the request: ");
    let (_, reason) = denial.with_context(|| format!("not our webhook's denial: {refusal}"))?;
    narrator.say("webhook", &format!("denied a privileged pod: {reason}"));
    Ok(())
}

pub(super) fn nodes_did_their_part(cluster: &Cluster, pods: &[Pod]) -> Result<()> {
    for node in cluster.nodes() {
        let here: Vec<_> = pods.iter().filter(|pod| pod.node == node.name).collect();
        let metrics = node.http_get(Stage::Shim.admin_port(), "/metrics")?;
        for method in SHIM_CALLS {
            let calls = metric(&metrics, "podpath_cri_calls_total", &[method, "\"OK\""]) as usize;
            ensure!(
                calls >= here.len(),
                "the shim on {} saw {calls} {method} for {} pods",
                node.name,
                here.len()
            );
        }
        for Pod { name, address, .. } in &here {
            ensure!(
                leases(node).contains(address),
                "{name} has {address}, which {} did not lease",
                node.name
            );
        }
        let ports =
            std::fs::read_dir(node.path(&format!("/sys/class/net/{BRIDGE}/brif"))).map_or(0, Iterator::count);
        ensure!(ports == here.len(), "the bridge on {} has {ports} ports for {} pods", node.name, here.len());
    }
    Ok(())
}

pub(super) async fn scheduler_reported_each(cluster: &Cluster, pods: &[Pod]) -> Result<()> {
    eventually("our scheduler has reported each binding", async || {
        let events = cluster.list(Kind::EVENT, "default").await?;
        for Pod { name, node, .. } in pods {
            let message = format!("Successfully assigned default/{name} to {node}");
            let ours = |event: &serde_json::Value| event["reportingComponent"] == Stage::Scheduler.program();
            ensure!(
                events.iter().any(|event| event["message"] == message && ours(event)),
                "no Event for {name}"
            );
        }
        Ok(())
    })
    .await
}

pub(super) async fn page_is_served_across_nodes(
    cluster: &Cluster,
    narrator: &Narrator,
    pods: &[Pod],
) -> Result<()> {
    let client = pods.first().context("there are no pods")?;
    let server = pods.iter().find(|pod| pod.node != client.node).context("all pods are on one node")?;
    let url = format!("http://{}/", server.address);
    // Without a readiness probe, a pod is Ready a moment before nginx listens.
    // Debian 12's wget crashes on its own -T.
    let fetch =
        async || cluster.kubectl(&["exec", &client.name, "--", "timeout", "5", "wget", "-qO-", &url]).await;
    let page = eventually("nginx answers", fetch).await?;
    let title = page.split_once("<title>").and_then(|(_, rest)| Some(rest.split_once("</title>")?.0));
    let title = title
        .filter(|title| title.contains("nginx"))
        .with_context(|| format!("not nginx's page: {page:?}"))?;
    narrator.say(
        "cni",
        &format!("{} on {} fetched {url} from {}: {title:?}", client.name, client.node, server.node),
    );
    Ok(())
}
