//! Narrows down which selectors may match some labels, and which labels some selector.
//!
//! Labels are filed by their hash, so what an index offers must still be matched.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use podpath_kit::labels::{Labels, Operator, Selector};

/// Where selectors that require no particular label are filed. Every set of labels counts as having it.
const ANY: u64 = 0;

fn hash(key: &str, value: &str) -> u64 {
    FixedState::default().hash_one((key, value))
}

fn hashes(labels: &Labels) -> impl Iterator<Item = u64> {
    labels.iter().map(|(key, value)| hash(key, value)).chain([ANY])
}

/// Holds either selectors or sets of labels, each under an `Id`.
pub(super) struct LabelIndex<Id>(HashMap<u64, HashSet<Id>>);

impl<Id> Default for LabelIndex<Id> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

/// Labels of which every pod that a selector matches has one.
pub(super) struct Anchor(Vec<u64>);

impl<Id: Copy + Eq + Hash> LabelIndex<Id> {
    /// Of the anchors that `selectors` offer between them, the one with the fewest entries here.
    fn rarest<'a>(&self, selectors: impl Iterator<Item = &'a Selector>) -> Anchor {
        let anchors = selectors.flat_map(|selector| {
            let lists = selector.match_expressions.iter().filter(|rule| rule.operator == Operator::In);
            let lists = lists.map(|rule| rule.values.iter().map(|value| hash(&rule.key, value)).collect());
            selector.match_labels.iter().map(|(key, value)| vec![hash(key, value)]).chain(lists)
        });
        let entries = |anchor: &Vec<u64>| {
            anchor.iter().filter_map(|label| self.0.get(label)).map(HashSet::len).sum::<usize>()
        };
        let mut anchor = anchors.min_by_key(entries).unwrap_or_else(|| vec![ANY]);
        anchor.sort_unstable();
        anchor.dedup();
        Anchor(anchor)
    }

    pub(super) fn add_selector<'a>(&mut self, id: Id, all_of: impl Iterator<Item = &'a Selector>) -> Anchor {
        let anchor = self.rarest(all_of);
        self.add(id, anchor.0.iter().copied());
        anchor
    }

    pub(super) fn remove_selector(&mut self, id: Id, anchor: &Anchor) {
        self.remove(id, anchor.0.iter().copied());
    }

    pub(super) fn selectors_for(&self, labels: &Labels) -> impl Iterator<Item = Id> {
        self.filed_under(hashes(labels))
    }

    pub(super) fn add_labels(&mut self, id: Id, labels: &Labels) {
        self.add(id, hashes(labels));
    }

    pub(super) fn remove_labels(&mut self, id: Id, labels: &Labels) {
        self.remove(id, hashes(labels));
    }

    pub(super) fn labels_for<'a>(
        &self,
        all_of: impl Iterator<Item = &'a Selector>,
    ) -> impl Iterator<Item = Id> {
        self.filed_under(self.rarest(all_of).0.into_iter())
    }

    fn filed_under(&self, labels: impl Iterator<Item = u64>) -> impl Iterator<Item = Id> {
        labels.filter_map(|label| self.0.get(&label)).flatten().copied()
    }

    fn add(&mut self, id: Id, labels: impl Iterator<Item = u64>) {
        for label in labels {
            self.0.entry(label).or_default().insert(id);
        }
    }

    fn remove(&mut self, id: Id, labels: impl Iterator<Item = u64>) {
        for label in labels {
            let Some(ids) = self.0.get_mut(&label) else { continue };
            ids.remove(&id);
            if ids.is_empty() {
                self.0.remove(&label);
            }
        }
    }
}
