//! `kubectl podpath why` on a large cluster, beside kubectl merely printing what that has to read.

use std::process::Stdio;
use std::time::Instant;

use anyhow::{Result, ensure};
use podpath_kit::object::Kind;
use serde_json::json;
use tokio::process::Command;

use super::Row;
use crate::cluster::Cluster;
use crate::scheduling::{self, create_all, node, pod};

const NODES: usize = 5000;
const PODS: usize = 20_000;

async fn seconds(command: &mut Command, code: i32) -> Result<f64> {
    let start = Instant::now();
    let status = command.stdout(Stdio::null()).stderr(Stdio::inherit()).status().await?;
    ensure!(status.code() == Some(code), "{command:?} ended with {status}");
    Ok(start.elapsed().as_secs_f64())
}

pub(super) async fn run(runs: usize) -> Result<Vec<Row>> {
    let cluster = Cluster::start(scheduling::spec()).await?;
    create_all(&cluster, Kind::NODE, "", (0..NODES).map(|number| node(&format!("node{number}"), json!({}))))
        .await?;
    let placed = |number| {
        pod(&format!("pod{number}"), "900m", json!({"spec": {"nodeName": format!("node{}", number % NODES)}}))
    };
    create_all(&cluster, Kind::POD, "default", (0..PODS).map(placed).chain([pod("pending", "2", json!({}))]))
        .await?;
    let mut row = Row::new("why: 5,000 nodes and 20,000 pods", "wall, s", Some(1.0)).against("kubectl get");
    for _ in 0..runs {
        row.ours.push(seconds(&mut cluster.plugin("why pending")?, 1).await?);
        row.baseline
            .push(seconds(cluster.tool("kubectl").args(["get", "nodes,pods", "-A", "-o", "json"]), 0).await?);
    }
    Ok(vec![row])
}
