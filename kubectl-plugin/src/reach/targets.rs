//! The addresses and ports that a destination comes to.

use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use podpath_reach::declared_ports;

use super::parties::{self, Party};
use super::words::{Destination, Place, PortWord};
use crate::cluster::Cluster;
use crate::objects::{Object, text};
use crate::target::ObjectKind;

pub(super) struct Target {
    pub party: Party,
    pub address: IpAddr,
    pub protocol: String,
    pub port: u16,
    /// Such as `service/web:80`.
    pub through: Option<String>,
}

pub(super) async fn of(
    to: &Destination,
    from: &Party,
    cluster: &Cluster,
    notes: &mut Vec<String>,
) -> Result<Vec<Target>> {
    let party = match &to.place {
        Place::Object { namespace, kind, name } => {
            let namespace = namespace.as_deref().unwrap_or(&cluster.namespace);
            if *kind == ObjectKind::Service {
                let service = parties::get(kind.api(), namespace, name, cluster).await?;
                return behind(&service, to, from, cluster, notes).await;
            }
            parties::named(*kind, namespace, name, cluster).await?
        }
        Place::Address(address) => {
            if let Some(service) = service_at(*address, cluster, notes).await? {
                return behind(&service, to, from, cluster, notes).await;
            }
            let may_be_second =
                from.addresses.first().is_some_and(|first| first.is_ipv4() != address.is_ipv4());
            parties::at(*address, may_be_second, cluster, notes).await?
        }
    };
    let mut targets = Vec::new();
    for (protocol, port) in ports(to, party.pod.as_ref())? {
        for address in &party.addresses {
            targets.push(Target {
                party: party.clone(),
                address: *address,
                protocol: protocol.clone(),
                port,
                through: None,
            });
        }
    }
    Ok(targets)
}

impl Destination {
    /// Those of `all` that it names, given each one's name, number and protocol.
    fn choose<'a, T>(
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

fn protocol(field: &Option<String>) -> String {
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

async fn service_at(address: IpAddr, cluster: &Cluster, notes: &mut Vec<String>) -> Result<Option<Service>> {
    let services: Vec<Service> = match cluster.client.all("", &[]).await {
        Err(error) if error.is_forbidden() => {
            notes.push(format!("{address} is taken to be no Service's: {error}"));
            Vec::new()
        }
        outcome => outcome?,
    };
    Ok(services.into_iter().find(|service| {
        let mut addresses = service.spec.iter().flat_map(|spec| spec.cluster_ips.iter().flatten());
        addresses.any(|text| text.parse() == Ok(address))
    }))
}

/// Policies judge what kube-proxy has translated: each ready endpoint, at its own port.
async fn behind(
    service: &Service,
    to: &Destination,
    from: &Party,
    cluster: &Cluster,
    notes: &mut Vec<String>,
) -> Result<Vec<Target>> {
    let name = service.name();
    let namespace = text(&service.metadata.namespace);
    let spec = service.spec.clone().unwrap_or_default();
    if let Some(host) = &spec.external_name {
        bail!("service/{name} is only another name for {host}; give that host's address");
    }
    let ports = spec.ports.unwrap_or_default();
    let ports = to.choose(&ports, |port| (&port.name, port.port, protocol(&port.protocol)));
    ensure!(!ports.is_empty(), "service/{name} has no such port");
    let selector = format!("kubernetes.io/service-name={name}");
    let slices: Vec<EndpointSlice> = cluster.client.all(namespace, &[("labelSelector", &selector)]).await?;
    let pods: Vec<Pod> = cluster.client.all(namespace, &[]).await?;
    let mut targets = Vec::new();
    for slice in &slices {
        let endpoints = slice
            .endpoints
            .iter()
            .filter(|it| it.conditions.as_ref().is_none_or(|it| it.ready != Some(false)));
        for endpoint in endpoints {
            let Some(address) = endpoint.addresses.first().and_then(|text| text.parse::<IpAddr>().ok())
            else {
                continue;
            };
            let mut holders = pods.iter().filter(|pod| parties::addresses(pod).contains(&address));
            let party = match holders.find_map(|pod| Party::of_pod(pod.clone()).ok()) {
                Some(party) => party,
                None => parties::at(address, from.addresses.len() > 1, cluster, notes).await?,
            };
            for port in &ports {
                let served =
                    slice.ports.iter().flatten().find(|served| text(&served.name) == text(&port.name));
                let Some(number) = served.and_then(|served| served.port) else { continue };
                targets.push(Target {
                    party: party.clone(),
                    address,
                    protocol: protocol(&port.protocol),
                    port: number.try_into()?,
                    through: Some(format!("service/{name}:{}", port.port)),
                });
            }
        }
    }
    if targets.is_empty() {
        notes.push(format!("service/{name} has no ready endpoint for that. See: kubectl podpath why -n {namespace} service/{name}"));
    }
    Ok(targets)
}
