//! What `doctor` looks at. Whatever the caller may not read is an error in its place, and stops nothing else.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::{Container, Event, Namespace, Node, Pod, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podpath_kit::api::{Error, Request};
use podpath_kit::object::Kind;
use podpath_kit::span::Step;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::cluster::Cluster;
use crate::objects::{Conditions, EventExt, Object, Workload};
use crate::spans::SpanReader;

const PROBE_LABEL: &str = "podpath.dev/stock-probe";
pub(super) const STAGE_LABEL: &str = "podpath.dev/stage";
/// kubelet is asked for its configuration on at most this many nodes.
const NODES_ASKED: usize = 50;

pub(super) type Known<T> = Result<T, String>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Leader {
    /// There is no Lease, so the stage has never run here, or runs without election.
    Absent,
    Live(String),
    /// Released, or no longer renewed.
    Gone,
}

pub(super) struct Facts {
    pub namespace: String,
    /// The chart's.
    pub pods: Known<Vec<Pod>>,
    pub nodes: Known<Vec<Node>>,
    /// Of the nodes that were asked.
    pub runtime_endpoints: Known<Vec<String>>,
    pub has_cni_spans: bool,
    pub controllers: Known<Leader>,
    /// The latest on each probe that stock has answered.
    pub standing_by: Vec<String>,
    pub unobserved_deployments: Vec<String>,
    pub scheduler: Known<Leader>,
    pub untouched_pods: Vec<String>,
    pub is_webhook_registered: Known<bool>,
    /// What the apiserver said when it could not reach the webhook.
    pub webhook_failure: Option<String>,
}

impl Facts {
    pub(super) async fn gather(cluster: &Cluster) -> Result<Self, Error> {
        cluster.client.send(&Request::get("/version".into())).await?;
        let nodes: Known<Vec<Node>> = known(cluster.all("", &[]).await);
        let ready_nodes = nodes.iter().flatten().filter(|node| node.holding("Ready").is_some());
        let asked = ready_nodes.map(Object::name).take(NODES_ASKED).collect();

        let mut spans = SpanReader::default();
        spans.read(cluster, &asked, Duration::from_secs(86_400), |span| span.step == Step::CniAdd).await;
        let endpoints = join_all(asked.iter().map(|node| runtime_endpoint(cluster, node))).await;
        let is_webhook_registered = known(is_webhook_registered(cluster).await);
        let webhook_failure =
            if is_webhook_registered == Ok(true) { webhook_failure(cluster).await } else { None };
        Ok(Self {
            namespace: cluster.podpath_namespace.clone(),
            pods: known(cluster.all(&cluster.podpath_namespace, &[("labelSelector", STAGE_LABEL)]).await),
            has_cni_spans: !spans.spans().is_empty(),
            controllers: known(leader(cluster, "podpath-controllers").await),
            standing_by: standing_by(cluster).await.unwrap_or_default(),
            unobserved_deployments: unobserved_deployments(cluster).await.unwrap_or_default(),
            scheduler: known(leader(cluster, rust_scheduler::NAME).await),
            untouched_pods: untouched_pods(cluster).await.unwrap_or_default(),
            webhook_failure,
            is_webhook_registered,
            runtime_endpoints: known(endpoints.into_iter().collect()),
            nodes,
        })
    }
}

fn known<T>(outcome: Result<T, Error>) -> Known<T> {
    outcome.map_err(|error| error.to_string())
}

async fn runtime_endpoint(cluster: &Cluster, node: &str) -> Result<String, Error> {
    #[derive(Deserialize)]
    struct Configz {
        kubeletconfig: KubeletConfig,
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct KubeletConfig {
        #[serde(default)]
        container_runtime_endpoint: String,
    }

    let request = Request::get(Kind::NODE.path("", node) + "/proxy/configz");
    let reply: Configz = cluster.client.fetch(&request).await?;
    Ok(reply.kubeletconfig.container_runtime_endpoint)
}

async fn unobserved_deployments(cluster: &Cluster) -> Result<Vec<String>, Error> {
    let is_settled = |created| Timestamp::now().duration_since(created).as_secs() > 5;
    let mut deployments: Vec<Deployment> = cluster.all("", &[]).await?;
    deployments.retain(|it| {
        !it.is_observed() && it.label(PROBE_LABEL).is_none() && it.created().is_some_and(is_settled)
    });
    Ok(deployments.iter().map(Object::full_name).collect())
}

async fn untouched_pods(cluster: &Cluster) -> Result<Vec<String>, Error> {
    let waiting = [("fieldSelector", "spec.nodeName=,spec.schedulerName=rust-scheduler")];
    let mut pods: Vec<Pod> = cluster.all("", &waiting).await?;
    pods.retain(|pod| pod.condition("PodScheduled").is_none());
    Ok(pods.iter().map(Object::full_name).collect())
}

/// Our clock may be off, so a Lease that looks stale is read once more before it counts as such.
async fn leader(cluster: &Cluster, name: &str) -> Result<Leader, Error> {
    let Some(lease) = newest_lease(cluster, name).await? else { return Ok(Leader::Absent) };
    let Some(holder) = lease.holder_identity.clone().filter(|holder| !holder.is_empty()) else {
        return Ok(Leader::Gone);
    };
    let renewed = lease.renew_time.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0);
    let age = Timestamp::now().duration_since(renewed).abs();
    if age.as_secs() > lease.lease_duration_seconds.unwrap_or(15).into() {
        tokio::time::sleep(Duration::from_secs(3)).await;
        if newest_lease(cluster, name).await? == Some(lease) {
            return Ok(Leader::Gone);
        }
    }
    Ok(Leader::Live(holder))
}

/// Of those with this name in any namespace.
async fn newest_lease(cluster: &Cluster, name: &str) -> Result<Option<LeaseSpec>, Error> {
    let leases: Vec<Lease> = cluster.all("", &[("fieldSelector", &format!("metadata.name={name}"))]).await?;
    let specs = leases.into_iter().map(|lease| lease.spec.unwrap_or_default());
    Ok(specs.max_by_key(|spec| spec.renew_time.clone()))
}

async fn standing_by(cluster: &Cluster) -> Result<Vec<String>, Error> {
    let events: Vec<Event> = cluster.all("", &[("fieldSelector", "reason=StandingBy")]).await?;
    let mut messages = answered_probes::<Deployment>(cluster, &events).await?;
    messages.extend(answered_probes::<ReplicaSet>(cluster, &events).await?);
    Ok(messages)
}

/// An Event outlasts what it tells of, so it counts only while its probe shows that stock has answered.
async fn answered_probes<K>(cluster: &Cluster, events: &[Event]) -> Result<Vec<String>, Error>
where
    K: Workload + k8s_openapi::Resource + DeserializeOwned,
{
    let probes: Vec<K> = cluster.all("", &[("labelSelector", PROBE_LABEL)]).await?;
    let message = |probe: &K| match events.iter().rfind(|event| event.subject() == probe.id()) {
        Some(event) => event.message().to_owned(),
        None => format!("Standing by: kube-controller-manager runs its own {} controller", K::KIND),
    };
    Ok(probes.iter().filter(|probe| probe.is_observed()).map(message).collect())
}

async fn is_webhook_registered(cluster: &Cluster) -> Result<bool, Error> {
    let mutating: Vec<MutatingWebhookConfiguration> = cluster.all("", &[]).await?;
    let validating: Vec<ValidatingWebhookConfiguration> = cluster.all("", &[]).await?;
    let mutating = mutating.iter().flat_map(|it| &it.webhooks).flatten().map(|webhook| &webhook.name);
    let validating = validating.iter().flat_map(|it| &it.webhooks).flatten().map(|webhook| &webhook.name);
    Ok(mutating.chain(validating).any(|name| name.ends_with(".podpath.dev")))
}

/// Tries a pod, as a dry run, in a namespace where the webhook must answer.
async fn webhook_failure(cluster: &Cluster) -> Option<String> {
    let enforcing: Vec<Namespace> =
        cluster.all("", &[("labelSelector", "podpath.dev/enforce")]).await.ok()?;
    let namespace = enforcing.first().map_or(cluster.namespace.as_str(), Object::name);
    let container = Container { name: "a".to_owned(), image: Some("a".to_owned()), ..Container::default() };
    let pod = Pod {
        metadata: ObjectMeta { generate_name: Some("podpath-doctor-".to_owned()), ..ObjectMeta::default() },
        spec: Some(PodSpec { containers: vec![container], ..PodSpec::default() }),
        status: None,
    };
    let request = Request::create(Kind::POD.collection(namespace), &pod).query("dryRun", "All");
    let error = cluster.client.send(&request).await.err()?.to_string();
    (error.contains("failed calling webhook") && error.contains(".podpath.dev")).then_some(error)
}
