//! Proof that each stage is ours: while it is stopped, the path goes that far and no further.
//!
//! That nothing happens cannot be waited for. So each step waits for a sign that the stock program which
//! could have done the work has seen it, and only then looks.

use anyhow::{Context, Result, ensure};
use podpath_e2e::cluster::{self, Cluster, Spec, Stage};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::path::{opt_in, rollout_status, until_pods_are_routed};

#[test]
fn the_path_stalls_at_each_stopped_stage() {
    cluster::test(Spec::full(), async |cluster| {
        opt_in(cluster).await?;
        for stage in [Stage::Controllers, Stage::Webhook, Stage::Scheduler, Stage::Cni] {
            cluster.stop_stage(stage)?;
        }
        cluster.kubectl(&["create", "deployment", "nginx", "--image=nginx"]).await?;

        stalls_without_controllers(cluster).await?;
        cluster.start_stage(Stage::Controllers).await?;

        wait_for_event(cluster, "FailedCreate", "failed calling webhook \"enforce.podpath.dev\"").await?;
        assert_eq!(cluster.list(Kind::POD, "default").await?, [] as [Value; 0]);
        // Routing fails open, so a create that is under way as the webhook returns would be admitted unrouted.
        cluster.stop_stage(Stage::Controllers)?;
        cluster.start_stage(Stage::Webhook).await?;
        until_pods_are_routed(cluster).await?;
        cluster.start_stage(Stage::Controllers).await?;

        stalls_without_scheduler(cluster).await?;
        // Only now, since a node without a runtime soon stops taking pods.
        cluster.stop_stage(Stage::Shim)?;
        cluster.start_stage(Stage::Scheduler).await?;

        stalls_without_shim(cluster).await?;
        cluster.start_stage(Stage::Shim).await?;

        wait_for_event(cluster, "FailedCreatePodSandBox", "failed to find plugin").await?;
        assert_eq!(the_pod(cluster).await?["status"]["podIP"], Value::Null);
        cluster.start_stage(Stage::Cni).await?;

        rollout_status(cluster, "nginx").await
    });
}

async fn stalls_without_controllers(cluster: &Cluster) -> Result<()> {
    let kind = Kind::REPLICATION_CONTROLLER;
    let template =
        json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let later = json!({"metadata": {"name": "later"}, "spec": {"replicas": 0, "template": template}});
    cluster.create(kind, "default", &later).await?;
    eventually("the controller manager has handled a later object", async || {
        ensure!(cluster.get(&kind.path("default", "later")).await?["status"]["observedGeneration"] == 1);
        Ok(())
    })
    .await?;
    assert_eq!(cluster.list(Kind::REPLICA_SET, "default").await?, [] as [Value; 0]);
    Ok(())
}

async fn stalls_without_scheduler(cluster: &Cluster) -> Result<()> {
    eventually("the pod is made", async || the_pod(cluster).await).await?;
    cluster.create_namespace("other", json!({})).await?;
    let spec = json!({"nodeSelector": {"no": "node"}, "containers": [{"name": "a", "image": "a"}]});
    cluster.create(Kind::POD, "other", &json!({"metadata": {"name": "later"}, "spec": spec})).await?;
    wait_for_event(cluster, "FailedScheduling", "didn't match").await?;
    let pod = the_pod(cluster).await?;
    assert_eq!(
        (&pod["spec"]["schedulerName"], &pod["spec"]["nodeName"]),
        (&json!("rust-scheduler"), &Value::Null)
    );
    Ok(())
}

async fn stalls_without_shim(cluster: &Cluster) -> Result<()> {
    let node = eventually("the pod is bound", async || {
        let pod = the_pod(cluster).await?;
        cluster.nodes().iter().find(|node| pod["spec"]["nodeName"] == node.name).context("it has no node")
    })
    .await?;
    let failed_calls = || {
        anyhow::Ok(
            cluster
                .sandbox()
                .log(&format!("{}-kubelet", node.name))?
                .matches("ListPodSandbox with filter from runtime service failed")
                .count(),
        )
    };
    let before = failed_calls()?;
    eventually("kubelet has since tried the shim's socket a few times", async || {
        ensure!(failed_calls()? >= before + 3);
        Ok(())
    })
    .await?;
    assert!(!cluster.sandbox().log(&format!("{}-containerd", node.name))?.contains("RunPodSandbox"));
    assert_eq!(the_pod(cluster).await?["status"]["phase"], "Pending");
    Ok(())
}

async fn the_pod(cluster: &Cluster) -> Result<Value> {
    cluster.list(Kind::POD, "default").await?.pop().context("there is no pod")
}

async fn wait_for_event(cluster: &Cluster, reason: &str, words: &str) -> Result<()> {
    eventually(&format!("a {reason} Event says {words:?}"), async || {
        let events = cluster.list(Kind::EVENT, "").await?;
        let messages: Vec<_> = events
            .iter()
            .filter(|event| event["reason"] == reason)
            .filter_map(|event| event["message"].as_str())
            .collect();
        ensure!(messages.iter().any(|message| message.contains(words)), "{messages:?}");
        Ok(())
    })
    .await
}
