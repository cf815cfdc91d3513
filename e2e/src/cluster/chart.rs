//! The Helm chart's objects, so that the stages have here just the rights that they have once installed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use podpath_client::api::Request;
use podpath_objects::json::{items_mut, text};
use podpath_objects::names::SCHEDULER;
use podpath_objects::object::collection_path;
use serde_json::{Value, json};

use super::Cluster;
use crate::host::stdout_of;
use crate::tools::Tools;

pub const NAMESPACE: &str = "podpath-system";

pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// What `helm template` prints. `helm` is `helm` or `helm3`.
pub fn template(tools: &Tools, helm: &str, flags: &[&str]) -> Result<String> {
    let mut command = std::process::Command::new(tools.program(helm));
    command.env_clear().current_dir(checkout().join("charts/podpath"));
    command.args(["template", "podpath", ".", "--kube-version=1.34.3", "--namespace", NAMESPACE]).args(flags);
    stdout_of("helm template", command.output()?)
}

impl Cluster {
    fn chart_objects(&self) -> Result<&[Value]> {
        if let Some(objects) = self.chart_objects.get() {
            return Ok(objects);
        }
        // Run by hand, the stages keep their Leases in kube-system.
        let flags = ["--values=values-kind.yaml", "--set=leaseNamespace=kube-system", "--no-hooks"];
        let mut objects = podpath_manifests::objects(template(&self.tools, "helm", &flags)?.as_bytes())?;
        // Run by hand, the scheduler also makes and deletes its webhook configuration.
        for role in objects.iter_mut().filter(|object| object["metadata"]["name"] == SCHEDULER) {
            for rule in items_mut(role.get_mut("rules")) {
                if rule["resources"][0] == "validatingwebhookconfigurations" {
                    rule["verbs"] = json!(["patch", "create", "delete"]);
                }
            }
        }
        Ok(self.chart_objects.get_or_init(|| objects))
    }

    /// Makes those of the chart's objects whose kind has `word` in it, unless they exist.
    pub async fn add_from_chart(&self, word: &str) -> Result<()> {
        let create = async |object: &Value| {
            let kind = text(&object["kind"]);
            let plural = format!("{}{}", kind.to_lowercase(), if kind.ends_with('s') { "es" } else { "s" });
            let path =
                collection_path(text(&object["apiVersion"]), &plural, text(&object["metadata"]["namespace"]));
            let request = Request::post(path, object);
            match self.client.send(&request).await {
                Err(error) if !error.is_already_exists() => {
                    Err(error).with_context(|| format!("the chart's {kind}"))
                }
                _ => Ok(()),
            }
        };
        let chosen = self.chart_objects()?.iter().filter(|object| text(&object["kind"]).contains(word));
        try_join_all(chosen.map(create)).await.map(drop)
    }
}
