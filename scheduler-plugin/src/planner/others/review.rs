//! Judging another scheduler's write before it is stored.
//!
//! What is let through counts at once. So of two decisions that conflict, the one that we know of first stands.

use std::sync::Arc;
use std::time::{Duration, Instant};

use podpath_objects::object::Version;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::Conflict;
use podpath_scheduler_core::model::{Key, Pod, ResourceClaim, Text};
use podpath_scheduler_core::reason::{Reason, Rule};
use podpath_scheduler_core::state::Contender;

use super::{Subject, may_be_unseen, rank};
use crate::planner::{Action, Planner};

/// The apiserver gives up on a write after 34 s.
const WRITE_TIMEOUT: Duration = Duration::from_secs(35);

/// After an outage of the apiserver, a scheduler's watch may be back only a minute later.
const INSISTENCE: Duration = Duration::from_secs(120);

pub(crate) struct Review {
    pub write: Write,
    pub is_dry_run: bool,
}

pub(crate) enum Write {
    Binding {
        pod: Key,
        /// A Binding need not name it.
        uid: Option<Uid>,
        node: Text,
        /// The pod, if it has been read since the watch had not shown it.
        fetched: Option<Arc<Pod>>,
    },
    /// The claim as it would be, in place of this version.
    Allocation(Box<ResourceClaim>, Version),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Answer {
    Allowed,
    /// With why. It names no pod, since it goes into the status of one that may be in another namespace.
    Denied(String),
    UnknownPod,
}

impl Planner {
    pub(crate) fn review(&mut self, review: Review, now: Instant) -> Answer {
        match review.write {
            Write::Allocation(claim, replaces) => {
                self.review_allocation(&claim, replaces, review.is_dry_run, now)
            }
            Write::Binding { pod, uid, node, fetched } => {
                let known = uid.or_else(|| self.others.by_name.get(&pod).copied());
                let known =
                    known.and_then(|uid| self.others.pending.get(&uid)).map(|other| other.pod.clone());
                let Some(pod) = known.or(fetched) else { return Answer::UnknownPod };
                self.with_budget(|planner| planner.review_binding(pod, &node, review.is_dry_run, now))
            }
        }
    }

    fn review_binding(&mut self, pod: Arc<Pod>, node: &Text, is_dry_run: bool, now: Instant) -> Answer {
        let uid = pod.metadata.uid;
        let is_bound =
            pod.node_name.is_some() || self.state.placed_pod(uid).is_some_and(|it| it.node_name.is_some());
        if is_bound || self.profile_of(&pod).is_some() {
            return Answer::Allowed;
        }
        let host = self.state.host_named(node).map(|host| host.id);
        let mut conflicts =
            host.map(|host| self.profiles[0].conflicts(&pod, &mut self.state, host)).unwrap_or_default();
        // A scheduler that insists, long after it was told, has rules of its own.
        let denied_for = self.others.pending.get(&uid).map_or(&[][..], |other| &other.denied_for);
        let is_known = |ours: &Pod| {
            denied_for.iter().any(|(uid, since)| *uid == ours.metadata.uid && *since + INSISTENCE <= now)
        };
        // kube-scheduler does not count a port's users. Once denied, it takes the port for free until its holder changes.
        let is_for_port = |it: &Conflict| it.reason == Reason::Rule(Rule::HostPorts);
        conflicts.retain(|it| {
            let is_ours = self.profile_of(&it.other).is_some();
            is_for_port(it) || (is_ours && may_be_unseen(&it.other, &pod) && !is_known(&it.other))
        });

        if let Some(first) = conflicts.first() {
            let scheduler = &first.other.spec.scheduler_name;
            let answer = Answer::Denied(if is_for_port(first) {
                format!("a pod that has a host port rules out node {node}: {}", first.reason)
            } else {
                format!("{scheduler} has just placed a pod that rules out node {node}: {}", first.reason)
            });
            if !is_dry_run {
                let bound = conflicts.iter().filter(|it| it.other.node_name.is_some());
                let holders = bound.clone().filter(|it| is_for_port(it));
                self.actions.extend(holders.map(|it| Action::Remind(it.other.clone())));
                self.note_denied(uid, bound.map(|it| it.other.metadata.uid), now);
            }
            return answer;
        }
        if !is_dry_run {
            self.note_served(uid, now);
            self.admit(Subject::Pod(uid), now);
            let changes = self.state.place(pod, node);
            self.changed(changes, now);
        }
        Answer::Allowed
    }

    fn review_allocation(
        &mut self,
        claim: &ResourceClaim,
        replaces: Version,
        is_dry_run: bool,
        now: Instant,
    ) -> Answer {
        let key = claim.metadata.key();
        self.state.devices.admit(claim, replaces);
        let ours = self.state.devices.contenders(&key).into_iter().find(|it| self.is_our_claim(&it.claim));
        if ours.is_some() || is_dry_run {
            self.state.devices.end_admission(&key);
        } else {
            self.admit(Subject::Claim(key), now);
            self.refusals.recent.clear();
        }
        let Some(Contender { device, .. }) = ours else { return Answer::Allowed };
        for consumer in claim.reserved_for.iter().filter(|_| !is_dry_run) {
            self.note_denied(consumer.uid, std::iter::empty(), now);
        }
        Answer::Denied(format!(
            "{} has given the device {device} to another claim",
            self.profiles[0].settings.name
        ))
    }

    /// Whether we are giving the claim its devices, or a pod of ours has them.
    fn is_our_claim(&self, key: &Key) -> bool {
        let Some(record) = self.state.devices.claim(key) else { return false };
        record.assumed.is_some() || record.consumers().any(|consumer| self.own_pod(consumer.uid).is_some())
    }

    pub(super) fn own_pod(&self, uid: Uid) -> Option<&Arc<Pod>> {
        let placed = || self.state.placed_pod(uid).filter(|pod| self.profile_of(pod).is_some());
        self.queue.get(uid).map(|entry| &entry.pod).or_else(placed)
    }

    fn note_denied(&mut self, uid: Uid, ours: impl Iterator<Item = Uid>, now: Instant) {
        let Some(other) = self.others.pending.get_mut(&uid) else { return };
        other.since = now;
        for ours in ours {
            if other.denied_for.iter().all(|(known, _)| *known != ours) {
                other.denied_for.push((ours, now));
            }
        }
        self.others.waiting.insert(rank(&other.pod));
        self.others.turns.note_stirring(now);
    }

    fn admit(&mut self, subject: Subject, now: Instant) {
        self.others.admitted.insert(subject.clone(), now + WRITE_TIMEOUT);
        self.others.expiries.push_back((now + WRITE_TIMEOUT, subject));
    }

    /// Gives back what was counted for a write, unless the watch has shown that it held.
    pub(super) fn end_admission(&mut self, subject: &Subject, now: Instant) {
        self.others.admitted.remove(subject);
        match subject {
            Subject::Pod(uid) if self.state.placed_pod(*uid).is_some_and(|pod| pod.node_name.is_none()) => {
                let change = self.state.unplace(*uid);
                self.changed(change, now);
            }
            Subject::Pod(_) => {}
            Subject::Claim(key) => {
                let change = self.state.devices.end_admission(key);
                self.devices_changed(change, now);
            }
        }
    }
}
