//! The shadows beside the stock stages. `make soak SHADOWS=1` is the long form.

use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster, Shadow, metric};
use podpath_e2e::scheduling::{node, pod};
use podpath_e2e::soak::{self, NAMESPACE, Soak};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::json;

/// Acts as a scheduler that is wrong both ways.
async fn schedule_wrongly(cluster: &Cluster) -> Result<()> {
    let fields = json!({"spec": {"schedulerName": "careless"}});
    cluster.create(Kind::POD, "default", &pod("too-large", "5", fields.clone())).await?;
    let binding = json!({"metadata": {"name": "too-large"}, "target": {"name": "spare"}});
    cluster.client().send(&Request::post(Kind::POD.path("default", "too-large/binding"), &binding)).await?;

    cluster.create(Kind::POD, "default", &pod("small", "1m", fields)).await?;
    let refusal =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no mood"});
    let status = json!({"status": {"conditions": [refusal]}});
    cluster.client().send(&Request::merge_patch(Kind::POD.path("default", "small/status"), &status)).await?;
    Ok(())
}

/// The workload's differences would come before the planted ones, so it has had none if these are all.
async fn until_differences_are(cluster: &Cluster, shadow: Shadow, expected: [&[&str]; 2]) -> Result<()> {
    let lines = eventually("the planted differences are found", async || {
        let log = cluster.sandbox().log(shadow.label())?;
        let lines: Vec<_> =
            log.lines().filter(|line| line.contains("we differ from stock")).map(String::from).collect();
        let is_told = |words: &[&str]| lines.iter().any(|line| words.iter().all(|word| line.contains(word)));
        ensure!(expected.into_iter().all(is_told), "{lines:#?}");
        Ok(lines)
    });
    let lines = lines.await?;
    ensure!(lines.len() == 2, "{lines:#?}");
    assert_eq!(cluster.comparisons(shadow, "different")?, 2.0);
    assert!(cluster.comparisons(shadow, "same")? >= 100.0);

    let metrics = cluster.control().http_get(shadow.admin_port(), "/metrics")?;
    let requests = |labels| metric(&metrics, "podpath_apiserver_requests_total", labels);
    assert!(requests(&[]) > 0.0 && requests(&[]) == requests(&["GET"]), "{metrics}");
    Ok(())
}

#[test]
fn stock_at_work_is_no_difference_and_one_of_each_kind_is_found() {
    cluster::test(soak::stock_spec(), async |cluster| {
        // None of the workload goes there, which would make a race of what is planted.
        cluster.create(Kind::NODE, "", &node("spare", json!({}))).await?;
        let mut soak = Soak::start_shadowed(cluster, 1, &["--shadow-patience=10s"]).await?;
        soak.churn(Duration::from_secs(15)).await?;

        schedule_wrongly(cluster).await?;
        cluster.sandbox().signal("kube-controller-manager", Signal::SIGSTOP)?;
        cluster.kubectl(&["-n", NAMESPACE, "scale", "deployment/paper10", "--replicas=9"]).await?;
        let labels = json!({"app": "lone"});
        let template = json!({"metadata": {"labels": labels}, "spec": pod("", "1m", json!({}))["spec"]});
        let set = json!({"metadata": {"name": "lone"}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
        cluster.create(Kind::REPLICA_SET, "default", &set).await?;

        let bound: &[&str] = &["Pod default/too-large", "bound it to spare", "Insufficient cpu"];
        until_differences_are(
            cluster,
            Shadow::Scheduler,
            [bound, &["Pod default/small", "no mood", "it fits on"]],
        )
        .await?;
        let scaled: &[&str] = &["Deployment soak/paper10", "give paper10-", "at rest with"];
        until_differences_are(
            cluster,
            Shadow::Controllers,
            [scaled, &["ReplicaSet default/lone", "create 1 pods"]],
        )
        .await
    });
}
