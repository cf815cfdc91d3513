//! Keeping the routes to the other nodes' pods.

use std::collections::{BTreeMap, HashSet};
use std::io::Result;

use ipnet::IpNet;
use podpath_cni::netlink::{KernelRoute, Netlink};

use super::paths::Path;
use super::plan::{Network, RouteChange, route_changes};
use super::tunnel;

#[derive(Default)]
pub(super) struct Routes {
    /// The changes that failed last time. Each is tried again, and logged only the first time.
    failing: HashSet<RouteChange>,
    tunnel_failure: Option<String>,
}

impl Routes {
    /// The MTU for pods. A tunnel that cannot be made is logged, and its routes then fail.
    pub(super) fn keep_tunnel(
        &mut self,
        host: &Netlink,
        own: &Network,
        uplink_mtu: u32,
        paths: &BTreeMap<IpNet, Path>,
    ) -> u32 {
        let is_needed = paths.values().any(|path| matches!(path, Path::Tunnel(_)));
        let end = own.tunnel_end().filter(|_| is_needed);
        let mtu = end.map_or(uplink_mtu, |end| tunnel::inner_mtu(uplink_mtu, end));
        let outcome = match end {
            Some(end) => tunnel::keep(host, end, &own.pod_ranges, mtu, paths),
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
        mtu
    }

    /// Says how many of `paths` are in place. One node that cannot be reached must not keep pods from starting here.
    pub(super) fn keep(
        &mut self,
        host: &Netlink,
        paths: &BTreeMap<IpNet, Path>,
        present: &[KernelRoute],
    ) -> Result<usize> {
        let device = tunnel::find(host)?.map(|device| device.index);
        let gateway = |(range, path): (&IpNet, &Path)| match path {
            Path::Direct(gateway) => (*range, *gateway),
            Path::Tunnel(_) => (*range, tunnel::gateway(*range)),
        };
        let wanted = paths.iter().map(gateway).collect();
        let device_for = |range| device.filter(|_| matches!(paths.get(&range), Some(Path::Tunnel(_))));
        let known = std::mem::take(&mut self.failing);
        for change in route_changes(&wanted, present, device) {
            let outcome = match change {
                RouteChange::Add(range, via) => host.set_agent_route(range, via, device_for(range), false),
                RouteChange::Repoint(range, via) => host.set_agent_route(range, via, device_for(range), true),
                RouteChange::Remove(range) => host.delete_agent_route(range),
            };
            let Err(error) = outcome else {
                tracing::debug!(?change, "the routes differed from the nodes' pod ranges");
                continue;
            };
            if !known.contains(&change) {
                tracing::warn!(?change, %error, "cannot change a route");
            }
            self.failing.insert(change);
        }
        let missing = self.failing.iter().filter(|change| !matches!(change, RouteChange::Remove(_)));
        Ok(paths.len() - missing.count())
    }
}
