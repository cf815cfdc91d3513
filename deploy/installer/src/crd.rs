//! A CRD that others ship too. As an object of the chart it would overwrite theirs wherever Helm only renders.

use anyhow::{Context, Result};
use podpath_client::api::{Client, Request};
use podpath_objects::object::Kind;
use serde_json::Value;

pub(crate) async fn create_unless_present(definition: &str, client: &Client) -> Result<()> {
    let definition: Value = serde_json::from_str(definition).context("the definition is not JSON")?;
    let request = Request::create(Kind::CUSTOM_RESOURCE_DEFINITION.collection(""), &definition);
    match client.send(&request).await {
        Ok(_) => tracing::info!("the CRD is created"),
        Err(error) if error.is_already_exists() => tracing::info!("the CRD is there, and is left as it is"),
        // The scheduler works without it, for all but gangs.
        Err(error) if !error.is_ambiguous() => tracing::warn!(%error, "going on without the CRD"),
        Err(error) => return Err(error).context("cannot create the CRD"),
    }
    Ok(())
}
