//! Room that is kept for a waiting pod as it comes free, and who must leave it alone.
//!
//! A hold is a nomination that evicts nobody. It binds the pods whose turn comes after its own.

use std::cmp::Reverse;
use std::sync::Arc;

use podpath_objects::uid::Uid;

use super::{Change, Host, State};
use crate::model::{Pod, Text};

/// The least comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub priority: Reverse<i32>,
    /// Since when the job counts as waiting, in milliseconds.
    pub since: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hold {
    /// The latest deadline of the pods that it waits for, in seconds since 1970. None if none has one.
    pub until: Option<i64>,
    /// It binds pods of its own priority too, and not only lower ones.
    pub is_due: bool,
}

/// What sets the search that is under way apart from that for one pod alone.
#[derive(Default)]
pub(crate) struct Asker {
    /// For a gang, whose members are entitled together or not at all.
    pub is_entitled: Option<bool>,
    /// It looks for the room that pods leave by ending, and evicts nobody.
    pub is_foreseeing: bool,
}

impl State {
    pub fn hold(&mut self, pod: Arc<Pod>, node: &Text, hold: Hold) -> Option<Change> {
        let uid = pod.metadata.uid;
        let change = self.nominate(pod, node);
        self.holds.insert(uid, hold);
        change
    }

    pub fn hold_of(&self, pod: Uid) -> Option<Hold> {
        self.holds.get(&pod).copied()
    }

    /// It is forgotten with the pod, or once that has a node.
    pub fn set_turn(&mut self, pod: Uid, turn: Turn) {
        self.turns.insert(pod, turn);
    }

    pub(super) fn turn_of(&self, pod: Uid) -> Turn {
        self.turns.get(&pod).copied().unwrap_or(Turn { priority: Reverse(i32::MIN), since: i64::MAX })
    }

    /// A pod that has not had to wait comes last among its priority.
    pub fn turn(&self, pod: &Pod) -> Turn {
        Turn { priority: Reverse(pod.spec.priority), ..self.turn_of(pod.metadata.uid) }
    }

    /// The nominees of `host` that `pod` must leave room for, and that have no room yet.
    pub fn nominees_ahead_of<'a>(
        &'a self,
        pod: &'a Pod,
        host: &'a Host,
    ) -> impl Iterator<Item = &'a Arc<Pod>> {
        let is_waiting = |nominee: &&Arc<Pod>| self.host_of(nominee.metadata.uid).is_none();
        host.nominees.iter().filter(is_waiting).filter(|nominee| self.must_leave_room(pod, nominee))
    }

    pub fn must_leave_room(&self, pod: &Pod, nominee: &Pod) -> bool {
        let uid = nominee.metadata.uid;
        let hold = self.hold_of(uid);
        let ends_in_time = |until| pod.last_second(self.now).is_some_and(|last| last <= until);
        if uid == pod.metadata.uid
            || (!self.asker.is_foreseeing && hold.and_then(|it| it.until).is_some_and(ends_in_time))
        {
            return false;
        }
        // A team's min comes before any priority.
        if pod.metadata.namespace != nominee.metadata.namespace && !self.teams.is_empty() {
            match (self.entitled_nominees.contains(&uid), self.is_entitled(pod)) {
                (true, false) => return true,
                (false, true) if self.team_of(nominee).is_some() => return false,
                _ => {}
            }
        }
        match hold {
            Some(hold) if nominee.spec.priority == pod.spec.priority => {
                (hold.is_due || self.asker.is_foreseeing) && self.turn(nominee) <= self.turn(pod)
            }
            _ => nominee.spec.priority >= pod.spec.priority,
        }
    }

    /// Notes which of the nominees `pods`, of one job, stay within their team's min.
    pub fn note_entitlement(&mut self, pods: &[Arc<Pod>]) {
        let is_entitled = self.are_entitled(pods.iter().map(|pod| &**pod));
        for uid in pods.iter().map(|pod| pod.metadata.uid) {
            if is_entitled && self.nominated.contains_key(&uid) {
                self.entitled_nominees.insert(uid);
            } else {
                self.entitled_nominees.remove(&uid);
            }
        }
    }
}
