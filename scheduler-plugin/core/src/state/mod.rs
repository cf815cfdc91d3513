//! The cluster as the scheduler knows it, indexed so that no decision scans the pods.

mod arena;
mod budget;
mod census;
mod devices;
mod gangs;
mod holds;
mod host;
mod label_index;
mod nodes;
mod shares;
mod storage;
mod supply;
mod table;
mod teams;
mod topology;
mod trial;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use podpath_objects::object::Kind;
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use slab::Slab;

use self::budget::Budget;
pub use self::budget::STEPS;
pub(crate) use self::census::{Census, Query, TallyId};
use self::devices::Devices;
pub use self::devices::{ClaimRecord, Contender, DeviceChange, Edits, Listed, Writing};
pub(crate) use self::devices::{DevicePool, one_line};
use self::gangs::Gangs;
pub(crate) use self::gangs::Nodes;
use self::holds::Asker;
pub use self::holds::{Hold, Turn};
pub(crate) use self::host::NodeSet;
pub use self::host::{Host, NodeId};
pub(crate) use self::nodes::Selection;
pub use self::nodes::{Image, Scope};
pub use self::storage::{AssumedBinding, Storage};
pub(crate) use self::supply::Pool;
pub use self::table::Table;
pub use self::teams::{Team, Teams};
pub(crate) use self::topology::TopologyId;
pub use self::topology::{Counts, Domain, Topology};
pub use self::trial::Trial;
pub(crate) use self::workloads::Workloads;
use super::model::{DeviceObject, DisruptionBudget, ElasticQuota, Header, Node, Object, Pod, Text};
use crate::model::Disruption;

/// Something that may let a pending pod in.
#[derive(Clone, Debug)]
pub enum Change {
    /// A node is new, or its labels, taints or size changed.
    Node(NodeId),
    /// A node was deleted.
    NodeGone,
    /// A pod took room on a node.
    PodArrived(Arc<Pod>),
    /// A pod left this node, or is no longer nominated to it. A pod that changes leaves and arrives.
    PodLeft(Arc<Pod>, Text),
    /// A namespace's labels changed.
    NamespaceLabels,
    /// The selector of a Service or of a controller changed.
    Workloads,
    /// A claim, a volume, or anything else about storage changed.
    Storage,
    /// A resource claim, a slice, or anything else about devices changed.
    Devices,
    /// An ElasticQuota came or went, or its bounds changed.
    Quotas,
}

/// What is known of a kind that a cluster need not serve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Availability {
    Listed,
    NotServed,
    /// It may have objects, so whatever they could forbid is not done.
    Unreadable,
}

/// Everything that decisions are made from.
#[derive(Default)]
pub struct State {
    /// Counts of placed pods, for affinity and spread.
    pub census: Census,
    /// The Services and controllers whose pods are spread by default.
    pub workloads: Workloads,
    /// The PodDisruptionBudgets.
    pub budgets: Table<DisruptionBudget>,
    /// Claims, volumes and their like.
    pub storage: Storage,
    pub devices: Devices,
    pub gangs: Gangs,
    pub teams: Teams,
    /// In seconds since 1970. Only deadlines are compared with it.
    pub now: i64,
    pub(crate) asker: Asker,
    budget: Budget,
    hosts: Slab<Host>,
    host_ids: HashMap<Text, NodeId>,
    node_uids: HashMap<Uid, NodeId>,
    order: Option<Arc<[NodeId]>>,
    selections: HashMap<Scope, Arc<Selection>>,
    images: HashMap<Text, Image>,
    placed: HashMap<Uid, NodeId>,
    nominated: HashMap<Uid, NodeId>,
    /// Those of the nominations that evict nobody.
    holds: HashMap<Uid, Hold>,
    /// The nominees that stay within their team's min.
    entitled_nominees: HashSet<Uid>,
    turns: HashMap<Uid, Turn>,
    /// How many placed pods will end.
    ending: usize,
    /// Victims of preemption, from the moment that they are chosen.
    doomed: HashSet<Uid>,
    /// How many placed pods have each priority.
    priorities: BTreeMap<i32, u32>,
    /// Where in the list of nodes the next search begins.
    pub(super) next_start: usize,
    /// Breaks ties between nodes.
    pub(super) random: fastrand::Rng,
}

fn present(hosts: &Slab<Host>) -> impl Iterator<Item = (NodeId, &Node)> + Clone {
    hosts.iter().filter(|(_, host)| host.present).map(|(_, host)| (host.id, &host.node))
}

impl State {
    /// Takes in a new or changed object. A pod counts on its node or, without one, on its nominated node.
    pub fn apply(&mut self, object: Object) -> Vec<Change> {
        let change = match object {
            Object::Pod(pod) => return self.set_pod(Arc::new(pod)),
            Object::Storage(object) => {
                self.storage.apply(*object);
                Some(Change::Storage)
            }
            Object::PodGroup(group) => self.gangs.rules.insert(&group.metadata, (&*group).into()).and(None),
            Object::Node(node) => self.set_node(*node),
            Object::Namespace(namespace) => {
                self.census.set_namespace(namespace).then_some(Change::NamespaceLabels)
            }
            Object::Service(service) => self.workloads.set_service(service).then_some(Change::Workloads),
            Object::Owner(kind, owner) => self.workloads.set_owner(kind, owner).then_some(Change::Workloads),
            Object::Budget(budget) => self.budgets.insert(&Header::of(&budget.metadata), *budget).and(None),
            Object::ForeignGroup(it) => self.gangs.rules.insert(&it.group.metadata, it.rules).and(None),
            Object::ElasticQuota(quota) => self.set_quota(*quota).then_some(Change::Quotas),
            Object::ResourceQuota(_) => None,
            Object::Device(object) => {
                self.apply_device(*object);
                Some(Change::Devices)
            }
        };
        change.into_iter().collect()
    }

    pub fn apply_device(&mut self, object: DeviceObject) -> DeviceChange {
        let is_class = matches!(object, DeviceObject::Class(_));
        let change = self.devices.apply(object);
        if is_class {
            self.count_teams();
        } else if let Some(claim) = &change.claim {
            self.teams.recount_claim(claim, &self.devices);
        }
        change
    }

    /// None if `uid` is of no object about devices.
    pub fn delete_device(&mut self, uid: Uid) -> Option<DeviceChange> {
        let was_class = self.devices.is_class(uid);
        let change = self.devices.remove(uid)?;
        if was_class {
            self.count_teams();
        }
        Some(change)
    }

    /// Takes in what any pod tells, though it has no node.
    pub fn note_pod(&mut self, pod: &Pod) {
        self.devices.note_pod(pod);
        self.gangs.note_pod(pod);
        if pod.node_name.is_some() {
            self.turns.remove(&pod.metadata.uid);
        }
    }

    pub fn set_availability(&mut self, kind: Kind, availability: Availability) -> DeviceChange {
        if Object::DEVICE_KINDS.contains(&kind) {
            return self.devices.set_availability(kind, availability);
        }
        let is_unreadable = availability == Availability::Unreadable;
        if kind == ElasticQuota::KIND {
            self.teams.are_unreadable = is_unreadable;
        } else if Object::GANG_KINDS.contains(&kind) {
            self.gangs.set_unreadable(kind, is_unreadable);
        }
        DeviceChange::default()
    }

    /// From now on, the same objects and the same questions give the same answers.
    pub fn seed(&mut self, seed: u64) {
        self.random = fastrand::Rng::with_seed(seed);
        self.next_start = 0;
    }

    /// Forgets the object, of whatever kind.
    pub fn delete(&mut self, uid: Uid) -> Option<Change> {
        self.doomed.remove(&uid);
        self.budgets.remove(uid);
        self.gangs.rules.remove(uid);
        self.gangs.forget_pod(uid);
        self.turns.remove(&uid);
        if self.delete_device(uid).is_some() {
            return Some(Change::Devices);
        }
        if self.remove_quota(uid) {
            return Some(Change::Quotas);
        }
        let nomination = self.denominate(uid);
        (self.unplace(uid).or(nomination))
            .or_else(|| self.remove_node(uid))
            .or_else(|| self.storage.remove(uid).then_some(Change::Storage))
            .or_else(|| self.census.remove_namespace(uid).then_some(Change::NamespaceLabels))
            .or_else(|| self.workloads.remove(uid).then_some(Change::Workloads))
    }

    fn set_pod(&mut self, pod: Arc<Pod>) -> Vec<Change> {
        self.note_pod(&pod);
        match (pod.node_name.clone(), pod.nominated_node.clone()) {
            (Some(node), _) => self.place(pod, &node),
            (None, Some(node)) if !pod.terminating => self.nominate(pod, &node).into_iter().collect(),
            (None, _) => self.denominate(pod.metadata.uid).into_iter().collect(),
        }
    }

    /// Counts `pod` on the named node, in place of any earlier version and any nomination.
    pub fn place(&mut self, pod: Arc<Pod>, node: &Text) -> Vec<Change> {
        let uid = pod.metadata.uid;
        let mut changes = Vec::new();
        changes.extend(
            self.denominate(uid).filter(|left| !matches!(left, Change::PodLeft(_, from) if from == node)),
        );
        if let Some(&id) = self.placed.get(&uid)
            && let host = &mut self.hosts[id.index()]
            && host.node.metadata.name == *node
            && let Some(old) = host.pods.iter_mut().find(|old| old.metadata.uid == uid && old.is_like(&pod))
        {
            *old = pod;
            return changes;
        }
        changes.extend(self.unplace(uid));
        changes.push(Change::PodArrived(pod.clone()));
        let id = self.host_for(node);
        self.attach(pod, id);
        changes
    }

    /// Gives back the pod's room, if it has any.
    pub fn unplace(&mut self, uid: Uid) -> Option<Change> {
        let (pod, id) = self.detach(uid)?;
        Some(self.left(pod, id))
    }

    /// Has other pods, unless of a higher priority, leave room for `pod` on the named node.
    pub fn nominate(&mut self, pod: Arc<Pod>, node: &Text) -> Option<Change> {
        let moved =
            |left: &Change| !matches!(left, Change::PodLeft(old, from) if from == node && old.is_like(&pod));
        let change = self.denominate(pod.metadata.uid).filter(moved);
        let id = self.host_for(node);
        self.nominated.insert(pod.metadata.uid, id);
        if let Some(team) = self.teams.get_mut(&pod.metadata.namespace) {
            team.nominees.insert(pod.metadata.uid, pod.clone());
        }
        self.hosts[id.index()].nominees.push(pod);
        change
    }

    /// Stops keeping room for the pod, if any is kept.
    pub fn denominate(&mut self, uid: Uid) -> Option<Change> {
        let id = self.nominated.remove(&uid)?;
        let pod = take(&mut self.hosts[id.index()].nominees, uid)?;
        self.holds.remove(&uid);
        self.entitled_nominees.remove(&uid);
        if let Some(team) = self.teams.get_mut(&pod.metadata.namespace) {
            team.nominees.remove(&uid);
        }
        Some(self.left(pod, id))
    }

    fn left(&mut self, pod: Arc<Pod>, id: NodeId) -> Change {
        let change = Change::PodLeft(pod, self.host(id).node.metadata.name.clone());
        self.release_if_unused(id);
        change
    }

    fn attach(&mut self, pod: Arc<Pod>, id: NodeId) {
        self.count(&pod, id, 1);
        self.placed.insert(pod.metadata.uid, id);
        self.hosts[id.index()].pods.push(pod);
    }

    fn detach(&mut self, uid: Uid) -> Option<(Arc<Pod>, NodeId)> {
        let id = self.placed.remove(&uid)?;
        let pod = take(&mut self.hosts[id.index()].pods, uid)?;
        self.count(&pod, id, -1);
        Some((pod, id))
    }

    fn count(&mut self, pod: &Arc<Pod>, id: NodeId, step: i32) {
        let spec = &pod.spec;
        let host = &self.hosts[id.index()];
        let resources = spec.requests.actual.other_count();
        let resources = if resources == 0 { 0 } else { 16 * resources + host.requested.other_count() };
        let ports =
            if spec.host_ports.is_empty() { 0 } else { 4 * (spec.host_ports.len() + host.ports.len()) };
        self.spend(32 + resources + ports + 32 * spec.terms.len() + 8 * spec.volumes.claims.len());
        self.hosts[id.index()].count(pod, step);
        self.storage.count(pod, step);
        self.gangs.count(pod, id, step > 0);
        self.teams.count(pod, step, &self.devices);
        if pod.will_end() {
            self.ending = self.ending.saturating_add_signed(step as isize);
        }
        let steps = self.census.count(pod, id, step, present(&self.hosts));
        self.spend(steps);
        let peers = self.priorities.entry(pod.spec.priority).or_default();
        *peers = peers.saturating_add_signed(step);
        if *peers == 0 {
            self.priorities.remove(&pod.spec.priority);
        }
    }

    /// A node with its pods. The id must be one of this state's.
    #[inline]
    pub fn host(&self, id: NodeId) -> &Host {
        &self.hosts[id.index()]
    }

    /// The host of this name, if its node is present.
    pub fn host_named(&self, name: &Text) -> Option<&Host> {
        Some(self.host(*self.host_ids.get(name)?)).filter(|host| host.present)
    }

    /// Where the pod is placed.
    pub fn host_of(&self, pod: Uid) -> Option<&Host> {
        Some(self.host(*self.placed.get(&pod)?))
    }

    /// The pod as it was placed.
    pub fn placed_pod(&self, pod: Uid) -> Option<&Arc<Pod>> {
        self.host_of(pod)?.pods.iter().find(|placed| placed.metadata.uid == pod)
    }

    /// Every pod that is placed.
    pub fn placed_pods(&self) -> impl Iterator<Item = (&Arc<Pod>, &Host)> {
        self.hosts.iter().flat_map(|(_, host)| host.pods.iter().map(move |pod| (pod, host)))
    }

    /// Where room is kept for the pod.
    pub fn nominated_host(&self, pod: Uid) -> Option<&Host> {
        Some(self.host(*self.nominated.get(&pod)?))
    }

    /// As [`State::nominees_ahead_of`], for a caller that goes on to change the state.
    pub(crate) fn waiting_nominees(&self, pod: &Pod, node: NodeId) -> Vec<Arc<Pod>> {
        self.nominees_ahead_of(pod, self.host(node)).cloned().collect()
    }

    /// Whether any placed pod will end.
    pub fn has_ending_pods(&self) -> bool {
        self.ending > 0
    }

    /// Whether room is kept for any pod.
    pub(crate) fn has_nominees(&self) -> bool {
        !self.nominated.is_empty()
    }

    /// Whether any placed pod has a lower priority, and so could be evicted.
    pub fn has_pods_below(&self, priority: i32) -> bool {
        self.priorities.first_key_value().is_some_and(|(lowest, _)| *lowest < priority)
    }

    /// Notes that a pod is being evicted, or no longer is, ahead of the apiserver's word.
    pub fn set_doomed(&mut self, pod: Uid, doomed: bool) {
        if doomed {
            self.doomed.insert(pod);
        } else {
            self.doomed.remove(&pod);
        }
    }

    /// Whether the pod is being evicted by a scheduler.
    pub fn is_doomed(&self, pod: &Pod) -> bool {
        (pod.terminating && matches!(pod.disruption, Disruption::Preempted(_)))
            || self.doomed.contains(&pod.metadata.uid)
    }

    /// Drops the indexes that no decision has used since the last sweep. They are rebuilt on demand.
    pub fn sweep(&mut self) {
        self.selections = HashMap::default();
        self.census.sweep();
        self.devices.sweep();
    }
}

fn take(pods: &mut Vec<Arc<Pod>>, uid: Uid) -> Option<Arc<Pod>> {
    let position = pods.iter().rposition(|pod| pod.metadata.uid == uid)?;
    Some(pods.swap_remove(position))
}
