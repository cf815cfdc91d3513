//! `kubectl podpath`, run through kubectl.

mod catalogue;
mod collector;
mod conventions;
mod doctor;
mod fit;
mod reach;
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
