//! `podpath-webhook load`: whether the server could load a folder. The chart asks before it changes a release.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::rbac::v1::PolicyRule;
use podpath_client::api::ClientArgs;
use podpath_daemon::Metrics;
use podpath_objects::text::printable;

use crate::cluster::params;
use crate::enforceable;
use crate::policy::Files;

#[derive(clap::Args)]
pub(crate) struct LoadArgs {
    #[arg(value_name = "DIR")]
    policies: PathBuf,

    /// Namespaces that the server is never called for, beside kube-system
    #[arg(value_name = "NAMESPACE")]
    excluded_namespaces: Vec<String>,

    /// The RBAC rules that the server will have for params, as a list. With this, the cluster is asked for their kinds
    #[arg(long, value_name = "JSON")]
    param_rules: Option<String>,

    #[command(flatten)]
    client: ClientArgs,
}

impl LoadArgs {
    pub(crate) fn run(&self) -> ExitCode {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        match runtime.context("cannot start the runtime").and_then(|runtime| runtime.block_on(self.load())) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("{}", printable(&format!("{error:#}")));
                ExitCode::from(2)
            }
        }
    }

    async fn load(&self) -> Result<()> {
        let excluded = [&self.excluded_namespaces[..], &["kube-system".to_owned()]].concat();
        let policies = enforceable::compile(&Files::read(&self.policies)?, &excluded)?;
        let Some(rules) = &self.param_rules else { return Ok(()) };
        let rules: Vec<PolicyRule> = serde_json::from_str(rules).context("--param-rules")?;
        let client = self.client.connect("podpath-webhook", &Metrics::default()).await?.repeating_reads();
        for binding in &policies.bindings {
            let Some(source) = binding.param_source() else { continue };
            let place = source.describe(&binding.name);
            let (resource, _) = params::discover(&client, &source).await.context(place.clone())?;
            for verb in params::VERBS {
                let action = [verb, &resource.group, &resource.plural];
                let is_granted = rules.iter().any(|rule| grants(rule, action, source.name.as_ref()));
                ensure!(is_granted, "{place}: {}", params::missing_right(verb, &resource));
            }
        }
        Ok(())
    }
}

fn grants(rule: &PolicyRule, [verb, group, resource]: [&str; 3], name: Option<&String>) -> bool {
    let lists = |list: &[String], word: &str| list.iter().any(|entry| entry == "*" || entry == word);
    let names = rule.resource_names.as_deref().unwrap_or_default();
    lists(&rule.verbs, verb)
        && lists(rule.api_groups.as_deref().unwrap_or_default(), group)
        && lists(rule.resources.as_deref().unwrap_or_default(), resource)
        && (names.is_empty() || name.is_some_and(|name| names.contains(name)))
}
