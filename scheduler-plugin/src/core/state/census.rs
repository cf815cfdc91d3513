//! Counts of placed pods by selector and domain, kept up to date as pods come and go.
//!
//! Pods that selectors cannot tell apart form a cohort, which knows the tallies that it counts in. So
//! selectors are matched when a cohort or a tally is new, and placing a pod only bumps a few numbers.

use foldhash::HashMap;
use podpath_kit::labels::Selector;
use slab::Slab;

use super::NodeId;
use super::label_index::{Anchor, LabelIndex};
use super::table::Table;
use super::topology::{Counts, Topology, TopologyId};
use crate::core::model::{Identity, Namespace, Node, Pod, PodSelector, Role, Shared, Term, Text};

/// Which pods to count, and in which domains.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub all_of: Vec<Shared<PodSelector>>,
    pub with_terminating: bool,
    pub topology: TopologyId,
}

impl Query {
    fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.all_of.iter().filter_map(|selector| selector.labels.as_ref())
    }

    fn counts(&self, (identity, terminating): &CohortKey, namespaces: &Table<Namespace>) -> bool {
        (self.with_terminating || !terminating)
            && self.all_of.iter().all(|selector| selects(selector, identity, namespaces))
    }
}

fn selects(selector: &PodSelector, pod: &Identity, namespaces: &Table<Namespace>) -> bool {
    selector.matches(pod, || Some(&namespaces.named(&pod.namespace)?.labels))
}

/// A handle on counts. It holds for one decision.
#[derive(Clone, Copy, Debug)]
pub struct TallyId(usize);

struct Tally {
    topology: TopologyId,
    counts: Counts,
    source: Source,
    anchor: Anchor,
    /// Asked for since the last sweep.
    used: bool,
}

enum Source {
    /// Counts the pods that a query selects.
    Selected(Query),
    /// Counts the pods that carry a term, and so have a say in where others go.
    Carriers { term: Term, pods: u32 },
}

type CohortKey = (Shared<Identity>, bool);

struct Cohort {
    key: CohortKey,
    pods: Counts,
    tallies: Vec<usize>,
}

#[derive(Default)]
pub struct Census {
    namespaces: Table<Namespace>,
    topologies: Slab<Topology>,
    topology_ids: HashMap<Option<Text>, TopologyId>,
    cohorts: Slab<Cohort>,
    cohort_ids: HashMap<CohortKey, usize>,
    cohort_index: LabelIndex,
    tallies: Slab<Tally>,
    query_ids: HashMap<Query, usize>,
    query_index: LabelIndex,
    term_ids: HashMap<Term, usize>,
    term_index: LabelIndex,
}

impl Census {
    pub fn selects(&self, selector: &PodSelector, pod: &Identity) -> bool {
        selects(selector, pod, &self.namespaces)
    }

    #[inline]
    pub fn topology(&self, id: TopologyId) -> &Topology {
        &self.topologies[id.0]
    }

    #[inline]
    pub fn counts(&self, id: TallyId) -> &Counts {
        &self.tallies[id.0].counts
    }

    /// The count in the domain of `node`, unless the node is in none.
    #[inline]
    pub fn around(&self, id: TallyId, node: NodeId) -> Option<u32> {
        let tally = &self.tallies[id.0];
        Some(tally.counts.get(self.topology(tally.topology).domain(node)?))
    }

    /// The terms of placed pods that select `pod`, each with the count of the pods that carry it.
    pub fn terms_selecting(&self, pod: &Identity) -> impl Iterator<Item = (Role, TallyId)> {
        self.term_index.selectors_for(&pod.labels).filter_map(move |id| match &self.tallies[id].source {
            Source::Carriers { term, .. } if self.selects(&term.pods, pod) => Some((term.role, TallyId(id))),
            _ => None,
        })
    }

    /// Starts counting for `query`, unless that is being done.
    pub fn tally(&mut self, query: Query) -> TallyId {
        if let Some(&id) = self.query_ids.get(&query) {
            self.tallies[id].used = true;
            return TallyId(id);
        }
        let (id, topology, mut counts) = (self.tallies.vacant_key(), query.topology, Counts::default());
        for cohort in self.cohort_index.labels_for(query.selectors()) {
            let cohort = &mut self.cohorts[cohort];
            if query.counts(&cohort.key, &self.namespaces) {
                cohort.tallies.push(id);
                for (node, pods) in cohort.pods.by_node() {
                    counts.add(self.topologies[topology.0].domain(node), pods.cast_signed());
                }
            }
        }
        let anchor = self.query_index.add_selector(id, query.selectors());
        self.query_ids.insert(query.clone(), id);
        TallyId(self.tallies.insert(Tally {
            topology,
            counts,
            source: Source::Selected(query),
            anchor,
            used: true,
        }))
    }

    pub(super) fn divide<'a>(
        &mut self,
        key: Option<&Text>,
        nodes: impl Iterator<Item = (NodeId, &'a Node)>,
    ) -> TopologyId {
        *self.topology_ids.entry(key.cloned()).or_insert_with(|| {
            let mut topology = Topology::new(key.cloned());
            nodes.for_each(|(id, node)| topology.set(id, Some(node)));
            TopologyId(self.topologies.insert(topology))
        })
    }

    /// The node's pods must not be counted while this is done.
    pub(super) fn relabel(&mut self, id: NodeId, node: Option<&Node>) {
        self.topologies.iter_mut().for_each(|(_, topology)| topology.set(id, node));
    }

    /// Counts `pod` in, with a `step` of 1, or out, with -1.
    pub(super) fn count<'a>(
        &mut self,
        pod: &Pod,
        node: NodeId,
        step: i32,
        nodes: impl Iterator<Item = (NodeId, &'a Node)> + Clone,
    ) {
        let id = self.cohort((pod.identity.clone(), pod.terminating));
        let cohort = &mut self.cohorts[id];
        cohort.pods.add(Some(node.0), step);
        for &tally in &cohort.tallies {
            let tally = &mut self.tallies[tally];
            tally.counts.add(self.topologies[tally.topology.0].domain(node), step);
        }
        if cohort.pods.is_empty() {
            self.cohort_ids.remove(&self.cohorts.remove(id).key);
            self.cohort_index.remove_labels(id, &pod.identity.labels);
        }
        for term in &pod.spec.terms {
            let id = self.carriers(term, nodes.clone());
            let tally = &mut self.tallies[id];
            tally.counts.add(self.topologies[tally.topology.0].domain(node), step);
            let Source::Carriers { pods, .. } = &mut tally.source else { continue };
            *pods = pods.saturating_add_signed(step);
            if *pods == 0 {
                self.term_index.remove_selector(id, &self.tallies.remove(id).anchor);
                self.term_ids.remove(term);
            }
        }
    }

    fn cohort(&mut self, key: CohortKey) -> usize {
        *self.cohort_ids.entry(key).or_insert_with_key(|key| {
            let counts_it = |id: &usize| {
                matches!(&self.tallies[*id].source, Source::Selected(query) if query.counts(key, &self.namespaces))
            };
            let tallies = self.query_index.selectors_for(&key.0.labels).filter(counts_it).collect();
            self.cohort_index.add_labels(self.cohorts.vacant_key(), &key.0.labels);
            self.cohorts.insert(Cohort { key: key.clone(), pods: Counts::default(), tallies })
        })
    }

    fn carriers<'a>(&mut self, term: &Term, nodes: impl Iterator<Item = (NodeId, &'a Node)>) -> usize {
        if let Some(&id) = self.term_ids.get(term) {
            return id;
        }
        let (id, topology) = (self.tallies.vacant_key(), self.divide(Some(&term.topology_key), nodes));
        let anchor = self.term_index.add_selector(id, term.pods.labels.iter());
        self.term_ids.insert(term.clone(), id);
        let source = Source::Carriers { term: term.clone(), pods: 0 };
        self.tallies.insert(Tally { topology, counts: Counts::default(), source, anchor, used: true })
    }

    /// True if the namespace's labels are news.
    pub(super) fn set_namespace(&mut self, namespace: Namespace) -> bool {
        let old = self.namespaces.insert(&namespace.metadata, namespace.clone());
        let changed = old.is_none_or(|old| old.labels != namespace.labels);
        if changed {
            self.forget_namespace_labels();
        }
        changed
    }

    pub(super) fn remove_namespace(&mut self, uid: podpath_kit::uid::Uid) -> bool {
        self.namespaces.remove(uid).map(|_| self.forget_namespace_labels()).is_some()
    }

    fn forget_namespace_labels(&mut self) {
        self.drop_queries(|query, _| query.all_of.iter().any(|selector| selector.namespace_labels.is_some()));
    }

    /// Stops counting what nobody has asked for since the last sweep.
    pub(super) fn sweep(&mut self) {
        self.drop_queries(|_, tally| !std::mem::take(&mut tally.used));
        let needed: foldhash::HashSet<_> = self.tallies.iter().map(|(_, tally)| tally.topology).collect();
        for (_, id) in self.topology_ids.extract_if(|_, id| !needed.contains(id)) {
            self.topologies.remove(id.0);
        }
    }

    fn drop_queries(&mut self, mut unwanted: impl FnMut(&Query, &mut Tally) -> bool) {
        let dropped: Vec<_> =
            self.query_ids.extract_if(|query, id| unwanted(query, &mut self.tallies[*id])).collect();
        for (query, id) in dropped {
            self.query_index.remove_selector(id, &self.tallies.remove(id).anchor);
            for cohort in self.cohort_index.labels_for(query.selectors()) {
                self.cohorts[cohort].tallies.retain(|tally| *tally != id);
            }
        }
    }
}
