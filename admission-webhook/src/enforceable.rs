//! Loading a set of policies only if the webhook can enforce it as the apiserver would.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use podpath_client::api::Client;
use podpath_objects::object::Kind;
use serde_json::json;

use crate::cluster::{params, rights};
use crate::policy::load::load;
use crate::policy::{Files, Policies};

/// All that can be told without a cluster. The webhook is never called for `excluded_namespaces`.
pub(crate) fn compile(files: &Files, excluded_namespaces: &[String]) -> Result<Policies> {
    let documents = files.documents()?;
    let mut policies = load(&documents)?;
    const ADVICE: &str = "since that could lock the cluster. Apply this policy with kubectl instead";
    if let Some((policy, resource)) = policies.left_out.first() {
        bail!("the policy {policy:?} matches {resource}, which the webhook is never called for, {ADVICE}");
    }
    for namespace in excluded_namespaces {
        if let Some(binding) = policies.bindings.iter().find(|binding| binding.names_namespace(namespace)) {
            bail!(
                "the binding {:?} selects {namespace}, which the webhook is never called for, {ADVICE}",
                binding.name
            );
        }
    }
    let items: Vec<_> = documents.iter().map(|document| &document.object).collect();
    policies.source = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    Ok(policies)
}

/// Makes sure of the rights that `policies` need, and gives them the cluster's params.
pub(crate) async fn connect(policies: &mut Policies, client: &Client) -> Result<()> {
    if let Some(policy) = policies.authorizer_user() {
        let action = ResourceAttributes {
            verb: Some("create".to_owned()),
            group: Some(Kind::SUBJECT_ACCESS_REVIEW.group().to_owned()),
            resource: Some(Kind::SUBJECT_ACCESS_REVIEW.plural.to_owned()),
            ..ResourceAttributes::default()
        };
        ensure!(
            rights::is_allowed(client, action).await?,
            "the policy {policy:?} uses `authorizer`, and the webhook may not create SubjectAccessReviews: \
             set the chart's webhook.authorizer"
        );
    }
    let mut followed = HashMap::new();
    for binding in &mut policies.bindings {
        let Some(source) = binding.param_source() else { continue };
        let params = match followed.entry(source) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let place = new.key().describe(&binding.name);
                let params = params::follow(client, new.key()).await.context(place)?;
                new.insert(params)
            }
        };
        binding.take_params_from(params.clone());
    }
    Ok(())
}
