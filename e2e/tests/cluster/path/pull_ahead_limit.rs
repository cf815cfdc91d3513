//! Many workloads that pull ahead at once. There is no scheduler, so a puller stays until the test ends it.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use podpath_client::api::Request;
use podpath_client::watch::{Mirror, Scope};
use podpath_e2e::cluster::{self, Cluster, metric};
use podpath_e2e::scheduling::{self, create_all, node, pod};
use podpath_e2e::wait::PATIENCE;
use podpath_objects::object::Kind;
use serde_json::json;

const NODES: usize = 3;
const RELEASES: usize = 6;
const AT_REST: usize = 60;
const LIMIT: usize = 4;

/// A Deployment with one pod, as its controller would leave it.
async fn add_workload(cluster: &Cluster, name: &str) -> Result<()> {
    let labels = json!({"app": name});
    // With this, the node that the test drains still counts for every round.
    let tolerations = json!([{"operator": "Exists"}]);
    let mut pod =
        pod(name, "10m", json!({"metadata": {"labels": labels}, "spec": {"tolerations": tolerations}}));
    let spec = json!({"selector": {"matchLabels": labels}, "template": pod});
    let metadata = json!({"name": name, "annotations": {"podpath.dev/pull-ahead": "true"}});
    let made =
        cluster.create(Kind::DEPLOYMENT, "default", &json!({"metadata": metadata, "spec": spec})).await?;
    let status =
        json!({"observedGeneration": made["metadata"]["generation"], "replicas": 1, "updatedReplicas": 1});
    let path = Kind::DEPLOYMENT.path("default", name) + "/status";
    cluster.client().send(&Request::merge_patch(path, &json!({"status": status}))).await?;
    pod["spec"]["nodeName"] = json!("node0");
    cluster.create(Kind::POD, "default", &pod).await.map(drop)
}

async fn drain_the_node_of(cluster: &Cluster, puller: &Pod) -> Result<()> {
    let node = puller.annotations().get("podpath.dev/pull-ahead-node").context("no node")?;
    let binding = json!({"metadata": {"name": puller.name_any()}, "target": {"name": node}});
    let path = Kind::POD.path("default", &puller.name_any()) + "/binding";
    cluster.client().send(&Request::post(path, &binding)).await?;
    let told = cluster
        .kubectl_line(&format!("drain {node} --pod-selector=podpath.dev/pull-ahead-for --timeout=60s"))
        .await?;
    assert!(told.contains(&format!("pod/{} evicted", puller.name_any())), "{told}");
    Ok(())
}

#[test]
fn workloads_take_turns_within_one_limit_and_those_at_rest_cost_nothing() {
    cluster::test(scheduling::spec(), async |cluster| {
        create_all(
            cluster,
            Kind::NODE,
            "",
            (0..NODES).map(|number| node(&format!("node{number}"), json!({}))),
        )
        .await?;
        for number in 0..RELEASES + AT_REST {
            add_workload(cluster, &format!("app{number}")).await?;
        }
        let flags = ["--leader-elect=false", &format!("--pull-ahead-pods={LIMIT}")];
        let port = cluster.start_beside_stock(&["pullAhead", "promptReadiness"], &flags).await?;
        let scope = Scope { labels: Some("podpath.dev/pull-ahead-for".into()), ..Scope::default() };
        let mut pullers = Mirror::<Pod>::in_namespace(cluster.client(), "default", scope).await?;
        let names: Vec<_> = (0..RELEASES).map(|number| format!("deployment/app{number}")).collect();
        cluster.kubectl_line(&format!("set image {} main=new", names.join(" "))).await?;

        let mut ended = BTreeSet::new();
        while ended.len() < RELEASES * NODES {
            let at_work = pullers.objects();
            assert!(at_work.len() <= LIMIT, "{} at once", at_work.len());
            let is_full = at_work.len() == LIMIT.min(RELEASES * NODES - ended.len());
            if !is_full || at_work.iter().any(|puller| ended.contains(&puller.name_any())) {
                tokio::time::timeout(PATIENCE, pullers.changed()).await??;
                continue;
            }
            if ended.is_empty() {
                let metrics = cluster.control().http_get(port, "/metrics")?;
                let reads = metric(&metrics, "podpath_apiserver_requests_total", &["method=\"GET\""]);
                assert!((1.0..AT_REST as f64).contains(&reads), "{reads} reads");
                assert_eq!(metric(&metrics, "podpath_leader", &[]), 1.0);
                drain_the_node_of(cluster, &at_work[0]).await?;
            } else {
                let path = Kind::POD.path("default", &at_work[0].name_any()) + "/status";
                cluster
                    .client()
                    .send(&Request::merge_patch(path, &json!({"status": {"phase": "Failed"}})))
                    .await?;
            }
            ended.insert(at_work[0].name_any());
        }
        Ok(())
    });
}
