//! How each other node's pods are reached: straight over a shared link, or through the tunnel.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use podpath_cni::netlink::{KernelRoute, MAIN_TABLE};
use sha2::{Digest, Sha512};

use super::plan::Network;
use super::tunnel_end::TunnelEnd;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(super) enum Overlay {
    /// To nodes that share no link with this one, or one that drops pods' packets
    Auto,
    /// To every node
    Always,
    /// To none
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Path {
    Direct(IpAddr),
    Tunnel(TunnelEnd),
}

impl Network {
    /// Every agent works out the same, so none has to publish anything. Where flannel has, that stands.
    pub(super) fn tunnel_end(&self) -> Option<TunnelEnd> {
        if self.flannel.is_some() {
            return self.flannel;
        }
        let address = self.address_like(true).or(self.address_like(false))?;
        let mut mac = [0x02; 6];
        mac[1..].copy_from_slice(&Sha512::digest(&self.name)[..5]);
        Some(TunnelEnd { address, mac })
    }

    /// Its pod range of the family of `address`, if that is reached through the tunnel.
    pub(super) fn tunnelled_range(&self, address: IpAddr, paths: &Paths) -> Option<IpNet> {
        let of_family = self.pod_ranges.iter().find(|range| range.addr().is_ipv4() == address.is_ipv4());
        of_family.copied().filter(|range| matches!(paths.get(range), Some(Path::Tunnel(_))))
    }

    pub(super) fn address_like(&self, is_v4: bool) -> Option<IpAddr> {
        self.addresses.iter().find(|address| address.is_ipv4() == is_v4).copied()
    }
}

/// For each other node's pod ranges.
pub(super) type Paths = BTreeMap<IpNet, Path>;

/// What decides between a direct route and the tunnel.
pub(super) struct Reach {
    overlay: Overlay,
    connected: Vec<IpNet>,
    /// The addresses of nodes on our links that pods' packets do not get through to.
    pub blocked: BTreeSet<IpAddr>,
}

impl Reach {
    pub(super) fn new(overlay: Overlay, routes: &[KernelRoute], blocked: BTreeSet<IpAddr>) -> Self {
        let connected = routes
            .iter()
            .filter(|route| route.table == MAIN_TABLE && route.link.is_some() && route.gateway.is_none());
        Self { overlay, connected: connected.map(|route| route.destination).collect(), blocked }
    }

    fn is_direct(&self, gateway: IpAddr) -> bool {
        self.connected.iter().any(|subnet| subnet.contains(&gateway)) && !self.blocked.contains(&gateway)
    }

    pub(super) fn paths(&self, own: &Network, nodes: &[&Network]) -> Paths {
        let own_end = own.tunnel_end();
        let mut paths = Vec::new();
        for node in nodes.iter().filter(|node| node.name != own.name) {
            let end = node
                .tunnel_end()
                .filter(|end| own_end.is_some_and(|own| own.address.is_ipv4() == end.address.is_ipv4()));
            // flannel may still run there, and it expects everything in the tunnel.
            let share_flannel = own.flannel.is_some() && node.flannel.is_some();
            for range in node.pod_ranges.iter().filter(|range| !own.pod_ranges.contains(range)) {
                let gateway = node.address_like(range.addr().is_ipv4());
                let wants_tunnel = match self.overlay {
                    Overlay::Auto => share_flannel || !gateway.is_some_and(|gateway| self.is_direct(gateway)),
                    Overlay::Always => true,
                    Overlay::Never => false,
                };
                let path = end.filter(|_| wants_tunnel).map(Path::Tunnel).or(gateway.map(Path::Direct));
                paths.extend(path.map(|path| (*range, path)));
            }
        }
        // So that of two nodes that claim one range, the same one wins each time.
        paths.sort();
        paths.into_iter().collect()
    }
}

pub(super) fn has_tunnel(paths: &Paths) -> bool {
    paths.values().any(|path| matches!(path, Path::Tunnel(_)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(name: &str, ranges: &str, addresses: &str) -> Network {
        Network {
            name: name.to_owned(),
            pod_ranges: ranges.split(' ').map(|range| range.parse().unwrap()).collect(),
            addresses: addresses.split(' ').map(|address| address.parse().unwrap()).collect(),
            ..Network::default()
        }
    }

    #[test]
    fn the_tunnel_is_for_what_no_link_reaches() {
        let lan = KernelRoute {
            destination: "192.0.2.0/24".parse().unwrap(),
            gateway: None,
            link: Some(2),
            protocol: 2,
            table: MAIN_TABLE,
        };
        let default =
            KernelRoute { destination: IpNet::default(), gateway: Some([192, 0, 2, 254].into()), ..lan };
        let flannel = Some(TunnelEnd { address: [203, 0, 113, 9].into(), mac: [2; 6] });
        for (overlay, range, address, was_flannel, expected) in [
            (Overlay::Auto, "10.0.2.0/24", "192.0.2.2", false, Some("direct 192.0.2.2")),
            (Overlay::Auto, "10.0.2.0/24", "198.51.100.2", false, Some("tunnel 198.51.100.2")),
            (Overlay::Auto, "fd00:2::/64", "192.0.2.2", false, Some("tunnel 192.0.2.2")),
            (Overlay::Auto, "10.0.2.0/24", "192.0.2.2", true, Some("tunnel 203.0.113.9")),
            (Overlay::Auto, "10.0.2.0/24", "fd02::2", false, None),
            (Overlay::Auto, "10.0.1.0/24", "192.0.2.2", false, None),
            (Overlay::Auto, "10.0.2.0/24", "192.0.2.7", false, Some("tunnel 192.0.2.7")),
            (Overlay::Always, "10.0.2.0/24", "192.0.2.2", false, Some("tunnel 192.0.2.2")),
            (Overlay::Never, "10.0.2.0/24", "198.51.100.2", false, Some("direct 198.51.100.2")),
        ] {
            let flannel = flannel.filter(|_| was_flannel);
            let own = Network { flannel, ..node("own", "10.0.1.0/24", "192.0.2.1") };
            let other = Network { flannel, ..node("other", range, address) };
            let reach = Reach::new(overlay, &[lan, default], [[192, 0, 2, 7].into()].into());
            let found = reach.paths(&own, &[&own, &other]).into_values().next();
            let found = found.map(|path| match path {
                Path::Direct(gateway) => format!("direct {gateway}"),
                Path::Tunnel(end) => format!("tunnel {}", end.address),
            });
            assert_eq!(found.as_deref(), expected, "{overlay:?} {range} {address}");
        }
    }

    /// Agents of different releases must agree on it.
    #[test]
    fn a_nodes_mac_follows_from_its_name() {
        let end = node("abc", "10.0.1.0/24", "fd02::1 192.0.2.1").tunnel_end().unwrap();
        assert_eq!(
            end,
            TunnelEnd { address: [192, 0, 2, 1].into(), mac: [0x02, 0xdd, 0xaf, 0x35, 0xa1, 0x93] }
        );
    }
}
