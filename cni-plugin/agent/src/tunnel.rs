//! The VXLAN device. It speaks as flannel's does, and where that one exists it is used.

use std::collections::HashSet;
use std::io::Result;
use std::net::IpAddr;

use anyhow::Context;
use ipnet::IpNet;
use podpath_cni::netlink::{KernelRoute, Link, MAIN_TABLE, Netlink, TunnelEntry, Vxlan, unless_present};

use super::paths::{Overlay, Path, Paths};
use super::plan::Network;
use super::tunnel_end::{TunnelEnd, VNI};

pub(super) const PORT: u16 = 8472;
const LOOPBACK_MTU: u32 = 65_536;
const ETHERNET_MTU: u32 = 1500;
pub(super) const OURS: &str = "podpath.1";
pub(super) const FLANNELS: &str = "flannel.1";

/// It leaves room for the tunnel from the start, since a running pod's cannot change when the first far node joins.
pub(super) fn pod_mtu(
    host: &Netlink,
    own: &Network,
    overlay: Overlay,
    routes: &[KernelRoute],
) -> anyhow::Result<u32> {
    let addresses = host.addresses(None)?;
    let uplink = addresses.iter().find(|found| own.addresses.contains(&found.address.addr()));
    let mut mtu = host.link_at(uplink.context("no interface here has this node's InternalIP")?.link)?.mtu;
    if mtu >= LOOPBACK_MTU {
        // In a routed data centre the address is on `lo`, and the default route shows the real uplink.
        let is_default =
            |route: &&KernelRoute| route.table == MAIN_TABLE && route.destination.prefix_len() == 0;
        let links = routes.iter().filter(is_default).filter_map(|route| host.link_at(route.link?).ok());
        mtu = links.map(|link| link.mtu).filter(|mtu| *mtu < LOOPBACK_MTU).min().unwrap_or(ETHERNET_MTU);
    }
    let end = own.tunnel_end().filter(|_| overlay != Overlay::Never);
    let headers = end.map_or(0, |end| if end.address.is_ipv4() { 50 } else { 70 });
    Ok(mtu.saturating_sub(headers))
}

/// The next hop for a range behind the tunnel. That node's device has it, and no pod is given it.
pub(super) fn gateway(range: IpNet) -> IpAddr {
    range.network()
}

pub(super) fn find(host: &Netlink) -> Result<Option<Link>> {
    Ok(host.find_link(FLANNELS)?.or(host.find_link(OURS)?))
}

/// flannel's device is not ours to remove.
pub(super) fn remove(host: &Netlink) -> Result<()> {
    host.delete_link(OURS).map(drop)
}

pub(super) fn keep(
    host: &Netlink,
    own: TunnelEnd,
    pod_ranges: &[IpNet],
    mtu: u32,
    paths: &Paths,
) -> Result<()> {
    let device = ensure_device(host, own)?;
    if device.mac != own.mac {
        host.set_mac(&device.name, &own.mac)?;
    }
    if device.mtu != mtu {
        host.set_mtu(&device.name, mtu)?;
    }
    if !device.is_up() {
        host.set_up(&device.name, true)?;
    }
    // What the node itself sends into the tunnel comes from these, so that the answer takes the tunnel too.
    for range in pod_ranges {
        unless_present(host.add_address(device.index, gateway(*range).into(), false))?;
    }

    let wanted = entries(paths);
    let present = host.tunnel_entries(device.index)?;
    present.difference(&wanted).try_for_each(|entry| host.delete_tunnel_entry(device.index, *entry))?;
    wanted.difference(&present).try_for_each(|entry| host.add_tunnel_entry(device.index, *entry))
}

pub(super) fn entries(paths: &Paths) -> HashSet<TunnelEntry> {
    let mut entries = HashSet::new();
    for (range, path) in paths {
        if let Path::Tunnel(end) = path {
            entries.insert(TunnelEntry::Neighbour(gateway(*range), end.mac));
            entries.insert(TunnelEntry::Forwarding(end.mac, end.address));
        }
    }
    entries
}

/// Ours has its local address as its alias, and is made again if the node gets another.
fn ensure_device(host: &Netlink, own: TunnelEnd) -> Result<Link> {
    let alias = own.address.to_string();
    if let Some(device) = find(host)?.filter(|device| device.name == FLANNELS || device.alias == alias) {
        return Ok(device);
    }
    remove(host)?;
    host.add_vxlan(&Vxlan { name: OURS, id: VNI, port: PORT, local: own.address, mac: own.mac })?;
    host.set_alias(OURS, &alias)?;
    host.link(OURS)
}
