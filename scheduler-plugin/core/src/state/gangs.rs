//! What each gang's PodGroup says, and where its members are.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use podpath_objects::object::Kind;
use podpath_objects::uid::Uid;

use super::{NodeId, NodeSet, State, Table};
use crate::model::{GangRules, Key, Pod, Spelling, Text, TopologyRequest};

#[derive(Default)]
pub struct Gangs {
    pub rules: Table<GangRules>,
    /// Of the gangs that have no PodGroup.
    implied: HashMap<Key, Implied>,
    implied_by: HashMap<Uid, Key>,
    succeeded: HashMap<Key, usize>,
    placed: HashMap<Key, HashMap<Uid, (Arc<Pod>, NodeId)>>,
    /// While a gang is tried in some domains: their nodes, and the members that must keep to them.
    pub(crate) within: Option<Arc<Nodes>>,
    pub(crate) confined: HashSet<Uid>,
    /// The kinds of PodGroup that may have objects which are not known.
    unreadable: HashSet<Kind>,
}

/// What the newest member says.
#[derive(Default)]
struct Implied {
    rules: GangRules,
    created_second: i64,
    members: usize,
}

pub(crate) struct Nodes {
    pub list: Vec<NodeId>,
    pub set: NodeSet,
}

impl FromIterator<NodeId> for Nodes {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        let mut set = NodeSet::default();
        let list = nodes.into_iter().filter(|node| set.set(*node, true)).collect();
        Self { list, set }
    }
}

impl Gangs {
    pub fn rules(&self, gang: &Key) -> Option<&GangRules> {
        self.rules.get(&gang.0, &gang.1).or_else(|| Some(&self.implied.get(gang)?.rules))
    }

    /// Takes in the size that a pod gives its gang, if it does.
    pub fn note_pod(&mut self, pod: &Pod) {
        self.forget_pod(pod.metadata.uid);
        let Some((minimum, gang)) = pod.membership.as_ref().and_then(|it| it.size).zip(pod.group()) else {
            return;
        };
        let implied = self.implied.entry(gang.clone()).or_default();
        implied.members += 1;
        if implied.members == 1 || pod.created_second() >= implied.created_second {
            (implied.rules.minimum, implied.created_second) = (minimum, pod.created_second());
        }
        self.implied_by.insert(pod.metadata.uid, gang);
    }

    pub(super) fn forget_pod(&mut self, pod: Uid) {
        if let Some(gang) = self.implied_by.remove(&pod)
            && let Entry::Occupied(mut implied) = self.implied.entry(gang)
        {
            implied.get_mut().members -= 1;
            if implied.get().members == 0 {
                implied.remove();
            }
        }
    }

    pub(super) fn set_unreadable(&mut self, kind: Kind, is_unreadable: bool) {
        if is_unreadable {
            self.unreadable.insert(kind);
        } else {
            self.unreadable.remove(&kind);
        }
    }

    /// Whether the PodGroup that `pod` names cannot be listed, so that there is no telling what its gang needs.
    pub fn is_unreadable_for(&self, pod: &Pod) -> bool {
        let kind = || Spelling::of(&pod.membership.as_ref()?.gang).kind();
        !self.unreadable.is_empty() && kind().is_some_and(|kind| self.unreadable.contains(&kind))
    }

    /// The gangs that have a member on a node.
    pub fn placed(&self) -> impl Iterator<Item = &Key> {
        self.placed.keys()
    }

    /// The nodes that `pod` is being tried on, if it may have no others.
    pub(crate) fn nodes_for(&self, pod: &Pod) -> Option<&Arc<Nodes>> {
        self.within.as_ref().filter(|_| self.confined.contains(&pod.metadata.uid))
    }

    pub fn set_succeeded(&mut self, gang: &Key, count: usize) {
        if count == 0 {
            self.succeeded.remove(gang);
        } else {
            self.succeeded.insert(gang.clone(), count);
        }
    }

    pub(super) fn count(&mut self, pod: &Arc<Pod>, node: NodeId, is_placed: bool) {
        let Some(gang) = pod.group() else { return };
        if is_placed {
            self.placed.entry(gang).or_default().insert(pod.metadata.uid, (pod.clone(), node));
        } else if let Some(members) = self.placed.get_mut(&gang) {
            members.remove(&pod.metadata.uid);
            if members.is_empty() {
                self.placed.remove(&gang);
            }
        }
    }

    /// Where a member of a gang must be, or would rather be, beside the others.
    pub(crate) fn topology_of(&self, pod: &Pod) -> Option<TopologyRequest> {
        let of_group = self.rules(&pod.group()?).and_then(|rules| rules.topology.clone());
        let of_group =
            of_group.map(|label| TopologyRequest { label, is_required: true, set: Text::default() });
        of_group.or_else(|| pod.spec.gang_topology.clone())
    }

    pub(crate) fn may_preempt(&self, pod: &Pod) -> bool {
        let rules = pod.group().and_then(|gang| self.rules(&gang));
        pod.spec.may_preempt && !rules.is_some_and(|rules| rules.never_preempts)
    }
}

impl State {
    /// How many members of a gang must have a node together, beside those that are known to have succeeded.
    /// None if it has no PodGroup.
    pub fn gang_minimum(&self, gang: &Key) -> Option<usize> {
        let succeeded = self.gangs.succeeded.get(gang).copied().unwrap_or(0);
        Some(self.gangs.rules(gang)?.minimum.saturating_sub(succeeded).max(1))
    }

    /// The node label by which `pod` asks to be with the rest of its gang, and whether it must be.
    pub fn gang_topology(&self, pod: &Pod) -> Option<(Text, bool)> {
        self.gangs.topology_of(pod).map(|request| (request.label, request.is_required))
    }

    /// The members that have a node, and are not on their way out.
    pub fn staying_members(&self, gang: &Key) -> impl Iterator<Item = &(Arc<Pod>, NodeId)> + use<'_> {
        let placed = self.gangs.placed.get(gang).into_iter().flat_map(HashMap::values);
        placed.filter(|(pod, _)| !pod.terminating && !self.is_doomed(pod))
    }

    /// For each such member that makes this request, its node's value of the label.
    pub(crate) fn gang_domains<'a>(
        &'a self,
        gang: &Key,
        request: &'a TopologyRequest,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        let bound = self
            .staying_members(gang)
            .filter(move |(pod, _)| self.gangs.topology_of(pod).as_ref() == Some(request));
        bound.filter_map(move |(_, node)| self.host(*node).node.labels.get(&request.label))
    }
}
