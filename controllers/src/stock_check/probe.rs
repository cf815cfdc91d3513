//! The objects that only a stock controller answers.

use podpath_client::api::{Client, Error, Request};
use podpath_client::stock_probe;
use podpath_client::stock_probe::NAME;
use podpath_objects::names::IGNORED_BY_ANNOTATION;
use podpath_objects::object::Kind;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::WorkloadMeta;
use crate::options::Controller;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Probe {
    pub metadata: WorkloadMeta,
    spec: Fields,
    status: Fields,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    min_ready_seconds: i32,
    observed_generation: i64,
}

impl Probe {
    /// Sees to it that the probe exists, and has a generation that nobody has observed.
    pub(super) async fn pose(
        client: &Client,
        controller: Controller,
        namespace: &str,
    ) -> Result<Self, Error> {
        let kind = controller.kind();
        match client.fetch::<Self>(&Request::get(kind.path(namespace, NAME))).await {
            Err(error) if error.is_not_found() => client.fetch(&creation(controller, namespace)).await,
            Ok(probe) if probe.status.observed_generation >= probe.metadata.generation => {
                let spec = json!({"minReadySeconds": i32::from(probe.spec.min_ready_seconds == 0)});
                probe.patch(client, kind, Value::Null, spec).await
            }
            other => other,
        }
    }

    pub(super) fn was_ignored_by(&self, holder: &str) -> bool {
        self.metadata.annotations.get(IGNORED_BY_ANNOTATION) == Some(holder)
    }

    /// Fails if the probe has changed, so an answer that the watch has yet to show is not missed.
    pub(super) async fn note_ignored_by(
        &self,
        client: &Client,
        kind: Kind,
        holder: &str,
    ) -> Result<(), Error> {
        self.patch(client, kind, holder.into(), json!({})).await.map(drop)
    }

    async fn patch(&self, client: &Client, kind: Kind, holder: Value, spec: Value) -> Result<Self, Error> {
        let metadata = json!({"resourceVersion": self.metadata.resource_version, "annotations": {IGNORED_BY_ANNOTATION: holder}});
        let patch = json!({"metadata": metadata, "spec": spec});
        client.fetch(&Request::merge_patch(self.metadata.reference(kind).path(), &patch)).await
    }
}

fn creation(controller: Controller, namespace: &str) -> Request {
    let path = controller.kind().collection(namespace);
    match controller {
        Controller::Deployment => Request::create(path, &stock_probe::deployment()),
        Controller::ReplicaSet => Request::create(path, &stock_probe::replica_set()),
    }
}
