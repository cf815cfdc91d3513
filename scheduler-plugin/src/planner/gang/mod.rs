//! Which pods are placed together or not at all, and what their PodGroups have been told.

mod attempt;
mod changes;
mod gathering;
mod rounds;
mod status;
mod stuck;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Key, Pod, PodGroup, PodGroupStatus, Runs};
use podpath_scheduler_core::state::Table;

use self::attempt::Refused;
pub(super) use self::rounds::Rounds;
use self::stuck::ResourceQuotas;
use crate::planner::writes::Writes;

#[derive(Default)]
pub(crate) struct GangTracker {
    pub groups: Table<PodGroup>,
    pub finished: Runs,
    pub quotas: ResourceQuotas,
    gangs: HashMap<Key, Gang>,
    gang_of: HashMap<Uid, Key>,
    /// Gangs that may be placed in part.
    unchecked: HashSet<Key>,
    /// Gangs that have lost a member, with whether any such had a node.
    losses: HashMap<Key, bool>,
    unreported: HashSet<Key>,
    postponed: BTreeSet<(Instant, Key)>,
    quiet_until: Option<Instant>,
}

#[derive(Default)]
struct Gang {
    members: HashMap<Uid, Standing>,
    /// What it was last found to lack.
    message: Arc<str>,
    /// What a ResourceQuota has to do with its missing members, as the end of a message.
    lack_of_quota: String,
    refused: Option<Refused>,
    writes: Writes<PodGroupStatus>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Standing {
    Pending,
    Bound,
    Running,
}

impl GangTracker {
    /// Notes a new version of one of our pods.
    pub(crate) fn note(&mut self, pod: &Pod) {
        let uid = pod.metadata.uid;
        let key = pod.group().filter(|_| !pod.terminating && !pod.gated);
        if self.gang_of.get(&uid) != key.as_ref() {
            self.forget(uid);
        }
        let Some(key) = key else { return };
        let bound = if pod.running { Standing::Running } else { Standing::Bound };
        let standing = if pod.node_name.is_some() { bound } else { Standing::Pending };
        let gang = self.gangs.entry(key.clone()).or_default();
        let before = gang.members.insert(uid, standing);
        if before != Some(standing) {
            self.touch(&key);
        }
        self.gang_of.insert(uid, key);
    }

    pub(crate) fn forget(&mut self, pod: Uid) {
        let Some(key) = self.gang_of.remove(&pod) else { return };
        if let Some(gang) = self.gangs.get_mut(&key) {
            gang.members.remove(&pod);
        }
        self.touch(&key);
    }

    /// Keeps the status of a gang of ours, even if all its members have finished.
    pub(crate) fn adopt(&mut self, key: &Key) {
        self.gangs.entry(key.clone()).or_default();
    }

    pub(crate) fn touch(&mut self, key: &Key) {
        self.unchecked.insert(key.clone());
        self.unreported.insert(key.clone());
    }

    /// Notes what the gang lacks, which may be nothing.
    pub(crate) fn set_message(&mut self, key: &Key, message: &str) {
        if let Some(gang) = self.gangs.get_mut(key) {
            gang.message = message.into();
        }
        self.touch(key);
    }

    pub(crate) fn has_unchecked(&self) -> bool {
        !self.unchecked.is_empty() || !self.losses.is_empty()
    }

    pub(crate) fn note_loss(&mut self, key: Key, had_node: bool) {
        *self.losses.entry(key).or_default() |= had_node;
    }

    /// The members that the watch shows on a node.
    pub(crate) fn bound(&self, key: &Key) -> Vec<Uid> {
        let members = self.gangs.get(key).into_iter().flat_map(|gang| &gang.members);
        members.filter(|(_, standing)| **standing >= Standing::Bound).map(|(uid, _)| *uid).collect()
    }

    pub(crate) fn take_unchecked(&mut self) -> HashSet<Key> {
        std::mem::take(&mut self.unchecked)
    }

    pub(crate) fn group(&self, (namespace, name): &Key) -> Option<&PodGroup> {
        self.groups.get(namespace, name)
    }

    pub(crate) fn size(&self, key: &Key) -> usize {
        self.gangs.get(key).map_or(0, |gang| gang.members.len())
    }

    pub(crate) fn members(&self, key: &Key) -> impl Iterator<Item = Uid> + use<'_> {
        self.gangs.get(key).into_iter().flat_map(|gang| gang.members.keys().copied())
    }
}
