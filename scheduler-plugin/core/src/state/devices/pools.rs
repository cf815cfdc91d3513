//! Every pool of devices, indexed by the nodes that reach it.

use std::collections::BTreeSet;

use foldhash::HashMap;
use podpath_objects::uid::Uid;
use slab::Slab;
use smallvec::SmallVec;

use super::pool::{DevicePool, Hold};
use crate::model::{Allocation, Device, Key, Node, Reach, ResourceSlice, Text};
use crate::state::label_index::{Anchor, Anchors, LabelIndex};

#[derive(Default)]
pub struct Pools {
    pools: Slab<DevicePool>,
    /// By driver and name.
    ids: HashMap<(Text, Text), usize>,
    of_slice: HashMap<Uid, usize>,
    /// A pool is listed once for each of its slices.
    by_node: HashMap<Text, SmallVec<[usize; 2]>>,
    by_label: LabelIndex<(usize, Uid)>,
    /// By slice.
    anchors: HashMap<Uid, Vec<Anchor>>,
    started: BTreeSet<usize>,
}

impl Pools {
    /// The pools that may have devices for `node`, by name, which lets a driver rank them.
    pub(crate) fn near(&self, node: &Node) -> impl Iterator<Item = &DevicePool> + use<'_> {
        let mut ids = self.by_node.get(&node.metadata.name).cloned().unwrap_or_default();
        if !self.anchors.is_empty() {
            ids.extend(self.by_label.selectors_for("", &node.labels).map(|(id, _)| id));
        }
        ids.sort_unstable_by_key(|id| (&self.pools[*id].driver, &self.pools[*id].name));
        ids.dedup();
        ids.into_iter().map(|id| &self.pools[id])
    }

    /// The nodes of whose own devices some are held and some may be left. A name may come twice.
    pub(crate) fn started_nodes(&self) -> impl Iterator<Item = &Text> {
        self.started.iter().flat_map(|id| self.pools[*id].listing().local.keys())
    }

    pub(super) fn set_slice(&mut self, slice: ResourceSlice) {
        let uid = slice.metadata.uid;
        self.remove_slice(uid);
        let id = self.id_for(&slice.driver, &slice.pool.name);
        self.of_slice.insert(uid, id);
        for reach in reaches(&slice) {
            let offers = match reach {
                Reach::Node(node) => {
                    self.by_node.entry(node.clone()).or_default().push(id);
                    continue;
                }
                Reach::Nowhere => continue,
                Reach::Everywhere => vec![Anchors::default()],
                Reach::Selected(selector) => {
                    let terms = selector.node_selector_terms.iter();
                    terms.map(|term| Anchors::default().and_requirements(&term.match_expressions)).collect()
                }
            };
            let anchors = offers.into_iter().map(|offer| self.by_label.add_selector((id, uid), offer));
            self.anchors.entry(uid).or_default().extend(anchors);
        }
        self.pools[id].add_slice(slice);
        self.tidy(id);
    }

    pub(super) fn remove_slice(&mut self, uid: Uid) -> bool {
        let Some(id) = self.of_slice.remove(&uid) else { return false };
        for reach in self.pools[id].take_slice(uid).iter().flat_map(reaches) {
            if let Reach::Node(node) = reach
                && let Some(ids) = self.by_node.get_mut(node)
                && let Some(position) = ids.iter().position(|other| *other == id)
            {
                ids.remove(position);
                if ids.is_empty() {
                    self.by_node.remove(node);
                }
            }
        }
        for anchor in self.anchors.remove(&uid).unwrap_or_default() {
            self.by_label.remove_selector((id, uid), &anchor);
        }
        self.tidy(id);
        true
    }

    pub(super) fn named(&self, driver: &Text, name: &Text) -> Option<&DevicePool> {
        Some(&self.pools[*self.ids.get(&(driver.clone(), name.clone()))?])
    }

    /// The one node that can use any device of the allocation's pools, if only one can.
    pub(super) fn only_node_of(&self, allocation: &Allocation) -> Option<Text> {
        let mut nodes = allocation.devices.results.iter().map(|result| {
            let listing = self.named(&result.driver, &result.pool)?.listing();
            listing.local.keys().next().filter(|_| listing.local.len() == 1 && listing.attached.is_empty())
        });
        let first = nodes.next()??;
        nodes.all(|node| node == Some(first)).then(|| first.clone())
    }

    /// Has `claim` hold the devices of `allocation`, or let go of them. Admin access holds nothing.
    pub(super) fn set_held(&mut self, claim: &Key, allocation: &Allocation, is_held: bool) {
        for result in allocation.devices.results.iter().filter(|result| !result.admin_access) {
            let id = self.id_for(&result.driver, &result.pool);
            let share = result.share_id.as_ref().map(|_| result.consumed_capacity.clone());
            let hold = Hold { claim: claim.clone(), share };
            if is_held {
                self.pools[id].hold(&result.device, hold);
            } else {
                self.pools[id].let_go(&result.device, &hold);
            }
            self.tidy(id);
        }
    }

    pub(super) fn forget_matches(&mut self) {
        self.pools.iter_mut().for_each(|(_, pool)| pool.forget_matches());
    }

    fn id_for(&mut self, driver: &Text, name: &Text) -> usize {
        let new = || self.pools.insert(DevicePool::new(driver.clone(), name.clone()));
        *self.ids.entry((driver.clone(), name.clone())).or_insert_with(new)
    }

    fn tidy(&mut self, id: usize) {
        if self.pools[id].is_started() {
            self.started.insert(id);
        } else {
            self.started.remove(&id);
        }
        if self.pools[id].is_unused() {
            let pool = self.pools.remove(id);
            self.ids.remove(&(pool.driver, pool.name));
        }
    }
}

/// Once for each run of devices that the same nodes reach.
fn reaches(slice: &ResourceSlice) -> impl Iterator<Item = &Reach> {
    slice.devices.chunk_by(|a, b| a.reach == b.reach).map(|run| &run[0].reach)
}

/// The node that all of these belong to, if there is one.
pub(super) fn only_node<'a>(mut devices: impl Iterator<Item = &'a Device>) -> Option<Text> {
    let first @ Reach::Node(node) = &devices.next()?.reach else { return None };
    devices.all(|device| device.reach == *first).then(|| node.clone())
}
