//! Who has an address. Each list is read at most once for a question, and only what is asked for is kept.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::rc::Rc;

use anyhow::Result;
use k8s_openapi::api::core::v1::{NodeAddress, Service, ServiceSpec, ServiceStatus};
use podpath_client::api::Error;
use podpath_objects::object::{Kind, Meta};
use podpath_rules::cidr;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::parties::Party;
use crate::cluster::Cluster;

pub(super) struct Directory<'a> {
    pub cluster: &'a Cluster,
    pub not_judged: Vec<String>,
    pub notes: Vec<String>,
    nodes: Option<Rc<[Node]>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Node {
    pub metadata: Meta,
    spec: NodeSpec,
    status: Addresses,
}

#[derive(Default, Deserialize)]
struct NodeSpec {
    #[serde(default, rename = "podCIDRs")]
    pod_ranges: Vec<String>,
}

/// Of a node's or a pod's status.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Addresses {
    addresses: Vec<NodeAddress>,
    #[serde(rename = "podIPs")]
    of_pod: Vec<PodAddress>,
}

#[derive(Deserialize)]
struct PodAddress {
    ip: String,
}

impl Node {
    fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.status.addresses.iter().filter_map(|listed| listed.address.parse().ok())
    }

    /// What another node may see as the source of its packets: its own address, or the first of its pod range.
    pub(super) fn as_source(&self, family: IpAddr) -> Vec<Party> {
        let is_of_family = |address: &IpAddr| address.is_ipv4() == family.is_ipv4();
        let ranges = self.spec.pod_ranges.iter().filter_map(|range| cidr::parse(range));
        let mut gateways = ranges.filter_map(|range| range.hosts().find(|host| *host != range.network()));
        let both = self.addresses().find(is_of_family).into_iter().chain(gateways.find(is_of_family));
        both.map(|address| Party::of_node(&self.metadata.name, address)).collect()
    }
}

impl<'a> Directory<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, not_judged: Vec::new(), notes: Vec::new(), nodes: None }
    }

    /// What may not be read leaves the question open.
    pub(super) fn unless_forbidden<T: Default>(
        &mut self,
        what: &str,
        outcome: Result<T, Error>,
    ) -> Result<T> {
        match outcome {
            Err(error) if error.is_forbidden() => {
                self.not_judged.push(format!("{what}: {error}"));
                Ok(T::default())
            }
            outcome => Ok(outcome?),
        }
    }

    pub(super) async fn nodes(&mut self) -> Result<Rc<[Node]>> {
        if let Some(nodes) = &self.nodes {
            return Ok(nodes.clone());
        }
        let listed = self.cluster.client.list(Kind::NODE, "", &[]).await;
        let nodes = self.unless_forbidden("which addresses are nodes'", listed)?;
        Ok(self.nodes.insert(nodes.into()).clone())
    }

    /// The pods that `query` finds, and that have one of the addresses.
    pub(super) async fn pods_at(
        &self,
        wanted: &HashSet<IpAddr>,
        namespace: &str,
        query: &[(&str, &str)],
    ) -> Result<HashMap<IpAddr, Party>, Error> {
        #[derive(Deserialize)]
        struct Brief {
            #[serde(default)]
            status: Addresses,
        }
        let mut found = HashMap::new();
        let take = |json: &RawValue| {
            let Brief { status } = serde_json::from_str(json.get())?;
            let addresses = status.of_pod.iter().filter_map(|listed| listed.ip.parse().ok());
            for address in addresses.filter(|address| wanted.contains(address)) {
                found.extend(Party::of_pod(serde_json::from_str(json.get())?).map(|party| (address, party)));
            }
            Ok(())
        };
        self.cluster.client.each(Kind::POD, namespace, query, take).await?;
        Ok(found)
    }

    /// For each address: a pod, a node, or else something outside.
    pub(super) async fn all_at(&mut self, mut wanted: HashSet<IpAddr>) -> Result<HashMap<IpAddr, Party>> {
        let mut found = HashMap::new();
        // The apiserver finds a pod only by its first address, so that is only the quick way.
        if let [only] = Vec::from_iter(&wanted)[..] {
            let query = [("fieldSelector", &*format!("status.podIP={only}"))];
            found = self.pods_at(&wanted, "", &query).await.unwrap_or_default();
            found.retain(|_, party| party.node.is_none());
        }
        wanted.retain(|address| !found.contains_key(address));
        if !wanted.is_empty() {
            for node in self.nodes().await?.iter() {
                let own = node.addresses().filter(|address| wanted.remove(address));
                found.extend(own.map(|address| (address, Party::of_node(&node.metadata.name, address))));
            }
        }
        if !wanted.is_empty() {
            let pods = self.pods_at(&wanted, "", &[]).await;
            found.extend(self.unless_forbidden("which addresses are pods'", pods)?);
        }
        for address in wanted {
            found.entry(address).or_insert(Party::outside(address));
        }
        Ok(found)
    }

    pub(super) async fn at(&mut self, address: IpAddr) -> Result<Party> {
        let party = self.all_at([address].into()).await?.remove(&address);
        Ok(Party { addresses: vec![address], ..party.unwrap_or(Party::outside(address)) })
    }

    /// The Services for whose spec and status `is_wanted` holds.
    pub(super) async fn services(
        &mut self,
        is_wanted: impl Fn(&ServiceSpec, &ServiceStatus) -> bool,
    ) -> Result<Vec<Service>> {
        let mut found = Vec::new();
        let take = |json: &RawValue| {
            let mut service: Service = serde_json::from_str(json.get())?;
            if is_wanted(service.spec.get_or_insert_default(), service.status.get_or_insert_default()) {
                found.push(service);
            }
            Ok(())
        };
        let listed = self.cluster.client.each(Kind::SERVICE, "", &[], take).await;
        self.unless_forbidden("which addresses are Services'", listed)?;
        Ok(found)
    }
}
