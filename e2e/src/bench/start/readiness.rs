//! Pods that have the default readiness probe, and listen some seconds after they start.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use podpath_client::watch::{Mirror, Scope};
use podpath_objects::json::merged;
use podpath_objects::object::Kind;
use serde_json::{Value, json};
use tokio::try_join;

use super::{HEAVY_IMAGE, WITHOUT, deployment, is_ready, one_on_each_node, pod_spec, roll_out, time_update};
use crate::bench::{Row, median};
use crate::cluster::{Cluster, Spec, metric};
use crate::wait::PATIENCE;

const PODS: u32 = 15;
/// Between the pods' creations. It spreads them over kubelet's second between two relists.
const STAGGER: Duration = Duration::from_millis(730);

fn listening_after(seconds: f64) -> Value {
    let script = format!("trap exit TERM; sleep {seconds}; echo listening; httpd -p 8080; sleep inf & wait");
    let mut spec = pod_spec();
    spec["containers"][0]["command"] = json!(["sh", "-c", script]);
    spec["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 8080}});
    spec
}

/// A pod's metadata.
fn choosing(is_on: bool) -> Value {
    json!({"annotations": {"podpath.dev/prompt-readiness": is_on.to_string()}})
}

/// Says the controller's admin port too.
async fn prompting_cluster() -> Result<(Cluster, u16)> {
    let cluster = Cluster::start(Spec { nodes: 1, ..Spec::default() }).await?;
    let port = cluster.start_beside_stock(&["promptReadiness"], &[]).await?;
    Ok((cluster, port))
}

pub(in crate::bench) async fn single_pods(runs: usize) -> Result<Vec<Row>> {
    let work = "Prompt readiness: 15 pods that listen after 1 to 8 s";
    let mut rows = [
        Row::new(work, "from listening to Ready, median, s", Some(1.0)),
        Row::new(work, "from listening to Ready, median, s", None).against(WITHOUT),
        Row::new(work, "from listening to Ready, slowest, s", None).against(WITHOUT),
        Row::new(work, "writes for each pod", Some(8.0)),
    ];
    for _ in 0..runs {
        let (cluster, port) = prompting_cluster().await?;
        // In its first period, kubelet puts off each probe by a random time. This also pulls the image.
        roll_out(&cluster, &surging("warm-up", false)).await?;
        let without = lags(&cluster, false).await?;
        let with = lags(&cluster, true).await?;
        let metrics = cluster.control().http_get(port, "/metrics")?;
        let middle = |lags: &[f64]| median(lags).context("no pod");
        let slowest = |lags: &[f64]| lags.iter().copied().fold(0.0, f64::max);
        rows[0].ours.push(middle(&with)?);
        rows[1].ours.push(middle(&with)?);
        rows[1].baseline.push(middle(&without)?);
        rows[2].ours.push(slowest(&with));
        rows[2].baseline.push(slowest(&without));
        rows[3].ours.push(metric(&metrics, "podpath_prompt_readiness_writes_total", &[]) / f64::from(PODS));
    }
    Ok(rows.into())
}

/// For each pod, the seconds from the line that it logs before it listens until a watch shows it Ready. The pods have no
/// siblings to learn from.
async fn lags(cluster: &Cluster, is_on: bool) -> Result<Vec<f64>> {
    let scope = Scope { labels: Some(format!("prompted={is_on}")), ..Scope::default() };
    let mut pods = Mirror::<Pod>::in_namespace(cluster.client(), "default", scope).await?;
    let create = async {
        for number in 0..PODS {
            let metadata = json!({"generateName": "timed-", "labels": {"prompted": is_on.to_string()}});
            let spec = listening_after(1.0 + 7.0 * f64::from(number) / f64::from(PODS - 1));
            cluster
                .create(
                    Kind::POD,
                    "default",
                    &json!({"metadata": merged(metadata, choosing(is_on)), "spec": spec}),
                )
                .await?;
            tokio::time::sleep(STAGGER).await;
        }
        anyhow::Ok(())
    };
    let observe = async {
        let mut ready_at = BTreeMap::new();
        while ready_at.len() < PODS as usize {
            if let Some(pod) = tokio::time::timeout(PATIENCE, pods.changed()).await??.filter(is_ready) {
                ready_at.entry(pod.name_any()).or_insert_with(Timestamp::now);
            }
        }
        anyhow::Ok(ready_at)
    };
    let mut lags = Vec::new();
    for (name, ready) in try_join!(create, observe)?.1 {
        let log = cluster.kubectl_line(&format!("logs {name} --timestamps")).await?;
        let listened: Timestamp =
            log.split_once(" listening").with_context(|| format!("{name} logged {log:?}"))?.0.parse()?;
        lags.push(ready.duration_since(listened).as_secs_f64());
    }
    Ok(lags)
}

/// Replaces one pod at a time, and each only when its successor is ready.
fn surging(name: &str, is_on: bool) -> Value {
    let deployment = deployment(name, listening_after(2.0), json!({"maxSurge": 1, "maxUnavailable": 0}));
    merged(deployment, json!({"spec": {"template": {"metadata": choosing(is_on)}}}))
}

pub(in crate::bench) async fn rollout(runs: usize) -> Result<Vec<Row>> {
    // Another name for the image that the node has.
    const IMAGE: &str = "busybox:latest";
    let work = "Prompt readiness: a rolling update of 4 pods that listen after 2 s";
    let mut row = Row::new(work, "wall, s", Some(0.35)).against(WITHOUT);
    for _ in 0..runs {
        let (cluster, _) = prompting_cluster().await?;
        let [off, on] = [surging("off", false), surging("on", true)];
        try_join!(roll_out(&cluster, &off), roll_out(&cluster, &on))?;
        row.baseline.push(time_update(&cluster, "off", IMAGE).await?);
        row.ours.push(time_update(&cluster, "on", IMAGE).await?);
    }
    Ok(vec![row])
}

pub(in crate::bench) async fn rollout_with_pulls(runs: usize) -> Result<Vec<Row>> {
    let work = "Prompt readiness and pull ahead: that update on 4 nodes, with a slow pull";
    let mut row = Row::new(work, "wall, s", None).against(WITHOUT);
    let prepare = async |is_on: bool| {
        let cluster = Cluster::start(Spec { nodes: 4, ..Spec::default() }).await?;
        if is_on {
            cluster.start_beside_stock(&["pullAhead", "promptReadiness"], &[]).await?;
        }
        let opt_in = json!({"metadata": {"annotations": {"podpath.dev/pull-ahead": "true"}}});
        roll_out(&cluster, &merged(one_on_each_node(listening_after(2.0)), opt_in)).await?;
        anyhow::Ok(cluster)
    };
    for _ in 0..runs {
        // Both mostly wait, so they run side by side.
        let (off, on) = try_join!(prepare(false), prepare(true))?;
        let (without, with) =
            try_join!(time_update(&off, "web", HEAVY_IMAGE), time_update(&on, "web", HEAVY_IMAGE))?;
        row.baseline.push(without);
        row.ours.push(with);
    }
    Ok(vec![row])
}
