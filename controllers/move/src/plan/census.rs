//! A Deployment's pods, counted. A replacement is not tied to one move, so each move takes its share of the counts.

use jiff::{SignedDuration, Timestamp};

use super::{Awaited, Listing, Move, Snapshot};
use crate::model::{Deployment, Pod};

/// A pod's fault counts once the pod is this old, since a first try often fails.
const FIRST_TRIES: SignedDuration = SignedDuration::from_secs(10);

pub(super) struct Census {
    pub has_moves_under_way: bool,
    replicas: i64,
    /// Pods that are available and listed, and ready ones that have left their ReplicaSet.
    serving: i64,
    /// How many will serve once every pod with no fault has started.
    attainable: i64,
    fault: Option<String>,
    /// Whether the fault would befall the replacement of a pod that still waits for its turn.
    fault_blocks_turns: bool,
    /// A Service that lacks an available pod.
    lagging_service: Option<Box<str>>,
    /// What a move that begins now must restore.
    ready: i64,
    /// How many more pods `maxSurge` allows.
    room: i64,
    /// How many pods over `maxSurge` there would be once the ReplicaSets have their sizes.
    excess: i64,
}

fn count<T>(items: impl Iterator<Item = T>) -> i64 {
    items.count() as i64
}

impl Census {
    pub(super) fn take(snapshot: &Snapshot, deployment: &Deployment, now: Timestamp) -> Self {
        let Snapshot { sets, pods, moves, listings, .. } = snapshot;
        let active = pods.iter().filter(|pod| pod.is_active());
        let in_sets =
            active.clone().filter(|pod| sets.iter().any(|set| pod.is_controlled_by(set.metadata.uid)));
        let in_sets: Vec<&Pod> = in_sets.collect();
        let left: Vec<&Pod> = active.filter(|pod| pod.is_controlled_by(deployment.metadata.uid)).collect();
        let left_and_ready = count(left.iter().filter(|pod| pod.is_ready()));

        // A Service that lists none of the old pods loses nothing with them.
        let lists_an_old_pod =
            |it: &&Listing| moves.iter().any(|old| it.ready.contains(&old.pod.metadata.uid));
        let listings: Vec<_> = listings.iter().filter(lists_an_old_pod).collect();
        let lacking = |pod: &Pod| {
            let pod = &pod.metadata;
            listings.iter().find(|it| pod.labels.contains_all(&it.selector) && !it.ready.contains(&pod.uid))
        };
        let min_ready = SignedDuration::from_secs(deployment.spec.min_ready_seconds.into());
        let available = in_sets.iter().filter(|pod| pod.is_available(min_ready, now));

        let has_had_tries = |pod: &Pod| {
            pod.metadata.creation_timestamp.is_none_or(|made| now.duration_since(made) >= FIRST_TRIES)
        };
        let faults = in_sets.iter().filter(|pod| !pod.is_ready() && has_had_tries(pod));
        let faults: Vec<_> = faults.filter_map(|pod| pod.fault()).collect();
        let present = in_sets.len() as i64;
        let sizes: i64 = sets.iter().map(|set| i64::from(set.spec.replicas)).sum();
        let in_use = sets.iter().filter(|set| set.spec.replicas > 0);
        let refusal = in_use.clone().find_map(|set| set.refusal()).filter(|_| present < sizes);
        let replicas = i64::from(deployment.spec.replicas);
        let expected = if refusal.is_some() { present } else { present.max(replicas) };

        let most = replicas.saturating_add_unsigned(deployment.surge().unwrap_or(0)) - left.len() as i64;
        let is_rolling = count(in_use) > 1 && !deployment.spec.paused;
        let room = if is_rolling || !deployment.is_observed() { 0 } else { most - sizes.max(present) };
        // Replacements that are ready already do not raise the mark for the next move.
        let earlier =
            moves.iter().filter_map(|it| it.moving.as_ref()).map(|it| i64::from(it.ready_before)).min();
        Self {
            has_moves_under_way: !left.is_empty(),
            replicas,
            serving: count(available.clone().filter(|pod| lacking(pod).is_none())) + left_and_ready,
            attainable: expected - faults.len() as i64 + left_and_ready,
            fault: refusal.or(faults.last().cloned()),
            fault_blocks_turns: is_rolling,
            lagging_service: available.clone().find_map(|pod| lacking(pod)).map(|it| it.service.clone()),
            ready: earlier.unwrap_or(count(in_sets.iter().filter(|pod| pod.is_ready()))),
            room,
            excess: if deployment.is_observed() { sizes - most } else { 0 },
        }
    }

    /// How many pods must serve with this one still there. None until it has left its ReplicaSet.
    fn needed_by(&self, it: &Move) -> Option<i64> {
        let before = i64::from(it.moving.as_ref()?.ready_before);
        Some(before.min(self.replicas) + i64::from(it.pod.is_ready()))
    }

    /// The pod is about to go, or to make its ReplicaSet delete another.
    pub(super) fn discount(&mut self, it: &Move) {
        if it.moving.is_some() && it.pod.is_ready() {
            self.serving -= 1;
            self.attainable -= 1;
        }
    }

    pub(super) fn take_replacement(&mut self, it: &Move) -> bool {
        let is_replaced = self.needed_by(it).is_some_and(|needed| self.serving >= needed);
        if is_replaced {
            self.discount(it);
        }
        is_replaced
    }

    /// Why no replacement will start for this pod. If one may, it is set aside for it.
    pub(super) fn fault_for(&mut self, it: &Move) -> Option<String> {
        let Some(needed) = self.needed_by(it) else {
            return self.fault.clone().filter(|_| self.fault_blocks_turns);
        };
        if self.attainable < needed && self.fault.is_some() {
            self.fault_blocks_turns = true;
            return self.fault.clone();
        }
        self.attainable -= i64::from(it.pod.is_ready());
        None
    }

    pub(super) fn awaited_by(&self, it: &Move) -> Awaited {
        match &self.lagging_service {
            _ if it.moving.is_none() => Awaited::Turn,
            Some(service) => Awaited::Listing { service: service.clone() },
            None => Awaited::Replacement,
        }
    }

    pub(super) fn has_room(&self) -> bool {
        self.room > 0
    }

    /// Says how many pods must serve before this one goes.
    pub(super) fn take_room(&mut self, it: &Move) -> Option<u32> {
        if !self.has_room() {
            return None;
        }
        self.room -= 1;
        self.has_moves_under_way = true;
        u32::try_from(self.ready + i64::from(!it.pod.is_ready())).ok()
    }

    /// Whether a rollout or a scale-down needs the room that a move has taken.
    pub(super) fn give_room_back(&mut self) -> bool {
        self.excess -= 1;
        self.excess >= 0
    }
}
