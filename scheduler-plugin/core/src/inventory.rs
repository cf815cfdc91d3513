//! How many devices are free, and on how many nodes all are.

use std::collections::BTreeMap;

use crate::model::Text;
use crate::state::State;

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    pub total: i64,
    pub free: i64,
    pub nodes: usize,
    /// The nodes on which all are free.
    pub whole_nodes: usize,
}

impl State {
    /// For each extended resource, and each driver of devices, on the nodes that are not cordoned.
    pub fn inventory(&mut self) -> BTreeMap<Text, Inventory> {
        let mut all = BTreeMap::<Text, Inventory>::new();
        for host in self.nodes().iter().map(|node| self.host(*node)).filter(|host| !host.node.unschedulable) {
            let listed = host.node.allocatable.extended();
            let mut here = BTreeMap::from_iter(
                listed.map(|(name, total)| (name, (total, host.requested.get_other(name)))),
            );
            for pool in self.devices.pools.near(&host.node) {
                let (total, held) = here.entry(&pool.driver).or_default();
                for device in pool.local_devices(&host.node) {
                    *total += 1;
                    *held += i64::from(!pool.holds(device).is_empty());
                }
            }
            for (name, (total, held)) in here.into_iter().filter(|(_, (total, _))| *total > 0) {
                let inventory = all.entry(name.clone()).or_default();
                inventory.total = inventory.total.saturating_add(total);
                inventory.free = inventory.free.saturating_add((total - held).max(0));
                inventory.nodes += 1;
                inventory.whole_nodes += usize::from(held == 0);
            }
        }
        all
    }
}
