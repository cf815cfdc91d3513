//! Whether a gang has what it takes to be tried. Nothing is changed here.

use std::sync::Arc;
use std::time::{Duration, Instant};

use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Key, Pod};
use podpath_scheduler_core::reason::Rejection;

use crate::planner::Planner;
use crate::planner::job::{Job, JobId};

/// Members are made one after another. For this long, that some are missing is not worth a write.
pub(super) const GATHERING: Duration = Duration::from_secs(3);

/// A gang that has less than its minimum on nodes.
pub(super) struct Incomplete {
    pub key: Key,
    pub profile: usize,
    pub minimum: usize,
    pub placed: usize,
    pub waiting: Vec<Arc<Pod>>,
}

impl Incomplete {
    pub(crate) fn wanted(&self) -> usize {
        self.minimum - self.placed
    }

    pub(super) fn job(&self) -> Job {
        Job {
            id: JobId::Gang(self.key.clone()),
            profile: self.profile,
            members: self.waiting.clone(),
            wanted: self.wanted(),
        }
    }
}

/// How far a gang has come together.
pub(super) enum Gathering {
    NoPodGroup,
    /// With the field of its PodGroup that cannot be honoured.
    Unsupported(&'static str),
    /// `waiting` is empty unless enough members exist, and too few of them can be placed.
    TooFew {
        minimum: usize,
        waiting: Vec<Arc<Pod>>,
    },
    /// So many members lack a resource claim that the minimum cannot be placed.
    ClaimAwaited(Rejection),
    Ready(Incomplete),
    /// Its minimum has nodes, so each further member is on its own.
    Placed,
}

impl Planner {
    pub(super) fn gathering(&self, pod: &Pod, key: &Key, profile: usize, now: Instant) -> Gathering {
        let Some(minimum) = self.minimum_for(pod, key, now) else { return Gathering::NoPodGroup };
        if let Some(what) = self.state.gangs.rules(key).and_then(|rules| rules.unsupported) {
            return Gathering::Unsupported(what);
        }
        if !self.has_its_groups_priority(pod, key) {
            return Gathering::Unsupported("another priority than this member");
        }
        // Each member comes here in turn, so the common case takes no look at the others.
        if self.gangs.size(key) < minimum {
            return Gathering::TooFew { minimum, waiting: Vec::new() };
        }
        let Some(gang) = self.incomplete(key.clone(), minimum, profile) else { return Gathering::Placed };
        let Some(spare) = gang.waiting.len().checked_sub(gang.wanted()) else {
            return Gathering::TooFew { minimum, waiting: gang.waiting };
        };
        let awaited = gang.waiting.iter().filter_map(|member| self.state.awaited_claim(member)).nth(spare);
        awaited.map_or(Gathering::Ready(gang), Gathering::ClaimAwaited)
    }

    /// What the gang lacks of its minimum, if it has the members for that.
    pub(in crate::planner) fn gang_job(&self, key: &Key, now: Instant) -> Option<Job> {
        let mut entries = self.gangs.members(key).filter_map(|uid| self.queue.get(uid));
        let entry = entries.find(|entry| !entry.state().has_room())?;
        match self.gathering(&entry.pod, key, entry.profile, now) {
            Gathering::Ready(gang) => Some(gang.job()),
            _ => None,
        }
    }

    /// How many members have a node, and which do not.
    pub(super) fn placed_and_waiting(&self, key: &Key) -> (usize, Vec<Uid>) {
        let mut placed = 0;
        let mut waiting = Vec::new();
        for uid in self.gangs.members(key) {
            if self.state.host_of(uid).is_some() {
                placed += 1;
            } else {
                waiting.push(uid);
            }
        }
        (placed, waiting)
    }

    /// Members that have failed count too, once it is plain that they are not being replaced. All that exist are
    /// then placed together.
    fn minimum_for(&self, pod: &Pod, key: &Key, now: Instant) -> Option<usize> {
        let minimum = self.state.gang_minimum(key)?;
        let size = self.gangs.size(key);
        if self.state.gangs.rules(key)?.takes_all && self.state.staying_members(key).next().is_none() {
            return Some(minimum.max(size));
        }
        let failed = self.gangs.finished.of_run(key).failed;
        if size >= minimum || size + failed < minimum {
            return Some(minimum);
        }
        let members = self.gangs.members(key).chain([pod.metadata.uid]);
        let has_gathered =
            members.filter_map(|uid| self.queue.get(uid)).all(|it| it.first_seen + GATHERING <= now);
        Some(if has_gathered { size.max(1) } else { minimum })
    }

    fn has_its_groups_priority(&self, member: &Pod, key: &Key) -> bool {
        self.state
            .gangs
            .rules(key)
            .and_then(|rules| rules.priority)
            .is_none_or(|priority| priority == member.spec.priority)
    }

    fn incomplete(&self, key: Key, minimum: usize, profile: usize) -> Option<Incomplete> {
        let mut on_nodes = self.gangs.members(&key).filter(|uid| self.state.host_of(*uid).is_some());
        if on_nodes.nth(minimum - 1).is_some() {
            return None;
        }
        let (placed, waiting) = self.placed_and_waiting(&key);
        let entries = waiting.into_iter().filter_map(|uid| self.queue.get(uid));
        let ours = entries.filter(|entry| {
            entry.profile == profile
                && entry.pod.spec.unsupported.is_none()
                && self.has_its_groups_priority(&entry.pod, &key)
        });
        let waiting = ours.map(|entry| entry.pod.clone()).collect();
        Some(Incomplete { key, profile, minimum, placed, waiting })
    }
}
