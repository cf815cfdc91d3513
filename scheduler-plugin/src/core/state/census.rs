//! Counts of placed pods by selector and domain, kept up to date as pods come and go.
//!
//! Affinity and spread ask how many pods that a selector matches are in a node's domain. The census answers
//! without looking at a pod:
//!
//! ```text
//!   pods            cohorts                    tallies                       topologies
//!
//!   web-1 --+--> shop, app=web -------+--> "app=web", by zone ----------> zone: node-1 is in a
//!   web-2 --+    node-1: 1, node-2: 1 |    a: 1, b: 1                +-->       node-2 is in b
//!                                     +--> "every pod", by zone -----+
//!   db-1 ------> shop, app=db --------+    a: 2, b: 1
//!     |          node-1: 1
//!     +-- its anti-affinity term --------> its carriers, by host -------> host: each node alone
//!                                          node-1: 1
//! ```
//!
//! - A *cohort* is the pods that no selector can tell apart. It knows the tallies that it counts in.
//! - A *tally* has a count for each domain: of the pods that a [`Query`] selects, or of those that carry a term.
//! - A [`Topology`] says which domain each node is in.
//!
//! Selectors are matched only when a cohort or a tally is new. Placing a pod then bumps a few numbers.

use foldhash::{HashMap, HashSet};
use podpath_kit::labels::Selector;
use podpath_kit::uid::Uid;

use super::NodeId;
use super::arena::{Arena, impl_id};
use super::label_index::{Anchor, LabelIndex};
use super::table::Table;
use super::topology::{Counts, Topology, TopologyId};
use crate::core::model::{Identity, Namespace, Node, Pod, PodSelector, Role, Shared, Term, Text};

/// Which pods to count, and in which domains.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    /// A pod counts if each of these selects it.
    pub all_of: Vec<Shared<PodSelector>>,
    /// Whether pods that are being deleted count.
    pub with_terminating: bool,
    /// The domains.
    pub topology: TopologyId,
}

impl Query {
    fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.all_of.iter().filter_map(|selector| selector.labels.as_ref())
    }

    fn counts(&self, cohort: &CohortKey, namespaces: &Table<Namespace>) -> bool {
        if cohort.terminating && !self.with_terminating {
            return false;
        }
        self.all_of.iter().all(|selector| selects(selector, &cohort.identity, namespaces))
    }

    fn reads_namespace_labels(&self) -> bool {
        self.all_of.iter().any(|selector| selector.namespace_labels.is_some())
    }
}

fn selects(selector: &PodSelector, pod: &Identity, namespaces: &Table<Namespace>) -> bool {
    selector.matches(pod, || Some(&namespaces.named(&pod.namespace)?.labels))
}

/// A handle on counts. It holds for one decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TallyId(usize);
impl_id!(TallyId);

struct Tally {
    topology: TopologyId,
    counts: Counts,
    counted: Counted,
    anchor: Anchor,
    /// Asked for since the last sweep.
    used: bool,
}

impl Tally {
    fn add(&mut self, node: NodeId, pods: i32, topologies: &Arena<TopologyId, Topology>) {
        let domain = topologies[self.topology].domain(node);
        self.counts.add(domain, pods);
    }
}

enum Counted {
    /// The pods that a query selects.
    Selected(Query),
    /// The pods that carry a term, and so have a say in where others go.
    Carriers { term: Term, pods: u32 },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CohortId(usize);
impl_id!(CohortId);

#[derive(Clone, PartialEq, Eq, Hash)]
struct CohortKey {
    identity: Shared<Identity>,
    terminating: bool,
}

struct Cohort {
    key: CohortKey,
    /// By node.
    pods: Counts,
    tallies: Vec<TallyId>,
}

/// How many pods of each sort are in each domain.
#[derive(Default)]
pub struct Census {
    namespaces: Table<Namespace>,

    topologies: Arena<TopologyId, Topology>,
    topology_by_key: HashMap<Option<Text>, TopologyId>,

    cohorts: Arena<CohortId, Cohort>,
    cohort_by_key: HashMap<CohortKey, CohortId>,
    cohorts_by_label: LabelIndex<CohortId>,

    tallies: Arena<TallyId, Tally>,
    tally_by_query: HashMap<Query, TallyId>,
    queries_by_label: LabelIndex<TallyId>,
    tally_by_term: HashMap<Term, TallyId>,
    terms_by_label: LabelIndex<TallyId>,
}

impl Census {
    /// Whether `selector` chooses `pod`, by the labels that its namespace has now.
    pub fn selects(&self, selector: &PodSelector, pod: &Identity) -> bool {
        selects(selector, pod, &self.namespaces)
    }

    /// Which domain each node is in.
    #[inline]
    pub fn topology(&self, id: TopologyId) -> &Topology {
        &self.topologies[id]
    }

    /// The count in every domain.
    #[inline]
    pub fn counts(&self, id: TallyId) -> &Counts {
        &self.tallies[id].counts
    }

    /// The count in the domain of `node`, unless the node is in none.
    #[inline]
    pub fn around(&self, id: TallyId, node: NodeId) -> Option<u32> {
        let tally = &self.tallies[id];
        let domain = self.topologies[tally.topology].domain(node)?;
        Some(tally.counts.get(domain))
    }

    /// The terms of placed pods that select `pod`, each with the count of the pods that carry it.
    pub fn terms_selecting(&self, pod: &Identity) -> impl Iterator<Item = (Role, TallyId)> {
        let candidates = self.terms_by_label.selectors_for(&pod.labels);
        candidates.filter_map(move |id| match &self.tallies[id].counted {
            Counted::Carriers { term, .. } if self.selects(&term.pods, pod) => Some((term.role, id)),
            _ => None,
        })
    }

    /// Starts counting for `query`, unless that is being done.
    pub fn tally(&mut self, query: Query) -> TallyId {
        if let Some(&id) = self.tally_by_query.get(&query) {
            self.tallies[id].used = true;
            return id;
        }
        let id = self.tallies.next_id();
        let mut tally = Tally {
            topology: query.topology,
            counts: Counts::default(),
            counted: Counted::Selected(query.clone()),
            anchor: self.queries_by_label.add_selector(id, query.selectors()),
            used: true,
        };
        for candidate in self.cohorts_by_label.labels_for(query.selectors()) {
            let cohort = &mut self.cohorts[candidate];
            if !query.counts(&cohort.key, &self.namespaces) {
                continue;
            }
            cohort.tallies.push(id);
            for (node, pods) in cohort.pods.by_node() {
                tally.add(node, pods.cast_signed(), &self.topologies);
            }
        }
        self.tally_by_query.insert(query, id);
        self.tallies.insert(tally)
    }

    /// The topology of a node label. Without one, each node is a domain of its own.
    pub(super) fn divide<'a>(
        &mut self,
        key: Option<&Text>,
        nodes: impl Iterator<Item = (NodeId, &'a Node)>,
    ) -> TopologyId {
        *self.topology_by_key.entry(key.cloned()).or_insert_with(|| {
            let mut topology = Topology::new(key.cloned());
            for (id, node) in nodes {
                topology.set(id, Some(node));
            }
            self.topologies.insert(topology)
        })
    }

    /// The node's pods must not be counted while this is done.
    pub(super) fn relabel(&mut self, id: NodeId, node: Option<&Node>) {
        for topology in self.topologies.values_mut() {
            topology.set(id, node);
        }
    }

    /// Counts `pod` in, with a `step` of 1, or out, with -1.
    pub(super) fn count<'a>(
        &mut self,
        pod: &Pod,
        node: NodeId,
        step: i32,
        nodes: impl Iterator<Item = (NodeId, &'a Node)> + Clone,
    ) {
        let cohort = self.cohort_of(pod);
        self.count_member(cohort, node, step);
        for term in &pod.spec.terms {
            let tally = self.carriers_of(term, nodes.clone());
            self.count_carrier(tally, node, step);
        }
    }

    /// A cohort ends with its last pod.
    fn count_member(&mut self, id: CohortId, node: NodeId, step: i32) {
        let cohort = &mut self.cohorts[id];
        cohort.pods.add(Some(node.0), step);
        for &tally in &cohort.tallies {
            self.tallies[tally].add(node, step, &self.topologies);
        }
        if cohort.pods.is_empty() {
            let key = self.cohorts.remove(id).key;
            self.cohort_by_key.remove(&key);
            self.cohorts_by_label.remove_labels(id, &key.identity.labels);
        }
    }

    /// A term's tally ends with its last carrier.
    fn count_carrier(&mut self, id: TallyId, node: NodeId, step: i32) {
        let tally = &mut self.tallies[id];
        tally.add(node, step, &self.topologies);
        let Counted::Carriers { term, pods } = &mut tally.counted else { return };
        *pods = pods.saturating_add_signed(step);
        if *pods == 0 {
            self.tally_by_term.remove(term);
            self.terms_by_label.remove_selector(id, &tally.anchor);
            self.tallies.remove(id);
        }
    }

    fn cohort_of(&mut self, pod: &Pod) -> CohortId {
        let key = CohortKey { identity: pod.identity.clone(), terminating: pod.terminating };
        if let Some(&id) = self.cohort_by_key.get(&key) {
            return id;
        }
        let counts_it = |id: &TallyId| match &self.tallies[*id].counted {
            Counted::Selected(query) => query.counts(&key, &self.namespaces),
            Counted::Carriers { .. } => false,
        };
        let tallies = self.queries_by_label.selectors_for(&pod.identity.labels).filter(counts_it).collect();
        let id = self.cohorts.insert(Cohort { key: key.clone(), pods: Counts::default(), tallies });
        self.cohorts_by_label.add_labels(id, &pod.identity.labels);
        self.cohort_by_key.insert(key, id);
        id
    }

    fn carriers_of<'a>(&mut self, term: &Term, nodes: impl Iterator<Item = (NodeId, &'a Node)>) -> TallyId {
        if let Some(&id) = self.tally_by_term.get(term) {
            return id;
        }
        let id = self.tallies.next_id();
        let tally = Tally {
            topology: self.divide(Some(&term.topology_key), nodes),
            counts: Counts::default(),
            counted: Counted::Carriers { term: term.clone(), pods: 0 },
            anchor: self.terms_by_label.add_selector(id, term.pods.labels.iter()),
            used: true,
        };
        self.tally_by_term.insert(term.clone(), id);
        self.tallies.insert(tally)
    }

    /// True if the namespace's labels are news.
    pub(super) fn set_namespace(&mut self, namespace: Namespace) -> bool {
        let old = self.namespaces.insert(&namespace.metadata, namespace.clone());
        let changed = old.is_none_or(|old| old.labels != namespace.labels);
        if changed {
            self.drop_queries(|query, _| query.reads_namespace_labels());
        }
        changed
    }

    /// True if it was a namespace.
    pub(super) fn remove_namespace(&mut self, uid: Uid) -> bool {
        let removed = self.namespaces.remove(uid).is_some();
        if removed {
            self.drop_queries(|query, _| query.reads_namespace_labels());
        }
        removed
    }

    /// Stops counting what nobody has asked for since the last sweep.
    pub(super) fn sweep(&mut self) {
        self.drop_queries(|_, tally| !tally.used);
        for tally in self.tallies.values_mut() {
            tally.used = false;
        }
        let needed: HashSet<_> = self.tallies.values().map(|tally| tally.topology).collect();
        for (_, id) in self.topology_by_key.extract_if(|_, id| !needed.contains(id)) {
            self.topologies.remove(id);
        }
    }

    fn drop_queries(&mut self, is_unwanted: impl Fn(&Query, &Tally) -> bool) {
        let unwanted = self.tally_by_query.extract_if(|query, id| is_unwanted(query, &self.tallies[*id]));
        let unwanted: Vec<_> = unwanted.collect();
        for (query, id) in unwanted {
            let tally = self.tallies.remove(id);
            self.queries_by_label.remove_selector(id, &tally.anchor);
            for cohort in self.cohorts_by_label.labels_for(query.selectors()) {
                self.cohorts[cohort].tallies.retain(|other| *other != id);
            }
        }
    }
}
