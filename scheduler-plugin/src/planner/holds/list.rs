//! The jobs that lack room, in the order in which they get a hold.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Key, Pod, Resources};
use podpath_scheduler_core::state::Turn;

use crate::planner::job::JobId;

/// How many jobs that found no hold look again when another's ends.
const SECOND_CHANCES: usize = 4;

#[derive(Default)]
pub(crate) struct Holds {
    /// How long a large job waits before it gets one. None if holding is off.
    pub after: Option<Duration>,
    /// What a node has on average. None once nodes have changed.
    pub average_node: Option<Resources>,
    pub(super) looked: Option<Instant>,
    pub(super) resting_until: Option<Instant>,
    candidates: HashMap<JobId, Candidate>,
    timers: BTreeSet<(Instant, JobId)>,
    /// By stage.
    turns: [BTreeSet<(Turn, JobId)>; 4],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Early,
    Ripe,
    Failed,
    Holding,
}

#[derive(Clone)]
pub(super) struct Candidate {
    pub lead: Arc<Pod>,
    pub turn: Turn,
    /// From when it may hold room against lower priorities, and from when against its own.
    pub from: Instant,
    pub due: Instant,
    pub failures: u32,
    pub nominees: Vec<Uid>,
    /// Those of them whose room is free.
    pub ready: HashSet<Uid>,
    pub stage: Stage,
    pub timer: Option<Instant>,
}

impl Holds {
    pub(crate) fn new(after: Option<Duration>) -> Self {
        Self { after, ..Self::default() }
    }

    pub(super) fn insert(&mut self, id: JobId, candidate: Candidate) {
        self.remove(&id);
        self.turns[candidate.stage as usize].insert((candidate.turn, id.clone()));
        self.timers.extend(candidate.timer.map(|time| (time, id.clone())));
        self.candidates.insert(id, candidate);
    }

    pub(super) fn remove(&mut self, id: &JobId) -> Option<Candidate> {
        let candidate = self.candidates.remove(id)?;
        self.turns[candidate.stage as usize].remove(&(candidate.turn, id.clone()));
        candidate.timer.map(|time| self.timers.remove(&(time, id.clone())));
        Some(candidate)
    }

    pub(super) fn set_stage(&mut self, id: &JobId, stage: Stage, timer: Option<Instant>) {
        if let Some(candidate) = self.remove(id) {
            self.insert(id.clone(), Candidate { stage, timer, ..candidate });
        }
    }

    pub(super) fn contains(&self, id: &JobId) -> bool {
        self.candidates.contains_key(id)
    }

    pub(super) fn get_mut(&mut self, id: &JobId) -> Option<&mut Candidate> {
        self.candidates.get_mut(id)
    }

    /// Hands back the leads of the holders whose hold has come due.
    pub(super) fn pass_time(&mut self, now: Instant) -> Vec<Uid> {
        let mut due = Vec::new();
        while let Some((_, id)) = self.timers.first().filter(|(time, _)| *time <= now).cloned() {
            let holder = self.candidates.get(&id).filter(|candidate| candidate.stage == Stage::Holding);
            let stage = holder.map_or(Stage::Ripe, |_| Stage::Holding);
            due.extend(holder.map(|holder| holder.lead.metadata.uid));
            self.set_stage(&id, stage, None);
        }
        due
    }

    /// The first that has no hold, unless `most` earlier ones have.
    pub(super) fn first_ripe(&self, most: usize, now: Instant) -> Option<(Turn, JobId)> {
        self.next_ripe(most).filter(|_| self.resting_until.is_none_or(|time| time <= now)).cloned()
    }

    fn next_ripe(&self, most: usize) -> Option<&(Turn, JobId)> {
        let holding = &self.turns[Stage::Holding as usize];
        self.turns[Stage::Ripe as usize]
            .first()
            .filter(|first| holding.len() < most || holding.last() > Some(first))
    }

    pub(super) fn last_holder_past(&self, most: usize) -> Option<JobId> {
        let holding = &self.turns[Stage::Holding as usize];
        holding.last().filter(|_| holding.len() > most).map(|(_, id)| id.clone())
    }

    pub(super) fn give_another_chance(&mut self) {
        let failed = self.turns[Stage::Failed as usize].iter().take(SECOND_CHANCES);
        for (_, id) in Vec::from_iter(failed.cloned()) {
            self.set_stage(&id, Stage::Ripe, None);
        }
    }

    /// True if all of the job's room is free now.
    pub(super) fn note_ready(&mut self, id: &JobId, pod: Uid) -> bool {
        self.get_mut(id).map(|candidate| candidate.ready.insert(pod));
        self.is_ready(id)
    }

    pub(super) fn is_ready(&self, id: &JobId) -> bool {
        self.candidates.get(id).is_some_and(|candidate| candidate.ready.len() >= candidate.nominees.len())
    }

    /// How many of the gang's members have held room that is free.
    pub(crate) fn ready_members(&self, gang: Key) -> usize {
        self.candidates.get(&JobId::Gang(gang)).map_or(0, |candidate| candidate.ready.len())
    }

    pub(crate) fn next_due(&self, now: Instant) -> Option<Instant> {
        let search = self.next_ripe(super::MOST_HOLDERS).map(|_| self.resting_until.unwrap_or(now));
        search.into_iter().chain(self.timers.first().map(|(time, _)| *time)).min()
    }
}
