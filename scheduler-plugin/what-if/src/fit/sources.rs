//! Where the objects that bear on a count come from: the cluster, and then the files.

use anyhow::{Context, Result};
use podpath_client::api::{Client, Error};
use podpath_objects::object::Kind;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::manifests::title;

/// An object in the files stands in for its namesake in the cluster.
pub(super) struct Sources<'a> {
    pub client: &'a Client,
    pub files: &'a [Value],
}

impl Sources<'_> {
    /// Those in `namespace`, or in all if that is empty.
    pub(super) fn in_files(&self, kind: Kind, namespace: &str) -> impl Iterator<Item = &Value> {
        let is_within =
            move |object: &Value| namespace.is_empty() || object["metadata"]["namespace"] == namespace;
        let is_of_kind =
            move |object: &Value| object["kind"] == kind.name && object["apiVersion"] == kind.api_version;
        self.files.iter().filter(move |object| is_of_kind(object) && is_within(object))
    }

    /// The cluster's and then the files', and why the cluster's are left out if they are.
    pub(super) async fn all(&self, kind: Kind, namespace: &str) -> (Vec<Value>, Option<Error>) {
        let (mut objects, error) = match self.client.list::<Value>(kind, namespace, &[]).await {
            Ok(objects) => (objects, None),
            Err(error) if error.is_forbidden() && matches!(self.client.serves(kind).await, Ok(false)) => {
                (Vec::new(), None)
            }
            Err(error) => (Vec::new(), Some(error).filter(|error| !error.is_not_found())),
        };
        let given: Vec<_> = self.in_files(kind, namespace).collect();
        objects.retain(|object| {
            given.iter().all(|other| other["metadata"]["name"] != object["metadata"]["name"])
        });
        objects.extend(given.into_iter().cloned());
        (objects, error)
    }
}

pub(super) fn typed<T: DeserializeOwned>(objects: &[Value]) -> Result<Vec<T>> {
    objects.iter().map(|object| T::deserialize(object).with_context(|| title(object))).collect()
}
