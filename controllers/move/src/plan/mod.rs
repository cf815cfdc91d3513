//! What to do for each of a Deployment's moves. There is no I/O here.

mod census;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use podpath_objects::labels::Labels;
use podpath_objects::moving::{HeldEviction, Moving};
use podpath_objects::uid::Uid;

use self::census::Census;
use crate::model::{Deployment, Pod, ReplicaSet, asks_to_move};
use crate::obstacle::Obstacle;

/// Whoever has not asked again for this long has given up. Drains ask every 5 to 20 s.
const SILENCE: SignedDuration = SignedDuration::from_secs(30);

#[derive(Default)]
pub(crate) struct Snapshot {
    pub deployment: Option<Deployment>,
    pub sets: Vec<ReplicaSet>,
    /// All that the Deployment selects.
    pub pods: Vec<Pod>,
    pub moves: Vec<Move>,
    pub listings: Vec<Listing>,
}

pub(crate) struct Move {
    pub pod: Pod,
    /// Some once the pod has left its ReplicaSet.
    pub moving: Option<Moving>,
    pub eviction: Option<HeldEviction>,
    pub last_asked: Option<Timestamp>,
    pub noticed: Timestamp,
    /// Its node was cordoned when the eviction came, and no longer is.
    pub is_uncordoned: bool,
    pub obstacle: Option<Obstacle>,
}

/// The pods that a Service sends traffic to.
pub(crate) struct Listing {
    pub service: Box<str>,
    pub selector: Labels,
    pub ready: HashSet<Uid>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Step {
    /// With one, the pod is evicted.
    pub verdict: Option<Verdict>,
    /// What to do if there is none, or the eviction is refused.
    pub otherwise: Next,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Replaced,
    /// The eviction that was held goes on as it would have.
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Failure {
    Obstacle(Obstacle),
    NotReady,
    CannotStart(String),
    Overdue(Awaited),
}

/// What a move still lacks.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Awaited {
    Turn,
    Replacement,
    Listing { service: Box<str> },
}

#[derive(Debug, PartialEq)]
pub(crate) enum Next {
    Wait,
    Leave {
        ready_before: u32,
    },
    /// Back to its ReplicaSet, to wait for another turn.
    Return,
    /// Back to its ReplicaSet for good.
    End(Ending),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Ending {
    Failed(Failure),
    EvictionRefused,
    Uncordoned,
    Withdrawn,
    /// The Deployment is gone, or wants no pods.
    NotNeeded,
}

/// A step for each of the snapshot's moves, by its position.
pub(crate) fn plan(snapshot: &Snapshot, deadline: Duration, now: Timestamp) -> Vec<(usize, Step)> {
    let mut moves: Vec<_> = snapshot.moves.iter().enumerate().collect();
    // Those that have left get the first replacements, and a drain goes before an annotation.
    moves.sort_by_key(|(_, it)| (it.moving.is_none(), it.eviction.is_none(), it.since()));
    let Some(deployment) = &snapshot.deployment else {
        return moves.into_iter().map(|(position, it)| (position, end(it.without_deployment()))).collect();
    };
    let deadline = SignedDuration::try_from(deadline).unwrap_or(SignedDuration::MAX);
    let census = Census::take(snapshot, deployment, now);
    let mut planner = Planner { snapshot, deployment, census, deadline, now };
    moves.into_iter().map(|(position, it)| (position, planner.step(it))).collect()
}

fn end(ending: Ending) -> Step {
    Step { verdict: None, otherwise: Next::End(ending) }
}

impl Move {
    fn since(&self) -> Timestamp {
        let left = self.moving.as_ref().map(|moving| moving.since);
        self.eviction.map(|eviction| eviction.first_asked).or(left).unwrap_or(self.noticed)
    }

    fn without_deployment(&self) -> Ending {
        if self.moving.is_none() && self.eviction.is_none() {
            return Ending::Failed(Failure::Obstacle(Obstacle::NoDeployment));
        }
        Ending::NotNeeded
    }
}

struct Planner<'a> {
    snapshot: &'a Snapshot,
    deployment: &'a Deployment,
    census: Census,
    deadline: SignedDuration,
    now: Timestamp,
}

impl Planner<'_> {
    fn step(&mut self, it: &Move) -> Step {
        if let Some(ending) = self.called_off(it) {
            self.census.discount(it);
            return end(ending);
        }
        let waited = self.now.duration_since(it.since());
        let is_overdue = waited >= self.patience(it);
        let silence = it.last_asked.map_or(waited, |asked| self.now.duration_since(asked));
        let is_abandoned = it.eviction.is_none() || silence >= SILENCE;

        if self.census.take_replacement(it) {
            let gives_up = is_overdue && is_abandoned;
            let otherwise = if gives_up { Next::End(Ending::EvictionRefused) } else { self.going_on(it) };
            return Step { verdict: Some(Verdict::Replaced), otherwise };
        }
        let Some(failure) = self.failure(it, is_overdue) else {
            return Step { verdict: None, otherwise: self.going_on(it) };
        };
        // An eviction from long ago, as before an outage of this controller, is not carried out.
        let is_stale = is_abandoned && waited >= self.deadline.saturating_add(SILENCE);
        if it.eviction.is_none() || is_stale {
            return end(Ending::Failed(failure));
        }
        // While a budget refuses and the drain keeps asking, a late replacement is still its way out.
        let otherwise = match failure {
            _ if is_abandoned => Next::End(Ending::EvictionRefused),
            Failure::Obstacle(_) if it.moving.is_some() => Next::Return,
            Failure::Obstacle(_) => Next::Wait,
            _ => self.going_on(it),
        };
        Step { verdict: Some(Verdict::Failed(failure)), otherwise }
    }

    fn called_off(&self, it: &Move) -> Option<Ending> {
        let is_its = match it.moving {
            Some(_) => it.pod.is_controlled_by(self.deployment.metadata.uid),
            None => self.snapshot.sets.iter().any(|set| it.pod.is_controlled_by(set.metadata.uid)),
        };
        if !is_its {
            Some(it.without_deployment())
        } else if self.deployment.spec.replicas == 0 || !it.pod.is_active() {
            Some(Ending::NotNeeded)
        } else if it.is_uncordoned {
            Some(Ending::Uncordoned)
        } else {
            (it.eviction.is_none() && !asks_to_move(&it.pod.metadata)).then_some(Ending::Withdrawn)
        }
    }

    /// With no drain waiting, a pod may take as long as in a rollout, and its turn does not count.
    fn patience(&self, it: &Move) -> SignedDuration {
        if it.eviction.is_some() {
            self.deadline
        } else if it.moving.is_none() && self.census.has_moves_under_way {
            SignedDuration::MAX
        } else {
            SignedDuration::from_secs(self.deployment.spec.progress_deadline_seconds.into())
        }
    }

    fn failure(&mut self, it: &Move, is_overdue: bool) -> Option<Failure> {
        if let Some(obstacle) = self.deployment.surge().err().map(Obstacle::NoOverlap).or(it.obstacle.clone())
        {
            return Some(Failure::Obstacle(obstacle));
        }
        if it.eviction.is_some() && !it.pod.is_ready() {
            return Some(Failure::NotReady);
        }
        if let Some(fault) = self.census.fault_for(it) {
            return Some(Failure::CannotStart(fault));
        }
        // An annotated pod that has just got its turn starts afresh.
        let has_its_turn = it.eviction.is_none() && it.moving.is_none() && self.census.has_room();
        (is_overdue && !has_its_turn).then(|| Failure::Overdue(self.census.awaited_by(it)))
    }

    fn going_on(&mut self, it: &Move) -> Next {
        match it.moving {
            Some(_) if self.census.give_room_back() => Next::Return,
            Some(_) => Next::Wait,
            None => self.census.take_room(it).map_or(Next::Wait, |ready_before| Next::Leave { ready_before }),
        }
    }
}
