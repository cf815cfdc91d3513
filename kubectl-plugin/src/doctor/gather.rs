//! What `doctor` looks at. Whatever the caller may not read is an error in its place, and stops nothing else.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use podpath_kit::api::{Error, Request};
use podpath_kit::object::{Kind, MetaOnly};
use podpath_kit::span::Step;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::objects::{Event, Node, Pod, Workload};
use crate::spans::SpanReader;

const WEBHOOKS: [Kind; 2] = [
    Kind::new(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    ),
    Kind::new(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
    ),
];
pub const STAGE_LABEL: &str = "podpath.dev/stage";
/// kubelet is asked for its configuration on at most this many nodes.
const NODES_ASKED: usize = 50;

pub type Known<T> = Result<T, String>;

#[derive(Clone, Debug, PartialEq)]
pub enum Leader {
    /// There is no Lease, so the stage has never run here, or runs without election.
    Absent,
    Live(String),
    /// Released, or no longer renewed.
    Gone,
}

pub struct Facts {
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
    pub async fn gather(cluster: &Cluster) -> Result<Self, Error> {
        cluster.client.send(&Request::get("/version".into())).await?;
        let text = |error: Error| error.to_string();
        let nodes: Known<Vec<Node>> = cluster.list(Kind::NODE, "", &[]).await.map_err(text);
        let names = nodes
            .iter()
            .flatten()
            .filter(|node| node.status.conditions.holding("Ready").is_some())
            .map(|node| &*node.metadata.name)
            .take(NODES_ASKED)
            .collect();
        let mut spans = SpanReader::default();
        spans.read(cluster, &names, Duration::from_secs(86_400), |span| span.step == Step::CniAdd).await;
        let endpoint = async |node: &&str| {
            let config: Value =
                cluster.client.fetch(&Request::get(Kind::NODE.path("", node) + "/proxy/configz")).await?;
            Ok(config["kubeletconfig"]["containerRuntimeEndpoint"].as_str().unwrap_or_default().to_owned())
        };
        let runtime_endpoints =
            join_all(names.iter().map(endpoint)).await.into_iter().collect::<Result<_, _>>().map_err(text);

        let deployments: Vec<Workload> = cluster.list(Kind::DEPLOYMENT, "", &[]).await.unwrap_or_default();
        let is_settled = |made: Option<Timestamp>| {
            made.is_some_and(|made| Timestamp::now().duration_since(made).as_secs() > 5)
        };
        let is_probe = |it: &Workload| it.metadata.labels.get("podpath.dev/stock-probe").is_some();
        let unobserved =
            deployments.iter().filter(|it| it.status.observed_generation < it.metadata.generation);
        let unobserved = unobserved.filter(|it| !is_probe(it) && is_settled(it.metadata.creation_timestamp));
        let waiting = [("fieldSelector", "spec.nodeName=,spec.schedulerName=rust-scheduler")];
        let waiting: Vec<Pod> = cluster.list(Kind::POD, "", &waiting).await.unwrap_or_default();
        let untouched = waiting.iter().filter(|pod| pod.status.conditions.get("PodScheduled").is_none());
        let is_webhook_registered = is_webhook_registered(cluster).await.map_err(text);
        Ok(Self {
            namespace: cluster.podpath_namespace.clone(),
            pods: cluster
                .list(Kind::POD, &cluster.podpath_namespace, &[("labelSelector", STAGE_LABEL)])
                .await
                .map_err(text),
            has_cni_spans: !spans.spans().is_empty(),
            controllers: leader(cluster, "podpath-controllers").await.map_err(text),
            standing_by: standing_by(cluster).await.unwrap_or_default(),
            unobserved_deployments: unobserved
                .map(|it| it.metadata.reference(Kind::DEPLOYMENT).to_string())
                .collect(),
            scheduler: leader(cluster, rust_scheduler::NAME).await.map_err(text),
            untouched_pods: untouched.map(|pod| pod.metadata.reference(Kind::POD).to_string()).collect(),
            webhook_failure: if is_webhook_registered == Ok(true) {
                webhook_failure(cluster).await
            } else {
                None
            },
            is_webhook_registered,
            runtime_endpoints,
            nodes,
        })
    }
}

/// Our clock may be off, so a Lease that looks stale is read once more before it counts as such.
async fn leader(cluster: &Cluster, name: &str) -> Result<Leader, Error> {
    let selector = format!("metadata.name={name}");
    let read = async || {
        let leases = cluster.list::<Value>(Kind::LEASE, "", &[("fieldSelector", &selector)]).await?;
        Ok::<_, Error>(
            leases
                .into_iter()
                .map(|mut lease| lease["spec"].take())
                .max_by_key(|spec| spec["renewTime"].to_string()),
        )
    };
    let Some(lease) = read().await? else { return Ok(Leader::Absent) };
    let Some(holder) = lease["holderIdentity"].as_str().filter(|holder| !holder.is_empty()) else {
        return Ok(Leader::Gone);
    };
    let renewed =
        lease["renewTime"].as_str().and_then(|time| time.parse().ok()).unwrap_or(Timestamp::UNIX_EPOCH);
    if Timestamp::now().duration_since(renewed).abs().as_secs()
        > lease["leaseDurationSeconds"].as_i64().unwrap_or(15)
    {
        tokio::time::sleep(Duration::from_secs(3)).await;
        if read().await?.as_ref() == Some(&lease) {
            return Ok(Leader::Gone);
        }
    }
    Ok(Leader::Live(holder.to_owned()))
}

/// An Event outlasts what it tells of, so it counts only while its probe shows that stock has answered.
async fn standing_by(cluster: &Cluster) -> Result<Vec<String>, Error> {
    let events: Vec<Event> = cluster.list(Kind::EVENT, "", &[("fieldSelector", "reason=StandingBy")]).await?;
    let mut messages = Vec::new();
    for kind in [Kind::DEPLOYMENT, Kind::REPLICA_SET] {
        for probe in
            cluster.list::<Workload>(kind, "", &[("labelSelector", "podpath.dev/stock-probe")]).await?
        {
            let is_answered = probe.status.observed_generation >= probe.metadata.generation;
            let told = events.iter().rfind(|event| event.involved_object.uid == probe.metadata.uid);
            let fallback =
                || format!("Standing by: kube-controller-manager runs its own {} controller", kind.name);
            messages.extend(is_answered.then(|| told.map_or_else(fallback, |event| event.message.clone())));
        }
    }
    Ok(messages)
}

async fn is_webhook_registered(cluster: &Cluster) -> Result<bool, Error> {
    let mut hooks = Vec::new();
    for kind in WEBHOOKS {
        let configurations = cluster.list::<Value>(kind, "", &[]).await?;
        hooks.extend(configurations.iter().filter_map(|it| it["webhooks"].as_array()).flatten().cloned());
    }
    Ok(hooks.iter().any(|hook| hook["name"].as_str().is_some_and(|name| name.ends_with(".podpath.dev"))))
}

/// Tries a pod, as a dry run, in a namespace where the webhook must answer.
async fn webhook_failure(cluster: &Cluster) -> Option<String> {
    let enforcing = cluster
        .list::<MetaOnly>(Kind::NAMESPACE, "", &[("labelSelector", "podpath.dev/enforce")])
        .await
        .ok()?;
    let namespace = enforcing.first().map_or(&*cluster.namespace, |namespace| &namespace.metadata.name);
    let pod = json!({"metadata": {"generateName": "podpath-doctor-"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let error = cluster
        .client
        .send(&Request::post(Kind::POD.collection(namespace), &pod).query("dryRun", "All"))
        .await
        .err()?;
    Some(error.to_string())
        .filter(|error| error.contains("failed calling webhook") && error.contains(".podpath.dev"))
}
