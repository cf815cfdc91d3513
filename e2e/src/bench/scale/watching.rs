//! A daemon's usual life on a cluster of running pods: it starts, and then watches their statuses change.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use podpath_client::api::Request;
use podpath_objects::json::text;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::{fill, set_to_work, take_turns};
use crate::bench::{Bill, Meter, Row, Side, bill};
use crate::cluster::{Cluster, Stage};
use crate::wait::eventually;

const NODES: usize = 1000;
const DEPLOYMENTS: usize = 150;
const CHANGING: usize = 5000;
/// As many kubelets write at once.
const WRITERS: usize = 8;

struct Sample {
    wall: f64,
    start: Bill,
    changes: Bill,
}

/// What kubelet says of a pod whose container runs and is not ready. No controller has anything to do about it.
fn status(restarts: usize) -> Value {
    let time = "2026-01-01T00:00:00Z";
    let condition = |kind: &str| {
        let holds = if ["Ready", "ContainersReady"].contains(&kind) { "False" } else { "True" };
        json!({"type": kind, "status": holds, "lastTransitionTime": time})
    };
    let kinds = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    let container = json!({
        "name": "main", "image": "pause", "imageID": format!("sha256:{:064}", 0), "ready": false, "started": true,
        "containerID": format!("containerd://{restarts:064}"), "restartCount": restarts,
        "state": {"running": {"startedAt": time}},
    });
    json!({"status": {
        "phase": "Running", "hostIP": "10.0.0.1", "podIP": "10.1.0.1", "startTime": time,
        "conditions": kinds.map(condition), "containerStatuses": [container],
    }})
}

async fn set_statuses(cluster: &Cluster, pods: &[String], restarts: usize) -> Result<()> {
    let status = status(restarts);
    let write = async |pod: &String| {
        let request = Request::merge_patch(format!("{pod}/status"), &status).metadata_only();
        cluster.client().send(&request).await.map(drop)
    };
    Ok(stream::iter(pods).map(write).buffer_unordered(WRITERS).try_collect().await?)
}

/// The bill, once the daemon has used next to no CPU for a moment.
async fn at_rest(meter: &Meter<'_>, daemon: &str) -> Result<Bill> {
    eventually(&format!("{daemon} is at rest"), async || {
        let before = meter.read(daemon)?;
        tokio::time::sleep(Duration::from_millis(500)).await;
        ensure!(meter.read(daemon)?.cpu - before.cpu < 0.005);
        Ok(before)
    })
    .await
}

pub(crate) async fn run(runs: usize) -> Result<Vec<Row>> {
    let cluster = fill(NODES, DEPLOYMENTS).await?;
    let path =
        |pod: &Value| Kind::POD.path(text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]));
    let pods = Vec::from_iter(cluster.list(Kind::POD, "").await?.iter().map(path));
    set_statuses(&cluster, &pods, 0).await?;
    let changing = Vec::from_iter(pods.iter().step_by(pods.len() / CHANGING).cloned());
    let restarts = Cell::new(0);

    let mut rows = Vec::new();
    for stage in [Stage::Scheduler, Stage::Controllers] {
        let measure = async |side: Side, name: &str| {
            let meter = Meter::new(&cluster)?;
            let (daemon, wall) = set_to_work(&cluster, stage, side, name).await?;
            let start = at_rest(&meter, daemon).await?;
            let meter = Meter::of_running(&cluster, daemon)?;
            restarts.update(|count| count + 1);
            set_statuses(&cluster, &changing, restarts.get()).await?;
            let changes = at_rest(&meter, daemon).await?;
            cluster.sandbox().kill(daemon)?;
            Ok(Sample { wall: wall.as_secs_f64(), start, changes })
        };
        let [ours, stock] = take_turns(stage, runs, measure).await?;
        let sides = [&ours[..], &stock[..]];
        let work = format!("{stage:?}: a start on 1,000 nodes and 15,000 running pods");
        let row = |measure, read| Row::new(&work, measure, Some(0.5)).reading(sides, read);
        rows.push(row("at work after, s", |it: &Sample| it.wall));
        rows.extend(bill::rows(&work, sides, |it| it.start, [None; 2]));
        rows.push(row("both CPUs together, s", |it| it.start.cpu + it.start.apiserver_cpu));
        let work = format!("{stage:?}: 5,000 of those pods change their status");
        rows.extend(bill::rows(&work, sides, |it| it.changes, [Some(0.2), None]).into_iter().take(2));
    }
    Ok(rows)
}
