//! What each command of the kubectl plugin costs on a full cluster, and on one of a tenth its size.

use std::ops::Range;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use podpath_client::api::Request;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::{Row, Usage};
use crate::cluster::Cluster;
use crate::scheduling::{self, POD_GROUP_LABEL, create_all, merged, node, pod};

/// Each has three pods, which fill it, and a hundred Events for every three nodes.
const NODES: usize = 3000;
const MOST_SECONDS: f64 = 2.0;
const MOST_MIB: f64 = 150.0;

/// What is measured, the command, and its exit code.
fn cases(cluster: &Cluster, nodes: usize) -> [(&'static str, String, i32); 9] {
    let zone: Vec<_> = (0..nodes / 3).map(|number| format!("node{number}")).collect();
    [
        ("fit --without-node, of a third of the nodes", format!("fit --without-node {}", zone.join(",")), 1),
        (
            "fit -f, in place of a third of the pods",
            format!("fit -f {}", cluster.file("db.json").display()),
            0,
        ),
        ("why of a gang's member", "why member0".to_owned(), 1),
        ("trace of 3 pods", "trace sts/web".to_owned(), 0),
        ("trace --follow of 3 pods", "trace sts/web --follow".to_owned(), 0),
        ("reach, denied, to a ninth of the pods", "reach web-0 svc/db".to_owned(), 1),
        ("reach to a Service of other addresses", "reach web-0 svc/outside".to_owned(), 0),
        ("why -A, with Services that select nothing", "why -A".to_owned(), 1),
        ("doctor, with pods that wait for our scheduler", "doctor".to_owned(), 1),
    ]
}

pub(super) async fn run(runs: usize) -> Result<Vec<Row>> {
    let cluster = Cluster::start(scheduling::spec()).await?;
    furnish(&cluster).await?;
    grow(&cluster, 0..NODES / 10).await?;
    let small = measure(&cluster, NODES / 10, runs).await?;
    grow(&cluster, NODES / 10..NODES).await?;
    let large = measure(&cluster, NODES, runs).await?;

    let mut rows = Vec::new();
    for ((work, ..), (small, large)) in cases(&cluster, NODES).iter().zip(small.iter().zip(&large)) {
        let work = format!("{work}: 3,000 nodes, 9,000 pods, 100,000 Events");
        let seconds = |usage: &Usage| usage.cpu.as_secs_f64();
        rows.extend([
            Row::new(&work, "CPU, s", Some(MOST_SECONDS)).reading([large, &[]], seconds),
            Row::new(&work, "CPU, s", Some(12.0)).against("a tenth of each").reading([large, small], seconds),
            Row::new(&work, "peak memory, MiB", Some(MOST_MIB))
                .reading([large, &[]], |it| it.peak_resident_mib),
        ]);
    }
    Ok(rows)
}

async fn measure(cluster: &Cluster, nodes: usize, runs: usize) -> Result<Vec<Vec<Usage>>> {
    let db = stateful_set("db", nodes, "1300m");
    std::fs::write(cluster.file("db.json"), db.to_string())?;
    let mut all = Vec::new();
    for (work, line, code) in cases(cluster, nodes) {
        let mut samples = Vec::new();
        for _ in 0..runs {
            samples.push(cost(cluster, &line, code).await.context(work)?);
        }
        all.push(samples);
    }
    Ok(all)
}

/// As last seen, at most a few milliseconds before the end.
pub(super) async fn cost(cluster: &Cluster, line: &str, code: i32) -> Result<Usage> {
    let mut child = cluster.plugin(line)?.stdout(Stdio::null()).spawn()?;
    let pid = child.id().context("it has no process")?;
    let mut usage = Usage::of(pid)?;
    while tokio::time::timeout(Duration::from_millis(2), child.wait()).await.is_err() {
        usage = Usage::of(pid).unwrap_or(usage);
    }
    let output = child.wait_with_output().await?;
    // Only --follow has progress to tell.
    let is_quiet = output.stderr.is_empty() || line.contains("--follow");
    ensure!(output.status.code() == Some(code) && is_quiet, "{output:?}");
    Ok(usage)
}

fn stateful_set(name: &str, replicas: usize, cpu: &str) -> Value {
    let template = pod(name, cpu, json!({"metadata": {"labels": {"app": name}}}));
    let spec =
        json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": spec})
}

async fn set_status(cluster: &Cluster, kind: Kind, name: &str, status: Value) -> Result<()> {
    let patch = Request::merge_patch(kind.path("default", name) + "/status", &json!({"status": status}));
    Ok(cluster.client().send(&patch.metadata_only()).await.map(drop)?)
}

/// A ready pod of a StatefulSet.
async fn add_pod(cluster: &Cluster, set: &Value, ordinal: usize, node: usize, address: String) -> Result<()> {
    let app = &set["metadata"]["name"];
    let name = format!("{}-{ordinal}", app.as_str().context("no name")?);
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": app, "uid": set["metadata"]["uid"], "controller": true});
    let metadata = json!({"name": name, "labels": {"statefulset.kubernetes.io/pod-name": name}, "ownerReferences": [owner]});
    let fields = json!({"metadata": metadata, "spec": {"nodeName": format!("node{node}")}});
    cluster.create(Kind::POD, "default", &merged(set["spec"]["template"].clone(), fields)).await?;
    let status =
        json!({"phase": "Running", "podIP": address, "conditions": [{"type": "Ready", "status": "True"}]});
    set_status(cluster, Kind::POD, &name, status).await
}

/// What does not grow.
async fn furnish(cluster: &Cluster) -> Result<()> {
    create_all(
        cluster,
        Kind::STATEFUL_SET,
        "default",
        ["db", "cache", "queue"].map(|name| stateful_set(name, NODES, "1300m")),
    )
    .await?;
    let web = cluster.create(Kind::STATEFUL_SET, "default", &stateful_set("web", 3, "10m")).await?;
    for ordinal in 0..3 {
        add_pod(cluster, &web, ordinal, ordinal, format!("10.9.0.{}", ordinal + 1)).await?;
    }
    let status = json!({"observedGeneration": 1, "replicas": 3, "readyReplicas": 3, "availableReplicas": 3, "updatedReplicas": 3});
    set_status(cluster, Kind::STATEFUL_SET, "web", status).await?;

    scheduling::install_pod_groups(cluster).await?;
    scheduling::create_pod_group(cluster, "default", "gang", 2).await?;
    let member = |name| pod(name, "2", json!({"metadata": {"labels": {POD_GROUP_LABEL: "gang"}}}));
    create_all(cluster, Kind::POD, "default", ["member0", "member1"].map(member)).await?;
    create_all(
        cluster,
        Kind::SERVICE,
        "default",
        [service("db", json!({"app": "db"})), service("outside", Value::Null)],
    )
    .await?;
    let closed =
        json!({"metadata": {"name": "closed"}, "spec": {"podSelector": {"matchLabels": {"app": "db"}}}});
    cluster.create(Kind::NETWORK_POLICY, "default", &closed).await.map(drop)
}

fn service(name: &str, selector: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": {"clusterIP": "None", "selector": selector, "ports": [{"port": 80}]}})
}

fn address(network: usize, number: usize) -> String {
    format!("10.{network}.{}.{}", number / 250, number % 250 + 1)
}

async fn grow(cluster: &Cluster, nodes: Range<usize>) -> Result<()> {
    create_all(
        cluster,
        Kind::NODE,
        "",
        nodes.clone().map(|number| node(&format!("node{number}"), json!({}))),
    )
    .await?;
    for (network, name) in (1..).zip(["db", "cache", "queue"]) {
        let set = cluster.get(&Kind::STATEFUL_SET.path("default", name)).await?;
        let adds = stream::iter(nodes.clone())
            .map(|number| add_pod(cluster, &set, number, number, address(network, number)));
        adds.buffer_unordered(32).try_collect::<()>().await?;
    }
    let share = |parts: usize, of: usize| nodes.start * parts / of..nodes.end * parts / of;
    let slice = |service: &str, network: usize, numbers: Range<usize>| {
        let metadata = json!({"generateName": "a-", "labels": {"kubernetes.io/service-name": service}});
        let endpoints: Vec<_> =
            numbers.map(|number| json!({"addresses": [address(network, number)]})).collect();
        json!({"metadata": metadata, "addressType": "IPv4", "ports": [{"port": 80}], "endpoints": endpoints})
    };
    create_all(
        cluster,
        Kind::ENDPOINT_SLICE,
        "default",
        [slice("db", 1, share(1, 3)), slice("outside", 8, share(1, 30))],
    )
    .await?;
    let previews = share(1, 6)
        .map(|number| service(&format!("preview{number}"), json!({"app": format!("preview{number}")})));
    create_all(cluster, Kind::SERVICE, "default", previews).await?;
    let event = |number: usize| {
        let about = json!({"kind": "Pod", "namespace": "default", "name": format!("gone-{number}"), "uid": number.to_string()});
        let message = "Container image \"registry.example/shop/api:1.2.3\" already present on machine";
        json!({"metadata": {"name": format!("gone-{number}")}, "involvedObject": about, "reason": "Pulled", "type": "Normal", "message": message})
    };
    create_all(cluster, Kind::EVENT, "default", share(100, 3).map(event)).await
}
