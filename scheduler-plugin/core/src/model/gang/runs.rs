//! The members of each gang that have finished, which the watch of pods leaves out.

use foldhash::HashMap;
use jiff::Timestamp;
use podpath_objects::uid::Uid;

use crate::model::{Key, Member};

#[derive(Default)]
pub struct Runs {
    members: HashMap<Uid, (Key, Option<Uid>, Phase)>,
    /// For each gang, by their controller.
    runs: HashMap<Key, HashMap<Option<Uid>, Run>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Counts {
    pub succeeded: usize,
    pub failed: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Live,
    Succeeded,
    Failed,
}

/// The members that one controller made.
#[derive(Default)]
struct Run {
    /// When the first was made, and when the last one ended.
    began: Option<Timestamp>,
    ended: Option<Timestamp>,
    live: usize,
    succeeded: usize,
    failed: usize,
}

impl Run {
    fn count(&mut self, phase: Phase) -> &mut usize {
        match phase {
            Phase::Live => &mut self.live,
            Phase::Succeeded => &mut self.succeeded,
            Phase::Failed => &mut self.failed,
        }
    }
}

impl Runs {
    /// The members that have finished in the runs that are under way, or in those that ran beside them. What an
    /// earlier Job has left behind under the same PodGroup does not count, or the next would be placed in part.
    pub fn of_run(&self, gang: &Key) -> Counts {
        let runs = || self.runs.get(gang).into_iter().flat_map(HashMap::values);
        let live = || runs().filter(|run| run.live > 0);
        let began = live().filter_map(|run| run.began).min();
        let current = runs().filter(|run| run.live > 0 || (began.is_some() && run.ended > began));
        Counts {
            succeeded: current.map(|run| run.succeeded).sum(),
            failed: live().map(|run| run.failed).sum(),
        }
    }

    pub fn of_all_runs(&self, gang: &Key) -> Counts {
        let runs = || self.runs.get(gang).into_iter().flat_map(HashMap::values);
        Counts {
            succeeded: runs().map(|run| run.succeeded).sum(),
            failed: runs().map(|run| run.failed).sum(),
        }
    }

    pub fn has_live_members(&self, gang: &Key) -> bool {
        self.runs.get(gang).is_some_and(|runs| runs.values().any(|run| run.live > 0))
    }

    pub fn has_members(&self, gang: &Key) -> bool {
        self.runs.contains_key(gang)
    }

    pub fn gang_of(&self, pod: Uid) -> Option<&Key> {
        Some(&self.members.get(&pod)?.0)
    }

    pub fn note(&mut self, member: &Member) {
        self.forget(member.metadata.uid);
        let Some(gang) = member.group() else { return };
        let controller = member.metadata.controller().map(|owner| owner.uid);
        let phase = match member.status.phase.as_str() {
            "Succeeded" => Phase::Succeeded,
            "Failed" => Phase::Failed,
            _ => Phase::Live,
        };
        let run = self.runs.entry(gang.clone()).or_default().entry(controller).or_default();
        *run.count(phase) += 1;
        run.began = run.began.into_iter().chain(member.metadata.creation_timestamp).min();
        run.ended = run.ended.max(member.ended());
        self.members.insert(member.metadata.uid, (gang, controller, phase));
    }

    pub fn forget(&mut self, pod: Uid) {
        let Some((gang, controller, phase)) = self.members.remove(&pod) else { return };
        let Some(runs) = self.runs.get_mut(&gang) else { return };
        let Some(run) = runs.get_mut(&controller) else { return };
        *run.count(phase) -= 1;
        if run.live + run.succeeded + run.failed == 0 {
            runs.remove(&controller);
        }
        if runs.is_empty() {
            self.runs.remove(&gang);
        }
    }
}
