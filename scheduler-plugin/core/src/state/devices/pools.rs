//! Every pool of devices, indexed by the nodes that reach it.

use std::collections::BTreeSet;

use foldhash::HashMap;
use podpath_objects::uid::Uid;
use slab::Slab;
use smallvec::SmallVec;

use super::pool::{DevicePool, Hold};
use crate::model::{Allocation, Key, Node, Reach, ResourceSlice, Text};
use crate::state::label_index::{Anchor, Anchors, LabelIndex};

#[derive(Default)]
pub struct Pools {
    pools: Slab<DevicePool>,
    /// By driver and name.
    ids: HashMap<(Text, Text), usize>,
    of_slice: HashMap<Uid, usize>,
    by_node: HashMap<Text, SmallVec<[usize; 2]>>,
    by_label: LabelIndex<usize>,
    anchors: HashMap<usize, Vec<Anchor>>,
    started: BTreeSet<usize>,
}

impl Pools {
    /// The pools that may have devices for `node`.
    pub(crate) fn near(&self, node: &Node) -> impl Iterator<Item = &DevicePool> + use<'_> {
        let mut ids = self.by_node.get(&node.metadata.name).cloned().unwrap_or_default();
        if !self.anchors.is_empty() {
            ids.extend(self.by_label.selectors_for("", &node.labels));
            ids.sort_unstable();
            ids.dedup();
        }
        ids.into_iter().map(|id| &self.pools[id])
    }

    /// The nodes of whose own devices some are held and some may be left. A name may come twice.
    pub(crate) fn started_nodes(&self) -> impl Iterator<Item = &Text> {
        self.started.iter().flat_map(|id| self.pools[*id].listing.local.keys())
    }

    pub(super) fn set_slice(&mut self, slice: ResourceSlice) {
        let uid = slice.metadata.uid;
        let id = self.id_for(&slice.driver, &slice.pool.name);
        // The driver and the pool of a slice never change.
        self.of_slice.insert(uid, id);
        self.replace_slice(id, uid, Some(slice));
    }

    pub(super) fn remove_slice(&mut self, uid: Uid) -> bool {
        let Some(id) = self.of_slice.remove(&uid) else { return false };
        self.replace_slice(id, uid, None);
        true
    }

    fn replace_slice(&mut self, id: usize, uid: Uid, slice: Option<ResourceSlice>) {
        self.unindex(id);
        self.pools[id].replace_slice(uid, slice);
        self.index(id);
        self.tidy(id);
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

    fn index(&mut self, id: usize) {
        let listing = &self.pools[id].listing;
        for node in listing.local.keys() {
            self.by_node.entry(node.clone()).or_default().push(id);
        }
        let mut anchors = Vec::new();
        for (reach, _) in &listing.attached {
            match reach {
                Reach::Everywhere => anchors.push(self.by_label.add_selector(id, Anchors::default())),
                Reach::Selected(selector) => {
                    for term in &selector.node_selector_terms {
                        let offers = Anchors::default().and_requirements(&term.match_expressions);
                        anchors.push(self.by_label.add_selector(id, offers));
                    }
                }
                Reach::Node(_) | Reach::Nowhere => {}
            }
        }
        if !anchors.is_empty() {
            self.anchors.insert(id, anchors);
        }
    }

    fn unindex(&mut self, id: usize) {
        for node in self.pools[id].listing.local.keys() {
            let Some(ids) = self.by_node.get_mut(node) else { continue };
            ids.retain(|other| *other != id);
            if ids.is_empty() {
                self.by_node.remove(node);
            }
        }
        for anchor in self.anchors.remove(&id).unwrap_or_default() {
            self.by_label.remove_selector(id, &anchor);
        }
    }
}
