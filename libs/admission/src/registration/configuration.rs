//! One webhook configuration. It is never created here, so deleting it is final.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use base64::prelude::*;
use podpath_client::api;
use podpath_client::api::{Client, Request};
use podpath_objects::digest::short_digest;
use podpath_objects::json::{items, items_mut, text};
use podpath_objects::names::WEBHOOKS_DIGEST_ANNOTATION;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::aks;
use crate::certificates::Authority;

/// Replicas get a changed ConfigMap up to a minute or so apart. One that is behind waits this long before it
/// undoes what another wrote.
const DEFERENCE: Duration = Duration::from_secs(150);

pub(crate) struct Configuration {
    pub kind: Kind,
    name: String,
    /// As last read; none if it does not exist.
    stored: Option<Value>,
    /// The webhooks that we last found or made stored, and when.
    agreed: Option<(Vec<Value>, Instant)>,
}

impl Configuration {
    pub(super) fn new(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.to_owned(), stored: None, agreed: None }
    }

    pub(crate) fn exists(&self) -> bool {
        self.stored.is_some()
    }

    pub(super) async fn read(&mut self, client: &Client) -> Result<()> {
        self.stored = match client.fetch(&Request::get(self.kind.path("", &self.name))).await {
            Err(error) if error.is_not_found() => None,
            found => Some(found.context(self.kind.name)?),
        };
        Ok(())
    }

    pub(crate) fn bundle(&self) -> Vec<Authority> {
        let first = self
            .stored
            .as_ref()
            .map_or("", |stored| text(&stored["webhooks"][0]["clientConfig"]["caBundle"]));
        Authority::all_in(&BASE64_STANDARD.decode(first).unwrap_or_default()).unwrap_or_default()
    }

    /// Writes what differs from the last read, unless the configuration has changed since.
    pub(crate) async fn update(
        &mut self,
        client: &Client,
        wanted: Vec<Value>,
        bundle: &[Authority],
    ) -> Result<()> {
        let Some(stored) = &self.stored else { return Ok(()) };
        let now = Instant::now();
        let defer =
            self.agreed.as_ref().is_some_and(|(agreed, when)| *agreed == wanted && now - *when < DEFERENCE);
        let webhooks = written_by_a_replica(stored).filter(|_| defer).unwrap_or_else(|| wanted.clone());
        let is_ours = digest_of(&webhooks) == digest_of(&wanted);
        self.write(client, webhooks, bundle).await?;
        if is_ours {
            self.agreed = Some((wanted, now));
        }
        Ok(())
    }

    /// The stored webhooks, unless someone has edited them.
    pub(crate) fn unedited_webhooks(&self) -> Vec<Value> {
        self.stored.as_ref().and_then(written_by_a_replica).unwrap_or_default()
    }

    pub(super) async fn write(
        &mut self,
        client: &Client,
        webhooks: Vec<Value>,
        bundle: &[Authority],
    ) -> Result<()> {
        let Some(stored) = &self.stored else { return Ok(()) };
        let updated = with_webhooks(stored.clone(), webhooks, bundle);
        if updated != *stored {
            let write = Request::put(self.kind.path("", &self.name), &updated);
            self.stored = Some(client.fetch(&write).await.context(self.kind.name)?);
            tracing::info!(kind = self.kind.name, name = self.name, "updated the registration");
        }
        Ok(())
    }
}

/// Whether the apiserver will never store what an update asked for.
pub(crate) fn is_refusal(error: &anyhow::Error) -> bool {
    let Some(error) = error.downcast_ref::<api::Error>() else { return false };
    match error.code() {
        Some(413 | 422) => true,
        // etcd's limit on an object, and that of the apiserver's connection to it.
        Some(500) => ["too large", "larger than max"].iter().any(|words| error.to_string().contains(words)),
        _ => false,
    }
}

/// The stored webhooks without their bundles, if nobody has edited them.
fn written_by_a_replica(stored: &Value) -> Option<Vec<Value>> {
    let mut webhooks: Vec<_> = items(&stored["webhooks"]).cloned().collect();
    for config in webhooks.iter_mut().filter_map(|webhook| webhook.get_mut("clientConfig")?.as_object_mut()) {
        config.remove("caBundle");
    }
    (stored["metadata"]["annotations"][WEBHOOKS_DIGEST_ANNOTATION] == digest_of(&webhooks))
        .then_some(webhooks)
}

fn digest_of(webhooks: &[Value]) -> String {
    short_digest(json!(aks::without_additions(webhooks)).to_string())
}

fn with_webhooks(mut configuration: Value, mut webhooks: Vec<Value>, bundle: &[Authority]) -> Value {
    configuration["metadata"]["annotations"][WEBHOOKS_DIGEST_ANNOTATION] = digest_of(&webhooks).into();
    aks::keep_additions(&mut webhooks, &configuration["webhooks"]);
    configuration["webhooks"] = webhooks.into();
    let bundle = BASE64_STANDARD.encode(bundle.iter().map(Authority::pem).collect::<String>());
    for webhook in items_mut(configuration.get_mut("webhooks")) {
        webhook["clientConfig"]["caBundle"] = bundle.as_str().into();
    }
    configuration
}
