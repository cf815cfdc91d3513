//! The kubectl plugin on a large cluster: `why` beside kubectl merely printing what that has to read, and `fit`.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use podpath_client::api::Request;
use podpath_objects::json::items;
use podpath_objects::object::Kind;
use serde_json::{Value, json};
use tokio::process::Command;

use super::{Row, Usage};
use crate::cluster::Cluster;
use crate::scheduling::{self, HOSTNAME, ZONE, create_all, merged, node, pod};

const NODES: usize = 5000;
const NODES_FOR_FIT: usize = 2000;
const PODS: usize = 20_000;
const BROKEN: usize = 500;
const REPLICAS: usize = 50;
const SERVICES: usize = 2000;
const POLICIES: usize = 1000;
const INGRESSES: usize = 500;
const WORKLOADS_IN_CHART: usize = 15;

struct Cost {
    seconds: f64,
    /// As last seen, at most a few milliseconds before the end.
    usage: Usage,
}

async fn cost(command: &mut Command, code: i32) -> Result<Cost> {
    let start = Instant::now();
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::inherit()).spawn()?;
    let pid = child.id().context("it has no process")?;
    let mut usage = Usage::of(pid)?;
    let status = loop {
        match tokio::time::timeout(Duration::from_millis(5), child.wait()).await {
            Ok(status) => break status?,
            Err(_) => usage = Usage::of(pid).unwrap_or(usage),
        }
    };
    ensure!(status.code() == Some(code), "{command:?} ended with {status}");
    Ok(Cost { seconds: start.elapsed().as_secs_f64(), usage })
}

pub(super) async fn run(runs: usize) -> Result<Vec<Row>> {
    let cluster = Cluster::start(scheduling::spec()).await?;
    add_nodes(&cluster, 0..NODES_FOR_FIT).await?;
    let mut fit = Row::new("fit: 15 workloads on 2,000 nodes", "CPU, s", Some(2.0));
    let chart = cluster.file("chart.json");
    std::fs::write(
        &chart,
        json!({"kind": "List", "apiVersion": "v1", "items": chart_objects()}).to_string(),
    )?;
    for _ in 0..runs {
        let mut command = cluster.plugin(&format!("fit -f {}", chart.display()))?;
        fit.ours.push(cost(&mut command, 0).await?.usage.cpu.as_secs_f64());
    }

    add_nodes(&cluster, NODES_FOR_FIT..NODES).await?;
    add_workloads(&cluster).await?;
    add_ways_in(&cluster).await?;
    let report: Value =
        serde_json::from_slice(&cluster.plugin("why -A --patience 1ms -o json")?.output().await?.stdout)?;
    let found: u64 = items(&report["findings"]).filter_map(|finding| finding["pods"].as_u64()).sum();
    ensure!(found == BROKEN as u64, "why -A found {found} broken pods");
    let judged = |kind: &str| {
        items(&report["objects"]).filter(|it| it["kind"] == kind && it["state"] != "broken").count()
    };
    ensure!(
        judged("Service") >= SERVICES && judged("Ingress") == INGRESSES,
        "why -A blames what is in order"
    );
    cluster.create(Kind::POD, "default", &pod("pending", "2", json!({}))).await?;

    let mut one = Row::new("why: 5,000 nodes and 20,000 pods", "wall, s", Some(1.0)).against("kubectl get");
    let work = "why -A: 500 of those pods are broken";
    let mut all = Row::new(work, "wall, s", Some(0.2)).against("kubectl get");
    let mut memory = Row::new(work, "peak memory, MiB", Some(200.0));
    for _ in 0..runs {
        one.ours.push(cost(&mut cluster.plugin("why pending")?, 1).await?.seconds);
        let of_all = cost(&mut cluster.plugin("why -A")?, 1).await?;
        all.ours.push(of_all.seconds);
        memory.ours.push(of_all.usage.peak_resident_mib);
        let printing =
            cost(cluster.tool("kubectl").args(["get", "nodes,pods", "-A", "-o", "json"]), 0).await?;
        one.baseline.push(printing.seconds);
        all.baseline.push(printing.seconds);
    }
    Ok(vec![one, all, memory, fit])
}

async fn add_nodes(cluster: &Cluster, numbers: std::ops::Range<usize>) -> Result<()> {
    let zoned = |number: usize| {
        node(&format!("node{number}"), json!({"metadata": {"labels": {ZONE: format!("zone{}", number % 3)}}}))
    };
    create_all(cluster, Kind::NODE, "", numbers.map(zoned)).await
}

fn deployment(name: &str, replicas: usize, spec: Value) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": merged(pod(name, "100m", json!({}))["spec"].take(), spec)});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

/// A third keep apart, a third spread over zones, and a third have no rule.
fn chart_objects() -> Vec<Value> {
    let workload = |number: usize| {
        let name = format!("part{number}");
        let own = json!({"matchLabels": {"app": name}});
        let apart = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": own, "topologyKey": HOSTNAME}]});
        let spread = json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own});
        let rule = match number % 3 {
            0 => json!({"affinity": {"podAntiAffinity": apart}}),
            1 => json!({"topologySpreadConstraints": [spread]}),
            _ => json!({}),
        };
        deployment(&name, 3, rule)
    };
    (0..WORKLOADS_IN_CHART).map(workload).collect()
}

/// Deployments with their ReplicaSets and pods, and the status that controllers and kubelets would give them.
async fn add_workloads(cluster: &Cluster) -> Result<()> {
    let create = async |kind: Kind, object: Value, status: Value| {
        let made = cluster.create(kind, "default", &object).await?;
        let name = made["metadata"]["name"].as_str().context("no name")?;
        let patch = Request::merge_patch(kind.path("default", name) + "/status", &json!({"status": status}));
        cluster.client().send(&patch.metadata_only()).await?;
        let uid = &made["metadata"]["uid"];
        let reference = json!({"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid, "controller": true});
        anyhow::Ok(json!({"metadata": {"labels": {"app": name}, "ownerReferences": [reference]}}))
    };
    let add = async |number: usize| {
        let object = deployment(&format!("app{number}"), REPLICAS, json!({}));
        let status = json!({"observedGeneration": 1, "replicas": REPLICAS});
        let updated = merged(status.clone(), json!({"updatedReplicas": REPLICAS}));
        let of_deployment = create(Kind::DEPLOYMENT, object.clone(), updated).await?;
        let set = merged(merged(object, json!({"kind": "ReplicaSet"})), of_deployment);
        let of_set = create(Kind::REPLICA_SET, set, status).await?;
        for number in number * REPLICAS..(number + 1) * REPLICAS {
            let placed = pod(
                &format!("pod{number}"),
                "900m",
                json!({"spec": {"nodeName": format!("node{}", number % NODES)}}),
            );
            create(Kind::POD, merged(placed, of_set.clone()), pod_status(number)).await?;
        }
        anyhow::Ok(())
    };
    stream::iter(0..PODS / REPLICAS).map(add).buffer_unordered(32).try_collect().await
}

/// Services with their EndpointSlices, NetworkPolicies and Ingresses for the Deployments, all in order.
async fn add_ways_in(cluster: &Cluster) -> Result<()> {
    const NETWORKING: &str = "networking.k8s.io/v1";
    let app = |number: usize| json!({"app": format!("app{}", number % (PODS / REPLICAS))});
    let named = |number: usize, fields| merged(json!({"metadata": {"name": format!("way{number}")}}), fields);
    let service = |number| named(number, json!({"spec": {"selector": app(number), "ports": [{"port": 80}]}}));
    create_all(cluster, Kind::SERVICE, "default", (0..SERVICES).map(service)).await?;
    let slice = |number| {
        let endpoint = |replica| json!({"addresses": [format!("10.244.1.{}", replica + 1)], "conditions": {"ready": true}});
        let endpoints = Vec::from_iter((0..REPLICAS).map(endpoint));
        let metadata = json!({"labels": {"kubernetes.io/service-name": format!("way{number}")}});
        named(
            number,
            json!({"metadata": metadata, "addressType": "IPv4", "endpoints": endpoints, "ports": [{"port": 80}]}),
        )
    };
    create_all(cluster, Kind::ENDPOINT_SLICE, "default", (0..SERVICES).map(slice)).await?;
    let policy = |number: usize| {
        let rule =
            json!({"from": [{"podSelector": {"matchLabels": app(number + 1)}}], "ports": [{"port": 80}]});
        named(number, json!({"spec": {"podSelector": {"matchLabels": app(number)}, "ingress": [rule]}}))
    };
    create_all(cluster, Kind::NETWORK_POLICY, "default", (0..POLICIES).map(policy)).await?;
    let class = named(0, json!({"spec": {"controller": "example.com/ingress"}}));
    cluster.create(Kind::new(NETWORKING, "IngressClass", "ingressclasses"), "", &class).await?;
    let ingress = |number| {
        let backend = json!({"service": {"name": format!("way{number}"), "port": {"number": 80}}});
        named(number, json!({"spec": {"ingressClassName": "way0", "defaultBackend": backend}}))
    };
    create_all(cluster, Kind::new(NETWORKING, "Ingress", "ingresses"), "default", (0..INGRESSES).map(ingress))
        .await
}

/// The broken pods are spread over all Deployments, and have three causes.
fn pod_status(number: usize) -> Value {
    let is_ready = !number.is_multiple_of(PODS / BROKEN);
    let state = match number % 3 {
        _ if is_ready => json!({"running": {"startedAt": "2025-01-01T00:00:00Z"}}),
        0 => json!({"terminated": {"exitCode": 1, "reason": "Error"}}),
        1 => json!({"waiting": {"reason": "ErrImagePull", "message": "pause: not found"}}),
        _ => {
            json!({"waiting": {"reason": "CreateContainerConfigError", "message": "secret \"db\" not found"}})
        }
    };
    let container = json!({"name": "main", "image": "pause", "imageID": "", "ready": is_ready, "restartCount": 0, "state": state});
    let condition = |name, holds| json!({"type": name, "status": if holds { "True" } else { "False" }});
    let conditions = [
        condition("PodScheduled", true),
        condition("ContainersReady", is_ready),
        condition("Ready", is_ready),
    ];
    json!({"phase": "Running", "conditions": conditions, "containerStatuses": [container]})
}
