//! A CRD that others ship too. As an object of the chart it would overwrite theirs wherever Helm only renders.

use anyhow::{Context, Result};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use kube::api::{Patch, PatchParams};
use podpath_client::api::Client;
use serde_json::Value;

use crate::PROGRAM;
use crate::release::insist;

pub(crate) async fn create_unless_present(definition: &str, client: &Client) -> Result<()> {
    let definition: Value = serde_json::from_str(definition).context("the definition is not JSON")?;
    let name = definition["metadata"]["name"].as_str().context("the definition has no name")?;
    let definitions = Api::<CustomResourceDefinition>::all(client.kube());
    let found = insist(async || definitions.get_metadata_opt(name).await).await;
    if found.context("cannot look for the CRD")?.is_some() {
        tracing::info!("the CRD is there, and is left as it is");
        return Ok(());
    }
    // Unlike a POST, an apply has the name in its path, so RBAC can limit it to that name.
    let (params, patch) = (PatchParams::apply(PROGRAM), Patch::Apply(&definition));
    match insist(async || definitions.patch_metadata(name, &params, &patch).await).await {
        Ok(_) => tracing::info!("the CRD is created"),
        Err(error) if error.is_conflict() => tracing::info!("someone else has just created the CRD"),
        Err(error) => {
            return Err(error).context("cannot create the CRD; scheduler.installCRD=false skips it");
        }
    }
    Ok(())
}
