//! The rules that tie each pod's link to its addresses, so that judging by address is sound. An honest packet costs
//! one lookup.

use std::net::IpAddr;

use podpath_cni::netlink::{Element, Key, SetType};

use super::index::{Local, PodLink};
use super::layout::{Hook, Layout};
use crate::family::IpFamily;

/// The counter of packets from an address that is not the pod's.
pub(super) const SOURCE: &str = "source";

/// How a hook tells which pod a packet came from.
struct Sender {
    hook: &'static str,
    /// As nft calls it.
    field: &'static str,
    key: Key,
    /// The names of the set of senders, and of the sets that pair each with its addresses.
    sets: [&'static str; 2],
}

const BY_LINK: Sender = Sender { hook: SOURCE, field: "iif", key: Key::Link, sets: ["links", "addresses"] };
const BY_MAC: Sender =
    Sender { hook: "source_by_mac", field: "ether saddr", key: Key::Mac, sets: ["macs", "mac_addresses"] };

/// For pods that are not on the bridge, as `ptp` wires them. Most nodes have none.
pub(super) fn guard_routed(layout: &mut Layout, locals: &[Local]) {
    layout.counters.push(SOURCE);
    if linked(locals).any(|(link, _)| link.bridge.is_none()) {
        let own = IpFamily::BOTH.map(|family| BY_LINK.accept_own_address(family));
        BY_LINK.guard(layout, &by_link(locals), own.into());
    }
}

/// The table of the family `bridge`, whose hook sees the port.
pub(super) fn guard_bridged(locals: &[Local]) -> Layout {
    let mut layout = Layout { counters: vec![SOURCE], ..Layout::default() };
    let own = vec![
        format!("ether type ip {}", BY_LINK.accept_own_address(IpFamily::V4)),
        format!("ether type ip6 ip6 daddr != fe80::/10 {}", BY_LINK.accept_own_address(IpFamily::V6)),
        "ether type arp iif . arp saddr ip @addresses_ip accept".to_owned(),
    ];
    BY_LINK.guard(&mut layout, &by_link(locals), own);
    layout
}

/// For a kernel with no nftables for bridges. The IP hooks do not see the port, but a locked port takes only its own MAC.
pub(super) fn guard_by_mac(layout: &mut Layout, locals: &[Local]) {
    let senders: Vec<_> =
        linked(locals).filter_map(|(link, address)| Some((link.locked_to?.to_vec(), address))).collect();
    let own = IpFamily::BOTH.map(|family| BY_MAC.accept_own_address(family));
    BY_MAC.guard(layout, &senders, own.into());
}

/// The bridge, if every pod on it has a route of its own. A packet that would leave by the bridge itself is then a stray:
/// it is for no pod, and any pod could claim it by ARP.
pub(super) fn sealed_bridge(locals: &[Local]) -> Option<u32> {
    let bridged = || linked(locals).filter(|(link, _)| link.bridge.is_some());
    bridged().filter_map(|(link, _)| link.bridge).min().filter(|_| bridged().all(|(link, _)| link.is_sealed))
}

fn linked<'a>(locals: &'a [Local]) -> impl Iterator<Item = (&'a PodLink, IpAddr)> {
    locals.iter().filter_map(|local| Some((local.link?, local.address)))
}

fn by_link(locals: &[Local]) -> Vec<(Vec<u8>, IpAddr)> {
    linked(locals).map(|(link, address)| (link.index.to_ne_bytes().into(), address)).collect()
}

impl Sender {
    fn accept_own_address(&self, family: IpFamily) -> String {
        let ip = family.header();
        format!("{} . {ip} saddr @{}_{ip} accept", self.field, self.sets[1])
    }

    fn guard(&self, layout: &mut Layout, senders: &[(Vec<u8>, IpAddr)], mut rules: Vec<String>) {
        let [all, paired] = self.sets;
        layout.add_set(all, SetType::Keys(self.key), senders.iter().map(|(sender, _)| sender.clone().into()));
        for family in IpFamily::BOTH {
            let of_family = senders.iter().filter(|(_, address)| IpFamily::of(*address) == family);
            let pairs = of_family.map(|(sender, address)| {
                let mut key = sender.clone();
                key.resize(key.len().next_multiple_of(4), 0);
                key.extend(Element::from(*address).key);
                key.into()
            });
            layout.add_set(
                &format!("{paired}_{}", family.header()),
                SetType::Pairs(self.key, family.key()),
                pairs,
            );
        }
        // Every interface sends these from its link-local address: neighbour discovery, multicast listeners' reports, and
        // router solicitations.
        rules.push("icmpv6 type 135-136 ip6 hoplimit 255 accept".to_owned());
        rules.push("ip6 daddr ff02::/16 icmpv6 type { 131, 132, 133, 143 } accept".to_owned());
        rules.push(format!("{} @{all} counter name \"{SOURCE}\" drop", self.field));
        // Ahead of connection tracking, so that a forged packet leaves no trace.
        layout.hooks.push(Hook { name: self.hook, place: "prerouting priority -300", rules });
    }
}
