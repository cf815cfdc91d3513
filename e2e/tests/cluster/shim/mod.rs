//! The CRI shim in front of real containerd, and behind real kubelet.

mod kubelet;
mod outages;
mod records;
mod rewrite;
mod streamed_images;
mod transparency;

use anyhow::{Context, Result};
use podpath_e2e::cluster::{Cluster, Stage, metric};
use podpath_e2e::cri_lab::AUDIT_LOG;
use podpath_e2e::sandbox::Machine;
use podpath_e2e::wait::eventually;
use podpath_objects::span::{Span, Step};
use serde_json::Value;

const SPANS: &str = "/run/podpath/spans/podpath-cri-shim.jsonl";

fn node(cluster: &Cluster) -> &Machine {
    &cluster.nodes()[0]
}

fn shim_metric(cluster: &Cluster, name: &str, labels: &[&str]) -> Result<f64> {
    Ok(metric(&node(cluster).http_get(Stage::Shim.admin_port(), "/metrics")?, name, labels))
}

fn node_file(cluster: &Cluster, path: &str) -> Result<String> {
    Ok(std::fs::read_to_string(node(cluster).path(path))?)
}

/// The last line of the audit log for `method`, once there is one.
async fn audit_line(cluster: &Cluster, method: &str) -> Result<Value> {
    eventually(&format!("{method} is audited"), async || {
        let lines = node_file(cluster, AUDIT_LOG)?
            .lines()
            .map(serde_json::from_str)
            .collect::<Result<Vec<Value>, _>>()?;
        lines.into_iter().rfind(|line| line["method"] == method).context("it is not")
    })
    .await
}

/// The last span of `step` for `pod`, once there is one.
async fn span(cluster: &Cluster, pod: &str, step: Step) -> Result<Span> {
    eventually(&format!("{pod} has a {step:?} span"), async || {
        let text = node_file(cluster, SPANS)?;
        let mut spans = text.lines().filter_map(|line| Span::from_line(line.as_bytes()));
        spans.rfind(|span| span.step == step && span.subject.name == pod).context("it has none")
    })
    .await
}
