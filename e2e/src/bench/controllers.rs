//! The controllers: from a cold start until every Deployment's pods are made and its status says so.

use std::collections::HashSet;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use podpath_client::api::Request;
use podpath_client::watch::{Event, watch};
use podpath_daemon::Readiness;
use podpath_objects::object::{Kind, Meta, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Bill, Meter, Row, Side, bill};
use crate::cluster::{Cluster, Spec, Stage, metric};
use crate::scheduling::create_all;
use crate::wait::PATIENCE;

const DEPLOYMENTS: usize = 200;
const REPLICAS: usize = 25;

struct Sample {
    wall: f64,
    bill: Bill,
    object_writes: f64,
    event_writes: f64,
}

pub(super) async fn beside_stock(runs: usize) -> Result<Vec<Row>> {
    let mut ours = Vec::new();
    let mut stock = Vec::new();
    let mut floor = Vec::new();
    for _ in 0..runs {
        ours.push(measure(Side::Ours, REPLICAS).await?);
        stock.push(measure(Side::Stock, REPLICAS).await?);
        floor.push(bare_client().await?);
    }
    let work = format!("Controllers: {DEPLOYMENTS} Deployments of {REPLICAS}");
    let row =
        |measure, at_most, read| Row::new(&work, measure, at_most).reading::<Sample>([&ours, &stock], read);
    let [cpu, apiserver, memory] = bill::rows(&work, [&ours, &stock], |it| it.bill, [Some(0.2), Some(0.25)]);
    Ok(vec![
        Row { floor, ..row("wall, s", Some(0.85), |sample| sample.wall) },
        cpu,
        apiserver,
        memory,
        row("API writes", Some(1.0), |sample| sample.object_writes + sample.event_writes),
        row("of them, Events", None, |sample| sample.event_writes),
    ])
}

pub(super) async fn growth(runs: usize) -> Result<Vec<Row>> {
    let work = format!("Controllers: {DEPLOYMENTS} Deployments of {}", 10 * REPLICAS);
    let row = |measure, at_most| Row::new(&work, measure, at_most).against(&format!("ours at {REPLICAS}"));
    let mut cpu = row("CPU a pod, µs", Some(1.5));
    let mut memory = row("peak MiB", None);
    let a_pod = |bill: Bill, replicas| 1e6 * bill.cpu / (DEPLOYMENTS * replicas) as f64;
    for _ in 0..runs {
        let few = measure(Side::Ours, REPLICAS).await?.bill;
        let many = measure(Side::Ours, 10 * REPLICAS).await?.bill;
        cpu.baseline.push(a_pod(few, REPLICAS));
        cpu.ours.push(a_pod(many, 10 * REPLICAS));
        memory.baseline.push(few.peak_mib);
        memory.ours.push(many.peak_mib);
    }
    Ok(vec![cpu, memory])
}

fn template(app: usize) -> Value {
    let resources = json!({"requests": {"cpu": "100m", "memory": "128Mi"}});
    let container = json!({"name": "web", "image": "nginx", "resources": resources});
    json!({"metadata": {"labels": {"app": format!("web-{app}")}}, "spec": {"containers": [container]}})
}

async fn measure(side: Side, replicas: usize) -> Result<Sample> {
    let cluster = Cluster::start(Spec::default()).await?;
    let deployment = |app| {
        let template = template(app);
        let selector = json!({"matchLabels": template["metadata"]["labels"]});
        let spec = json!({"replicas": replicas, "selector": selector, "template": template});
        json!({"metadata": {"name": format!("web-{app}")}, "spec": spec})
    };
    create_all(&cluster, Kind::DEPLOYMENT, "default", (0..DEPLOYMENTS).map(deployment)).await?;
    let before = requests(&cluster).await?;

    let meter = Meter::new(&cluster)?;
    let start = Instant::now();
    let daemon = side.start(Stage::Controllers, &cluster).await?;
    all_report(&cluster, replicas).await.map_err(|error| cluster.explain(error))?;
    let wall = start.elapsed().as_secs_f64();
    let bill = meter.read(daemon)?;

    let after = requests(&cluster).await?;
    let made = metric(&after, "apiserver_request_total", &["resource=\"pods\"", "code=\"201\""]);
    ensure!(made == (DEPLOYMENTS * replicas) as f64, "{daemon} made {made} pods");
    let written = |resource| writes(&after, resource) - writes(&before, resource);
    let object_writes = ["deployments", "replicasets", "pods"].into_iter().map(written).sum();
    Ok(Sample { wall, bill, object_writes, event_writes: written("events") })
}

/// How long it takes just to post the pods.
async fn bare_client() -> Result<f64> {
    let cluster = Cluster::start(Spec::default()).await?;
    let pod = |number| {
        let mut pod = template(number / REPLICAS);
        pod["metadata"]["name"] = format!("web-{number}").into();
        pod
    };
    let start = Instant::now();
    create_all(&cluster, Kind::POD, "default", (0..DEPLOYMENTS * REPLICAS).map(pod)).await?;
    Ok(start.elapsed().as_secs_f64())
}

async fn requests(cluster: &Cluster) -> Result<String> {
    Ok(String::from_utf8(cluster.client().send(&Request::get("/metrics".into())).await?.into())?)
}

/// Refused writes count too.
fn writes(metrics: &str, resource: &str) -> f64 {
    let resource = format!("resource=\"{resource}\"");
    let count = |verb| metric(metrics, "apiserver_request_total", &[&resource, &format!("verb=\"{verb}\"")]);
    ["POST", "PUT", "PATCH", "DELETE"].into_iter().map(count).sum()
}

#[derive(Deserialize)]
struct Deployment {
    metadata: Meta,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    updated_replicas: usize,
}

impl Watched for Deployment {
    const KIND: Kind = Kind::DEPLOYMENT;

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

async fn all_report(cluster: &Cluster, replicas: usize) -> Result<()> {
    let mut batches = watch::<Deployment>(cluster.client(), &Readiness::default());
    let mut done = HashSet::new();
    while done.len() < DEPLOYMENTS {
        let batch =
            tokio::time::timeout(PATIENCE, batches.next()).await.context("no Deployment changes any more")?;
        for event in batch.into_iter().flatten() {
            if let Event::Applied(Deployment { metadata, status }) = event
                && status.updated_replicas == replicas
            {
                done.insert(metadata.uid);
            }
        }
    }
    Ok(())
}
