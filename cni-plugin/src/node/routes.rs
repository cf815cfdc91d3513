//! Keeping the routes to the other nodes' pods.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::plan::{RouteChange, route_changes};
use crate::netlink::{KernelRoute, Netlink};

#[derive(Default)]
pub(super) struct Routes {
    /// The changes that failed last time. Each is tried again, and logged only the first time.
    failing: HashSet<RouteChange>,
}

impl Routes {
    /// Says how many of `wanted` are in place. One node that cannot be reached must not keep pods from starting here.
    pub(super) fn keep(
        &mut self,
        host: &Netlink,
        wanted: &BTreeMap<IpNet, IpAddr>,
        present: &[KernelRoute],
    ) -> usize {
        let known = std::mem::take(&mut self.failing);
        for change in route_changes(wanted, present) {
            let outcome = match change {
                RouteChange::Add(range, via) => host.set_agent_route(range, via, false),
                RouteChange::Repoint(range, via) => host.set_agent_route(range, via, true),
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
        wanted.len() - missing.count()
    }
}
