//! The addresses and ports that a destination comes to.

use std::net::IpAddr;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::{ContainerPort, Pod, ServiceSpec, ServiceStatus};
use podpath_objects::object::Kind;
use podpath_reach::declared_ports;
use serde_json::value::RawValue;

use super::directory::Directory;
use super::names;
use super::parties::{self, Party};
use super::services::{self, Entry};
use super::words::{Destination, Place, PortWord};
use crate::objects::text;
use crate::target::ObjectKind;

#[derive(Clone)]
pub(super) struct Socket {
    pub party: Party,
    pub address: IpAddr,
    pub port: u16,
}

pub(super) struct Target {
    /// Where the connection ends.
    pub end: Socket,
    pub protocol: String,
    /// Such as `service/web:80`.
    pub through: Option<String>,
    /// What the client's own node sees as the destination, if it is another node that translates it.
    pub leaves_for: Option<Socket>,
    /// Whom the destination's node may see as the source, if the client's address is replaced on the way.
    pub comes_from: Vec<Party>,
    /// It is no destination, but the server that is asked for the destination's address.
    pub is_dns: bool,
}

impl Target {
    pub(super) fn direct(end: Socket, protocol: String) -> Self {
        Self { end, protocol, through: None, leaves_for: None, comes_from: Vec::new(), is_dns: false }
    }
}

/// Also says whether a client must ask DNS for them.
pub(super) async fn of(
    to: &Destination,
    from: &Party,
    directory: &mut Directory<'_>,
) -> Result<(Vec<Target>, bool)> {
    let cluster = directory.cluster;
    let targets = match &to.place {
        Place::Address(address) => at(*address, to, from, directory).await?,
        Place::Word(word) => match parties::named(ObjectKind::Pod, &cluster.namespace, word, cluster).await {
            Ok(party) => direct(&party, to)?,
            Err(no_pod) => return Ok((names::follow(word, no_pod, to, from, directory).await?, true)),
        },
        Place::Object { namespace, kind, name } => {
            let namespace = namespace.as_deref().unwrap_or(&cluster.namespace);
            if *kind == ObjectKind::Service {
                let service = parties::get(kind.api(), namespace, name, cluster).await?;
                services::behind(&service, &Entry::Inside, to, from, directory).await?
            } else {
                direct(&parties::named(*kind, namespace, name, cluster).await?, to)?
            }
        }
    };
    Ok((targets, false))
}

pub(super) fn direct(party: &Party, to: &Destination) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    for (protocol, port) in ports(to, party.pod.as_deref())? {
        let sockets =
            party.addresses.iter().map(|address| Socket { party: party.clone(), address: *address, port });
        targets.extend(sockets.map(|end| Target::direct(end, protocol.clone())));
    }
    Ok(targets)
}

/// An address may be a Service's, and a node's port may lead to a Service or a pod.
pub(super) async fn at(
    address: IpAddr,
    to: &Destination,
    from: &Party,
    directory: &mut Directory<'_>,
) -> Result<Vec<Target>> {
    let is_it = |text: &String| text.parse() == Ok(address);
    let is_cluster_ip = |spec: &ServiceSpec| spec.cluster_ips.iter().flatten().any(is_it);
    let is_external = |spec: &ServiceSpec, status: &ServiceStatus| {
        let balancers = status.load_balancer.iter().flat_map(|balancer| balancer.ingress.iter().flatten());
        spec.external_ips.iter().flatten().chain(balancers.flat_map(|ingress| &ingress.ip)).any(is_it)
            && !to
                .choose(spec.ports.as_deref().unwrap_or_default(), |it| {
                    (&it.name, it.port, protocol(&it.protocol))
                })
                .is_empty()
    };
    let has_node_port = |spec: &ServiceSpec| {
        spec.ports
            .iter()
            .flatten()
            .any(|port| port.node_port.is_some_and(|number| to.is(number, &port.protocol)))
    };

    let party = directory.at(address).await?;
    if party.namespace().is_some() {
        return direct(&party, to);
    }
    let may_lead_there = |spec: &ServiceSpec, status: &ServiceStatus| {
        is_cluster_ip(spec) || is_external(spec, status) || party.node.is_some() && has_node_port(spec)
    };
    if let Some(service) = directory.services(may_lead_there).await?.first()
        && let Some((spec, status)) = service.spec.as_ref().zip(service.status.as_ref())
    {
        let entry = match party.node.clone() {
            _ if is_cluster_ip(spec) => Entry::ClusterIp(address),
            Some(node) if !is_external(spec, status) => Entry::NodePort { node, address },
            _ => Entry::External(address),
        };
        return services::behind(service, &entry, to, from, directory).await;
    }
    let mut targets = direct(&party, to)?;
    if let Some((node, target)) = party.node.as_deref().zip(targets.first_mut()) {
        follow_host_port(target, node, to, from, directory).await?;
    }
    Ok(targets)
}

async fn follow_host_port(
    target: &mut Target,
    node: &str,
    to: &Destination,
    from: &Party,
    directory: &mut Directory<'_>,
) -> Result<()> {
    let address = target.end.address;
    let is_meant = |port: &&ContainerPort| {
        let is_bound =
            |own: IpAddr| own == address || own.is_unspecified() && own.is_ipv4() == address.is_ipv4();
        port.host_port.is_some_and(|number| to.is(number, &port.protocol))
            && text(&port.host_ip).parse().ok().is_none_or(is_bound)
    };
    let mut found = None;
    let take = |json: &RawValue| {
        let pod: Pod = serde_json::from_str(json.get())?;
        let port =
            declared_ports(&pod).find(is_meant).and_then(|port| u16::try_from(port.container_port).ok());
        if let Some(port) = port
            && let Ok(party) = Party::of_pod(pod)
            && let Some(address) = party.address_like(address).filter(|_| party.node.is_none())
        {
            found = Some(Socket { party, address, port });
        }
        Ok(())
    };
    let on_node = [("fieldSelector", &*format!("spec.nodeName={node}"))];
    let listed = directory.cluster.client.each(Kind::POD, "", &on_node, take).await;
    directory.unless_forbidden("whether that is a pod's host port", listed)?;
    if let Some(end) = found {
        let host_port = std::mem::replace(&mut target.end, end);
        target.through = Some(format!("the host port {} of {node}", host_port.port));
        target.leaves_for = Some(host_port).filter(|_| from.on_node() != Some(node));
    }
    Ok(())
}

impl Destination {
    /// Whether it names just this port, by its number.
    pub(super) fn is(&self, number: i32, its_protocol: &Option<String>) -> bool {
        matches!(self.port, Some(PortWord::Number(wanted)) if i32::from(wanted) == number)
            && self.protocol.unwrap_or("TCP") == protocol(its_protocol)
    }

    /// Those of `all` that it names, given each one's name, number and protocol.
    pub(super) fn choose<'a, T>(
        &self,
        all: &'a [T],
        describe: impl Fn(&T) -> (&Option<String>, i32, String),
    ) -> Vec<&'a T> {
        let is_meant = |port: &&T| {
            let (name, number, protocol) = describe(port);
            let is_port = match &self.port {
                Some(PortWord::Number(wanted)) => number == i32::from(*wanted),
                Some(PortWord::Name(wanted)) => name.as_ref() == Some(wanted),
                None => true,
            };
            is_port && self.protocol.is_none_or(|wanted| wanted == protocol)
        };
        all.iter().filter(is_meant).collect()
    }
}

pub(super) fn protocol(field: &Option<String>) -> String {
    field.as_deref().unwrap_or("TCP").to_owned()
}

/// A pod need not declare a port to listen on it.
fn ports(to: &Destination, pod: Option<&Pod>) -> Result<Vec<(String, u16)>> {
    let declared: Vec<_> = pod.into_iter().flat_map(declared_ports).collect();
    let chosen = to.choose(&declared, |port| (&port.name, port.container_port, protocol(&port.protocol)));
    match &to.port {
        Some(PortWord::Number(number)) => Ok(vec![(to.protocol.unwrap_or("TCP").to_owned(), *number)]),
        Some(PortWord::Name(name)) if chosen.is_empty() => {
            bail!("the destination has no port called {name:?}")
        }
        None if chosen.is_empty() => bail!("the destination declares no port; give one, as in TO:443"),
        _ => chosen
            .iter()
            .map(|port| Ok((protocol(&port.protocol), port.container_port.try_into()?)))
            .collect(),
    }
}
