//! Who gets room that both sides have a pod for.
//!
//! The quicker scheduler would get all of it. So a pod of ours lets waiting pods of a higher priority go first, and takes
//! turns with those of its own. While others' writes are not reviewed, it lets all their pending pods go first.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Pod, Text};
use podpath_scheduler_core::state::NodeId;

use super::{Other, Others, rank};
use crate::planner::Planner;
use crate::planner::queue::QueueState;

/// How long another scheduler gets to take room. It may be down, or have rules that we do not know.
const PATIENCE: Duration = Duration::from_secs(2);
/// The longest that a pod of ours stands back while it has a node.
const LONGEST: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(500);
/// How many of the others' pods are looked at for one decision, from the most important down.
const MOST_RIVALS: usize = 2000;

#[derive(Default)]
pub(super) struct Turns {
    /// From when on no write of another scheduler can have got by unreviewed.
    reviewed_from: Option<Instant>,
    is_ours: bool,
    yielding: HashSet<Uid>,
    freed: HashMap<Text, Instant>,
    devices_freed: Option<Instant>,
    /// When another scheduler last bound a pod.
    served: Option<Instant>,
    /// When a pod of another scheduler was last made, denied or bound.
    stirred: Option<Instant>,
}

impl Turns {
    pub(super) fn note_room(&mut self, node: Option<&Text>, now: Instant) {
        match node {
            Some(node) => drop(self.freed.insert(node.clone(), now)),
            None => self.devices_freed = Some(now),
        }
    }

    pub(super) fn note_stirring(&mut self, now: Instant) {
        self.stirred = Some(now);
    }

    pub(super) fn sweep(&mut self) {
        // A pod that is forgotten here still has its timer.
        self.yielding.clear();
        let latest = self.freed.values().max().copied();
        self.freed.retain(|_, time| Some(*time + PATIENCE) > latest);
    }
}

impl Others {
    /// A pod of ours that had to wait has got its room.
    pub(in crate::planner) fn pass_turn(&mut self) {
        self.turns.is_ours = false;
    }

    /// The pods that may be about to take room on `node` ahead of `pod`, each with the time by which it must have.
    fn rivals(&self, pod: &Pod, has_turn: bool, node: &Text, now: Instant) -> Vec<(Arc<Pod>, Instant)> {
        let turns = &self.turns;
        let freed = turns.freed.get(node).copied().max(turns.devices_freed);
        if freed.max(turns.stirred).is_none_or(|time| time + PATIENCE <= now) {
            return Vec::new();
        }
        let is_reviewed = turns.reviewed_from.is_some_and(|time| time <= now);
        let is_ahead = |other: &&Other| match other.pod.spec.priority.cmp(&pod.spec.priority) {
            order if is_reviewed => order.is_gt() || (order.is_eq() && !has_turn),
            _ => true,
        };
        let with_deadline = |other: &Other| {
            // The Binding of a new pod may be waiting behind those of many others.
            let served = turns.served.filter(|_| other.pod.unscheduled.is_none());
            let until = freed.max(served).map_or(other.since, |time| time.max(other.since)) + PATIENCE;
            (until > now).then(|| (other.pod.clone(), until))
        };
        let ranks = if is_reviewed { &self.waiting } else { &self.all };
        let others = ranks.iter().take(MOST_RIVALS).filter_map(|(.., uid)| self.pending.get(uid));
        others.take_while(is_ahead).filter_map(with_deadline).collect()
    }
}

impl Planner {
    /// Notes whether the apiserver has been seen to ask us. Writes that it let through before may still be on their way.
    pub(crate) fn set_reviewed(&mut self, is_reviewed: bool, now: Instant) {
        let from = &mut self.others.turns.reviewed_from;
        *from = from.or(Some(now + PATIENCE)).filter(|_| is_reviewed);
    }

    /// If this is a pending pod of another scheduler, it has got its room.
    pub(super) fn note_served(&mut self, uid: Uid, now: Instant) {
        let Some(other) = self.others.pending.get(&uid) else { return };
        let turns = &mut self.others.turns;
        turns.served = Some(now);
        turns.note_stirring(now);
        if self.others.waiting.remove(&rank(&other.pod)) && !std::mem::replace(&mut turns.is_ours, true) {
            for uid in turns.yielding.drain() {
                if self
                    .queue
                    .get(uid)
                    .is_some_and(|it| it.state() == QueueState::Paused && it.yielding_since.is_some())
                {
                    self.queue.set(uid, QueueState::Ready, None);
                }
            }
        }
    }

    /// Until when these pods must leave their nodes to another scheduler, if they must.
    pub(in crate::planner) fn turn_of_others(
        &mut self,
        placements: &[(Arc<Pod>, NodeId)],
        now: Instant,
    ) -> Option<Instant> {
        let entry = self.queue.get(placements.first()?.0.metadata.uid).filter(|_| self.has_rivals())?;
        if entry.is_urgent() || entry.yielding_since.is_some_and(|since| since + LONGEST <= now) {
            return None;
        }
        let has_turn = self.others.turns.is_ours && entry.has_been_refused();
        let profile = &self.profiles[entry.profile];
        let mut gang = self.state.trial();
        for (position, (pod, node)) in placements.iter().enumerate() {
            let rivals = self.others.rivals(pod, has_turn, &gang.host(*node).node.metadata.name, now);
            let mut trial = gang.trial();
            let mut unfit = HashSet::default();
            for (rival, until) in rivals {
                let class = trial.equivalence_class(&rival).map(|spec| (rival.identity.clone(), spec));
                if trial.host_of(rival.metadata.uid).is_some()
                    || class.as_ref().is_some_and(|it| unfit.contains(it))
                {
                    continue;
                }
                if profile.obstacle(&rival, &mut trial, *node).is_some() {
                    unfit.extend(class);
                    continue;
                }
                trial.reserve(rival, *node);
                if profile.obstacle(pod, &mut trial, *node).is_some() {
                    return Some(until).filter(|_| !trial.is_over_budget());
                }
            }
            drop(trial);
            if position + 1 < placements.len() {
                gang.reserve(pod.clone(), *node);
            }
        }
        None
    }

    pub(in crate::planner) fn let_others_go_first(
        &mut self,
        pods: &[Arc<Pod>],
        until: Instant,
        now: Instant,
    ) {
        tracing::debug!("letting another scheduler's pod go first");
        for uid in pods.iter().map(|pod| pod.metadata.uid) {
            if let Some(entry) = self.queue.get_mut(uid) {
                entry.yielding_since.get_or_insert(now);
            }
            self.queue.set(uid, QueueState::Paused, Some(until.min(now + RETRY)));
            self.others.turns.yielding.insert(uid);
        }
    }
}
