//! The scheduler: from a cold start until every pod is bound.

pub(super) mod beside;
pub(super) mod contention;
pub(super) mod core;
pub(super) mod devices;
pub(super) mod heavy;
pub(super) mod mixed_jobs;
pub(super) mod queue;
mod shape;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use podpath_client::api::Request;
use podpath_objects::object::Kind;
use serde_json::json;

pub(super) use self::shape::Shape;
use self::shape::{NODES, node};
use super::{Bill, Meter, Row, Side, bill};
use crate::cluster::{Cluster, Stage};
use crate::scheduling::{self, create_all};
use crate::wait::eventually;

const PODS: usize = 4000;

struct Sample {
    wall: f64,
    bill: Bill,
}

pub(super) async fn beside_stock(shape: Shape, runs: usize) -> Result<Vec<Row>> {
    let mut ours = Vec::new();
    let mut stock = Vec::new();
    let mut floor = Vec::new();
    for _ in 0..runs {
        ours.push(measure(&fill(shape).await?, Side::Ours, PODS).await?);
        stock.push(measure(&fill(shape).await?, Side::Stock, PODS).await?);
        floor.push(bare_client(&fill(shape).await?).await?);
    }
    let (wall, cpu) = match shape {
        Shape::Plain => (0.65, 0.08),
        Shape::Spread => (0.3, 0.04),
        Shape::AntiAffinity => (0.2, 0.03),
    };
    let mut rows =
        rows(&format!("{PODS} {shape} pods on {NODES} nodes"), &ours, &stock, [wall, cpu, 0.3].map(Some));
    rows[0].floor = floor;
    Ok(rows)
}

/// Takes turns between the side that is measured, for which `sample` gets true, and its baseline.
async fn alternate<T>(runs: usize, sample: impl AsyncFn(bool) -> Result<T>) -> Result<[Vec<T>; 2]> {
    let mut ours = Vec::new();
    let mut baseline = Vec::new();
    for _ in 0..runs {
        ours.push(sample(true).await?);
        baseline.push(sample(false).await?);
    }
    Ok([ours, baseline])
}

/// Wall time, CPU and memory, with their targets.
fn rows(work: &str, ours: &[Sample], baseline: &[Sample], [wall, cpu, memory]: [Option<f64>; 3]) -> Vec<Row> {
    let work = format!("Scheduler: {work}");
    let wall = Row::new(&work, "wall, s", wall).reading([ours, baseline], |sample| sample.wall);
    [wall].into_iter().chain(bill::rows(&work, [ours, baseline], |it| it.bill, [cpu, memory])).collect()
}

async fn with_nodes(nodes: usize) -> Result<Cluster> {
    let cluster = Cluster::start(scheduling::spec()).await?;
    create_all(&cluster, Kind::NODE, "", (0..nodes).map(node)).await?;
    Ok(cluster)
}

async fn fill(shape: Shape) -> Result<Cluster> {
    let cluster = with_nodes(NODES).await?;
    create_all(&cluster, Kind::POD, "default", (0..PODS).map(|index| shape.pod("web", index))).await?;
    Ok(cluster)
}

/// Stock's clock stops at its last binding. Ours runs on until all of its `events` are written too.
async fn measure(cluster: &Cluster, side: Side, events: usize) -> Result<Sample> {
    let meter = Meter::new(cluster)?;
    let start = Instant::now();
    let daemon = side.start(Stage::Scheduler, cluster).await?;
    let pending = Request::get(Kind::POD.collection("default"))
        .query("fieldSelector", "spec.nodeName=")
        .query("limit", "1");
    while cluster.client().fetch::<serde_json::Value>(&pending).await?["items"].get(0).is_some() {
        ensure!(
            start.elapsed() < Duration::from_secs(600),
            cluster.explain(anyhow::anyhow!("{daemon} left pods pending"))
        );
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    if matches!(side, Side::Ours) {
        eventually("every Event is written", async || {
            let count = |outcome| cluster.metric_of(Stage::Scheduler, "podpath_events_total", &[outcome]);
            let written = count("written")?;
            ensure!(written >= events as f64 && count("dropped")? == 0.0, "{written} are");
            Ok(())
        })
        .await?;
    }
    Ok(Sample { wall: start.elapsed().as_secs_f64(), bill: meter.read(daemon)? })
}

/// Posts a Binding and an Event for each pod, and neither reads nor decides anything.
async fn bare_client(cluster: &Cluster) -> Result<f64> {
    let bind = async |index: usize| {
        let name = format!("web-{index}");
        let target = json!({"kind": "Node", "name": format!("node-{index}")});
        let binding = json!({"metadata": {"name": name}, "target": target});
        cluster
            .client()
            .send(&Request::post(Kind::POD.path("default", &name) + "/binding", &binding))
            .await?;
        let pod = json!({"kind": "Pod", "namespace": "default", "name": name});
        let event = json!({"metadata": {"name": name}, "involvedObject": pod, "type": "Normal", "reason": "Scheduled"});
        cluster.client().send(&Request::post(Kind::EVENT.collection("default"), &event)).await.map(drop)
    };
    let start = Instant::now();
    stream::iter(0..PODS).map(bind).buffer_unordered(32).try_collect::<()>().await?;
    Ok(start.elapsed().as_secs_f64())
}
