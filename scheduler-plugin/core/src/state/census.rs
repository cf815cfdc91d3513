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
use podpath_objects::uid::Uid;
use smallvec::SmallVec;

use super::NodeId;
use super::arena::{Arena, impl_id};
use super::label_index::{Anchor, Anchors, LabelIndex};
use super::table::Table;
use super::topology::{Counts, Topology, TopologyId};
use crate::model::{Identity, Namespace, Node, Pod, PodSelector, Role, Shared, Term, Text};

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
    fn anchors(&self) -> Anchors {
        Anchors::of_pods(self.all_of.iter().map(|selector| &**selector))
    }

    /// The steps that it takes to match one cohort.
    fn steps(&self) -> usize {
        self.all_of.iter().map(|selector| selector.steps()).sum()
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TallyId(u32);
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
struct CohortId(u32);
impl_id!(CohortId);

#[derive(Clone, PartialEq, Eq, Hash)]
struct CohortKey {
    identity: Shared<Identity>,
    terminating: bool,
}

struct Cohort {
    key: CohortKey,
    /// How many are on each node, in the nodes' order. A StatefulSet's pod is a cohort by itself.
    pods: SmallVec<[(NodeId, u32); 1]>,
    tallies: SmallVec<[TallyId; 2]>,
}

impl Cohort {
    fn add(&mut self, node: NodeId, step: i32) {
        match self.pods.binary_search_by_key(&node, |(node, _)| *node) {
            Ok(position) => {
                let pods = &mut self.pods[position].1;
                *pods = pods.saturating_add_signed(step);
                if *pods == 0 {
                    self.pods.remove(position);
                }
            }
            Err(position) if step > 0 => self.pods.insert(position, (node, step.cast_unsigned())),
            Err(_) => {}
        }
    }
}

/// How many pods of each sort are in each domain.
#[derive(Default)]
pub struct Census {
    namespaces: Table<Namespace>,

    topologies: Arena<TopologyId, Topology>,
    topology_by_key: HashMap<Option<Text>, TopologyId>,
    /// How many nodes have each label, so that a key which none has costs no look at them.
    label_keys: HashMap<Box<str>, u32>,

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

    pub(crate) fn topology_of(&self, id: TallyId) -> TopologyId {
        self.tallies[id].topology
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
    pub(crate) fn terms_selecting(&self, pod: &Identity) -> impl Iterator<Item = (Role, TallyId)> {
        let candidates = self.terms_by_label.selectors_for(&pod.namespace, &pod.labels);
        candidates.filter_map(move |id| match &self.tallies[id].counted {
            Counted::Carriers { term, .. } if self.selects(&term.pods, pod) => Some((term.role, id)),
            _ => None,
        })
    }

    /// The steps that [`Census::terms_selecting`] takes.
    pub(crate) fn steps_to_find_terms(&self, pod: &Identity) -> usize {
        let steps = |id| match &self.tallies[id].counted {
            Counted::Carriers { term, .. } => term.pods.steps(),
            Counted::Selected(_) => 0,
        };
        let candidates = self.terms_by_label.selectors_for(&pod.namespace, &pod.labels);
        4 * pod.labels.len() + candidates.map(steps).sum::<usize>()
    }

    /// The steps that [`Census::tally`] takes, short of adding up the pods that it finds.
    pub(super) fn steps_to_tally(&self, query: &Query) -> usize {
        if self.tally_by_query.contains_key(query) {
            return 8 + query.all_of.len();
        }
        let cohorts = self.cohorts_by_label.count_labels_for(query.anchors());
        (8 + query.steps()).saturating_mul(8 + cohorts)
    }

    /// Starts counting for `query`, unless that is being done.
    pub fn tally(&mut self, query: Query) -> TallyId {
        self.tally_and_additions(query).0
    }

    /// With how many counts had to be added up.
    pub(super) fn tally_and_additions(&mut self, query: Query) -> (TallyId, usize) {
        if let Some(&id) = self.tally_by_query.get(&query) {
            self.tallies[id].used = true;
            return (id, 0);
        }
        let mut additions = 0;
        let id = self.tallies.next_id();
        let mut tally = Tally {
            topology: query.topology,
            counts: Counts::default(),
            counted: Counted::Selected(query.clone()),
            anchor: self.queries_by_label.add_selector(id, query.anchors()),
            used: true,
        };
        for candidate in self.cohorts_by_label.labels_for(query.anchors()) {
            let cohort = &mut self.cohorts[candidate];
            if !query.counts(&cohort.key, &self.namespaces) {
                continue;
            }
            cohort.tallies.push(id);
            additions += cohort.pods.len();
            for &(node, pods) in &cohort.pods {
                tally.add(node, pods.cast_signed(), &self.topologies);
            }
        }
        self.tally_by_query.insert(query, id);
        (self.tallies.insert(tally), additions)
    }

    /// The topology of a node label. Without one, each node is a domain of its own.
    pub(super) fn divide<'a>(
        &mut self,
        key: Option<&Text>,
        nodes: impl Iterator<Item = (NodeId, &'a Node)>,
    ) -> TopologyId {
        *self.topology_by_key.entry(key.cloned()).or_insert_with(|| {
            let mut topology = Topology::new(key.cloned());
            if key.is_none_or(|key| self.label_keys.contains_key(&**key)) {
                nodes.for_each(|(id, node)| topology.set(id, Some(node)));
            }
            self.topologies.insert(topology)
        })
    }

    /// Whether [`Census::divide`] would have to look at every node.
    pub(super) fn must_divide(&self, key: &Text) -> bool {
        !self.topology_by_key.contains_key(&Some(key.clone())) && self.label_keys.contains_key(&**key)
    }

    /// The node's pods must not be counted while this is done.
    pub(super) fn relabel(&mut self, id: NodeId, old: &Node, node: Option<&Node>) {
        for (key, _) in node.iter().flat_map(|node| node.labels.iter()) {
            *self.label_keys.entry(key.into()).or_default() += 1;
        }
        for (key, _) in old.labels.iter() {
            match self.label_keys.get_mut(key) {
                Some(nodes @ 2..) => *nodes -= 1,
                _ => drop(self.label_keys.remove(key)),
            }
        }
        for topology in self.topologies.values_mut() {
            topology.set(id, node);
        }
    }

    /// Counts `pod` in, with a `step` of 1, or out, with -1. Hands back the steps that queries added to that.
    pub(super) fn count<'a>(
        &mut self,
        pod: &Pod,
        node: NodeId,
        step: i32,
        nodes: impl Iterator<Item = (NodeId, &'a Node)> + Clone,
    ) -> usize {
        let (cohort, matching) = self.cohort_of(pod);
        let steps = matching + 2 * self.cohorts[cohort].tallies.len();
        self.count_member(cohort, node, step);
        for term in &pod.spec.terms {
            let tally = self.carriers_of(term, nodes.clone());
            self.count_carrier(tally, node, step);
        }
        steps
    }

    /// A cohort ends with its last pod.
    fn count_member(&mut self, id: CohortId, node: NodeId, step: i32) {
        let cohort = &mut self.cohorts[id];
        cohort.add(node, step);
        for &tally in &cohort.tallies {
            self.tallies[tally].add(node, step, &self.topologies);
        }
        if cohort.pods.is_empty() {
            let key = self.cohorts.remove(id).key;
            self.cohort_by_key.remove(&key);
            self.cohorts_by_label.remove_labels(id, &key.identity.namespace, &key.identity.labels);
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

    /// With the steps that it took to make, if it is new.
    fn cohort_of(&mut self, pod: &Pod) -> (CohortId, usize) {
        let key = CohortKey { identity: pod.identity.clone(), terminating: pod.terminating };
        if let Some(&id) = self.cohort_by_key.get(&key) {
            return (id, 0);
        }
        let mut steps = 32 * (2 + pod.identity.labels.len());
        let counts_it = |id: &TallyId| match &self.tallies[*id].counted {
            Counted::Selected(query) => {
                steps += query.steps();
                query.counts(&key, &self.namespaces)
            }
            Counted::Carriers { .. } => false,
        };
        let Identity { namespace, labels } = &*pod.identity;
        let tallies = self.queries_by_label.selectors_for(namespace, labels).filter(counts_it).collect();
        let id = self.cohorts.insert(Cohort { key: key.clone(), pods: SmallVec::new(), tallies });
        self.cohorts_by_label.add_labels(id, namespace, labels);
        self.cohort_by_key.insert(key, id);
        (id, steps)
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
            anchor: self.terms_by_label.add_selector(id, Anchors::of_pods([&*term.pods])),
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

    pub fn query_count(&self) -> usize {
        self.tally_by_query.len()
    }

    /// Their tallies are rebuilt on demand.
    pub fn drop_all_queries(&mut self) {
        self.drop_queries(|_, _| true);
    }

    fn drop_queries(&mut self, is_unwanted: impl Fn(&Query, &Tally) -> bool) {
        let unwanted = self.tally_by_query.extract_if(|query, id| is_unwanted(query, &self.tallies[*id]));
        let unwanted: HashSet<_> = unwanted.map(|(_, id)| id).collect();
        if unwanted.is_empty() {
            return;
        }
        for &id in &unwanted {
            let tally = self.tallies.remove(id);
            self.queries_by_label.remove_selector(id, &tally.anchor);
        }
        for cohort in self.cohorts.values_mut() {
            cohort.tallies.retain(|id| !unwanted.contains(id));
        }
    }
}
