//! The members of each gang that have finished, which the watch of pods leaves out.

use foldhash::HashMap;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Key, Member};

#[derive(Default)]
pub(crate) struct Finished {
    members: HashMap<Uid, (Key, Option<Uid>, Phase)>,
    /// For each gang, by their controller.
    runs: HashMap<Key, HashMap<Option<Uid>, Run>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Counts {
    pub succeeded: usize,
    pub failed: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Live,
    Succeeded,
    Failed,
}

#[derive(Default, PartialEq)]
struct Run {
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

impl Finished {
    /// The members that have finished in the run that is under way. What an earlier Job has left behind under
    /// the same PodGroup does not count, or the next would be placed in part.
    pub(crate) fn of_run(&self, gang: &Key) -> Counts {
        let Some(runs) = self.runs.get(gang) else { return Counts::default() };
        if !runs.values().any(|run| run.live > 0 && run.succeeded + run.failed > 0) {
            return Counts::default();
        }
        let failed = runs.values().filter(|run| run.live > 0).map(|run| run.failed).sum();
        Counts { failed, ..self.of_all_runs(gang) }
    }

    pub(crate) fn of_all_runs(&self, gang: &Key) -> Counts {
        let runs = || self.runs.get(gang).into_iter().flat_map(HashMap::values);
        Counts {
            succeeded: runs().map(|run| run.succeeded).sum(),
            failed: runs().map(|run| run.failed).sum(),
        }
    }

    pub(crate) fn has_live_members(&self, gang: &Key) -> bool {
        self.runs.get(gang).is_some_and(|runs| runs.values().any(|run| run.live > 0))
    }

    pub(crate) fn has_members(&self, gang: &Key) -> bool {
        self.runs.contains_key(gang)
    }

    pub(crate) fn gang_of(&self, pod: Uid) -> Option<&Key> {
        Some(&self.members.get(&pod)?.0)
    }

    pub(crate) fn note(&mut self, member: &Member) {
        self.forget(member.metadata.uid);
        let Some(gang) = member.group() else { return };
        let controller = member.metadata.controller().map(|owner| owner.uid);
        let phase = match member.status.phase.as_str() {
            "Succeeded" => Phase::Succeeded,
            "Failed" => Phase::Failed,
            _ => Phase::Live,
        };
        *self.runs.entry(gang.clone()).or_default().entry(controller).or_default().count(phase) += 1;
        self.members.insert(member.metadata.uid, (gang, controller, phase));
    }

    pub(crate) fn forget(&mut self, pod: Uid) {
        let Some((gang, controller, phase)) = self.members.remove(&pod) else { return };
        let Some(runs) = self.runs.get_mut(&gang) else { return };
        let Some(run) = runs.get_mut(&controller) else { return };
        *run.count(phase) -= 1;
        if *run == Run::default() {
            runs.remove(&controller);
        }
        if runs.is_empty() {
            self.runs.remove(&gang);
        }
    }
}
