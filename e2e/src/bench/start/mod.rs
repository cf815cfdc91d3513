//! Pods on real kubelets, with each way to a faster start, and without.

pub(super) mod readiness;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use podpath_client::watch::{Mirror, Scope};
use podpath_objects::json::{merged, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::{Row, median};
use crate::cluster::{Cluster, Spec, Stage};
use crate::cri_lab::SHIM_CONFIG;
use crate::host::write_private;
use crate::wait::{PATIENCE, eventually};

const SINGLE_PODS: usize = 30;
const BURST: usize = 50;
const HEAVY_IMAGE: &str = "registry.example/heavy/nginx";
const RESIDENT: &str = "resident";
const WITHOUT: &str = "without";

pub(super) async fn rollout(runs: usize) -> Result<Vec<Row>> {
    let mut row =
        Row::new("Pull ahead: a rolling update of 4 pods on 4 nodes", "wall, s", Some(0.55)).against(WITHOUT);
    for _ in 0..runs {
        row.baseline.push(time_rollout(false).await?);
        row.ours.push(time_rollout(true).await?);
    }
    Ok(vec![row])
}

async fn time_rollout(pulls_ahead: bool) -> Result<f64> {
    let cluster = Cluster::start(Spec { nodes: 4, ..Spec::default() }).await?;
    cluster.start_pull_ahead(&[]).await?;
    let annotations = json!({"podpath.dev/pull-ahead": pulls_ahead.to_string()});
    roll_out(
        &cluster,
        &merged(one_on_each_node(pod_spec()), json!({"metadata": {"annotations": annotations}})),
    )
    .await?;
    time_update(&cluster, "web", HEAVY_IMAGE).await
}

/// Of 4 pods.
fn deployment(name: &str, pod_spec: Value, rolling_update: Value) -> Value {
    let labels = json!({"app": name});
    json!({
        "metadata": {"name": name},
        "spec": {
            "replicas": 4,
            "strategy": {"rollingUpdate": rolling_update},
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod_spec},
        },
    })
}

/// The Deployment `web`, each of whose new pods must pull on a node of its own.
fn one_on_each_node(mut pod_spec: Value) -> Value {
    let apart =
        json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    pod_spec["affinity"] =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}});
    deployment("web", pod_spec, json!({"maxSurge": 0, "maxUnavailable": 1}))
}

async fn roll_out(cluster: &Cluster, deployment: &Value) -> Result<()> {
    cluster.create(Kind::DEPLOYMENT, "default", deployment).await?;
    until_rolled_out(cluster, text(&deployment["metadata"]["name"])).await
}

async fn until_rolled_out(cluster: &Cluster, name: &str) -> Result<()> {
    cluster.kubectl_line(&format!("rollout status deployment/{name} --timeout=180s")).await.map(drop)
}

async fn time_update(cluster: &Cluster, name: &str, image: &str) -> Result<f64> {
    let began = Instant::now();
    cluster.kubectl_line(&format!("set image deployment/{name} main={image}")).await?;
    until_rolled_out(cluster, name).await?;
    Ok(began.elapsed().as_secs_f64())
}

pub(super) async fn one_pod(runs: usize) -> Result<Vec<Row>> {
    single_pods("Prompt relist: one pod, from create to Ready", true, runs).await
}

pub(super) async fn first_pod(runs: usize) -> Result<Vec<Row>> {
    single_pods("Prompt relist: a namespace's first pod on the node", false, runs).await
}

async fn single_pods(work: &str, has_resident: bool, runs: usize) -> Result<Vec<Row>> {
    let mut rows = [
        Row::new(work, "median of 30, s", Some(0.75)).against(WITHOUT),
        Row::new(work, "slowest of 30, s", Some(1.0)).against(WITHOUT),
    ];
    for _ in 0..runs {
        let cluster = node_with_image().await?;
        if has_resident {
            add_resident(&cluster).await?;
        }
        for is_on in [false, true] {
            set_prompt_relist(&cluster, is_on).await?;
            let mut times = Vec::new();
            for turn in 0..SINGLE_PODS {
                // The last pod went with a relist. Users' pods come at any point between two.
                tokio::time::sleep(Duration::from_secs_f64(turn as f64 / SINGLE_PODS as f64)).await;
                times.push(time_pods(&cluster, 1).await?);
            }
            let found = [median(&times).context("no pod")?, times.into_iter().fold(0.0, f64::max)];
            for (row, value) in rows.iter_mut().zip(found) {
                if is_on { &mut row.ours } else { &mut row.baseline }.push(value);
            }
        }
    }
    Ok(rows.into())
}

pub(super) async fn burst(runs: usize) -> Result<Vec<Row>> {
    let mut row =
        Row::new("Prompt relist: 50 pods at once on one node", "wall, s", Some(1.0)).against(WITHOUT);
    let cluster = node_with_image().await?;
    for run in 0..runs {
        for is_on in [run % 2 == 0, run % 2 == 1] {
            set_prompt_relist(&cluster, is_on).await?;
            let time = time_pods(&cluster, BURST).await?;
            if is_on { &mut row.ours } else { &mut row.baseline }.push(time);
        }
    }
    Ok(vec![row])
}

async fn node_with_image() -> Result<Cluster> {
    let cluster = Cluster::start(Spec { nodes: 1, ..Spec::full() }).await?;
    time_pods(&cluster, 1).await?;
    Ok(cluster)
}

/// A namespace's first pod on a node has kubelet list its `kube-root-ca.crt`. Now and then that outruns the
/// apiserver's node authorizer, and kubelet backs off for a second or so before it calls the runtime at all.
async fn add_resident(cluster: &Cluster) -> Result<()> {
    let pod = json!({"metadata": {"name": RESIDENT}, "spec": pod_spec()});
    cluster.create(Kind::POD, "default", &pod).await?;
    cluster.kubectl_line(&format!("wait pod/{RESIDENT} --for=condition=Ready --timeout=60s")).await.map(drop)
}

async fn set_prompt_relist(cluster: &Cluster, is_on: bool) -> Result<()> {
    write_private(&cluster.nodes()[0].path(SHIM_CONFIG), format!("start: {{promptRelist: {is_on}}}"))?;
    cluster.start_stage_with(Stage::Shim, &["--config", SHIM_CONFIG]).await?;
    // kubelet has connected again once it has run a pod.
    time_pods(cluster, 1).await.map(drop)
}

fn pod_spec() -> Value {
    let command = ["sh", "-c", "trap exit TERM; sleep inf & wait"];
    json!({"containers": [{"name": "main", "image": "busybox", "imagePullPolicy": "IfNotPresent", "command": command}]})
}

/// The seconds until so many new pods are all Ready. They are gone again when this returns.
async fn time_pods(cluster: &Cluster, count: usize) -> Result<f64> {
    let timed = format!("metadata.name!={RESIDENT}");
    let scope = Scope { fields: Some(timed.clone()), ..Scope::default() };
    let mut pods = Mirror::<Pod>::in_namespace(cluster.client(), "default", scope).await?;
    let pod = json!({"metadata": {"generateName": "timed-"}, "spec": pod_spec()});
    let began = Instant::now();
    try_join_all((0..count).map(|_| cluster.create(Kind::POD, "default", &pod))).await?;
    while pods.objects().iter().filter(|pod| is_ready(pod)).count() < count {
        tokio::time::timeout(PATIENCE, pods.changed()).await??;
    }
    let time = began.elapsed().as_secs_f64();
    cluster.kubectl_line(&format!("delete pods --field-selector={timed} --wait=false")).await?;
    eventually("the pods are gone", async || {
        let left = cluster.list(Kind::POD, "default").await?;
        ensure!(left.iter().all(|pod| pod["metadata"]["name"] == RESIDENT));
        Ok(())
    })
    .await?;
    Ok(time)
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
