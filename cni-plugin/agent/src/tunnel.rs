//! The VXLAN device. It speaks as flannel's does, and where that one exists it is used.

use std::collections::{BTreeMap, HashSet};
use std::io::Result;
use std::net::IpAddr;

use ipnet::IpNet;
use podpath_cni::netlink::{Link, Netlink, TunnelEntry, Vxlan, unless_present};

use super::paths::Path;
use super::tunnel_end::{TunnelEnd, VNI};

pub(super) const PORT: u16 = 8472;
const OURS: &str = "podpath.1";
const FLANNELS: &str = "flannel.1";

/// What is left for packets inside the tunnel.
pub(super) fn inner_mtu(uplink_mtu: u32, own: TunnelEnd) -> u32 {
    uplink_mtu.saturating_sub(if own.address.is_ipv4() { 50 } else { 70 })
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
    paths: &BTreeMap<IpNet, Path>,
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

    let mut wanted = HashSet::new();
    for (range, path) in paths {
        if let Path::Tunnel(end) = path {
            wanted.insert(TunnelEntry::Neighbour(gateway(*range), end.mac));
            wanted.insert(TunnelEntry::Forwarding(end.mac, end.address));
        }
    }
    let present = host.tunnel_entries(device.index)?;
    present.difference(&wanted).try_for_each(|entry| host.delete_tunnel_entry(device.index, *entry))?;
    wanted.difference(&present).try_for_each(|entry| host.add_tunnel_entry(device.index, *entry))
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
