//! The cluster's own schemas, which any user may read. They have its custom kinds, and its version's fields.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use podpath_client::api::{Client, Error, Request};
use podpath_objects::object::is_name;

use super::lock;
use crate::schema::Schemas;

/// A built-in group's document has megabytes, and changes only with an upgrade.
const BUILT_IN_LIFETIME: Duration = Duration::from_secs(600);
const CUSTOM_LIFETIME: Duration = Duration::from_secs(10);
/// For one that could not be read, or lacks the kind: a CRD is published a moment after it is served.
const RETRY: Duration = Duration::from_secs(1);
/// Shorter than the deadline of any webhook that we register.
const MAX_WAIT: Duration = Duration::from_secs(2);
const MAX_DOCUMENTS: usize = 256;

pub(crate) async fn read(client: &Client, group: &str, version: &str) -> Result<Schemas, Error> {
    let path = if group.is_empty() { format!("api/{version}") } else { format!("apis/{group}/{version}") };
    client.fetch(&Request::get(format!("/openapi/v3/{path}"))).await
}

#[derive(Clone, Default)]
struct Entry {
    schemas: Option<Arc<Schemas>>,
    tried: Option<Instant>,
}

#[derive(Default)]
struct Slot {
    entry: Mutex<Entry>,
    /// Held while the document is read, so that those who ask at once share one request.
    reading: Arc<tokio::sync::Mutex<()>>,
}

pub(crate) struct SchemaCache {
    client: Client,
    by_group_and_version: Mutex<HashMap<[String; 2], Arc<Slot>>>,
}

impl SchemaCache {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, by_group_and_version: Mutex::default() }
    }

    /// The document of a resource's group and version, in which `kind` should be. The last one read outlasts errors.
    pub(crate) async fn get(&self, group: &str, version: &str, kind: [&str; 3]) -> Option<Arc<Schemas>> {
        // They go into a path of the apiserver's.
        if !is_name(version) || !(group.is_empty() || is_name(group)) {
            return None;
        }
        let slot = self.slot(group, version);
        let Entry { schemas, tried } = lock(&slot.entry).clone();
        let is_settled = schemas.is_some() && Schemas::is_built_in_group(group);
        let lifetime = match &schemas {
            _ if is_settled => BUILT_IN_LIFETIME,
            Some(schemas) if schemas.of_kind(kind).is_some() => CUSTOM_LIFETIME,
            _ => RETRY,
        };
        if tried.is_some_and(|tried| tried.elapsed() < lifetime) {
            return schemas;
        }
        self.refresh(&slot, group, version);
        if !is_settled {
            _ = tokio::time::timeout(MAX_WAIT, slot.reading.lock()).await;
        }
        lock(&slot.entry).schemas.clone()
    }

    fn slot(&self, group: &str, version: &str) -> Arc<Slot> {
        let mut slots = lock(&self.by_group_and_version);
        if slots.len() > MAX_DOCUMENTS {
            slots.clear();
        }
        slots.entry([group.to_owned(), version.to_owned()]).or_default().clone()
    }

    /// In a task of its own, so that a review which gives up does not waste the request.
    fn refresh(&self, slot: &Arc<Slot>, group: &str, version: &str) {
        let Ok(turn) = slot.reading.clone().try_lock_owned() else { return };
        let slot = slot.clone();
        let client = self.client.clone();
        let [group, version] = [group, version].map(str::to_owned);
        tokio::spawn(async move {
            let _turn = turn;
            let outcome = read(&client, &group, &version).await;
            let mut entry = lock(&slot.entry);
            let is_first = entry.tried.replace(Instant::now()).is_none();
            match outcome {
                Ok(schemas) => entry.schemas = Some(schemas.into()),
                Err(error) if is_first => {
                    tracing::warn!(group, version, %error, "cannot read the cluster's schemas")
                }
                Err(_) => {}
            }
        });
    }
}
