//! With real kubelets: helm, a drain under a disruption budget, and pods that answer.

use anyhow::Result;
use podpath_e2e::cluster::{self, Spec, Stage};
use podpath_e2e::host::stdout_of;
use podpath_e2e::wait::eventually;
use podpath_objects::json::merged;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::controllers::mirror::{Fields, View};
use crate::controllers::scenarios::scenarios;
use crate::controllers::space::{Space, WEB, workload};

#[test]
fn helm_and_drain_work_on_real_nodes() {
    cluster::test(Spec { nodes: 2, ..Spec::apiserver_with([Stage::Controllers]) }, async |cluster| {
        scenarios!(cluster, each_replica_of_a_set_serves, helm_waits_and_a_drain_keeps_the_budget)
    });
}

fn nginx(replicas: i64) -> Value {
    let probe = json!({"httpGet": {"port": 80}, "periodSeconds": 1});
    let container =
        json!({"name": WEB, "image": "nginx", "imagePullPolicy": "IfNotPresent", "readinessProbe": probe});
    let spec = json!({"terminationGracePeriodSeconds": 1, "containers": [container]});
    workload(WEB, "nginx", replicas, json!({"template": {"spec": spec}}))
}

async fn each_replica_of_a_set_serves(space: &Space<'_>) -> Result<()> {
    // A label of its own keeps it out of the other scenario's drain.
    let labels = json!({"app": "bare"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    space.create(Kind::REPLICA_SET, merged(nginx(2), json!({"spec": spec}))).await?;
    space.until("both are ready", |view| view.set("nginx")["status"]["readyReplicas"] == 2).await?;
    for pod in space.look(|view| view.pods().cloned().collect::<Vec<_>>()) {
        let fetch = ["timeout", "2", "wget", "-qO-", &format!("http://{}/", pod.text("/status/podIP"))];
        let page = eventually("the pod answers", async || space.cluster.nodes()[0].run(&fetch)).await?;
        assert!(page.contains("Welcome to nginx!"), "{page}");
    }
    space.delete(Kind::REPLICA_SET, WEB, json!({})).await
}

async fn helm_waits_and_a_drain_keeps_the_budget(space: &Space<'_>) -> Result<()> {
    let chart = tempfile::tempdir()?;
    let mut deployment = nginx(2);
    deployment["apiVersion"] = "apps/v1".into();
    deployment["kind"] = "Deployment".into();
    std::fs::create_dir(chart.path().join("templates"))?;
    std::fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: web, version: 1.0.0}")?;
    std::fs::write(chart.path().join("templates/web.yaml"), format!("{deployment:#}"))?;
    let mut helm = space.cluster.tool("helm");
    helm.args(["install", WEB, "--wait", "--timeout=120s", "-n", &space.name]).arg(chart.path());
    stdout_of("helm install", helm.output().await?)?;
    let installed = space.cluster.get(&space.path(Kind::DEPLOYMENT, WEB)).await?;
    assert_eq!(installed["status"]["availableReplicas"], 2);
    space.until("the watch shows it", View::is_complete).await?;

    // A percentage makes the disruption controller go through the sets to the Deployment's size.
    space.kubectl("create poddisruptionbudget web --selector=app=web --max-unavailable=50%").await?;
    space
        .kubectl("wait poddisruptionbudget/web --for=jsonpath={.status.disruptionsAllowed}=1 --timeout=120s")
        .await?;
    space.take_moments();
    let node = space
        .look(|view| view.pods().map(|pod| pod.text("/spec/nodeName").to_owned()).max())
        .unwrap_or_default();
    space.kubectl(&format!("drain {node} --pod-selector=app=web --force --timeout=120s")).await?;
    let has_moved =
        |view: &View| view.is_complete() && view.pods().all(|pod| pod["spec"]["nodeName"] != node);
    space.until("the pods have moved", has_moved).await?;
    space.kept_within(1, 2)
}
