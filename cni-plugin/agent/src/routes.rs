//! Keeping the routes to the other nodes' pods.

use std::collections::{BTreeMap, HashSet};
use std::io::{ErrorKind, Result};
use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use podpath_cni::netlink::{MAIN_TABLE, Netlink};

use super::paths::{Path, Paths, has_tunnel};
use super::plan::{Network, RouteChange, route_changes};
use super::tunnel;

/// Leads our pods through the tunnel to the node ports of far nodes. Masqueraded, a pod would pass for the outside there.
const NODE_PORT_TABLE: u8 = 112;
pub(super) const NODE_PORTS: RangeInclusive<u16> = 30_000..=32_767;

#[derive(Default)]
pub(super) struct Routes {
    /// The changes that failed last time. Each is tried again, and logged only the first time.
    failing: HashSet<RouteChange>,
    tunnel_failure: Option<String>,
    /// The tunnel's device, while it is in use.
    device: Option<u32>,
}

impl Routes {
    /// A tunnel that cannot be made is logged, and its routes then fail.
    pub(super) fn keep_tunnel(&mut self, host: &Netlink, own: &Network, mtu: u32, paths: &Paths) {
        let end = own.tunnel_end().filter(|_| has_tunnel(paths));
        let set_rule =
            |range: &IpNet| host.set_routing_rule(*range, NODE_PORTS, NODE_PORT_TABLE, end.is_some());
        let rules = own.pod_ranges.iter().try_for_each(set_rule);
        let outcome = match end {
            Some(end) => tunnel::keep(host, end, &own.pod_ranges, mtu, paths).and(rules),
            None => tunnel::remove(host),
        };
        let failure = outcome.err().map(|error| error.to_string());
        if let Some(error) = failure.as_ref().filter(|_| failure != self.tunnel_failure) {
            tracing::warn!(
                error,
                "cannot set up the VXLAN device, so pods behind a router cannot be reached"
            );
        }
        self.tunnel_failure = failure;
    }

    /// Says how many of `paths` are in place. One node that cannot be reached must not keep pods from starting here.
    pub(super) fn keep(&mut self, host: &Netlink, nodes: &[&Network], paths: &Paths) -> Result<usize> {
        let present = host.routes()?;
        let device = tunnel::find(host)?.map(|device| device.index);
        self.device = device.filter(|_| has_tunnel(paths));
        let known = std::mem::take(&mut self.failing);
        let mut routable = paths.len();
        for (table, wanted) in tables(nodes, paths) {
            for change in route_changes(&wanted, &present, table, device) {
                let Err(error) = self.change(host, table, change, paths) else {
                    tracing::debug!(?change, "the routes differed from the nodes' pod ranges");
                    continue;
                };
                if !known.contains(&change) {
                    tracing::warn!(?change, %error, "cannot change a route");
                }
                self.failing.insert(change);
                routable -= usize::from(table == MAIN_TABLE && !matches!(change, RouteChange::Remove(_)));
            }
        }
        Ok(routable)
    }

    /// Adds the routes of one more node. It fails if that is the first behind the tunnel.
    pub(super) fn add(&self, host: &Netlink, node: &Network, paths: &Paths) -> Result<()> {
        for entry in tunnel::entries(paths) {
            host.add_tunnel_entry(self.device.ok_or(ErrorKind::NotFound)?, entry)?;
        }
        for (table, wanted) in tables(&[node], paths) {
            wanted
                .into_iter()
                .try_for_each(|(range, via)| self.change(host, table, RouteChange::Add(range, via), paths))?;
        }
        Ok(())
    }

    fn change(&self, host: &Netlink, table: u8, change: RouteChange, paths: &Paths) -> Result<()> {
        let device = |range| self.device.filter(|_| !matches!(paths.get(&range), Some(Path::Direct(_))));
        match change {
            RouteChange::Add(range, via) => host.set_agent_route(table, range, via, device(range), false),
            RouteChange::Repoint(range, via) => host.set_agent_route(table, range, via, device(range), true),
            RouteChange::Remove(range) => host.delete_agent_route(table, range),
        }
    }
}

/// For each routing table, the next hop of each destination.
fn tables(nodes: &[&Network], paths: &Paths) -> [(u8, BTreeMap<IpNet, IpAddr>); 2] {
    let next_hop = |(range, path): (&IpNet, &Path)| match path {
        Path::Direct(gateway) => (*range, *gateway),
        Path::Tunnel(_) => (*range, tunnel::gateway(*range)),
    };
    let mut far_nodes = BTreeMap::new();
    for node in nodes {
        for address in &node.addresses {
            far_nodes.extend(
                node.tunnelled_range(*address, paths)
                    .map(|range| (IpNet::from(*address), tunnel::gateway(range))),
            );
        }
    }
    [(MAIN_TABLE, paths.iter().map(next_hop).collect()), (NODE_PORT_TABLE, far_nodes)]
}
