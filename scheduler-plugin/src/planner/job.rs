//! What waits as one: a pod alone, or the members that a gang lacks of its minimum.

use std::sync::Arc;

use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Key, Pod};

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum JobId {
    Pod(Uid),
    Gang(Key),
}

pub(super) struct Job {
    pub id: JobId,
    pub profile: usize,
    /// There is at least one.
    pub members: Vec<Arc<Pod>>,
    /// How many of them must get a node together.
    pub wanted: usize,
}

impl Job {
    pub(super) fn alone(pod: Arc<Pod>, profile: usize) -> Self {
        Self { id: JobId::Pod(pod.metadata.uid), profile, members: vec![pod], wanted: 1 }
    }

    /// As many members as it needs, by which its size is told.
    pub(super) fn minimum(&self) -> &[Arc<Pod>] {
        &self.members[..self.wanted.min(self.members.len())]
    }
}
