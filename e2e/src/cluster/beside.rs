//! Starting the controllers that work beside stock's.

use anyhow::{Context, Result};
use podpath_objects::json::{items_mut, text};
use serde_json::{Value, json};

use super::Cluster;
use super::chart::template;
use super::control_plane::path_flag;
use super::stage::{BESIDE_STOCK, PULL_AHEAD, Stage};
use crate::host;

const ADMIN_PORT: u16 = 9110;

impl Cluster {
    /// Starts the controllers of these sections of the chart in one process, in place of a running one, with the rights
    /// and limits that the chart gives them. The daemon is named as its account. Says its admin port.
    pub async fn start_beside_stock(&self, sections: &[&str], extra: &[&str]) -> Result<u16> {
        let chosen: Vec<_> = BESIDE_STOCK.iter().filter(|(section, _)| sections.contains(section)).collect();
        let (_, account) = chosen.first().context("no such controller")?;
        let enabled: String = sections.iter().map(|section| format!(",{section}.enabled=true")).collect();
        let values = format!(
            "--set=leaseNamespace=kube-system,webhook.enabled=false,scheduler.enabled=false{enabled}"
        );
        let rendered = template(&self.tools, "helm", &[&values, "--no-hooks"])?;
        let mut objects = podpath_manifests::objects(rendered.as_bytes())?;
        let words = ["Role", "AdmissionPolicy", "PriorityClass"];
        objects.retain(|object| words.iter().any(|word| text(&object["kind"]).contains(word)));
        objects.retain(|object| object["metadata"]["name"] == *account);
        objects.iter_mut().for_each(allow_registering_by_hand);
        self.apply(&objects.iter().map(Value::to_string).collect::<String>()).await?;

        let names: Vec<_> =
            chosen.iter().map(|(_, account)| account.trim_start_matches("podpath-")).collect();
        let mut command = vec![
            host::binary(Stage::Controllers.program())?.display().to_string(),
            path_flag("kubeconfig", &self.kubeconfig_for(account)?),
            format!("--admin-address=127.0.0.1:{ADMIN_PORT}"),
            format!("--pull-ahead-priority-class={PULL_AHEAD}"),
            format!("--controllers={}", names.join(",")),
        ];
        command.extend(extra.iter().map(ToString::to_string));
        let spans = self.span_file(Stage::Controllers.program())?;
        command.extend(spans.as_ref().map(|_| "--spans".to_owned()));
        self.sandbox.start_printing_to(spans, self.control(), account, &command)?;
        let is_ready = async || self.control().http_get(ADMIN_PORT, "/readyz").map(drop);
        self.until(&format!("{account} is ready"), is_ready).await?;
        Ok(ADMIN_PORT)
    }

    pub async fn start_pull_ahead(&self, extra: &[&str]) -> Result<u16> {
        self.start_beside_stock(&["pullAhead"], extra).await
    }
}

/// With no Service, the controller that moves pods makes its webhook configuration itself, and gives its own address.
fn allow_registering_by_hand(object: &mut Value) {
    const RESOURCE: &str = "validatingwebhookconfigurations";
    for rule in items_mut(object.get_mut("rules")).filter(|rule| rule["resources"][0] == RESOURCE) {
        rule["verbs"] = json!(["patch", "create", "delete"]);
    }
    if let Some(Value::Array(limits)) = object.pointer_mut("/spec/validations") {
        limits.retain(|limit| !text(&limit["expression"]).contains(RESOURCE));
    }
}
