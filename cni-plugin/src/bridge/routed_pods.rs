//! Pods of the bridge's subnet that are not on it: those that `ptp` wired before the bridge took over.
//!
//! The node routes to each over a link of its own. A pod on the bridge looks for them on the bridge, so the node
//! answers there in their place. The kernel forgets to whenever the bridge loses its last port, so each ADD tells it.

use std::io::Result;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::namespace::set_sysctl;
use crate::netlink::{KernelRoute, MAIN_TABLE, Netlink};

/// The addresses in `subnets` that have a route of their own over another link than `bridge`.
pub fn routed_pods(routes: &[KernelRoute], subnets: &[IpNet], bridge: Option<u32>) -> Vec<IpAddr> {
    let leads_to_one = |route: &&KernelRoute| {
        let to = route.destination;
        let is_direct = route.table == MAIN_TABLE && route.gateway.is_none() && route.link != bridge;
        is_direct
            && to.prefix_len() == to.max_prefix_len()
            && subnets.iter().any(|subnet| subnet.contains(&to))
    };
    routes.iter().filter(leads_to_one).map(|route| route.destination.addr()).collect()
}

/// Has the node answer on the bridge for the routed pods in `subnets`.
pub(super) fn answer_for(host: &Netlink, bridge: u32, bridge_name: &str, subnets: &[IpNet]) -> Result<()> {
    // `ptp` gives each link the gateway's address too, and for IPv6 that makes a route.
    let own: Vec<_> = host.addresses(Some(bridge))?.iter().map(|found| found.address.addr()).collect();
    let mut pods = routed_pods(&host.routes()?, subnets, Some(bridge));
    pods.retain(|pod| !own.contains(pod));
    // Answers would otherwise wait for up to 0.8 s.
    if pods.iter().any(IpAddr::is_ipv4) {
        set_sysctl(&format!("ipv4/neigh/{bridge_name}/proxy_delay"), "0")?;
    }
    if pods.iter().any(IpAddr::is_ipv6) {
        set_sysctl(&format!("ipv6/neigh/{bridge_name}/proxy_delay"), "0")?;
        set_sysctl("ipv6/conf/all/proxy_ndp", "1")?;
    }
    pods.into_iter().try_for_each(|pod| host.add_proxy(bridge, pod))
}
