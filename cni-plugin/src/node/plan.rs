//! The routes and rules that a set of nodes calls for.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use podpath_kit::object::{Kind, Meta, Version};
use podpath_kit::uid::Uid;
use podpath_kit::watch::Watched;
use serde::Deserialize;

use crate::netlink::{AGENT_PROTOCOL, Family, KernelRoute, Table};
use crate::nft;

pub(super) const TABLE: Table = Table { family: Family::Inet, name: "podpath_node" };

#[derive(Deserialize)]
#[serde(from = "WireNode")]
pub(super) struct Node {
    uid: Uid,
    version: Version,
    pub network: Network,
}

#[derive(Clone, PartialEq)]
pub(super) struct Network {
    pub name: String,
    pub pod_ranges: Vec<IpNet>,
    /// Its InternalIPs.
    pub addresses: Vec<IpAddr>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNode {
    metadata: Meta,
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
        let network = Network { name: metadata.name.into(), pod_ranges, addresses: addresses.collect() };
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

/// Each other node's pod ranges, through its first address of the same family.
pub(super) fn routes(own: &Network, all: &[&Network]) -> BTreeMap<IpNet, IpAddr> {
    let of_node = |node: &Network| -> Vec<_> {
        let via = |range: &IpNet| {
            node.addresses.iter().find(|address| address.is_ipv4() == range.addr().is_ipv4()).copied()
        };
        node.pod_ranges.iter().filter_map(|range| Some((*range, via(range)?))).collect()
    };
    let others = all.iter().filter(|node| node.name != own.name).flat_map(|node| of_node(node));
    // Sorted first, so that of two nodes that claim one range the same one wins each time.
    others.filter(|(range, _)| !own.pod_ranges.contains(range)).collect::<BTreeSet<_>>().into_iter().collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum RouteChange {
    Add(IpNet, IpAddr),
    Repoint(IpNet, IpAddr),
    Remove(IpNet),
}

/// A route that someone else made is never changed. If it leads the right way, it serves.
pub(super) fn route_changes(wanted: &BTreeMap<IpNet, IpAddr>, present: &[KernelRoute]) -> Vec<RouteChange> {
    let present = || present.iter().filter(|route| route.is_in_main_table);
    let ours: BTreeSet<_> =
        present().filter(|route| route.protocol == AGENT_PROTOCOL).map(|route| route.destination).collect();
    let existing: BTreeSet<_> = present().map(|route| (route.destination, route.gateway)).collect();
    let missing = wanted.iter().filter(|(range, via)| !existing.contains(&(**range, Some(**via))));
    let made = missing.map(|(range, via)| {
        if ours.contains(range) { RouteChange::Repoint(*range, *via) } else { RouteChange::Add(*range, *via) }
    });
    ours.iter()
        .filter(|range| !wanted.contains_key(range))
        .map(|range| RouteChange::Remove(*range))
        .chain(made)
        .collect()
}

/// Masquerades what leaves the cluster: what goes neither to a pod nor to a node.
pub(super) fn rules(own: &Network, all: &[&Network], bridges_are_filtered: bool) -> String {
    let inside = all.iter().flat_map(|node| {
        node.pod_ranges.iter().copied().chain(node.addresses.iter().map(|it| IpNet::from(*it)))
    });
    let inside = IpNet::aggregate(&inside.collect());
    let mut rules = Vec::new();
    for range in &own.pod_ranges {
        let ip = nft::family(range.addr());
        let multicast = nft::multicast(range.addr());
        let of_family: Vec<_> = inside
            .iter()
            .filter(|it| it.addr().is_ipv4() == range.addr().is_ipv4())
            .map(IpNet::to_string)
            .collect();
        rules.push(format!(
            "{ip} saddr {range} {ip} daddr != {{ {} }} {ip} daddr != {multicast} masquerade",
            of_family.join(", ")
        ));
        if !bridges_are_filtered {
            // Else a Service's endpoint would answer across the bridge, and its address would not be translated back.
            rules.push(format!("{ip} saddr {range} {ip} daddr {range} ct status dnat masquerade"));
        }
    }
    nft::chain(TABLE, "postrouting", nft::SOURCE_NAT, &rules)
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
            is_in_main_table: true,
        };
        let present = [
            route(1, 1, AGENT_PROTOCOL),
            route(2, 9, AGENT_PROTOCOL),
            route(3, 3, 3),
            route(8, 8, AGENT_PROTOCOL),
            route(9, 9, 3),
        ];
        let wanted = (1..=4).map(|n| (range(n), via(n))).collect();
        let expected = [
            RouteChange::Remove(range(8)),
            RouteChange::Repoint(range(2), via(2)),
            RouteChange::Add(range(4), via(4)),
        ];
        assert_eq!(route_changes(&wanted, &present), expected);
    }
}
