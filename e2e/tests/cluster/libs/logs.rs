use anyhow::{Result, ensure};
use podpath_e2e::cluster::{self, Cluster, Stage};
use podpath_e2e::scheduling::{node, spec};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::json;

async fn logs(cluster: &Cluster, stage: Stage, parts: &[&str]) -> Result<()> {
    eventually("the decision is logged", async || {
        let log = cluster.sandbox().log(stage.program())?;
        let is_there = log.lines().any(|line| parts.iter().all(|part| line.contains(part)));
        ensure!(is_there, "no line has {parts:?} in:\n{log}");
        Ok(())
    })
    .await
}

#[test]
fn at_debug_each_daemon_tells_what_it_decided_about_which_object_and_why() {
    cluster::test(spec(), async |cluster| {
        for stage in [Stage::Webhook, Stage::Controllers, Stage::Scheduler] {
            cluster.start_stage_with(stage, &["--log-level=debug"]).await?;
        }
        let labels = json!({"podpath.dev/scheduler": "rust-scheduler", "podpath.dev/enforce": "baseline"});
        cluster.create_namespace("shop", labels).await?;
        eventually("a privileged pod is denied", async || {
            ensure!(
                cluster
                    .kubectl_line("-n shop run root --image=a --privileged --dry-run=server")
                    .await
                    .is_err()
            );
            Ok(())
        })
        .await?;
        logs(cluster, Stage::Webhook, &["review{", r#"name="root""#, "denied", "privileged"]).await?;

        cluster.kubectl_line("-n shop create deployment web --image=a").await?;
        logs(cluster, Stage::Controllers, &["reconcile{", "Deployment", r#"name="web""#]).await?;
        logs(cluster, Stage::Controllers, &["reconcile{", "ReplicaSet", r#"name="web-"#]).await?;
        logs(cluster, Stage::Webhook, &["review{", "patched", "/spec/schedulerName"]).await?;
        logs(cluster, Stage::Scheduler, &["attempt{pod=shop/web-", "unschedulable", "no nodes"]).await?;

        cluster.create(Kind::NODE, "", &node("only", json!({}))).await?;
        logs(cluster, Stage::Scheduler, &["attempt{pod=shop/web-", "chose a node", "node=only"]).await
    });
}
