//! Asks the cluster for the facts.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::{Node, Pod};
use podpath_client::api::{Error, Request};
use podpath_objects::names::{CONTROLLERS, MOVE_LEASE, PULL_AHEAD_LEASE, SHIM_LABEL, STAGE_LABEL};
use podpath_objects::object::{Kind, MetaOnly};
use podpath_objects::span::Step;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::facts::{Facts, Known, Kubelet, Leader, Probe, known};
use super::moves::Moves;
use super::nodes::stranded_pods;
use super::policies::read_agents;
use super::scheduler;
use super::shadows::tallies;
use super::webhook_call::{are_policies_stale, try_webhook};
use crate::cluster::Cluster;
use crate::objects::{Conditions, Object, PodExt, Workload, text, time};
use crate::other_policies;
use crate::spans::SpanReader;

/// Where no release has installed the shim, kubelet is asked for its configuration on at most this many nodes.
const NODES_ASKED: usize = 50;

impl Facts {
    pub(super) async fn gather(cluster: &Cluster) -> Result<Self, Error> {
        cluster.client.send(&Request::get("/version".into())).await?;
        let nodes = known(nodes(cluster).await);
        let ready_nodes = nodes.iter().flatten().filter(|node| node.holding("Ready").is_some());
        let has_shim = nodes.iter().flatten().any(|node| node.label(SHIM_LABEL).is_some());
        let asked: BTreeSet<_> =
            ready_nodes.map(Object::name).take(if has_shim { usize::MAX } else { NODES_ASKED }).collect();
        let sample = asked.iter().copied().take(NODES_ASKED).collect();

        let mut spans = SpanReader::default();
        spans.read(cluster, &sample, Duration::from_secs(86_400), |span| span.step == Step::CniAdd).await;
        let kubelets = join_all(asked.iter().map(|node| kubelet(cluster, node))).await;
        let kubelets = nodes.as_ref().map_err(String::clone).and(known(kubelets.into_iter().collect()));
        let validating: Known<Vec<ValidatingWebhookConfiguration>> = known(cluster.client.all("", &[]).await);
        let (registration, webhook_call) = try_webhook(cluster, &validating).await;
        let pods: Known<Vec<Pod>> =
            known(cluster.client.all(&cluster.podpath_namespace, &[("labelSelector", STAGE_LABEL)]).await);
        let own_pods = pods.as_deref().unwrap_or_default();
        let spans = spans.spans();
        let scheduler_lease = scheduler::lease_name(validating.as_deref().unwrap_or_default());
        let deployments = known(deployments(cluster).await);
        Ok(Self {
            other_policies: known(other_policies::find(&cluster.client, &[""].into()).await),
            agents: read_agents(cluster, own_pods).await,
            stranded_pods: stranded_pods(cluster, own_pods, &spans).await,
            are_policies_stale: known(are_policies_stale(cluster, own_pods).await),
            rollouts: deployments.iter().flat_map(|(_, rollouts)| rollouts).copied().collect(),
            shadows: tallies(cluster, own_pods).await,
            namespace: cluster.podpath_namespace.clone(),
            kubectl_flags: cluster.kubectl_flags.clone(),
            pods,
            has_cni_spans: !spans.is_empty(),
            network_policies: known(network_policies(cluster).await),
            controllers: known(leader(cluster, CONTROLLERS).await),
            controller_manager: known(leader(cluster, "kube-controller-manager").await),
            are_stock_flags_off: are_stock_flags_off(cluster).await.unwrap_or(false),
            probes: known(probes(cluster).await),
            unobserved_deployments: deployments.map(|(unobserved, _)| unobserved),
            pull_ahead: known(leader(cluster, PULL_AHEAD_LEASE).await),
            scheduler: known(leader(cluster, scheduler_lease).await),
            is_arbiter_unreached: validating
                .as_deref()
                .map(scheduler::is_arbiter_unreached)
                .map_err(String::clone),
            devices_held_twice: known(scheduler::devices_held_twice(&cluster.client).await),
            moves: Moves::gather(cluster, known(leader(cluster, MOVE_LEASE).await), &validating).await,
            untouched_pods: known(untouched_pods(cluster).await),
            registration,
            webhook_call,
            kubelets,
            nodes,
        })
    }
}

async fn kubelet(cluster: &Cluster, node: &str) -> Result<Kubelet, Error> {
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
    let is_on_shim = reply.kubeletconfig.container_runtime_endpoint.contains("/podpath/");
    Ok(Kubelet { node: node.to_owned(), is_on_shim })
}

async fn network_policies(cluster: &Cluster) -> Result<Vec<String>, Error> {
    let policies: Vec<MetaOnly> = cluster.client.list(Kind::NETWORK_POLICY, "", &[]).await?;
    Ok(policies.iter().map(|it| format!("{}/{}", it.metadata.namespace, it.metadata.name)).collect())
}

/// Without their images and the like, which are most of a node.
async fn nodes(cluster: &Cluster) -> Result<Vec<Node>, Error> {
    let mut nodes = Vec::new();
    let take = |json: &RawValue| {
        let mut node: Node = serde_json::from_str(json.get())?;
        node.metadata.managed_fields = None;
        node.status.iter_mut().for_each(|status| status.images = None);
        nodes.push(node);
        Ok(())
    };
    cluster.client.each(Kind::NODE, "", &[], take).await?;
    Ok(nodes)
}

/// Those that no controller has observed, and when each that has pods last finished a rollout.
async fn deployments(cluster: &Cluster) -> Result<(Vec<String>, Vec<Timestamp>), Error> {
    let is_settled = |created| Timestamp::now().duration_since(created).as_secs() > 5;
    let (mut unobserved, mut rollouts) = (Vec::new(), Vec::new());
    let take = |json: &RawValue| {
        let it: Deployment = serde_json::from_str(json.get())?;
        let is_probe = it.label(podpath_objects::names::STOCK_PROBE_LABEL).is_some();
        if !it.is_observed() && !is_probe && it.created().is_some_and(is_settled) {
            unobserved.push(it.full_name());
        }
        let has_pods = it.status.as_ref().is_some_and(|status| status.available_replicas > Some(0));
        let finished =
            it.condition("Progressing").filter(|it| has_pods && text(&it.reason) == "NewReplicaSetAvailable");
        rollouts.extend(finished.and_then(|condition| time(&condition.last_update_time)));
        Ok(())
    };
    cluster.client.each(Kind::DEPLOYMENT, "", &[], take).await?;
    Ok((unobserved, rollouts))
}

async fn untouched_pods(cluster: &Cluster) -> Result<Vec<String>, Error> {
    let waiting = [("fieldSelector", "spec.nodeName=,spec.schedulerName=rust-scheduler")];
    let mut pods: Vec<Pod> = cluster.client.all("", &waiting).await?;
    pods.retain(|pod| pod.condition("PodScheduled").is_none());
    Ok(pods.iter().map(Object::full_name).collect())
}

/// Whether the Lease of this name is held and renewed.
pub(crate) async fn is_led(cluster: &Cluster, name: &str) -> Result<bool, Error> {
    Ok(matches!(leader(cluster, name).await?, Leader::Live(_)))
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
    let leases: Vec<Lease> =
        cluster.client.all("", &[("fieldSelector", &format!("metadata.name={name}"))]).await?;
    let specs = leases.into_iter().map(|lease| lease.spec.unwrap_or_default());
    Ok(specs.max_by_key(|spec| spec.renew_time.clone()))
}

async fn probes(cluster: &Cluster) -> Result<Vec<Probe>, Error> {
    let deployment = probe::<Deployment>(cluster, "deployment-controller").await?;
    let replica_set = probe::<ReplicaSet>(cluster, "replicaset-controller").await?;
    Ok(deployment.into_iter().chain(replica_set).collect())
}

/// The newest, since one that an earlier install left in another namespace keeps its last answer.
async fn probe<K>(cluster: &Cluster, controller: &'static str) -> Result<Option<Probe>, Error>
where
    K: Workload + k8s_openapi::Resource + DeserializeOwned,
{
    let probes: Vec<K> =
        cluster.client.all("", &[("labelSelector", podpath_objects::names::STOCK_PROBE_LABEL)]).await?;
    let newest = probes.iter().max_by_key(|probe| probe.created());
    Ok(newest.map(|probe| Probe { controller, is_answered: probe.is_observed() }))
}

async fn are_stock_flags_off(cluster: &Cluster) -> Result<bool, Error> {
    let selector = [("labelSelector", "component=kube-controller-manager")];
    let managers: Vec<Pod> = cluster.client.all("kube-system", &selector).await?;
    let is_off = |pod: &Pod| {
        let words = pod.app_containers().iter().flat_map(|it| it.command.iter().chain(&it.args)).flatten();
        let chosen =
            words.filter_map(|word| word.strip_prefix("--controllers=")).flat_map(|list| list.split(','));
        let chosen: Vec<&str> = chosen.collect();
        !runs(&chosen, "deployment") || !runs(&chosen, "replicaset")
    };
    Ok(!managers.is_empty() && managers.iter().all(is_off))
}

/// The first entry that names the controller decides, by its old name or its new one.
pub(super) fn runs(chosen: &[&str], controller: &str) -> bool {
    let names_it =
        |entry: &&&str| entry.trim_start_matches('-').trim_end_matches("-controller") == controller;
    match chosen.iter().find(names_it) {
        Some(entry) => !entry.starts_with('-'),
        None => chosen.is_empty() || chosen.contains(&"*"),
    }
}
