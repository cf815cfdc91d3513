//! Where a claim that waits for its pod can get a volume, indexed by the nodes that reach it.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use podpath_objects::uid::Uid;
use slab::Slab;

use super::label_index::{Anchor, Anchors, LabelIndex};
use crate::model::{Capacity, Node, NodeSelector, Shared, Text, Volume};

/// A class, and an affinity.
type PoolKey = (Text, Option<Shared<NodeSelector>>);

/// The free volumes of one class that the same nodes reach.
pub(crate) struct Pool {
    pub id: usize,
    key: PoolKey,
    /// One for each term of the affinity.
    anchors: Vec<Anchor>,
    by_size: BTreeMap<(i64, Text), Arc<Volume>>,
}

impl Pool {
    pub(crate) fn affinity(&self) -> Option<&NodeSelector> {
        self.key.1.as_deref()
    }

    /// Those of at least `bytes`, the smallest first. Of that very size, only from `name` on.
    pub(crate) fn starting_at(
        &self,
        bytes: i64,
        name: &Text,
    ) -> impl Iterator<Item = &Arc<Volume>> + use<'_> {
        self.by_size.range((bytes, name.clone())..).map(|(_, volume)| volume)
    }
}

/// The indexes are by class.
#[derive(Default)]
pub(crate) struct Supply {
    pools: Slab<Pool>,
    pool_ids: HashMap<PoolKey, usize>,
    pools_by_label: HashMap<Text, LabelIndex<usize>>,
    capacities: HashMap<Uid, (Capacity, Anchor)>,
    capacities_by_label: HashMap<Text, LabelIndex<Uid>>,
}

fn pool_key(volume: &Volume) -> Option<PoolKey> {
    Some((volume.free_in_class()?.clone(), volume.affinity.clone()))
}

impl Supply {
    /// The pools of `class` that may reach `node`.
    pub(crate) fn pools<'a>(
        &'a self,
        class: &Text,
        node: &'a Node,
    ) -> impl Iterator<Item = &'a Pool> + use<'a> {
        let index = self.pools_by_label.get(class);
        index.into_iter().flat_map(|index| index.selectors_for("", &node.labels)).map(|id| &self.pools[id])
    }

    /// The capacities of `class` that may be of use to `node`.
    pub(crate) fn capacities<'a>(
        &'a self,
        class: &Text,
        node: &'a Node,
    ) -> impl Iterator<Item = &'a Capacity> + use<'a> {
        let index = self.capacities_by_label.get(class);
        let uids = index.into_iter().flat_map(|index| index.selectors_for("", &node.labels));
        uids.filter_map(|uid| Some(&self.capacities.get(&uid)?.0))
    }

    pub(super) fn add_volume(&mut self, volume: &Arc<Volume>) {
        let Some(key) = pool_key(volume) else { return };
        let id = self.pool_ids.get(&key).copied().unwrap_or_else(|| self.add_pool(key));
        self.pools[id].by_size.insert((volume.bytes, volume.metadata.name.clone()), volume.clone());
    }

    fn add_pool(&mut self, key: PoolKey) -> usize {
        let id = self.pools.vacant_key();
        let index = self.pools_by_label.entry(key.0.clone()).or_default();
        let anchors = match &key.1 {
            None => vec![index.add_selector(id, Anchors::default())],
            Some(affinity) => {
                let terms = affinity.node_selector_terms.iter();
                let offers = terms.map(|term| Anchors::default().and_requirements(&term.match_expressions));
                offers.map(|anchors| index.add_selector(id, anchors)).collect()
            }
        };
        self.pool_ids.insert(key.clone(), id);
        self.pools.insert(Pool { id, key, anchors, by_size: BTreeMap::new() })
    }

    pub(super) fn remove_volume(&mut self, volume: &Volume) {
        let Some(&id) = pool_key(volume).and_then(|key| self.pool_ids.get(&key)) else { return };
        let pool = &mut self.pools[id];
        pool.by_size.remove(&(volume.bytes, volume.metadata.name.clone()));
        if !pool.by_size.is_empty() {
            return;
        }
        let Pool { key, anchors, .. } = self.pools.remove(id);
        self.pool_ids.remove(&key);
        if let Some(index) = self.pools_by_label.get_mut(&key.0) {
            anchors.iter().for_each(|anchor| index.remove_selector(id, anchor));
        }
    }

    pub(super) fn set_capacity(&mut self, capacity: Capacity) {
        let uid = capacity.metadata.uid;
        self.remove_capacity(uid);
        let Some(nodes) = capacity.nodes() else { return };
        let index = self.capacities_by_label.entry(capacity.storage_class_name.clone()).or_default();
        let anchor = index.add_selector(uid, Anchors::default().and_selector(nodes));
        self.capacities.insert(uid, (capacity, anchor));
    }

    pub(super) fn remove_capacity(&mut self, uid: Uid) {
        if let Some((capacity, anchor)) = self.capacities.remove(&uid)
            && let Some(index) = self.capacities_by_label.get_mut(&capacity.storage_class_name)
        {
            index.remove_selector(uid, &anchor);
        }
    }
}
