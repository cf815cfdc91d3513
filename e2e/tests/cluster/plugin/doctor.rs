//! `doctor` on a cluster that is well, and then has faults.

use anyhow::{Result, ensure};
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster, Spec, Stage};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::json;

use crate::plugin::run;

async fn until_doctor_says(cluster: &Cluster, code: i32, phrases: &[&str]) -> Result<()> {
    eventually("doctor says so", async || {
        let (found, text) = run(cluster, "doctor").await?;
        ensure!(found == code && phrases.iter().all(|phrase| text.contains(phrase)), "{found}: {text}");
        Ok(())
    })
    .await
}

async fn give_a_device_twice(cluster: &Cluster) -> Result<()> {
    let spec = json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}});
    let result = json!({"request": "gpu", "driver": "gpu.example.com", "pool": "a", "device": "0"});
    let status = json!({"status": {"allocation": {"devices": {"results": [result]}}}});
    for name in ["one", "two"] {
        cluster
            .create(Kind::RESOURCE_CLAIM, "default", &json!({"metadata": {"name": name}, "spec": spec}))
            .await?;
        // The arbiter is not asked about a write that is made in the scheduler's own name.
        let patch = Request::merge_patch(Kind::RESOURCE_CLAIM.path("default", name) + "/status", &status);
        cluster.client().send(&patch.query("fieldManager", "rust-scheduler")).await?;
    }
    Ok(())
}

#[test]
fn each_stopped_stage_is_found_with_its_mend() {
    cluster::test(Spec { nodes: 1, spans: true, ..Spec::full() }, async |cluster| {
        cluster.serve_spans().await?;
        cluster.kubectl_line("run first --image=nginx").await?;
        cluster.kubectl_line("label namespaces --all podpath.dev/enforce-").await?;
        until_doctor_says(cluster, 0, &["webhook      podpath's, healthy", "no namespace has opted in"])
            .await?;
        cluster.kubectl_line("label namespace default podpath.dev/enforce=baseline").await?;
        let stages = ["webhook", "controllers", "scheduler", "shim", "cni"]
            .map(|stage| format!("{stage:<12} podpath's, healthy"));
        until_doctor_says(cluster, 0, &stages.each_ref().map(String::as_str)).await?;

        cluster.start_controller_manager(&["--leader-elect=false"])?;
        cluster.start_stage(Stage::Controllers).await?;
        let phrases = ["podpath's, standing by", "append ,-deployment-controller,-replicaset-controller"];
        until_doctor_says(cluster, 0, &phrases).await?;

        give_a_device_twice(cluster).await?;
        let phrases = ["Several claims hold 1 device at once: gpu.example.com/a/0 by default/one and"];
        until_doctor_says(cluster, 1, &phrases).await?;

        cluster.stop_stage(Stage::Scheduler)?;
        cluster
            .kubectl_line(
                r#"run second --image=nginx --overrides={"spec":{"schedulerName":"rust-scheduler"}}"#,
            )
            .await?;
        cluster.sandbox().kill(Stage::Webhook.program())?;
        let phrases = [
            "Pods are refused: Internal error occurred: failed calling webhook",
            "These pods name rust-scheduler, which does not run: default/second.",
        ];
        until_doctor_says(cluster, 1, &phrases).await
    });
}
