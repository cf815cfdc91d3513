//! The node's own nftables rules: masquerading, node ports, and keeping strangers out of the tunnel.
//!
//! Other nodes appear only as elements of hash sets, so that one more changes no rule.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use podpath_cni::netlink::{Family, Table};
use podpath_cni::{first_host, nft};

use crate::family::IpFamily;
use crate::paths::Paths;
use crate::plan::Network;
use crate::tunnel::{FLANNELS, OURS, PORT};

pub(super) const TABLE: Table = Table { family: Family::Inet, name: "podpath_node" };
/// kube-proxy sets this bit on what it will masquerade.
const MASQUERADE_MARK: &str = "0x4000";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Set {
    /// The first addresses of the nodes' pod ranges of this length.
    PodRanges(IpFamily, u8),
    /// Nodes that know the way back to a pod's address.
    NearNodes(IpFamily),
    VxlanPeers(IpFamily),
    /// No rule uses it. It tells the next agent what the probes have found.
    Blocked(IpFamily),
}

impl Set {
    pub(super) fn family(self) -> IpFamily {
        let (Self::PodRanges(family, _)
        | Self::NearNodes(family)
        | Self::VxlanPeers(family)
        | Self::Blocked(family)) = self;
        family
    }

    pub(super) fn name(self) -> String {
        let ip = self.family().header();
        match self {
            Self::PodRanges(_, length) => format!("pod_ranges_{ip}_{length}"),
            Self::NearNodes(_) => format!("near_nodes_{ip}"),
            Self::VxlanPeers(_) => format!("vxlan_peers_{ip}"),
            Self::Blocked(_) => format!("blocked_{ip}"),
        }
    }
}

pub(super) type Sets = BTreeMap<Set, BTreeSet<IpAddr>>;

/// What `nodes` put into the sets. A node with no pod range puts in nothing.
pub(super) fn sets(nodes: &[&Network], paths: &Paths, blocked: &BTreeSet<IpAddr>) -> Sets {
    let mut sets = Sets::new();
    for node in nodes.iter().filter(|node| !node.pod_ranges.is_empty()) {
        for range in &node.pod_ranges {
            let family = IpFamily::of(range.addr());
            sets.entry(Set::PodRanges(family, range.prefix_len())).or_default().insert(range.network());
            sets.entry(Set::NearNodes(family)).or_default();
        }
        let mut add = |set: fn(IpFamily) -> Set, address| {
            sets.entry(set(IpFamily::of(address))).or_default().insert(address)
        };
        for address in &node.addresses {
            if node.tunnelled_range(*address, paths).is_none() {
                add(Set::NearNodes, *address);
            }
            if blocked.contains(address) {
                add(Set::Blocked, *address);
            }
        }
        if let Some(end) = node.tunnel_end() {
            add(Set::VxlanPeers, end.address);
        }
    }
    sets
}

pub(super) fn script(own: &Network, sets: &Sets, has_tunnel: bool) -> String {
    let mut masquerade = Vec::new();
    let mut node_ports = Vec::new();
    for range in &own.pod_ranges {
        let ip = nft::family(range.addr());
        let multicast = nft::multicast(range.addr());
        let near = Set::NearNodes(IpFamily::of(range.addr())).name();
        let to_no_pod = is_pod(*range, sets, "daddr", "!=").join(" ");
        let untunnelled =
            if has_tunnel { format!("oifname != {{ \"{OURS}\", \"{FLANNELS}\" }}") } else { String::new() };
        masquerade.push(format!(
            "{ip} saddr {range} {to_no_pod} {ip} daddr != @{near} {ip} daddr != {multicast} {untunnelled} masquerade fully-random"
        ));
        // With the node's own address, a pod would pass for the outside on the endpoint's node.
        let Some(gateway) = first_host(*range) else { continue };
        for from_pod in is_pod(*range, sets, "saddr", "==") {
            node_ports.extend(is_pod(*range, sets, "daddr", "==").iter().map(|to_pod| {
                format!(
                    "meta mark & {MASQUERADE_MARK} != 0 {ip} daddr != {range} {from_pod} {to_pod} \
                     meta mark set meta mark ^ {MASQUERADE_MARK} snat {ip} to {gateway} fully-random"
                )
            }));
        }
    }
    let ahead_of_kube_proxy = "nat hook postrouting priority 99";
    nft::chain(TABLE, "node_ports", ahead_of_kube_proxy, &node_ports)
        + &nft::chain(TABLE, "postrouting", nft::SOURCE_NAT, &masquerade)
        + &tunnel_guard(own, sets, has_tunnel)
}

/// Whoever can send to the tunnel's port can send as any pod. So only nodes may, and no pod masqueraded as one.
fn tunnel_guard(own: &Network, sets: &Sets, has_tunnel: bool) -> String {
    let mut input = Vec::new();
    let mut forward = Vec::new();
    if let Some(end) = own.tunnel_end().filter(|_| has_tunnel) {
        let ip = nft::family(end.address);
        let peers = Set::VxlanPeers(IpFamily::of(end.address)).name();
        input.push(format!("udp dport {PORT} {ip} saddr != @{peers} drop"));
        for range in own.pod_ranges.iter().filter(|range| nft::family(range.addr()) == ip) {
            let to_no_pod = is_pod(*range, sets, "daddr", "!=").join(" ");
            forward.push(format!("udp dport {PORT} {ip} saddr {range} {to_no_pod} drop"));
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

/// A comparison of `field` with each set of pod ranges of the family of `example`. Most clusters have one.
fn is_pod(example: IpNet, sets: &Sets, field: &str, operator: &str) -> Vec<String> {
    let compare = |set: &Set| match *set {
        Set::PodRanges(family, length) if family == IpFamily::of(example.addr()) => {
            let mask = IpNet::new(example.addr(), length).ok()?.netmask();
            Some(format!("{} {field} & {mask} {operator} @{}", family.header(), set.name()))
        }
        _ => None,
    };
    sets.keys().filter_map(compare).collect()
}
