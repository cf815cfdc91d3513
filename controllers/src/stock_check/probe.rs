//! The objects that only a stock controller answers.

use podpath_kit::api::{Client, Error, Request};
use podpath_kit::object::Kind;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::WorkloadMeta;
use crate::options::Controller;

const NAME: &str = "podpath-stock-probe";
const LABEL: &str = "podpath.dev/stock-probe";
/// The holder of stock's Lease that ignored this probe. A process cannot change its flags, so our next
/// leader need not wait for the same silence.
const IGNORED_BY: &str = "podpath.dev/ignored-by";

pub fn is_probe(metadata: &WorkloadMeta, namespace: &str) -> bool {
    *metadata.name == *NAME && *metadata.namespace == *namespace
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Probe {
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
    pub async fn pose(client: &Client, controller: Controller, namespace: &str) -> Result<Self, Error> {
        let kind = controller.kind();
        match client.fetch::<Self>(&Request::get(kind.path(namespace, NAME))).await {
            Err(error) if error.is_not_found() => {
                client.fetch(&Request::post(kind.collection(namespace), &manifest(controller))).await
            }
            Ok(probe) if probe.status.observed_generation >= probe.metadata.generation => {
                let spec = json!({"minReadySeconds": i32::from(probe.spec.min_ready_seconds == 0)});
                probe.patch(client, kind, Value::Null, spec).await
            }
            other => other,
        }
    }

    pub fn was_ignored_by(&self, holder: &str) -> bool {
        self.metadata.annotations.get(IGNORED_BY) == Some(holder)
    }

    /// Fails if the probe has changed, so an answer that the watch has yet to show is not missed.
    pub async fn note_ignored_by(&self, client: &Client, kind: Kind, holder: &str) -> Result<(), Error> {
        self.patch(client, kind, holder.into(), json!({})).await.map(drop)
    }

    async fn patch(&self, client: &Client, kind: Kind, holder: Value, spec: Value) -> Result<Self, Error> {
        let metadata =
            json!({"resourceVersion": self.metadata.resource_version, "annotations": {IGNORED_BY: holder}});
        let patch = json!({"metadata": metadata, "spec": spec});
        client.fetch(&Request::merge_patch(self.metadata.reference(kind).path(), &patch)).await
    }
}

fn manifest(controller: Controller) -> Value {
    let labels = json!({LABEL: controller.name()});
    let security = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let pod =
        json!({"containers": [{"name": "never-run", "image": "never-run", "securityContext": security}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let mut spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
    if controller == Controller::Deployment {
        // Stock makes no ReplicaSet for a paused Deployment, but still writes its status.
        spec["paused"] = true.into();
    }
    json!({"metadata": {"name": NAME, "labels": labels}, "spec": spec})
}
