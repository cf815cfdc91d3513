//! Where kube-proxy sends a connection to a Service, and what it makes of the source.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use podpath_rules::cidr;

use super::directory::{Directory, Node};
use super::dns;
use super::parties::Party;
use super::targets::{Socket, Target, protocol};
use super::words::{Destination, PortWord};
use crate::objects::{Object, text};

/// How a Service is addressed.
pub(super) enum Entry {
    /// By its name.
    Inside,
    ClusterIp(IpAddr),
    /// One endpoint of a headless Service, by its host name.
    Member(String),
    NodePort {
        node: String,
        address: IpAddr,
    },
    /// One of its `externalIPs`, or its load balancer's address.
    External(IpAddr),
}

impl Entry {
    fn address(&self) -> Option<IpAddr> {
        match self {
            Self::Inside | Self::Member(_) => None,
            Self::ClusterIp(address) | Self::NodePort { address, .. } | Self::External(address) => {
                Some(*address)
            }
        }
    }

    fn is_from_outside(&self) -> bool {
        matches!(self, Self::NodePort { .. } | Self::External(_))
    }

    /// The node that translates the address, if that is known.
    fn node<'a>(&'a self, from: &'a Party) -> Option<&'a str> {
        match self {
            Self::NodePort { node, .. } => Some(node),
            _ => from.on_node(),
        }
    }
}

/// Policies judge what kube-proxy has translated: each ready endpoint, at its own port.
pub(super) async fn behind(
    service: &Service,
    entry: &Entry,
    to: &Destination,
    from: &Party,
    directory: &mut Directory<'_>,
) -> Result<Vec<Target>> {
    let name = service.name();
    let namespace = text(&service.metadata.namespace);
    let spec = service.spec.clone().unwrap_or_default();
    if let Some(host) = &spec.external_name {
        bail!("service/{name} is only another name for {host}; give that host or its address");
    }
    let is_headless = text(&spec.cluster_ip) == "None";
    let ports = chosen_ports(&spec, is_headless, entry, to);
    ensure!(!ports.is_empty(), "service/{name} has no such port");
    if !entry.is_from_outside()
        && let Some(cache) = dns::cache_for(service, &ports, from, directory).await
    {
        return Ok(cache);
    }

    let selector = format!("kubernetes.io/service-name={name}");
    let mut slices: Vec<EndpointSlice> =
        directory.cluster.client.all(namespace, &[("labelSelector", &selector)]).await?;
    for slice in &mut slices {
        slice.endpoints.retain(|endpoint| is_chosen(endpoint, &spec, is_headless, entry, from));
    }
    let parties = parties_of(&slices, &spec, namespace, directory).await?;
    let nodes = if entry.is_from_outside() { directory.nodes().await? } else { [].into() };
    let mut targets = Vec::new();
    for slice in &slices {
        for address in slice.endpoints.iter().filter_map(address_of) {
            for port in &ports {
                let served =
                    slice.ports.iter().flatten().find(|served| text(&served.name) == text(&port.name));
                // The name of a headless Service leads straight to its pods, and nothing changes the port.
                let number =
                    if is_headless { Some(port.port) } else { served.and_then(|served| served.port) };
                let Some((number, party)) = number.zip(parties.get(&address)) else { continue };
                let end = Socket { party: party.clone(), address, port: number.try_into()? };
                let mut target = Target::direct(end, protocol(&port.protocol));
                target.through = Some(format!("service/{name}:{}", port.port));
                if entry.is_from_outside() {
                    enter_from_outside(&mut target, port, &spec, entry, from, &nodes);
                }
                targets.push(target);
            }
        }
    }
    if is_headless {
        directory.notes.push(format!(
            "service/{name} is headless, so a client connects to its pods at the port that it names."
        ));
    }
    if matches!(entry, Entry::External(_)) && !admits(&spec, from) {
        directory
            .not_judged
            .push(format!("the loadBalancerSourceRanges of service/{name}, which do not have the client"));
    }
    if targets.is_empty() {
        directory.notes.push(format!("service/{name} has no ready endpoint for that. See: kubectl podpath why -n {namespace} service/{name}"));
    }
    Ok(targets)
}

fn chosen_ports(spec: &ServiceSpec, is_headless: bool, entry: &Entry, to: &Destination) -> Vec<ServicePort> {
    let all = spec.ports.as_deref().unwrap_or_default();
    match (&to.port, entry) {
        (Some(PortWord::Number(number)), _) if is_headless => {
            vec![ServicePort {
                port: (*number).into(),
                protocol: to.protocol.map(str::to_owned),
                ..ServicePort::default()
            }]
        }
        (_, Entry::NodePort { .. }) => all
            .iter()
            .filter(|port| port.node_port.is_some_and(|number| to.is(number, &port.protocol)))
            .cloned()
            .collect(),
        _ => to
            .choose(all, |port| (&port.name, port.port, protocol(&port.protocol)))
            .into_iter()
            .cloned()
            .collect(),
    }
}

fn address_of(endpoint: &Endpoint) -> Option<IpAddr> {
    endpoint.addresses.first()?.parse().ok()
}

fn is_chosen(
    endpoint: &Endpoint,
    spec: &ServiceSpec,
    is_headless: bool,
    entry: &Entry,
    from: &Party,
) -> bool {
    let is_ready = endpoint.conditions.as_ref().is_none_or(|it| it.ready != Some(false));
    let families = entry.address().zip(address_of(endpoint));
    let keeps_to_the_node = match entry {
        Entry::Member(host) => return is_ready && text(&endpoint.hostname) == host,
        Entry::Inside | Entry::ClusterIp(_) => !is_headless && text(&spec.internal_traffic_policy) == "Local",
        // kube-proxy makes an exception for its own node and for pods. But the answer to another node's pod would
        // not come back by this node, so that connection fails.
        Entry::NodePort { .. } | Entry::External(_) => {
            text(&spec.external_traffic_policy) == "Local" && from.on_node() != entry.node(from)
        }
    };
    let is_there = entry.node(from).is_none_or(|node| text(&endpoint.node_name) == node);
    is_ready
        && families.is_none_or(|(one, other)| one.is_ipv4() == other.is_ipv4())
        && (is_there || !keeps_to_the_node)
}

async fn parties_of(
    slices: &[EndpointSlice],
    spec: &ServiceSpec,
    namespace: &str,
    directory: &mut Directory<'_>,
) -> Result<HashMap<IpAddr, Party>> {
    let mut wanted: HashSet<_> =
        slices.iter().flat_map(|slice| &slice.endpoints).filter_map(address_of).collect();
    let labels: Vec<_> =
        spec.selector.iter().flatten().map(|(key, value)| format!("{key}={value}")).collect();
    let mut parties = directory.pods_at(&wanted, namespace, &[("labelSelector", &labels.join(","))]).await?;
    wanted.retain(|address| !parties.contains_key(address));
    parties.extend(directory.all_at(wanted).await?);
    Ok(parties)
}

/// A node that passes the connection on to another puts its own address in place of the client's.
fn enter_from_outside(
    target: &mut Target,
    port: &ServicePort,
    spec: &ServiceSpec,
    entry: &Entry,
    from: &Party,
    nodes: &[Node],
) {
    let entered = entry.node(from);
    if let Entry::NodePort { node, address } = entry {
        let port = port.node_port.and_then(|number| number.try_into().ok()).unwrap_or_default();
        target.through =
            target.through.take().map(|service| format!("the node port {port} of {node}, and {service}"));
        let node_port = Socket { party: Party::of_node(node, *address), address: *address, port };
        target.leaves_for = Some(node_port).filter(|_| from.on_node() != entered);
    }
    let keeps_the_source = text(&spec.external_traffic_policy) == "Local";
    let last = target.end.party.on_node();
    if keeps_the_source || entered.is_some() && entered == last {
        return;
    }
    // Which node a client from outside enters by is not known, so any other stands for them all.
    let passes_on = |node: &&Node| {
        entered.map_or(Some(&*node.metadata.name) != last, |name| *node.metadata.name == *name)
    };
    target.comes_from =
        nodes.iter().find(passes_on).map(|node| node.as_source(target.end.address)).unwrap_or_default();
    if entered.is_none() {
        target.comes_from.push(from.clone());
    }
}

fn admits(spec: &ServiceSpec, from: &Party) -> bool {
    let ranges = spec.load_balancer_source_ranges.as_deref().unwrap_or_default();
    let mut parsed = ranges.iter().filter_map(|range| cidr::parse(range.trim()));
    ranges.is_empty() || parsed.any(|range| from.addresses.iter().any(|address| range.contains(address)))
}
