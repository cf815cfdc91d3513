//! Narrows down which selectors may match some labels, and which labels some selector.
//!
//! Labels are filed by their hash, so what an index offers must still be matched. An object's namespace is
//! filed as one more label, so that the same labels in many namespaces do not pile up.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use podpath_objects::labels::{Labels, Operator, Requirement, Selector};

use crate::model::{PodSelector, Text};

/// Where selectors that require no particular label are filed. Every set of labels counts as having it.
const ANY: u64 = 0;
/// No label has this key.
const NAMESPACE: &str = "";

fn hash(key: &str, value: &str) -> u64 {
    FixedState::default().hash_one((key, value))
}

fn hashes<'a>(namespace: &str, labels: &'a Labels) -> impl Iterator<Item = u64> + use<'a> {
    labels.iter().map(|(key, value)| hash(key, value)).chain([hash(NAMESPACE, namespace), ANY])
}

/// Labels of which every object that a selector matches has one.
pub(super) struct Anchor(Vec<u64>);

/// The anchors that a selector offers, of which the index picks one.
#[derive(Default)]
pub(super) struct Anchors(Vec<Vec<u64>>);

impl Anchors {
    pub(super) fn of_pods<'a>(all_of: impl IntoIterator<Item = &'a PodSelector>) -> Self {
        let mut anchors = Self::default();
        for selector in all_of {
            if let Some(labels) = &selector.labels {
                anchors = anchors.and_selector(labels);
            }
            if let Some(namespaces) = selector.only_namespaces() {
                anchors = anchors.and_namespaces(namespaces);
            }
        }
        anchors
    }

    pub(super) fn and_selector(mut self, selector: &Selector) -> Self {
        self.0.extend(selector.match_labels.iter().map(|(key, value)| vec![hash(key, value)]));
        self.and_requirements(&selector.match_expressions)
    }

    pub(super) fn and_requirements(mut self, requirements: &[Requirement]) -> Self {
        for list in requirements.iter().filter(|requirement| requirement.operator == Operator::In) {
            self.0.push(list.values.iter().map(|value| hash(&list.key, value)).collect());
        }
        self
    }

    pub(super) fn and_namespaces(mut self, namespaces: &[Text]) -> Self {
        self.0.push(namespaces.iter().map(|namespace| hash(NAMESPACE, namespace)).collect());
        self
    }
}

/// Most labels, such as a StatefulSet pod's name, are those of one pod alone.
enum Bucket<Id> {
    One(Id),
    Many(Box<HashSet<Id>>),
}

impl<Id: Copy> Bucket<Id> {
    fn len(&self) -> usize {
        match self {
            Self::One(_) => 1,
            Self::Many(ids) => ids.len(),
        }
    }

    fn iter(&self) -> impl Iterator<Item = Id> {
        let (one, many) = match self {
            Self::One(id) => (Some(id), None),
            Self::Many(ids) => (None, Some(&**ids)),
        };
        one.into_iter().chain(many.into_iter().flatten()).copied()
    }
}

/// Holds either selectors or sets of labels, each under an `Id`.
pub(super) struct LabelIndex<Id>(HashMap<u64, Bucket<Id>>);

impl<Id> Default for LabelIndex<Id> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<Id: Copy + Eq + Hash> LabelIndex<Id> {
    /// The anchor with the fewest entries here.
    fn rarest(&self, anchors: Anchors) -> Anchor {
        let rarest = anchors.0.into_iter().min_by_key(|labels| self.entries_under(labels));
        let mut labels = rarest.unwrap_or_else(|| vec![ANY]);
        labels.sort_unstable();
        labels.dedup();
        Anchor(labels)
    }

    pub(super) fn add_selector(&mut self, id: Id, anchors: Anchors) -> Anchor {
        let anchor = self.rarest(anchors);
        self.add(id, anchor.0.iter().copied());
        anchor
    }

    pub(super) fn remove_selector(&mut self, id: Id, anchor: &Anchor) {
        self.remove(id, anchor.0.iter().copied());
    }

    /// The namespace is empty for a node.
    pub(super) fn selectors_for(&self, namespace: &str, labels: &Labels) -> impl Iterator<Item = Id> {
        self.filed_under(hashes(namespace, labels))
    }

    pub(super) fn add_labels(&mut self, id: Id, namespace: &str, labels: &Labels) {
        self.add(id, hashes(namespace, labels));
    }

    pub(super) fn remove_labels(&mut self, id: Id, namespace: &str, labels: &Labels) {
        self.remove(id, hashes(namespace, labels));
    }

    pub(super) fn labels_for(&self, anchors: Anchors) -> impl Iterator<Item = Id> {
        self.filed_under(self.rarest(anchors).0.into_iter())
    }

    /// How many [`LabelIndex::labels_for`] would offer.
    pub(super) fn count_labels_for(&self, anchors: Anchors) -> usize {
        self.entries_under(&self.rarest(anchors).0)
    }

    fn entries_under(&self, labels: &[u64]) -> usize {
        labels.iter().filter_map(|label| self.0.get(label)).map(Bucket::len).sum()
    }

    fn filed_under(&self, labels: impl Iterator<Item = u64>) -> impl Iterator<Item = Id> {
        labels.filter_map(|label| self.0.get(&label)).flat_map(Bucket::iter)
    }

    fn add(&mut self, id: Id, labels: impl Iterator<Item = u64>) {
        for label in labels {
            let bucket = self.0.entry(label).or_insert(Bucket::One(id));
            match bucket {
                Bucket::One(only) if *only == id => {}
                Bucket::One(first) => *bucket = Bucket::Many(Box::new([*first, id].into_iter().collect())),
                Bucket::Many(ids) => drop(ids.insert(id)),
            }
        }
    }

    fn remove(&mut self, id: Id, labels: impl Iterator<Item = u64>) {
        for label in labels {
            let Entry::Occupied(mut bucket) = self.0.entry(label) else { continue };
            let is_empty = match bucket.get_mut() {
                Bucket::One(only) => *only == id,
                Bucket::Many(ids) => ids.remove(&id) && ids.is_empty(),
            };
            if is_empty {
                bucket.remove();
            }
        }
    }
}
