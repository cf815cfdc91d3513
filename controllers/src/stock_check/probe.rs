//! The objects that only a stock controller answers.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec, ReplicaSet, ReplicaSetSpec};
use k8s_openapi::api::core::v1::{
    Capabilities, Container, PodSpec, PodTemplateSpec, SeccompProfile, SecurityContext,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use podpath_kit::api::{Client, Error, Request};
use podpath_kit::object::Kind;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::WorkloadMeta;
use crate::options::Controller;

pub(crate) const NAME: &str = "podpath-stock-probe";
pub(crate) const LABEL: &str = "podpath.dev/stock-probe";
/// The holder of stock's Lease that ignored this probe. A process cannot change its flags, so our next
/// leader need not wait for the same silence.
const IGNORED_BY: &str = "podpath.dev/ignored-by";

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
        self.metadata.annotations.get(IGNORED_BY) == Some(holder)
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
        let metadata =
            json!({"resourceVersion": self.metadata.resource_version, "annotations": {IGNORED_BY: holder}});
        let patch = json!({"metadata": metadata, "spec": spec});
        client.fetch(&Request::merge_patch(self.metadata.reference(kind).path(), &patch)).await
    }
}

fn creation(controller: Controller, namespace: &str) -> Request {
    let path = controller.kind().collection(namespace);
    let labels = Some(BTreeMap::from([(LABEL.to_owned(), controller.name().to_owned())]));
    let labelled = ObjectMeta { labels: labels.clone(), ..ObjectMeta::default() };
    let metadata = ObjectMeta { name: Some(NAME.to_owned()), ..labelled.clone() };
    let selector = LabelSelector { match_labels: labels, match_expressions: None };
    let template = PodTemplateSpec { metadata: Some(labelled), spec: Some(pod_that_never_runs()) };
    let replicas = Some(0);
    match controller {
        Controller::Deployment => {
            // Stock makes no ReplicaSet for a paused Deployment, but still writes its status.
            let spec =
                DeploymentSpec { replicas, selector, template, paused: Some(true), ..Default::default() };
            Request::create(path, &Deployment { metadata, spec: Some(spec), status: None })
        }
        Controller::ReplicaSet => {
            let spec =
                ReplicaSetSpec { replicas, selector, template: Some(template), min_ready_seconds: None };
            Request::create(path, &ReplicaSet { metadata, spec: Some(spec), status: None })
        }
    }
}

/// It passes `restricted`, so that admission has nothing to warn of.
fn pod_that_never_runs() -> PodSpec {
    let security = SecurityContext {
        run_as_non_root: Some(true),
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { add: None, drop: Some(vec!["ALL".to_owned()]) }),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".to_owned(), localhost_profile: None }),
        ..SecurityContext::default()
    };
    let container = Container {
        name: "never-run".to_owned(),
        image: Some("never-run".to_owned()),
        security_context: Some(security),
        ..Container::default()
    };
    PodSpec { containers: vec![container], ..PodSpec::default() }
}
