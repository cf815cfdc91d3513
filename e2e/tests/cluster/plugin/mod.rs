//! `kubectl podpath`, run through kubectl.

mod case;
mod catalogue;
mod collector;
mod conventions;
mod doctor;
mod fit;
mod in_service;
mod reach;
mod rebalance;
mod remedies;
mod resource_claims;
mod trace;
mod why;

use anyhow::{Context, Result};
use podpath_e2e::cluster::Cluster;
use serde_json::Value;

/// The exit code, and standard output followed by standard error.
async fn run(cluster: &Cluster, words: &str) -> Result<(i32, String)> {
    let output = cluster.plugin(words)?.output().await?;
    Ok((output.status.code().context("killed")?, String::from_utf8([output.stdout, output.stderr].concat())?))
}

async fn json(cluster: &Cluster, words: &str) -> Result<Value> {
    let output = cluster.plugin(&format!("{words} -o json"))?.output().await?;
    serde_json::from_slice(&output.stdout)
        .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

/// The seeds of a test's cases: `usual` of them, unless `PODPATH_SEEDS` gives a range such as `30..530`.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("PODPATH_SEEDS") else { return 0..usual };
    let (first, end) = range.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

/// Stock's controllers and scheduler, for nodes that have no kubelet.
fn start_stock(cluster: &Cluster) -> Result<()> {
    let controllers = "--controllers=deployment,replicaset,replicationcontroller,statefulset,daemonset,job,cronjob,\
        resourcequota,disruption";
    let flags = ["--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=1000"];
    cluster.start_controller_manager(&[&flags[..], &[controllers]].concat())?;
    cluster.start_stock_scheduler(&flags)
}
