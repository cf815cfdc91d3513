//! The cluster's namespaces: their labels opt in, and policies can read them.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use futures::StreamExt;
use podpath_client::api::{Client, Error, Request};
use podpath_client::watch::{Event, watch};
use podpath_daemon::Readiness;
use podpath_objects::object::{Kind, Meta, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Namespace {
    name: Box<str>,
    uid: Uid,
    version: Version,
    object: Arc<Value>,
}

impl TryFrom<Value> for Namespace {
    type Error = serde_json::Error;

    fn try_from(mut object: Value) -> Result<Self, Self::Error> {
        let Meta { name, uid, resource_version: version, .. }: Meta = Meta::deserialize(&object["metadata"])?;
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        Ok(Self { name, uid, version, object: object.into() })
    }
}

impl Watched for Namespace {
    const KIND: Kind = Kind::NAMESPACE;

    fn uid(&self) -> Uid {
        self.uid
    }

    fn version(&self) -> Version {
        self.version
    }
}

type ByName = HashMap<Box<str>, (Uid, Arc<Value>)>;

pub(crate) struct Namespaces {
    client: Client,
    by_name: Arc<RwLock<ByName>>,
}

impl Namespaces {
    pub(crate) fn watch(client: Client, readiness: &Readiness) -> Self {
        let by_name = Arc::<RwLock<ByName>>::default();
        let mut batches = watch::<Namespace>(&client, readiness);
        let index = by_name.clone();
        tokio::spawn(async move {
            while let Some(batch) = batches.next().await {
                let mut index = index.write().unwrap_or_else(PoisonError::into_inner);
                for event in batch {
                    match event {
                        Event::Applied(Namespace { name, uid, object, .. }) => {
                            drop(index.insert(name, (uid, object)))
                        }
                        Event::Deleted(uid) => index.retain(|_, (known, _)| *known != uid),
                        _ => {}
                    }
                }
            }
        });
        Self { client, by_name }
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    /// The apiserver calls only for namespaces that are `selected`. If our copy is not, the copy is behind,
    /// and trusting it would let the namespace's first pods through unchecked.
    pub(crate) async fn get(
        &self,
        name: &str,
        selected: impl Fn(&Value) -> bool,
    ) -> Result<Arc<Value>, Error> {
        let known = self
            .by_name
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(name)
            .map(|(_, object)| object.clone());
        if let Some(object) = known.filter(|object| selected(object)) {
            return Ok(object);
        }
        let namespace: Namespace = self.client.fetch(&Request::get(Kind::NAMESPACE.path("", name))).await?;
        Ok(namespace.object)
    }
}
