//! Moves under the chart: a drain of the leader's own node, turning them off, and uninstalling.

use anyhow::{Context, Result, ensure};
use podpath_client::api::Request;
use podpath_e2e::cluster::chart::NAMESPACE;
use podpath_e2e::cluster::{self, Cluster, MOVE};
use podpath_e2e::wait::eventually;
use podpath_objects::json::text;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::{Helm, spec, upgrade};

const ALONE: &str = "--set=webhook.enabled=false,scheduler.enabled=false";
const ON: &str = "--set=move.enabled=true";

async fn pods(cluster: &Cluster) -> Result<Vec<Value>> {
    let mut pods = cluster.list(Kind::POD, "default").await?;
    pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    Ok(pods)
}

async fn until_owners_are(cluster: &Cluster, kinds: &[&str]) -> Result<()> {
    eventually(&format!("the pods belong to {kinds:?}"), async || {
        let pods = pods(cluster).await?;
        let mut found: Vec<_> =
            pods.iter().map(|pod| text(&pod["metadata"]["ownerReferences"][0]["kind"])).collect();
        found.sort();
        ensure!(found == kinds, "{found:?}");
        Ok(())
    })
    .await
}

/// The replacement is not available for minutes.
async fn begin_slow_move(cluster: &Cluster) -> Result<()> {
    cluster.kubectl_line("annotate pods -l pod-template-hash podpath.dev/move-now=true --overwrite").await?;
    until_owners_are(cluster, &["Deployment", "ReplicaSet"]).await
}

#[test]
fn the_leaders_own_node_is_drained_and_no_pod_is_left_when_moves_are_taken_away() {
    cluster::test(spec(2), async |cluster| {
        let helm = Helm::start(cluster, "helm").await?;
        cluster.kubectl_line("delete pod web -n shop --wait=false").await?;
        helm.succeed(&upgrade(&[ALONE, ON])).await?;
        let node = eventually("the apiserver reaches the leader", async || {
            let doctor = String::from_utf8(cluster.plugin("doctor")?.output().await?.stdout)?;
            ensure!(
                doctor.lines().any(|line| line.starts_with("move") && line.contains("healthy")),
                "{doctor}"
            );
            let configuration = cluster.get(&Kind::VALIDATING_WEBHOOK_CONFIGURATION.path("", MOVE)).await?;
            let leader = configuration["webhooks"][0]["clientConfig"]["service"]["name"]
                .as_str()
                .context("no leader")?;
            Ok(text(&cluster.get(&Kind::POD.path(NAMESPACE, leader)).await?["spec"]["nodeName"]).to_owned())
        })
        .await?;

        let other = if node == "node1" { "node2" } else { "node1" };
        let container = json!({"name": "a", "image": "busybox", "command": ["sleep", "inf"]});
        let labels = json!({"app": "web"});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container], "terminationGracePeriodSeconds": 1}});
        let web = json!({"minReadySeconds": 6, "selector": {"matchLabels": labels}, "template": template});
        cluster.kubectl_line(&format!("cordon {other}")).await?;
        cluster
            .create(Kind::DEPLOYMENT, "default", &json!({"metadata": {"name": "web"}, "spec": web}))
            .await?;
        cluster.kubectl_line("rollout status deployment/web --timeout=120s").await?;
        cluster.kubectl_line(&format!("uncordon {other}")).await?;
        cluster.kubectl_line(&format!("drain {node} --force --timeout=120s")).await?;
        let available =
            cluster.get(&Kind::DEPLOYMENT.path("default", "web")).await?["status"]["availableReplicas"]
                .take();
        assert_eq!(available, 1, "the pod went before its replacement was available");
        cluster.kubectl_line(&format!("uncordon {node}")).await?;

        let slow = json!({"spec": {"minReadySeconds": 500}});
        cluster.client().send(&Request::merge_patch(Kind::DEPLOYMENT.path("default", "web"), &slow)).await?;
        begin_slow_move(cluster).await?;
        helm.succeed(&upgrade(&[ALONE])).await?;
        until_owners_are(cluster, &["ReplicaSet"]).await?;
        helm.until_objects_are(Some(&[ALONE])).await?;

        helm.succeed(&upgrade(&[ALONE, ON, "--set=pullAhead.enabled=true,move.replicas=1"])).await?;
        begin_slow_move(cluster).await?;
        helm.succeed(&["uninstall", "podpath", "--wait"]).await?;
        until_owners_are(cluster, &["ReplicaSet"]).await?;
        helm.until_objects_are(None).await
    });
}
