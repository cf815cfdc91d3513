//! Whether the webhook is registered, whether the apiserver gets an answer from it, and whether its policies load.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhook, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::{Container, Namespace, Pod, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use podpath_client::api::{Error, Request};
use podpath_objects::names::STAGE_LABEL;
use podpath_objects::object::Kind;

use super::facts::{Call, Known, Registration, known};
use super::metrics::{metrics_of, sample};
use crate::cluster::Cluster;
use crate::objects::{Object, PodExt};

const OURS: &str = ".podpath.dev";
/// The one that fails closed, so that a pod which gets in proves an answer.
const ENFORCE: &str = "enforce.podpath.dev";
const NAMESPACES_TRIED: usize = 5;

pub(super) async fn try_webhook(
    cluster: &Cluster,
    validating: &Known<Vec<ValidatingWebhookConfiguration>>,
) -> (Known<Registration>, Known<Call>) {
    match registration(cluster, validating).await {
        Ok((registration, Some(enforce))) => (Ok(registration), call(cluster, enforce).await),
        Ok((registration, None)) => (Ok(registration), Err(format!("{ENFORCE} is not registered"))),
        Err(error) => (Err(error.clone()), Err(error)),
    }
}

async fn registration(
    cluster: &Cluster,
    validating: &Known<Vec<ValidatingWebhookConfiguration>>,
) -> Known<(Registration, Option<ValidatingWebhook>)> {
    let validating = validating.as_ref()?;
    let mutating: Vec<MutatingWebhookConfiguration> = known(cluster.client.all("", &[]).await)?;
    let mutates = mutating.iter().flat_map(|it| &it.webhooks).flatten().any(|it| it.name.ends_with(OURS));
    let enforce =
        validating.iter().flat_map(|it| &it.webhooks).flatten().find(|it| it.name == ENFORCE).cloned();
    let registration = match (mutates, enforce.is_some()) {
        (true, true) => Registration::Whole,
        (false, false) => Registration::Absent,
        _ => Registration::Half,
    };
    Ok((registration, enforce))
}

/// Tries a pod, as a dry run, where the webhook must answer.
async fn call(cluster: &Cluster, enforce: ValidatingWebhook) -> Known<Call> {
    let selector = Selector::try_from(enforce.namespace_selector.unwrap_or_default());
    let selector = selector.map_err(|error| error.to_string())?;
    let mut namespaces: Vec<Namespace> = known(cluster.client.all("", &[]).await)?;
    namespaces.retain(|namespace| selector.matches(namespace.labels()));
    let mut outcome = Ok(Call::NotNeeded);
    for namespace in namespaces.iter().take(NAMESPACES_TRIED) {
        let request =
            Request::create(Kind::POD.collection(namespace.name()), &any_pod()).query("dryRun", "All");
        let Err(error) = cluster.client.send(&request).await else { return Ok(Call::Answered) };
        let error = error.to_string();
        if error.contains("failed calling webhook") && error.contains(OURS) {
            return Ok(Call::Failed(error));
        }
        if error.contains(&format!("{ENFORCE}\" denied")) {
            return Ok(Call::Answered);
        }
        outcome = Err(error);
    }
    outcome
}

pub(super) async fn are_policies_stale(cluster: &Cluster, pods: &[Pod]) -> Result<bool, Error> {
    for replica in pods
        .iter()
        .filter(|pod| pod.label(STAGE_LABEL) == Some("webhook") && pod.has_arrived() && !pod.is_terminating())
    {
        if sample(&metrics_of(replica, cluster).await?, "podpath_admission_policies_stale") > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

fn any_pod() -> Pod {
    let container = Container { name: "a".to_owned(), image: Some("a".to_owned()), ..Container::default() };
    Pod {
        metadata: ObjectMeta { generate_name: Some("podpath-doctor-".to_owned()), ..ObjectMeta::default() },
        spec: Some(PodSpec { containers: vec![container], ..PodSpec::default() }),
        status: None,
    }
}
