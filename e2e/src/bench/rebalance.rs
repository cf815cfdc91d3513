//! How good plans to free nodes are once stock has carried them out, and what the plan for a large cluster costs.

use anyhow::{Context, Result};
use fastrand::Rng;
use podpath_objects::json::items;
use podpath_objects::object::Kind;
use serde_json::json;

use super::commands::cost;
use super::{Row, Usage};
use crate::cluster::Cluster;
use crate::plans::{self, App, NODE_MILLICORES, Outcome};
use crate::scheduling::{self, create_all, merged};

const NODES: usize = 120;
const MANY_NODES: usize = 5000;
const MANY_PODS: usize = 50_000;
const REPLICAS: usize = 20;

/// Each run has a seed of its own.
pub(super) async fn carried_out(runs: usize) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for headroom in [10, 0] {
        let mut outcomes = Vec::new();
        for seed in 0..runs {
            let cluster = Cluster::start(scheduling::spec()).await?;
            plans::start_stock(&cluster)?;
            let apps = plans::spread_and_halve(&cluster, 0..NODES, seed as u64).await?;
            outcomes.push(plans::free_nodes(&cluster, &apps, headroom).await?);
        }
        let work = format!("rebalance --free-nodes --headroom={headroom}: {NODES} nodes");
        let row = |measure, at_most, read: fn(&Outcome) -> f64| {
            Row::new(&work, measure, at_most).reading([&outcomes, &[]], read)
        };
        let needed = outcomes.iter().map(|it| it.needed as f64).collect();
        rows.extend([
            Row { baseline: needed, ..row("nodes left", Some(1.05), |it| it.left as f64).against("needed") },
            row("pods moved", None, |it| it.moves as f64),
            row("pods left Pending", Some(0.0), |it| it.pending as f64),
            row("pods moved twice", Some(0.0), |it| it.moved_twice as f64),
            row("nodes that a second plan frees", Some(0.0), |it| it.found_again as f64),
        ]);
    }
    Ok(rows)
}

pub(super) async fn at_scale(runs: usize) -> Result<Vec<Row>> {
    let cluster = Cluster::start(scheduling::spec()).await?;
    fill(&cluster).await?;
    let (mut plans, mut lists) = (Vec::new(), Vec::new());
    for _ in 0..runs {
        plans.push(cost(&cluster, "rebalance --free-nodes -o json", 0).await?);
        // No node can go, so this only reads.
        lists.push(cost(&cluster, "rebalance --free-nodes --headroom=99 -o json", 0).await?);
    }
    let plan = plans::plan(&cluster, "--free-nodes").await?;
    let size = |list: &str| vec![items(&plan[list]).count() as f64; runs];
    let work = "rebalance --free-nodes: 5,000 nodes, 50,000 pods";
    let seconds = |usage: &Usage| usage.cpu.as_secs_f64();
    let after_lists = plans.iter().zip(&lists).map(|(plan, lists)| seconds(plan) - seconds(lists)).collect();
    Ok(vec![
        Row { ours: size("nodes"), ..Row::new(work, "nodes freed", None) },
        Row { ours: size("moves"), ..Row::new(work, "pods moved", None) },
        Row { ours: after_lists, ..Row::new(work, "CPU after the lists, s", Some(5.0)) },
        Row::new(work, "CPU in all, s", None).reading([&plans, &[]], seconds),
        Row::new(work, "peak memory, MiB", Some(300.0)).reading([&plans, &[]], |it| it.peak_resident_mib),
    ])
}

/// The pods are made already bound, each on the next node that has room, so that zones take turns.
async fn fill(cluster: &Cluster) -> Result<()> {
    create_all(cluster, Kind::NODE, "", (0..MANY_NODES).map(plans::numbered_node)).await?;
    let mut random = Rng::with_seed(0);
    let mut free = vec![NODE_MILLICORES; MANY_NODES];
    let mut turns = (0..MANY_NODES).cycle();
    let mut bound = Vec::new();
    for number in 0..MANY_PODS / REPLICAS {
        let app = App::seeded(number, REPLICAS as u64, &mut random);
        let set = cluster.create(Kind::REPLICA_SET, "default", &app.manifest()).await?;
        let mut nodes = Vec::new();
        for _ in 0..REPLICAS {
            let node = turns
                .by_ref()
                .take(MANY_NODES)
                .find(|node| free[*node] >= app.millicores)
                .context("no room")?;
            free[node] -= app.millicores;
            nodes.push(node);
        }
        bound.push((app, set["metadata"]["uid"].clone(), nodes));
    }
    let pods = bound.iter().flat_map(|(app, uid, nodes)| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app.name, "uid": uid, "controller": true});
        nodes.iter().map(move |node| {
            let metadata = json!({"name": format!("{}-{node}", app.name), "ownerReferences": [owner]});
            merged(app.template.clone(), json!({"metadata": metadata, "spec": {"nodeName": format!("node{node}")}}))
        })
    });
    create_all(cluster, Kind::POD, "default", pods).await
}
