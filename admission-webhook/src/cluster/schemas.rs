//! The cluster's own schemas, which any user may read. They have its custom kinds, and its version's fields.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use podpath_kit::api::{Client, Error, Request};

use crate::schema::Schemas;

/// A built-in group's document has megabytes, and changes only with an upgrade.
const BUILT_IN_LIFETIME: Duration = Duration::from_secs(600);
const CUSTOM_LIFETIME: Duration = Duration::from_secs(10);
/// For one that could not be read, or lacks the kind: a CRD is published a moment after it is served.
const RETRY: Duration = Duration::from_secs(1);
const MAX_DOCUMENTS: usize = 256;

pub(crate) async fn read(client: &Client, group: &str, version: &str) -> Result<Schemas, Error> {
    let path = if group.is_empty() { format!("api/{version}") } else { format!("apis/{group}/{version}") };
    client.fetch(&Request::get(format!("/openapi/v3/{path}"))).await
}

#[derive(Default)]
struct Entry {
    schemas: Option<Arc<Schemas>>,
    tried: Option<Instant>,
}

/// Those that ask at once share one request.
type Slot = Arc<tokio::sync::Mutex<Entry>>;

pub(crate) struct SchemaCache {
    client: Client,
    by_group_and_version: Mutex<HashMap<[String; 2], Slot>>,
}

impl SchemaCache {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, by_group_and_version: Mutex::default() }
    }

    /// The document of a resource's group and version, in which `kind` should be. The last one read outlasts errors.
    pub(crate) async fn get(&self, group: &str, version: &str, kind: [&str; 3]) -> Option<Arc<Schemas>> {
        // They go into a path of the apiserver's.
        if !podpath_kit::object::is_name(version)
            || !(group.is_empty() || podpath_kit::object::is_name(group))
        {
            return None;
        }
        let slot = self.slot(group, version);
        let mut entry = slot.lock().await;
        let lifetime = match &entry.schemas {
            Some(schemas) if schemas.of_kind(kind).is_none() => RETRY,
            Some(_) if Schemas::is_built_in_group(group) => BUILT_IN_LIFETIME,
            Some(_) => CUSTOM_LIFETIME,
            None => RETRY,
        };
        if entry.tried.is_none_or(|tried| tried.elapsed() > lifetime) {
            let is_first = entry.tried.replace(Instant::now()).is_none();
            match read(&self.client, group, version).await {
                Ok(schemas) => entry.schemas = Some(schemas.into()),
                Err(error) if is_first => {
                    tracing::warn!(group, version, %error, "cannot read the cluster's schemas")
                }
                Err(_) => {}
            }
        }
        entry.schemas.clone()
    }

    fn slot(&self, group: &str, version: &str) -> Slot {
        let mut slots = self.by_group_and_version.lock().unwrap_or_else(PoisonError::into_inner);
        if slots.len() > MAX_DOCUMENTS {
            slots.clear();
        }
        slots.entry([group.to_owned(), version.to_owned()]).or_default().clone()
    }
}
