//! Not removing the node agents while they enforce policies. Their rules would stay, and no pod could start.

use anyhow::{Result, ensure};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::ListParams;

use crate::release::{Release, insist};

const DAEMON_SET: &str = "podpath-node";

pub(crate) async fn ensure_none_enforces(release: &Release) -> Result<()> {
    let daemon_sets = release.api::<DaemonSet>();
    let agents = insist(async || daemon_sets.get_opt(DAEMON_SET).await).await?;
    let pod = agents.and_then(|agents| agents.spec?.template.spec).unwrap_or_default();
    let mut arguments = pod.containers.iter().flat_map(|container| container.args.iter().flatten());
    if !arguments.any(|argument| argument == "--network-policy=true") {
        return Ok(());
    }
    let policies = release.cluster_api::<NetworkPolicy>();
    let first = ListParams::default().limit(1);
    ensure!(
        insist(async || policies.list_metadata(&first).await).await?.items.is_empty(),
        "the node agents enforce NetworkPolicies, and without them no pod could start, so nothing was changed. To end \
         enforcement, run the following, wait for the agents to be rolled out, and then run the same command again: \
         kubectl get --namespace {} daemonset/{DAEMON_SET} -o yaml | sed s/policy=true/policy=false/ | kubectl replace -f -",
        release.namespace
    );
    Ok(())
}
