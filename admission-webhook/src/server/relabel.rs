//! Reads a namespace's pods when its `enforce` label changes, and warns of those that would be refused.

use std::time::Duration;

use podpath_client::api::{Client, Request};
use podpath_objects::names::ENFORCE_LABEL;
use podpath_objects::object::{Kind, is_name};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use super::job::Call;
use crate::decide::{Part, existing_pods};
use crate::json::text;

/// The apiserver waits 3 s for this webhook.
const PATIENCE: Duration = Duration::from_secs(2);
/// A page of pods is parsed at once, so this bounds the memory.
const MAX_PODS: usize = 1000;

#[derive(Deserialize)]
struct Page {
    metadata: Value,
    items: Option<Vec<Value>>,
}

pub(super) async fn warnings(call: &Call, minor: u32, client: &Client) -> Vec<String> {
    let is_asked = call.route == "validate" && [Part::All, Part::Label(ENFORCE_LABEL)].contains(&call.part);
    let namespace = call.request.attribute("name");
    let standard = match existing_pods::new_standard(&call.request).filter(|_| is_asked && is_name(namespace))
    {
        None => return Vec::new(),
        Some(Err(cause)) => {
            return vec![format!("every new pod will be refused, since {ENFORCE_LABEL} is invalid: {cause}")];
        }
        Some(Ok(standard)) => standard.in_cluster(minor),
    };
    let list = Request::get(Kind::POD.collection(namespace)).query("limit", &MAX_PODS.to_string());
    let Ok(Ok(page)) = timeout(PATIENCE, client.fetch::<Page>(&list)).await else {
        return vec!["failed to list pods while checking new PodSecurity enforce level".to_owned()];
    };
    let pods = page.items.unwrap_or_default();
    let mut warnings = existing_pods::warnings(namespace, &pods, standard, &call.policies.exemptions);
    if !text(&page.metadata["continue"]).is_empty() {
        warnings.insert(
            0,
            format!("new PodSecurity enforce level only checked against the first {MAX_PODS} existing pods"),
        );
    }
    warnings
}
