//! Spans on the local cluster, and the kubectl plugin that reads them.
//!
//! The control plane's stages are no pods here, so their spans go into the first node's folder, beside the shim's.

use std::fs::File;

use anyhow::{Context, Result};
use podpath_objects::span::DIRECTORY;
use tokio::process::Command;

use super::Cluster;
use super::chart::NAMESPACE;
use crate::host;

impl Cluster {
    pub(super) fn make_span_folders(&self) -> Result<()> {
        let mut nodes = self.nodes().iter().filter(|_| self.spec.spans);
        Ok(nodes.try_for_each(|node| std::fs::create_dir_all(node.path(DIRECTORY)))?)
    }

    /// Where a stage on the control plane prints its spans, if the cluster serves them.
    pub(super) fn span_file(&self, program: &str) -> Result<Option<File>> {
        let Some(node) = self.nodes().first().filter(|_| self.spec.spans) else { return Ok(None) };
        Ok(Some(
            File::options()
                .create(true)
                .append(true)
                .open(node.path(&format!("{DIRECTORY}/{program}.jsonl")))?,
        ))
    }

    /// Runs the relay as a pod on each node. It starts with the spans that are there already.
    pub async fn serve_spans(&self) -> Result<()> {
        self.apply(include_str!("../../manifests/span-relay.yaml")).await?;
        let status = ["rollout", "status", "-n", NAMESPACE, "daemonset/podpath-spans", "--timeout=120s"];
        self.kubectl(&status).await.map(drop)
    }

    /// `kubectl podpath`, which kubectl finds on its path, with these words.
    pub fn plugin(&self, words: &str) -> Result<Command> {
        let mut kubectl = self.tool("kubectl");
        kubectl.env("PATH", host::binary("kubectl-podpath")?.parent().context("no folder")?);
        kubectl.arg("podpath").args(words.split(' '));
        Ok(kubectl)
    }
}
