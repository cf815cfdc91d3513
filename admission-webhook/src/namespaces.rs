//! The labels by which namespaces opt in.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use futures::StreamExt;
use podpath_kit::api::{Client, Error, Request};
use podpath_kit::daemon::Readiness;
use podpath_kit::labels::Labels;
use podpath_kit::object::{Kind, Meta, Version};
use podpath_kit::uid::Uid;
use podpath_kit::watch::{Event, Watched, watch};
use serde::Deserialize;

#[derive(Deserialize)]
struct Namespace {
    metadata: Meta,
}

impl Watched for Namespace {
    const KIND: Kind = Kind::NAMESPACE;

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

type ByName = HashMap<Box<str>, (Uid, Arc<Labels>)>;

pub struct Namespaces {
    client: Client,
    by_name: Arc<RwLock<ByName>>,
}

impl Namespaces {
    pub fn watch(client: Client, readiness: &Readiness) -> Self {
        let (by_name, mut batches) =
            (Arc::<RwLock<ByName>>::default(), watch::<Namespace>(&client, readiness));
        let index = by_name.clone();
        tokio::spawn(async move {
            while let Some(batch) = batches.next().await {
                let mut index = index.write().unwrap_or_else(PoisonError::into_inner);
                for event in batch {
                    match event {
                        Event::Applied(Namespace { metadata }) => {
                            index.insert(metadata.name, (metadata.uid, Arc::new(metadata.labels)));
                        }
                        Event::Deleted(uid) => index.retain(|_, (known, _)| *known != uid),
                        _ => {}
                    }
                }
            }
        });
        Self { client, by_name }
    }

    /// The apiserver calls only for namespaces with the label `expected`. If our copy lacks it, the copy is
    /// behind, and trusting it would let the namespace's first pods through unchecked.
    pub async fn labels(&self, name: &str, expected: &str) -> Result<Arc<Labels>, Error> {
        let known = self
            .by_name
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(name)
            .map(|(_, labels)| labels.clone());
        if let Some(labels) = known.filter(|labels| labels.get(expected).is_some()) {
            return Ok(labels);
        }
        let namespace: Namespace = self.client.fetch(&Request::get(Kind::NAMESPACE.path("", name))).await?;
        Ok(Arc::new(namespace.metadata.labels))
    }
}
