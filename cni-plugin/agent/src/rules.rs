//! The node's own nftables rules: masquerading, and keeping strangers out of the tunnel.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use podpath_cni::netlink::{Family, Table};
use podpath_cni::nft;

use super::paths::Path;
use super::plan::Network;
use super::tunnel::PORT;

pub(super) const TABLE: Table = Table { family: Family::Inet, name: "podpath_node" };

pub(super) fn script(
    own: &Network,
    all: &[&Network],
    paths: &BTreeMap<IpNet, Path>,
    bridges_are_filtered: bool,
) -> String {
    let is_tunnelled = |range: &IpNet| matches!(paths.get(range), Some(Path::Tunnel(_)));
    // The network between us and a node behind the tunnel knows no pod's address.
    let mut inside: Vec<IpNet> = all.iter().flat_map(|node| &node.pod_ranges).copied().collect();
    for node in all {
        let is_behind = |address: &&IpAddr| {
            node.pod_ranges
                .iter()
                .any(|range| range.addr().is_ipv4() == address.is_ipv4() && is_tunnelled(range))
        };
        inside.extend(
            node.addresses.iter().filter(|address| !is_behind(address)).map(|address| IpNet::from(*address)),
        );
    }
    let mut rules = Vec::new();
    for range in &own.pod_ranges {
        let ip = nft::family(range.addr());
        let multicast = nft::multicast(range.addr());
        let inside = set_like(range.addr(), inside.iter().copied());
        rules.push(format!("{ip} saddr {range} {ip} daddr != {inside} {ip} daddr != {multicast} masquerade"));
        if !bridges_are_filtered {
            // Else a Service's endpoint would answer across the bridge, and its address would not be translated back.
            rules.push(format!("{ip} saddr {range} {ip} daddr {range} ct status dnat masquerade"));
        }
    }
    let has_tunnel = paths.keys().any(is_tunnelled);
    nft::chain(TABLE, "postrouting", nft::SOURCE_NAT, &rules) + &tunnel_guard(own, all, has_tunnel)
}

/// Whoever can send to the tunnel's port can send as any pod. So only nodes may, and no pod masqueraded as one.
fn tunnel_guard(own: &Network, all: &[&Network], has_tunnel: bool) -> String {
    let mut input = Vec::new();
    let mut forward = Vec::new();
    if let Some(end) = own.tunnel_end().filter(|_| has_tunnel) {
        let ip = nft::family(end.address);
        let nodes = all.iter().filter_map(|node| node.tunnel_end()).map(|end| end.address.into());
        input.push(format!("udp dport {PORT} {ip} saddr != {} drop", set_like(end.address, nodes)));
        for range in own.pod_ranges.iter().filter(|range| nft::family(range.addr()) == ip) {
            let pods = set_like(end.address, all.iter().flat_map(|node| &node.pod_ranges).copied());
            forward.push(format!("udp dport {PORT} {ip} saddr {range} {ip} daddr != {pods} drop"));
        }
    }
    let mut script = String::new();
    for (hook, rules) in [("input", input), ("forward", forward)] {
        let name = format!("tunnel_{hook}");
        script += &nft::chain(TABLE, &name, &format!("filter hook {hook} priority 0"), &rules);
        if rules.is_empty() {
            script += &format!("delete chain {TABLE} {name}\n");
        }
    }
    script
}

/// Those of `ranges` that are of `example`'s family.
fn set_like(example: IpAddr, ranges: impl Iterator<Item = IpNet>) -> String {
    let of_family = ranges.filter(|range| range.addr().is_ipv4() == example.is_ipv4()).collect();
    let merged: Vec<_> = IpNet::aggregate(&of_family).iter().map(IpNet::to_string).collect();
    format!("{{ {} }}", merged.join(", "))
}
