//! The scheduler and the controllers beside stock on a large cluster that is at rest.

pub(super) mod beside;
pub(super) mod mixed;
mod shapes;
pub(super) mod watching;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use podpath_client::api::Request;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::{Bill, Meter, NO_LEASE, Row, Side, bill};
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
async fn fill(nodes: usize, deployments: usize) -> Result<Cluster> {
    let cluster = Cluster::start(scheduling::spec()).await?;
    create_all(&cluster, Kind::NODE, "", (0..nodes).map(|number| node(&format!("node{number}"), json!({}))))
        .await?;
    for number in 0..NAMESPACES {
        cluster.create_namespace(&format!("team{number}"), json!({})).await?;
    }
    create_all(&cluster, Kind::DEPLOYMENT, "", (0..deployments).map(deployment)).await?;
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
            let node = (number * REPLICAS + index) % nodes;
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

struct Sample {
    /// Until it has done one piece of work.
    wall: f64,
    bill: Bill,
    idle_millicores: f64,
}

async fn measure(cluster: &Cluster, stage: Stage, side: Side, name: &str) -> Result<Sample> {
    let meter = Meter::new(cluster)?;
    let (daemon, wall) = set_to_work(cluster, stage, side, name).await?;
    tokio::time::sleep(IDLE / 2).await;
    let bill = meter.read(daemon)?;
    tokio::time::sleep(IDLE).await;
    let idle_millicores = 1e3 * (meter.read(daemon)?.cpu - bill.cpu) / IDLE.as_secs_f64();
    cluster.sandbox().kill(daemon)?;
    Ok(Sample { wall: wall.as_secs_f64(), bill, idle_millicores })
}

/// Takes turns between ours and stock. `measure` also gets a name that is new to the cluster.
async fn take_turns<T>(
    stage: Stage,
    runs: usize,
    measure: impl AsyncFn(Side, &str) -> Result<T>,
) -> Result<[Vec<T>; 2]> {
    let [mut ours, mut stock] = [Vec::new(), Vec::new()];
    for run in 0..runs {
        ours.push(measure(Side::Ours, &format!("ours-{}-{run}", stage.program())).await?);
        stock.push(measure(Side::Stock, &format!("stock-{}-{run}", stage.program())).await?);
    }
    Ok([ours, stock])
}

pub(super) async fn run(runs: usize) -> Result<Vec<Row>> {
    let cluster = fill(NODES, DEPLOYMENTS).await?;
    let mut rows = Vec::new();
    for stage in [Stage::Scheduler, Stage::Controllers] {
        let [ours, stock] =
            take_turns(stage, runs, async |side, name| measure(&cluster, stage, side, name).await).await?;
        let work = format!("{stage:?}: a start on 5,000 nodes and 50,000 pods");
        let row = |measure, at_most, read| Row::new(&work, measure, at_most).reading([&ours, &stock], read);
        rows.push(row("at work after, s", Some(1.0), |sample: &Sample| sample.wall));
        rows.extend(bill::rows(&work, [&ours, &stock], |sample| sample.bill, [None, Some(0.1)]));
        rows.push(row("idle CPU, millicores", None, |sample| sample.idle_millicores));
    }
    Ok(rows)
}
