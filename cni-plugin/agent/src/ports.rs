//! Keeping every pod's port [sealed](podpath_cni::bridge::sealed), also where another plugin or release made it.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use podpath_cni::bridge::{ensure_bridge, routed_pods, sealed};
use podpath_cni::first_host;
use podpath_cni::netlink::{KernelRoute, Link, MAIN_TABLE, Neighbour, Netlink, Nftables, unless_present};
use podpath_cni::policy_gate::Owner;

use crate::announce::announce;
use crate::masqueraded;

#[derive(Default)]
pub(super) struct Ports {
    /// Whether the running pods have been told to send through the node. An earlier agent may have ended before that.
    has_announced: bool,
}

impl Ports {
    pub(super) fn keep(
        &mut self,
        host: &Netlink,
        nftables: &Nftables,
        bridge: &str,
        pod_ranges: &[IpNet],
        routes: &[KernelRoute],
    ) -> Result<()> {
        let bridge = keep_bridge(host, bridge, pod_ranges)
            .with_context(|| format!("cannot set up the bridge {bridge}"))?;
        let mut node = Wiring { host, bridge: &bridge, pod_ranges, neighbours: host.fixed_neighbours(None)? };
        let mut ports = host.veths()?;
        ports.retain(|port| port.bridge == Some(bridge.index) && port.is_up());
        // A pod can give itself any address, so those whose link names theirs come first.
        ports.sort_by_key(|port| port.alias.is_empty());
        let in_main_table = routes.iter().filter(|route| route.table == MAIN_TABLE);
        let routed: HashMap<_, _> = in_main_table.map(|route| (route.destination, route.link)).collect();

        let mut failure = Ok(());
        let mut unrouted = Vec::new();
        for port in &ports {
            let is_routed = |pod: &Neighbour| routed.get(&pod.address.into()) == Some(&Some(port.index));
            let known = node.pods_on(port);
            if port.is_sealed() && !known.is_empty() && known.iter().all(is_routed) {
                continue;
            }
            match node.addresses_on(port) {
                Ok(addresses) if addresses.is_empty() => {}
                Ok(addresses) => unrouted.push((port, addresses)),
                Err(error) => failure = failure.and(unless_gone(host, port, Err(error))),
            }
        }

        let on_open_ports =
            unrouted.iter().filter(|(port, _)| !port.is_sealed()).flat_map(|(_, addresses)| addresses);
        let moving: HashSet<_> = on_open_ports.map(|pod| pod.address).collect();
        if !moving.is_empty()
            && let Err(error) = masqueraded::untie(bridge.index, &moving)
        {
            tracing::warn!(%error, "cannot keep running pods' connections through node ports");
        }
        let mut open = Vec::new();
        for (port, addresses) in unrouted {
            match node.route_to(port, &addresses) {
                Ok(()) => open.extend(Some(port).filter(|port| !port.is_sealed())),
                Err(error) => failure = failure.and(unless_gone(host, port, Err(error))),
            }
        }
        failure = failure.and(masqueraded::resume(nftables).context("cannot let new connections in again"));
        keep_proxies(host, &bridge, pod_ranges)?;

        // Before the ports close, so that no packet is lost; and after, for a pod that asked its neighbour meanwhile.
        self.has_announced &= open.is_empty();
        if !open.is_empty() {
            let _ = node.announce(&ports);
            for port in open {
                failure = failure.and(unless_gone(host, port, host.seal_port(&port.name)));
            }
        }
        if !std::mem::replace(&mut self.has_announced, true)
            && let Err(error) = node.announce(&ports)
        {
            tracing::warn!(%error, "cannot tell running pods to send through the node, so they find out within a minute");
        }
        failure
    }
}

#[derive(Clone, Copy)]
struct PodAddress {
    address: IpAddr,
    gateway: IpAddr,
}

struct Wiring<'a> {
    host: &'a Netlink,
    bridge: &'a Link,
    pod_ranges: &'a [IpNet],
    neighbours: Vec<Neighbour>,
}

impl Wiring<'_> {
    fn pods_on(&self, port: &Link) -> Vec<Neighbour> {
        self.neighbours.iter().filter(|pod| pod.link == port.index).copied().collect()
    }

    /// Empty if the port leads to no pod of our ranges. It may be another network's.
    fn addresses_on(&self, port: &Link) -> Result<Vec<PodAddress>> {
        let known = self.pods_on(port);
        let addresses = match Owner::from_alias(&port.alias) {
            Some(owner) => owner.addresses,
            None if port.is_sealed() && !known.is_empty() => known.iter().map(|pod| pod.address).collect(),
            None => self.host.peer_addresses(port)?,
        };
        let with_gateway = |address: IpAddr| {
            let gateway = first_host(*self.pod_ranges.iter().find(|range| range.contains(&address))?)?;
            (gateway != address).then_some(PodAddress { address, gateway })
        };
        Ok(addresses.into_iter().filter_map(with_gateway).collect())
    }

    fn route_to(&mut self, port: &Link, addresses: &[PodAddress]) -> Result<()> {
        let mac = match self.pods_on(port).first() {
            Some(pod) => pod.mac,
            None => self.host.peer_mac(port)?.context("it has no other end")?,
        };
        let others: Vec<_> =
            self.neighbours.iter().filter(|other| other.link != port.index).copied().collect();
        // Such a port is sealed all the same, and gets nothing that is another's.
        if others.iter().any(|other| other.mac == mac) {
            return Ok(());
        }
        self.host.fix_mac_on_port(port.index, mac, true)?;
        for &PodAddress { address, gateway } in addresses {
            if others.iter().all(|other| other.address != address) {
                let pod = Neighbour { link: port.index, address, mac };
                sealed::introduce(self.host, pod, gateway)?;
                sealed::open(self.host, &self.bridge.name, port, address)?;
                self.neighbours.push(pod);
            }
        }
        Ok(())
    }

    fn announce(&self, ports: &[Link]) -> io::Result<()> {
        let pods: Vec<_> = ports.iter().flat_map(|port| self.pods_on(port)).map(|pod| pod.address).collect();
        if pods.is_empty() { Ok(()) } else { announce(self.bridge, &pods) }
    }
}

/// A pod may end at any moment.
fn unless_gone(host: &Netlink, port: &Link, outcome: Result<(), impl Into<anyhow::Error>>) -> Result<()> {
    let Err(error) = outcome else { return Ok(()) };
    let error = error.into();
    ensure!(host.link_at(port.index).is_err(), "cannot isolate the pod on {}: {error:#}", port.name);
    Ok(())
}

/// A bridge that is made before the first pod has its gateway's addresses from the start, for the probes.
fn keep_bridge(host: &Netlink, name: &str, pod_ranges: &[IpNet]) -> io::Result<Link> {
    let is_new = host.find_link(name)?.is_none();
    let bridge = ensure_bridge(host, name, None)?;
    for range in pod_ranges {
        let gateway = first_host(*range).and_then(|gateway| IpNet::new(gateway, range.prefix_len()).ok());
        if let Some(gateway) = gateway.filter(|_| is_new) {
            unless_present(host.add_address(bridge.index, gateway, false))?;
        }
        sealed::prepare_bridge(name, range.addr().is_ipv4())?;
    }
    Ok(bridge)
}

/// Pods from before the ports were sealed look for each other on the bridge. In IPv6 the node answers only by a list.
fn keep_proxies(host: &Netlink, bridge: &Link, pod_ranges: &[IpNet]) -> io::Result<()> {
    let Some(range) = pod_ranges.iter().find(|range| range.addr().is_ipv6()) else { return Ok(()) };
    // In this order, since an ADD makes its route first.
    let present: HashSet<_> =
        host.proxies(bridge.index)?.into_iter().filter(|address| range.contains(address)).collect();
    let mut wanted: HashSet<_> =
        routed_pods(&host.routes()?, &[*range], Some(bridge.index)).into_iter().collect();
    wanted.retain(|address| Some(*address) != first_host(*range) && *address != range.network());
    present.difference(&wanted).try_for_each(|address| host.delete_proxy(bridge.index, *address))?;
    wanted.difference(&present).try_for_each(|address| host.add_proxy(bridge.index, *address))
}
