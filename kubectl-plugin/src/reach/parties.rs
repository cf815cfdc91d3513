//! Who is at each end, as the cluster has them now.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Container, Namespace, Pod, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::ResourceExt;
use kube::core::Selector;
use podpath_client::api::Request;
use podpath_objects::object::Kind;
use podpath_reach::{End, Host};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::cluster::Cluster;
use crate::objects::{Object, PodExt};
use crate::target::ObjectKind;

#[derive(Clone)]
pub(super) struct Party {
    pub pod: Option<Rc<Pod>>,
    /// Set for a node, and for a pod in its network.
    pub node: Option<String>,
    pub addresses: Vec<IpAddr>,
}

impl Party {
    pub(super) fn outside(address: IpAddr) -> Self {
        Self { pod: None, node: None, addresses: vec![address] }
    }

    pub(super) fn of_pod(pod: Pod) -> Result<Self> {
        ensure!(!has_ended(&pod), "the pod {} has ended", pod.full_name());
        let listed = pod.status.iter().flat_map(|status| status.pod_ips.iter().flatten());
        let addresses: Vec<_> = listed.filter_map(|address| address.ip.parse().ok()).collect();
        ensure!(!addresses.is_empty(), "the pod {} has no address yet", pod.full_name());
        let is_on_host = pod.spec.as_ref().is_some_and(|spec| spec.host_network == Some(true));
        Ok(Self {
            node: is_on_host.then(|| pod.node_name().to_owned()),
            addresses,
            pod: Some(slim(pod).into()),
        })
    }

    pub(super) fn of_node(name: &str, address: IpAddr) -> Self {
        Self { node: Some(name.to_owned()), ..Self::outside(address) }
    }

    /// The node that it is, or is on.
    pub(super) fn on_node(&self) -> Option<&str> {
        self.node.as_deref().or(self.pod.as_deref().map(Pod::node_name))
    }

    pub(super) fn address_like(&self, other: IpAddr) -> Option<IpAddr> {
        self.addresses.iter().copied().find(|own| own.is_ipv4() == other.is_ipv4())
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
        let host = match (&self.node, self.pod.as_deref().zip(labels)) {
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

/// Only what policies and ports depend on, since a Service may have thousands of pods.
fn slim(pod: Pod) -> Pod {
    let containers = |all: Vec<Container>| {
        let with_ports = all.into_iter().filter(|container| container.ports.is_some());
        let slim = |it: Container| Container {
            ports: it.ports,
            restart_policy: it.restart_policy,
            ..Container::default()
        };
        let mut kept: Vec<_> = with_ports.map(slim).collect();
        kept.shrink_to_fit();
        kept
    };
    let spec = pod.spec.map(|spec| PodSpec {
        containers: containers(spec.containers),
        init_containers: spec.init_containers.map(containers),
        node_name: spec.node_name,
        dns_policy: spec.dns_policy,
        dns_config: spec.dns_config,
        ..PodSpec::default()
    });
    let ObjectMeta { name, generate_name, namespace, labels, .. } = pod.metadata;
    Pod {
        metadata: ObjectMeta { name, generate_name, namespace, labels, ..ObjectMeta::default() },
        spec,
        status: None,
    }
}

fn has_ended(pod: &Pod) -> bool {
    matches!(pod.phase(), "Succeeded" | "Failed")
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
    // A selector may take in the pods of another workload too, so only those that the workload made count.
    let mut best = None;
    let consider = |json: &RawValue| {
        let pod: Pod = serde_json::from_str(json.get())?;
        let rank = (!is_made_by(&pod, name), pod.is_terminating());
        if best.as_ref().is_none_or(|(least, _)| rank < *least)
            && let Ok(party) = Party::of_pod(pod)
        {
            best = Some((rank, party));
        }
        Ok(())
    };
    cluster.client.each(Kind::POD, namespace, &[("labelSelector", &selector)], consider).await?;
    let party = best.filter(|((is_foreign, _), _)| !is_foreign).map(|(_, party)| party);
    party.with_context(|| format!("{kind}/{name} has no pod with an address"))
}

/// A Deployment names each ReplicaSet after itself and the hash that its pods have as a label.
fn is_made_by(pod: &Pod, workload: &str) -> bool {
    let set = pod.label("pod-template-hash").map(|hash| format!("{workload}-{hash}"));
    let mut controllers = pod.owner_references().iter().filter(|owner| owner.controller == Some(true));
    controllers.any(|owner| owner.name == workload || Some(&owner.name) == set.as_ref())
}
