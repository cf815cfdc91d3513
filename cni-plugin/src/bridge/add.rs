//! ADD.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::{Duration, Instant};

use ipnet::IpNet;

use super::settings::Ipam;
use super::{Bridge, ensure_bridge, masquerade, open_host, port_name, routed_pods, sealed};
use crate::delegate;
use crate::host_local::first_host;
use crate::namespace::{Pod, forward, set_sysctl};
use crate::netlink::{Link, Mac, Neighbour, Netlink, Veth, unless_present};
use crate::protocol::{
    Attachment, Command, Config, Context, Dns, Error, Interface, Outcome, Result, Route, Version,
};

const POD_INTERFACE: i64 = 2;
const PATIENCE: Duration = Duration::from_secs(10);

impl Bridge {
    /// Either all of it is done, or the pod's link and lease are gone again.
    pub(crate) fn add(&self, config: &Config, attachment: &Attachment) -> Result<Outcome> {
        let pod = Pod::open(&attachment.namespace)?;
        let host = open_host()?;
        let name = &attachment.id.interface;
        let bridge = self.ensure_bridge(&host)?;
        let port = port_name(&config.network, &attachment.id);
        let veth = Veth {
            name: &port,
            bridge: bridge.index,
            peer: name,
            peer_namespace: &pod.file,
            peer_mac: self.mac,
            mtu: self.mtu,
        };
        host.add_veth(&veth)
            .cannot(format_args!("create the interface {name} of {}", attachment.id.container))?;

        let addresses = match &self.ipam {
            Ipam::None => Ok(Outcome::default()),
            Ipam::HostLocal(request) => request.allocate(attachment, Some(&port)),
            Ipam::Other(plugin) => delegate::run(plugin, Command::Add, config),
        };
        // The first error is the one to report. A lease that was there before this call is not ours to undo.
        let mut outcome = addresses.inspect_err(|_| drop(host.delete_link(&port)))?;
        self.complete(&mut outcome);
        let links = self
            .connect(&host, &pod, &veth, &outcome)
            .inspect_err(|_| drop(super::del(config, attachment)))?;

        for (link, sandbox) in [bridge].into_iter().chain(links).zip([None, None, attachment.sandbox()]) {
            let mac = Some(link.mac_text());
            let mtu = Some(link.mtu).filter(|_| config.version >= Version::WITH_GC);
            outcome.interfaces.push(Interface { name: link.name, mac, mtu, sandbox, ..Interface::default() });
        }
        Ok(outcome)
    }

    fn ensure_bridge(&self, host: &Netlink) -> Result<Link> {
        let name = &self.name;
        let ensure = || {
            let bridge = ensure_bridge(host, name, self.mtu)?;
            if self.promiscuous {
                host.set_promiscuous(name)?;
            }
            Ok(bridge)
        };
        ensure().cannot(format_args!("set up the bridge {name}"))
    }

    /// Adds to IPAM's result what the bridge's own keys ask for.
    fn complete(&self, outcome: &mut Outcome) {
        outcome.interfaces.clear();
        for ip in &mut outcome.ips {
            ip.interface = Some(POD_INTERFACE);
            ip.gateway = ip.gateway.or(first_host(ip.address).filter(|_| self.is_gateway));
            let anywhere = if ip.address.addr().is_ipv4() {
                IpAddr::from(Ipv4Addr::UNSPECIFIED)
            } else {
                Ipv6Addr::UNSPECIFIED.into()
            };
            let dst = IpNet::new_assert(anywhere, 0);
            if self.is_default_gateway {
                match outcome.routes.iter_mut().find(|route| route.dst == dst && route.table.is_none()) {
                    Some(route) => route.gw = route.gw.or(ip.gateway),
                    None => outcome.routes.push(Route { dst, gw: ip.gateway, ..Route::default() }),
                }
            }
        }
        if self.dns != Dns::default() {
            outcome.dns = self.dns.clone();
        }
    }

    /// Returns once the pod's NetworkPolicies are in force, where an agent enforces any. Only then do packets reach it.
    pub(crate) fn admit(&self, config: &Config, attachment: &Attachment, outcome: &Outcome) -> Result<()> {
        if !self.route_between_pods {
            return Ok(());
        }
        let port = port_name(&config.network, &attachment.id);
        self.admission.as_ref().map_or(Ok(()), |admission| admission.wait(&port))?;
        let host = open_host()?;
        let port = host.link(&port).cannot("read the host's link")?;
        outcome.addresses_of(&attachment.id.interface).try_for_each(|address| {
            sealed::open(&host, &self.name, &port, address.addr())
                .cannot(format_args!("route to {}", address.addr()))
        })
    }

    /// Returns the host's and the pod's end.
    fn connect(&self, host: &Netlink, pod: &Pod, veth: &Veth, outcome: &Outcome) -> Result<[Link; 2]> {
        let inside = pod.netlink.link(veth.peer).cannot("read the pod's link")?;
        let sealed_port = self.route_between_pods.then(|| seal(host, veth.name, &inside)).transpose()?;
        if let Some(admission) = &self.admission {
            let owner = admission.owner(outcome.ips.iter().map(|ip| ip.address.addr()).collect());
            // Before the pod has its addresses, or the agent might take the link for another plugin's.
            host.set_alias(veth.name, &owner.to_string()).cannot("mark the link as the pod's")?;
        }
        let _ = set_sysctl(&format!("ipv6/conf/{}/accept_ra", veth.name), "0");
        if sealed_port.is_none() && (self.hairpin || self.isolated) {
            host.set_port(veth.name, self.hairpin, self.isolated).cannot("set the bridge port's mode")?;
        }
        if self.leave_down {
            return Ok([host.link(veth.name).cannot("read the host's link")?, inside]);
        }
        self.configure_pod(pod, &inside, outcome)?;
        if self.is_gateway {
            self.become_gateway(host, veth.bridge, outcome)?;
        }
        masquerade::set(&self.name, outcome.ips.iter().map(|ip| ip.address), self.masquerade)?;

        let running = || Ok(Some(host.link(veth.name)?).filter(Link::is_running));
        let outside = wait_for(running).cannot("bring the bridge port up")?;
        if let Some((link, mac)) = sealed_port {
            for (address, gateway) in
                outcome.ips.iter().filter_map(|ip| Some((ip.address.addr(), ip.gateway?)))
            {
                sealed::prepare_bridge(&self.name, address.is_ipv4())
                    .and_then(|()| sealed::introduce(host, Neighbour { link, address, mac }, gateway))
                    .cannot(format_args!("tie {address} to the pod's port"))?;
            }
            return Ok([outside, inside]);
        }
        let addresses: Vec<_> = outcome.ips.iter().map(|ip| ip.address).collect();
        // A routed pod may have had the address. For IPv4 the kernel goes by its routes, and stops by itself.
        for address in addresses.iter().map(IpNet::addr).filter(IpAddr::is_ipv6) {
            host.delete_proxy(veth.bridge, address).cannot(format_args!("stop answering for {address}"))?;
        }
        if self.reach_routed_pods {
            routed_pods::answer_for(host, veth.bridge, &self.name, &addresses)
                .cannot("answer for the pods that are not on the bridge")?;
        }
        if !addresses.is_empty() {
            // Setting the MAC, even to itself, makes the kernel announce the addresses. Neighbours that
            // remember an earlier holder would otherwise send to it for some seconds yet.
            pod.netlink.set_mac(veth.peer, &inside.mac).cannot("announce the pod's addresses")?;
        }
        Ok([outside, inside])
    }

    fn configure_pod(&self, pod: &Pod, link: &Link, Outcome { ips, routes, .. }: &Outcome) -> Result<()> {
        let name = &link.name;
        let netlink = &pod.netlink;
        let mut sysctls = vec![(format!("ipv4/conf/{name}/arp_notify"), "1")];
        let has_v6 = ips.iter().any(|ip| ip.address.addr().is_ipv6());
        if has_v6 {
            let dad = if self.detect_duplicates { "1" } else { "0" };
            let own = [
                ("disable_ipv6", "0"),
                ("accept_dad", dad),
                ("keep_addr_on_down", "1"),
                ("ndisc_notify", "1"),
            ];
            sysctls.extend(own.map(|(key, value)| (format!("ipv6/conf/{name}/{key}"), value)));
            sysctls.push(("ipv6/conf/lo/disable_ipv6".to_owned(), "0"));
        }
        pod.set_sysctls(&sysctls)?;
        for ip in ips {
            let added = if self.route_between_pods {
                netlink.add_address_off_link(link.index, ip.address)
            } else {
                netlink.add_address(link.index, ip.address, self.detect_duplicates)
            };
            added.cannot(format_args!("give the pod {}", ip.address))?;
        }
        netlink.set_up(name, true).cannot("set the pod's link up")?;
        if has_v6 {
            let is_ours = |address| ips.iter().any(|ip| ip.address == address);
            let settled = || {
                Ok(netlink
                    .addresses(Some(link.index))?
                    .iter()
                    .all(|it| !(it.is_tentative && is_ours(it.address)))
                    .then_some(()))
            };
            wait_for(settled).cannot("use the pod's IPv6 addresses, which another host may have")?;
        }
        for ip in ips.iter().filter(|_| self.route_between_pods) {
            let subnet = Route { dst: ip.address.trunc(), gw: ip.gateway, ..Route::default() };
            ip.gateway
                .map_or(Ok(()), |gateway| netlink.set_link_route(link.index, gateway))
                .and_then(|()| unless_present(netlink.add_route(link.index, &subnet)))
                .cannot(format_args!("route {} through the node", subnet.dst))?;
        }
        for route in routes {
            let of_family = ips
                .iter()
                .filter_map(|ip| ip.gateway)
                .find(|gateway| gateway.is_ipv4() == route.dst.addr().is_ipv4());
            let gw = route.gw.or(of_family.filter(|_| route.scope.unwrap_or(0) == 0));
            unless_present(netlink.add_route(link.index, &Route { gw, ..*route }))
                .cannot(format_args!("add the route to {}", route.dst))?;
        }
        Ok(())
    }

    fn become_gateway(&self, host: &Netlink, bridge: u32, outcome: &Outcome) -> Result<()> {
        let wanted: Vec<_> = outcome
            .ips
            .iter()
            .filter_map(|ip| IpNet::new(ip.gateway?, ip.address.prefix_len()).ok())
            .collect();
        let present: Vec<_> = host
            .addresses(Some(bridge))
            .cannot("read the bridge's addresses")?
            .iter()
            .map(|it| it.address)
            .collect();
        for gateway in wanted.iter().filter(|gateway| !present.contains(gateway)) {
            let clashes = |other: &&IpNet| match (gateway, other) {
                (IpNet::V4(_), IpNet::V4(_)) => true,
                _ => gateway.contains(&other.addr()) || other.contains(&gateway.addr()),
            };
            for other in present.iter().filter(clashes).filter(|other| !wanted.contains(other)) {
                if !self.force_address {
                    return Err(Error::failed(format!(
                        "{:?} already has an IP address different from {gateway}",
                        self.name
                    )));
                }
                host.delete_address(bridge, *other).cannot(format_args!("take {other} from the bridge"))?;
            }
            unless_present(host.add_address(bridge, *gateway, false))
                .cannot(format_args!("give the bridge {gateway}"))?;
        }
        wanted.iter().try_for_each(|gateway| forward(gateway.addr().is_ipv4())).cannot("turn forwarding on")
    }
}

/// Returns the port's index, and the one MAC that it takes.
fn seal(host: &Netlink, port: &str, inside: &Link) -> Result<(u32, Mac)> {
    let seal = || {
        let index = inside.peer.ok_or(ErrorKind::InvalidData)?;
        let mac = Mac::try_from(inside.mac.as_slice()).map_err(std::io::Error::other)?;
        host.seal_port(port)?;
        host.fix_mac_on_port(index, mac, false).map(|()| (index, mac))
    };
    seal().cannot(format_args!("reserve the MAC {} for the pod's port", inside.mac_text()))
}

/// The kernel usually needs microseconds, so the pauses start that short.
fn wait_for<T>(look: impl Fn() -> std::io::Result<Option<T>>) -> std::io::Result<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(found) = look()? {
            return Ok(found);
        }
        std::thread::sleep((start.elapsed() / 4).min(Duration::from_millis(20)));
    }
    Err(ErrorKind::TimedOut.into())
}
