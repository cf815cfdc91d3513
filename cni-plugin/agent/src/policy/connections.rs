//! Keeping an address's next holder from inheriting tracked connections. Replies are not judged, so those would be a way
//! in and out.
//!
//! Clearing means reading the kernel's whole table, which an ADD should not wait for. So free addresses are cleared ahead
//! of time. They stay clean, since a rule drops what is sent to an address that has no route of its own.

use std::collections::HashSet;
use std::io::Result;
use std::net::IpAddr;

use ipnet::IpNet;
use podpath_cni::bridge::routed_pods;
use podpath_cni::first_host;
use podpath_cni::netlink::Netlink;
use podpath_cni::netlink::conntrack::Conntrack;

#[derive(Default)]
pub(super) struct Connections {
    conntrack: Conntrack,
    /// The bridge whose strays have been dropped ever since the free addresses were cleared.
    guarded_bridge: Option<u32>,
    /// The addresses that have been in use since then.
    used: HashSet<IpAddr>,
}

impl Connections {
    /// For when the rule may have been missing.
    pub(super) fn distrust(&mut self) {
        self.guarded_bridge = None;
    }

    /// The rule must be in force for `bridge`.
    pub(super) fn clear_free(&mut self, host: &Netlink, pod_ranges: &[IpNet], bridge: u32) -> Result<()> {
        let held: HashSet<_> = routed_pods(&host.routes()?, pod_ranges, Some(bridge)).into_iter().collect();
        if self.guarded_bridge != Some(bridge) || !self.used.is_subset(&held) {
            let is_for_a_pod = |address, range: &IpNet| {
                range.contains(&address) && address != range.network() && Some(address) != first_host(*range)
            };
            self.conntrack.forget(|address| {
                !held.contains(&address) && pod_ranges.iter().any(|range| is_for_a_pod(address, range))
            })?;
        }
        self.guarded_bridge = Some(bridge);
        self.used = held;
        Ok(())
    }

    /// For the addresses of pods whose rules are in force, and that are about to start.
    pub(super) fn clear_for_new_pods(&mut self, addresses: &[IpAddr]) -> Result<()> {
        let host = Netlink::open()?;
        let is_clean = |address: &IpAddr| {
            !self.used.contains(address)
                && host.link_towards(*address).is_ok_and(|link| Some(link) == self.guarded_bridge)
        };
        if !addresses.iter().all(is_clean) {
            self.conntrack.forget(|address| addresses.contains(&address))?;
        }
        self.used.extend(addresses);
        Ok(())
    }
}
