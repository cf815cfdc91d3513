//! Who is at each end, as the cluster has them now.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::core::Selector;
use podpath_client::api::Request;
use podpath_objects::object::Kind;
use podpath_reach::{End, Host};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::cluster::Cluster;
use crate::objects::{Object, PodExt};
use crate::target::ObjectKind;

#[derive(Clone)]
pub(super) struct Party {
    pub pod: Option<Pod>,
    /// Set for a node, and for a pod in its network.
    node: Option<String>,
    pub addresses: Vec<IpAddr>,
}

impl Party {
    pub(super) fn outside(address: IpAddr) -> Self {
        Self { pod: None, node: None, addresses: vec![address] }
    }

    pub(super) fn of_pod(pod: Pod) -> Result<Self> {
        ensure!(!has_ended(&pod), "the pod {} has ended", pod.full_name());
        let addresses = addresses(&pod);
        ensure!(!addresses.is_empty(), "the pod {} has no address yet", pod.full_name());
        let is_on_host = pod.spec.as_ref().is_some_and(|spec| spec.host_network == Some(true));
        Ok(Self { node: is_on_host.then(|| pod.node_name().to_owned()), addresses, pod: Some(pod) })
    }

    /// That of a pod which policies can select.
    pub(super) fn namespace(&self) -> Option<&str> {
        self.pod.as_ref().filter(|_| self.node.is_none())?.metadata.namespace.as_deref()
    }

    pub(super) fn name(&self, address: IpAddr) -> String {
        match (&self.pod, &self.node) {
            (Some(pod), None) => pod.full_name(),
            (Some(pod), Some(node)) => format!("{} in the network of node {node}", pod.full_name()),
            (None, Some(node)) => format!("node {node}"),
            (None, None) => address.to_string(),
        }
    }

    pub(super) fn end<'a>(&'a self, address: IpAddr, namespaces: &'a Namespaces) -> End<'a> {
        let labels = self.namespace().and_then(|name| namespaces.get(name));
        let host = match (&self.node, self.pod.as_ref().zip(labels)) {
            (Some(node), _) => Host::Node(node),
            (None, Some((pod, namespace_labels))) => Host::Pod { pod, namespace_labels },
            (None, None) => Host::Outside,
        };
        End { host, address }
    }
}

/// Each one's labels.
pub(super) type Namespaces = BTreeMap<String, BTreeMap<String, String>>;

pub(super) async fn namespace_labels(name: &str, cluster: &Cluster) -> Result<BTreeMap<String, String>> {
    Ok(get::<Namespace>(Kind::NAMESPACE, "", name, cluster).await?.labels().clone())
}

pub(super) async fn get<T: DeserializeOwned>(
    kind: Kind,
    namespace: &str,
    name: &str,
    cluster: &Cluster,
) -> Result<T> {
    match cluster.client.fetch(&Request::get(kind.path(namespace, name))).await {
        Err(error) if error.is_not_found() && !namespace.is_empty() => {
            bail!("{error} in the namespace {namespace:?}")
        }
        outcome => Ok(outcome?),
    }
}

fn has_ended(pod: &Pod) -> bool {
    matches!(pod.phase(), "Succeeded" | "Failed")
}

pub(super) fn addresses(pod: &Pod) -> Vec<IpAddr> {
    let listed = pod.status.iter().flat_map(|status| status.pod_ips.iter().flatten());
    listed.filter_map(|address| address.ip.parse().ok()).collect()
}

/// A workload stands for one of its pods, as it does in `kubectl exec`.
pub(super) async fn named(kind: ObjectKind, namespace: &str, name: &str, cluster: &Cluster) -> Result<Party> {
    #[derive(Deserialize)]
    struct Workload {
        spec: Spec,
    }

    #[derive(Deserialize)]
    struct Spec {
        selector: LabelSelector,
    }

    match kind {
        ObjectKind::Pod => return Party::of_pod(get(Kind::POD, namespace, name, cluster).await?),
        ObjectKind::Service | ObjectKind::CronJob => bail!("{kind}/{name} has no pod of its own; name a pod"),
        _ => {}
    }
    let workload: Workload = get(kind.api(), namespace, name, cluster).await?;
    let selector = Selector::try_from(workload.spec.selector)?.to_string();
    let mut pods: Vec<Pod> = cluster.client.all(namespace, &[("labelSelector", &selector)]).await?;
    pods.sort_by_key(|pod| pod.is_terminating());
    let party = pods.into_iter().find_map(|pod| Party::of_pod(pod).ok());
    party.with_context(|| format!("{kind}/{name} has no pod with an address"))
}

/// A pod, a node, or else something outside. The apiserver finds a pod only by its first address, so for the other
/// family all are read.
pub(super) async fn at(
    address: IpAddr,
    may_be_second: bool,
    cluster: &Cluster,
    notes: &mut Vec<String>,
) -> Result<Party> {
    let by_address = format!("status.podIP={address}");
    let selector = if may_be_second { "" } else { &by_address };
    let mut holders = Vec::new();
    let query = [("fieldSelector", selector)];
    let listed = cluster.client.each(Kind::POD, "", &query, |text| {
        let party = Party::of_pod(serde_json::from_str(text.get())?).ok();
        holders.extend(party.filter(|party| party.node.is_none() && party.addresses.contains(&address)));
        Ok(())
    });
    match listed.await {
        Err(error) if error.is_forbidden() => {
            notes.push(format!("{address} is taken to be no pod's: {error}"))
        }
        outcome => outcome?,
    }
    if let Some(holder) = holders.pop() {
        return Ok(Party { addresses: vec![address], ..holder });
    }
    let nodes: Vec<Node> = match cluster.client.all("", &[]).await {
        Err(error) if error.is_forbidden() => {
            notes.push(format!("{address} is taken to be no node's: {error}"));
            Vec::new()
        }
        outcome => outcome?,
    };
    let has_it = |node: &&Node| {
        let mut listed = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
        listed.any(|listed| listed.address.parse() == Ok(address))
    };
    Ok(Party { node: nodes.iter().find(has_it).map(ResourceExt::name_any), ..Party::outside(address) })
}
