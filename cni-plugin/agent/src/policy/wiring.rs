//! The rules that tie each pod's link to its addresses, so that judging by address is sound. An honest packet costs
//! one lookup in each.

use super::family::{IpFamily, address_key};
use super::index::{Local, PodLink};
use super::layout::{Hook, Layout};

pub(super) const NEIGHBOUR_DISCOVERY: &str = "icmpv6 type 135-136 ip6 hoplimit 255";
/// The counter of packets from an address that is not the pod's.
pub(super) const SOURCE: &str = "source";

/// For pods that the node routes to, as `ptp` wires them. Most nodes have none.
pub(super) fn guard_routed(layout: &mut Layout, locals: &[Local]) {
    layout.counters.push(SOURCE);
    if locals.iter().any(|local| local.link.is_some_and(|link| !link.is_bridged)) {
        guard_sources(layout, locals, IpFamily::BOTH.map(|family| from_own_address(family.header())).into());
    }
}

/// A bridge carries more than the IP hooks see: tagged frames, link-local addresses, broadcasts.
pub(super) fn guard_bridged(locals: &[Local], isolated: &[&PodLink]) -> Layout {
    let mut layout = Layout { counters: vec![SOURCE], ..Layout::default() };
    let own = vec![
        format!("ether type ip {}", from_own_address("ip")),
        format!("ether type ip6 ip6 daddr != fe80::/10 {}", from_own_address("ip6")),
        "ether type arp iif . arp saddr ip @addresses_ip accept".to_owned(),
    ];
    guard_sources(&mut layout, locals, own);

    layout.add_set("isolated_links", "iface_index", isolated.iter().map(|link| key(link)));
    let rules = vec![
        "oif . ip daddr @addresses_ip accept".to_owned(),
        "oif . ip6 daddr @addresses_ip6 accept".to_owned(),
        "ether type arp accept".to_owned(),
        format!("{NEIGHBOUR_DISCOVERY} accept"),
        "oif @isolated_links drop".to_owned(),
    ];
    // br_netfilter takes an IP packet away at -1, and gives it back only after 0.
    layout.hooks.push(Hook { name: "destination", place: "forward priority -200", rules });
    layout
}

fn key(link: &PodLink) -> Vec<u8> {
    link.index.to_ne_bytes().into()
}

fn from_own_address(header: &str) -> String {
    format!("iif . {header} saddr @addresses_{header} accept")
}

fn guard_sources(layout: &mut Layout, locals: &[Local], mut rules: Vec<String>) {
    let linked = || locals.iter().filter_map(|local| Some((local.link?, local.address)));
    layout.add_set("links", "iface_index", linked().map(|(link, _)| key(link)));
    for family in IpFamily::BOTH {
        let of_family = linked().filter(|(_, address)| IpFamily::of(*address) == family);
        let keys = of_family.map(|(link, address)| [key(link), address_key(address)].concat());
        layout.add_set(
            &format!("addresses_{}", family.header()),
            &format!("iface_index . {}", family.address_type()),
            keys,
        );
    }
    // Every interface sends these from its link-local address. The others are multicast listeners' reports, and
    // router solicitations.
    rules.push(format!("{NEIGHBOUR_DISCOVERY} accept"));
    rules.push("ip6 daddr ff02::/16 icmpv6 type { 131, 132, 133, 143 } accept".to_owned());
    rules.push(format!("iif @links counter name \"{SOURCE}\" drop"));
    // Ahead of connection tracking, so that a forged packet leaves no trace.
    layout.hooks.push(Hook { name: SOURCE, place: "prerouting priority -300", rules });
}
