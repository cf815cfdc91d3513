//! The scheduler and the controllers beside stock on a large cluster that is at rest.

pub(super) mod beside;
pub(super) mod mixed;
mod shapes;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use podpath_client::api::Request;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::{NO_LEASE, Row, Side, Usage};
use crate::cluster::{Cluster, Stage};
use crate::scheduling::{self, create_all, merged, node, pod};
use crate::wait::eventually;

const NODES: usize = 5000;
const NAMESPACES: usize = 50;
const DEPLOYMENTS: usize = 500;
const REPLICAS: usize = 100;
/// With what the apiserver adds, these make a pod's JSON 6 KB.
const VARIABLES: usize = 28;
const IDLE: Duration = Duration::from_secs(10);

fn deployment(number: usize) -> Value {
    let variable = |index| json!({"name": format!("SETTING_NUMBER_{index}"), "value": format!("value {index} of app {number}")});
    let mut template =
        pod("", "100m", json!({"metadata": {"name": null, "labels": {"app": format!("app{number}")}}}));
    template["spec"]["containers"][0]["env"] = (0..VARIABLES).map(variable).collect();
    let metadata =
        json!({"name": format!("app{number}"), "namespace": format!("team{}", number % NAMESPACES)});
    json!({"metadata": metadata, "spec": {"replicas": 0, "selector": {"matchLabels": template["metadata"]["labels"]}, "template": template}})
}

async fn until_each_deployment_has(cluster: &Cluster, replicas: usize) -> Result<()> {
    eventually("the Deployments are at rest", async || {
        let rests = |it: &Value| {
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
                && it["status"]["replicas"].as_u64().unwrap_or(0) == replicas as u64
        };
        ensure!(cluster.list(Kind::DEPLOYMENT, "").await?.iter().all(rests));
        Ok(())
    })
    .await
}

/// The controllers make the ReplicaSets. Making the pods directly, already bound, takes a quarter of the writes.
async fn fill() -> Result<Cluster> {
    let cluster = Cluster::start(scheduling::spec()).await?;
    create_all(&cluster, Kind::NODE, "", (0..NODES).map(|number| node(&format!("node{number}"), json!({}))))
        .await?;
    for number in 0..NAMESPACES {
        cluster.create_namespace(&format!("team{number}"), json!({})).await?;
    }
    create_all(&cluster, Kind::DEPLOYMENT, "", (0..DEPLOYMENTS).map(deployment)).await?;
    cluster.start_stage_with(Stage::Controllers, &[NO_LEASE]).await?;
    until_each_deployment_has(&cluster, 0).await?;
    cluster.stop_stage(Stage::Controllers)?;
    for (number, set) in cluster.list(Kind::REPLICA_SET, "").await?.iter().enumerate() {
        let text = |pointer| set.pointer(pointer).and_then(Value::as_str).context(pointer);
        let namespace = text("/metadata/namespace")?;
        let name = text("/metadata/name")?;
        for path in [
            Kind::REPLICA_SET.path(namespace, name),
            Kind::DEPLOYMENT.path(namespace, text("/metadata/ownerReferences/0/name")?),
        ] {
            cluster
                .client()
                .send(&Request::merge_patch(path, &json!({"spec": {"replicas": REPLICAS}})))
                .await?;
        }
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": set["metadata"]["uid"], "controller": true});
        let replica = |index| {
            let metadata = json!({"name": format!("{name}-{index}"), "ownerReferences": [owner]});
            let node = (number * REPLICAS + index) % NODES;
            merged(
                set["spec"]["template"].clone(),
                json!({"metadata": metadata, "spec": {"nodeName": format!("node{node}")}}),
            )
        };
        create_all(&cluster, Kind::POD, namespace, (0..REPLICAS).map(replica)).await?;
    }
    let page = cluster.client().send(&Request::get(Kind::POD.collection("")).query("limit", "100")).await?;
    ensure!((5500..7000).contains(&(page.len() / 100)), "a pod has {} bytes", page.len() / 100);
    cluster.start_stage_with(Stage::Controllers, &[NO_LEASE]).await?;
    until_each_deployment_has(&cluster, REPLICAS).await?;
    cluster.stop_stage(Stage::Controllers)?;
    Ok(cluster)
}

/// Starts the side, and waits until it has done one piece of work. Hands back its label, and how long that took.
async fn set_to_work(
    cluster: &Cluster,
    stage: Stage,
    side: Side,
    name: &str,
) -> Result<(&'static str, Duration)> {
    let work = pod(name, "100m", json!({"metadata": {"labels": {"probe": name}}}));
    let mut done =
        Request::get(Kind::POD.collection("default")).query("labelSelector", &format!("probe={name}"));
    if stage == Stage::Scheduler {
        cluster.create(Kind::POD, "default", &work).await?;
        done = done.query("fieldSelector", "spec.nodeName!=");
    } else {
        let template = merged(work, json!({"metadata": {"name": null}, "spec": {"nodeName": "node0"}}));
        let spec = json!({"selector": {"matchLabels": {"probe": name}}, "template": template});
        cluster
            .create(Kind::DEPLOYMENT, "default", &json!({"metadata": {"name": name}, "spec": spec}))
            .await?;
    }
    let start = Instant::now();
    let daemon = side.start(stage, cluster).await?;
    eventually("it is at work", async || {
        ensure!(cluster.client().fetch::<Value>(&done).await?["items"].get(0).is_some());
        Ok(())
    })
    .await?;
    Ok((daemon, start.elapsed()))
}

/// Seconds from its start until it has done one piece of work, peak MiB, and millicores while idle.
async fn measure(cluster: &Cluster, stage: Stage, side: Side, name: &str) -> Result<[f64; 3]> {
    let (daemon, wall) = set_to_work(cluster, stage, side, name).await?;
    let pid = cluster.sandbox().pid(daemon)?;
    tokio::time::sleep(IDLE / 2).await;
    let before = Usage::of(pid)?;
    tokio::time::sleep(IDLE).await;
    let after = Usage::of(pid)?;
    cluster.sandbox().kill(daemon)?;
    Ok([wall.as_secs_f64(), after.peak_resident_mib, 1e3 * (after.cpu - before.cpu).div_duration_f64(IDLE)])
}

pub(super) async fn run(runs: usize) -> Result<Vec<Row>> {
    let cluster = fill().await?;
    let mut all = Vec::new();
    for stage in [Stage::Scheduler, Stage::Controllers] {
        let work = format!("{stage:?}: a start on 5,000 nodes and 50,000 pods");
        let mut rows =
            [("at work after, s", Some(1.0)), ("peak MiB", Some(0.1)), ("idle CPU, millicores", None)]
                .map(|(measure, at_most)| Row::new(&work, measure, at_most));
        for run in 0..runs {
            let ours =
                measure(&cluster, stage, Side::Ours, &format!("ours-{}-{run}", stage.program())).await?;
            let stock =
                measure(&cluster, stage, Side::Stock, &format!("stock-{}-{run}", stage.program())).await?;
            for (row, (ours, stock)) in rows.iter_mut().zip(ours.into_iter().zip(stock)) {
                row.ours.push(ours);
                row.baseline.push(stock);
            }
        }
        all.extend(rows);
    }
    Ok(all)
}
