//! The rules that tie each pod's link to its addresses, so that judging by address is sound.

use super::index::Local;
use super::layout::{Hook, IpFamily, Layout, address_key, link_key};

pub(super) const NEIGHBOUR_DISCOVERY: &str = "icmpv6 type 135-136 ip6 hoplimit 255";
/// The counter of packets from an address that is not the pod's.
pub(super) const SOURCE: &str = "source";

/// For pods that the node routes to, as `ptp` wires them.
pub(super) fn guard_routed(layout: &mut Layout, locals: &[Local]) {
    let own = IpFamily::BOTH.map(|family| from_own_address(family.header()));
    guard_sources(layout, locals, own.into());
}

/// A bridge carries more than the IP hooks see: tagged frames, link-local addresses, broadcasts.
pub(super) fn guard_bridged(locals: &[Local], isolated_links: &[&str]) -> Layout {
    let mut layout = Layout::default();
    let own = vec![
        format!("ether type ip {}", from_own_address("ip")),
        format!("ether type ip6 ip6 daddr != fe80::/10 {}", from_own_address("ip6")),
        "ether type arp iifname . arp saddr ip @addresses_ip accept".to_owned(),
    ];
    guard_sources(&mut layout, locals, own);

    layout.add_set("isolated_links", "ifname", isolated_links.iter().map(|link| link_key(link)));
    let only_its_own = vec![
        "oifname . ip daddr @addresses_ip accept".to_owned(),
        "oifname . ip6 daddr @addresses_ip6 accept".to_owned(),
        "ether type arp accept".to_owned(),
        format!("{NEIGHBOUR_DISCOVERY} accept"),
        "drop".to_owned(),
    ];
    let rules = vec![format!("oifname @isolated_links jump {}", layout.add_chain("to_pod", only_its_own))];
    // br_netfilter takes an IP packet away at -1, and gives it back only after 0.
    layout.hooks.push(Hook { name: "destination", place: "forward priority -200", rules });
    layout
}

fn from_own_address(header: &str) -> String {
    format!("iifname . {header} saddr @addresses_{header} accept")
}

fn guard_sources(layout: &mut Layout, locals: &[Local], mut rules: Vec<String>) {
    let linked = || locals.iter().filter_map(|local| Some((local.link?, local.address)));
    layout.add_set("links", "ifname", linked().map(|(link, _)| link_key(link)));
    for family in IpFamily::BOTH {
        let of_family = linked().filter(|(_, address)| IpFamily::of(*address) == family);
        let keys = of_family.map(|(link, address)| [link_key(link), address_key(address)].concat());
        layout.add_set(
            &format!("addresses_{}", family.header()),
            &format!("ifname . {}", family.address_type()),
            keys,
        );
    }
    // Every interface sends these from its link-local address. The others are multicast listeners' reports, and
    // router solicitations.
    rules.push(format!("{NEIGHBOUR_DISCOVERY} accept"));
    rules.push("ip6 daddr ff02::/16 icmpv6 type { 131, 132, 133, 143 } accept".to_owned());
    rules.push(format!("counter name \"{SOURCE}\" drop"));
    layout.counters.push(SOURCE);
    let rules = vec![format!("iifname @links jump {}", layout.add_chain("from_pod", rules))];
    // Ahead of connection tracking, so that a forged packet leaves no trace.
    layout.hooks.push(Hook { name: SOURCE, place: "prerouting priority -300", rules });
}
