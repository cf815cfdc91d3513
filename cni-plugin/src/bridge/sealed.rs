//! `routeBetweenPods`: a pod's frames go to the node and nowhere else, and the node routes them.
//!
//! ```text
//! pod ── its sealed port ──▶ bridge ──▶ the node's IP hooks ── a route and a fixed neighbour ──▶ another pod's port
//! ```
//!
//! So the IP hooks see all traffic without `br_netfilter`, and nothing that a pod says by MAC, ARP or neighbour
//! discovery changes where another's packets go. The route and the neighbour are the port's own, and go with it.

use std::io::Result;
use std::net::IpAddr;

use crate::namespace::{set_sysctl, sysctl};
use crate::netlink::{Link, Neighbour, Netlink, unless_present};

/// Has the node take packets from the bridge for one family, and answer pods that look for each other there.
pub fn prepare_bridge(name: &str, is_v4: bool) -> Result<()> {
    if !is_v4 {
        set_sysctl(&format!("ipv6/neigh/{name}/proxy_delay"), "0")?;
        return set_sysctl(&format!("ipv6/conf/{name}/proxy_ndp"), "1");
    }
    // The way back to a pod is its port, so a strict check of the source would fail. The higher setting counts.
    let own_check = format!("ipv4/conf/{name}/rp_filter");
    if sysctl("ipv4/conf/all/rp_filter")? == "1" || sysctl(&own_check)? == "1" {
        set_sysctl(&own_check, "2")?;
    }
    set_sysctl(&format!("ipv4/neigh/{name}/proxy_delay"), "0")?;
    set_sysctl(&format!("ipv4/conf/{name}/proxy_arp"), "1")
}

/// Ties the pod's address to its MAC. No packet reaches it before [`open`].
pub fn introduce(host: &Netlink, pod: Neighbour, gateway: IpAddr) -> Result<()> {
    host.fix_neighbour(pod)?;
    // The node's own packets, and masqueraded ones, come from an IPv4 address of the link that they leave by.
    if gateway.is_ipv4() { unless_present(host.add_address(pod.link, gateway.into(), false)) } else { Ok(()) }
}

/// Has the node send what is for `address` straight to `port`.
pub fn open(host: &Netlink, bridge_name: &str, port: &Link, address: IpAddr) -> Result<()> {
    let from_loopback = |link: &str| format!("ipv4/conf/{link}/route_localnet");
    // A host port may be reached from 127.0.0.1.
    if address.is_ipv4() && sysctl(&from_loopback(bridge_name))? == "1" {
        set_sysctl(&from_loopback(&port.name), "1")?;
    }
    host.set_link_route(port.index, address)?;
    port.bridge.filter(|_| address.is_ipv6()).map_or(Ok(()), |bridge| host.add_proxy(bridge, address))
}
