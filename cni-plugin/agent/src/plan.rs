//! What is read of nodes, and the routes that they call for.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use podpath_cni::netlink::{AGENT_PROTOCOL, KernelRoute};
use podpath_objects::object::{Kind, Meta, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;

use super::flannel;
use super::tunnel_end::TunnelEnd;

#[derive(Deserialize)]
#[serde(from = "WireNode")]
pub(super) struct Node {
    uid: Uid,
    version: Version,
    pub network: Network,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Network {
    pub name: String,
    pub pod_ranges: Vec<IpNet>,
    /// Its InternalIPs.
    pub addresses: Vec<IpAddr>,
    /// What flannel has published, if it runs there or once did.
    pub flannel: Option<TunnelEnd>,
    pub unknown_flannel_backend: Option<String>,
}

impl Network {
    pub(super) fn check_flannel_backend(&self) -> anyhow::Result<()> {
        match &self.unknown_flannel_backend {
            Some(backend) => anyhow::bail!("cannot take over from flannel's backend {backend:?}"),
            None => Ok(()),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNode {
    metadata: Meta<flannel::Annotations>,
    spec: WireFields,
    status: WireFields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireFields {
    #[serde(rename = "podCIDRs")]
    pod_ranges: Vec<IpNet>,
    addresses: Vec<WireAddress>,
}

#[derive(Deserialize)]
struct WireAddress {
    r#type: String,
    address: String,
}

impl From<WireNode> for Node {
    fn from(WireNode { metadata, spec, status }: WireNode) -> Self {
        let addresses = status
            .addresses
            .iter()
            .filter(|it| it.r#type == "InternalIP")
            .filter_map(|it| it.address.parse().ok());
        let pod_ranges = spec.pod_ranges.iter().map(IpNet::trunc).collect();
        let flannel = metadata.annotations.tunnel_end();
        let network = Network {
            name: metadata.name.into(),
            pod_ranges,
            addresses: addresses.collect(),
            flannel,
            unknown_flannel_backend: metadata.annotations.unknown_backend(),
        };
        Self { uid: metadata.uid, version: metadata.resource_version, network }
    }
}

impl Watched for Node {
    const KIND: Kind = Kind::NODE;

    fn uid(&self) -> Uid {
        self.uid
    }

    fn version(&self) -> Version {
        self.version
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum RouteChange {
    Add(IpNet, IpAddr),
    Repoint(IpNet, IpAddr),
    Remove(IpNet),
}

/// A route that someone else made is never changed. If it leads the right way, it serves. Those
/// that flannel has left on the `tunnel` become ours.
pub(super) fn route_changes(
    wanted: &BTreeMap<IpNet, IpAddr>,
    present: &[KernelRoute],
    table: u8,
    tunnel: Option<u32>,
) -> Vec<RouteChange> {
    let present = || present.iter().filter(|route| route.table == table);
    let ours: BTreeSet<_> =
        present().filter(|route| route.protocol == AGENT_PROTOCOL).map(|route| route.destination).collect();
    let is_left =
        |route: &&KernelRoute| route.protocol != AGENT_PROTOCOL && tunnel.is_some() && route.link == tunnel;
    let left: BTreeSet<_> = present().filter(is_left).map(|route| route.destination).collect();
    let existing: BTreeSet<_> =
        present().filter(|route| !is_left(route)).map(|route| (route.destination, route.gateway)).collect();
    let missing = wanted.iter().filter(|(range, via)| !existing.contains(&(**range, Some(**via))));
    let made = missing.map(|(range, via)| {
        if ours.contains(range) || left.contains(range) {
            RouteChange::Repoint(*range, *via)
        } else {
            RouteChange::Add(*range, *via)
        }
    });
    ours.iter()
        .filter(|range| !wanted.contains_key(range))
        .map(|range| RouteChange::Remove(*range))
        .chain(made)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_routes_are_changed() {
        let range = |n| IpNet::new_assert([10, 0, n, 0].into(), 24);
        let via = |n| IpAddr::from([192, 0, 2, n]);
        let route = |n, gateway, protocol| KernelRoute {
            destination: range(n),
            gateway: Some(via(gateway)),
            link: None,
            protocol,
            table: 254,
        };
        let present = [
            route(1, 1, AGENT_PROTOCOL),
            route(2, 9, AGENT_PROTOCOL),
            route(3, 3, 3),
            KernelRoute { link: Some(7), ..route(5, 5, 3) },
            route(8, 8, AGENT_PROTOCOL),
            route(9, 9, 3),
        ];
        let wanted = (1..=5).map(|n| (range(n), via(n))).collect();
        let expected = [
            RouteChange::Remove(range(8)),
            RouteChange::Repoint(range(2), via(2)),
            RouteChange::Add(range(4), via(4)),
            RouteChange::Repoint(range(5), via(5)),
        ];
        assert_eq!(route_changes(&wanted, &present, 254, Some(7)), expected);
    }
}
