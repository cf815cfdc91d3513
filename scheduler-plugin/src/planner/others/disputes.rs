//! Room or a device that was given twice all the same, as when a review timed out or no replica led. Our pod gives way.

use std::sync::Arc;
use std::time::{Duration, Instant};

use podpath_objects::uid::Uid;
use podpath_scheduler_core::Conflict;
use podpath_scheduler_core::model::{Key, Pod};

use super::{LAG, Subject, may_be_unseen};
use crate::planner::queue::QueueState;
use crate::planner::{Cause, Planner};

/// kubelet may refuse one of the two pods by itself, and then the other can stay.
const GRACE: Duration = Duration::from_secs(2);
/// The longest that a scheduler holds on to a decision, while it waits for volumes. An older pod lost no race.
const LONGEST_RACE_SECONDS: i64 = 11 * 60;

pub(in crate::planner) fn given_twice(device: &str) -> String {
    format!("its device {device} was given to another claim at the same time")
}

/// One that is not bound yet counts as the latest.
fn bound_second(pod: &Pod) -> i64 {
    if pod.node_name.is_some() { pod.bound_second.map_or(0, i64::from) } else { i64::MAX }
}

fn may_have_raced(ours: &Pod, other: &Pod) -> bool {
    let window = -LAG.as_secs().cast_signed()..=LONGEST_RACE_SECONDS;
    let are_close = other.node_name.is_none() || window.contains(&(bound_second(other) - bound_second(ours)));
    ours.node_name.is_none() || (may_be_unseen(ours, other) && are_close)
}

impl Planner {
    pub(super) fn open_dispute(&mut self, subject: Subject, now: Instant) {
        if self.others.are_guarded_against || !self.has_begun {
            self.others.disputes.push_back((now + GRACE, subject));
        }
    }

    pub(in crate::planner) fn note_allocation(&mut self, claim: &Key, now: Instant) {
        if !self.state.devices.contenders(claim).is_empty() {
            self.open_dispute(Subject::Claim(claim.clone()), now);
        }
    }

    /// Looks at what other schedulers have bound of late, when no replica may have led.
    pub(in crate::planner) fn look_for_conflicts(&mut self, now: Instant) {
        let since = self.second(now) - LONGEST_RACE_SECONDS;
        let pods = self.state.placed_pods().map(|(pod, _)| pod);
        let recent = pods.filter(|pod| bound_second(pod) >= since && self.profile_of(pod).is_none());
        for uid in Vec::from_iter(recent.map(|pod| pod.metadata.uid)) {
            self.open_dispute(Subject::Pod(uid), now);
        }
    }

    pub(super) fn settle(&mut self, subject: Subject, now: Instant) {
        let losers = match &subject {
            Subject::Pod(uid) => self.with_budget(|planner| planner.losers_to_pod(*uid)),
            Subject::Claim(key) => self.losers_of_claim(key, now),
        };
        // One that is not bound may be in the middle of a write.
        if losers.iter().any(|(pod, _)| pod.node_name.is_none()) {
            self.open_dispute(subject, now);
        }
        for (pod, why) in losers {
            if pod.node_name.is_none() {
                self.give_up_room(&pod, &why, now);
                continue;
            }
            if let Some(gang) = pod.group() {
                self.begin_deadline(&gang, now);
            }
            self.evict(vec![pod], Cause::Conflict(why));
        }
    }

    /// A pod that is not bound is placed anew. A Binding that is on its way cannot be called back.
    pub(in crate::planner) fn give_up_room(&mut self, pod: &Arc<Pod>, why: &str, now: Instant) {
        let uid = pod.metadata.uid;
        let Some(state) =
            self.queue.get(uid).map(|entry| entry.state()).filter(|it| *it != QueueState::Binding)
        else {
            return;
        };
        if state.has_room() {
            self.fail(uid, why, now);
            self.release(uid, now);
        }
        self.take_back_claims(std::slice::from_ref(pod), true);
    }

    /// The latest pods of ours without which this one would be in no conflict. None if no such pods are enough.
    fn losers_to_pod(&mut self, uid: Uid) -> Vec<(Arc<Pod>, String)> {
        let (Some(pod), Some(host)) = (self.state.placed_pod(uid).cloned(), self.state.host_of(uid)) else {
            return Vec::new();
        };
        let node = host.id;
        let is_ours =
            |pod: &Pod| self.profiles.iter().any(|profile| profile.settings.name == pod.spec.scheduler_name);
        let mut trial = self.state.trial();
        let mut losers = Vec::new();
        while !pod.terminating && !trial.is_doomed(&pod) {
            let conflicts = self.profiles[0].conflicts(&pod, &mut trial, node);
            if let Some(leaving) =
                conflicts.iter().find(|it| it.other.terminating || trial.is_doomed(&it.other))
            {
                trial.take(leaving.other.metadata.uid);
                continue;
            }
            let why = |it: &Conflict| {
                format!("a pod that conflicts with it was placed at the same time: {}", it.reason)
            };
            if is_ours(&pod) {
                let lost = conflicts.iter().find(|it| may_have_raced(&pod, &it.other));
                return Vec::from_iter(lost.map(|conflict| (pod.clone(), why(conflict))));
            }
            let ours = conflicts.iter().filter(|it| is_ours(&it.other) && may_have_raced(&it.other, &pod));
            let Some(latest) = ours.max_by_key(|it| bound_second(&it.other)) else {
                return if conflicts.is_empty() { losers } else { Vec::new() };
            };
            trial.take(latest.other.metadata.uid);
            losers.push((latest.other.clone(), why(latest)));
        }
        Vec::new()
    }

    /// The pods of the latest claim among those that have one device between them, and that only we have given out.
    fn losers_of_claim(&self, key: &Key, now: Instant) -> Vec<(Arc<Pod>, String)> {
        let contenders = self.state.devices.contenders(key);
        let Some(first) = contenders.first() else { return Vec::new() };
        let since = self.second(now) - LONGEST_RACE_SECONDS;
        let own_pods = |key: &Key| -> Option<Vec<&Arc<Pod>>> {
            let pods = self.state.devices.claim(key)?.consumers().map(|consumer| self.own_pod(consumer.uid));
            pods.map(|pod| pod.filter(|pod| bound_second(pod) >= since)).collect()
        };
        let claims = contenders.iter().map(|it| &it.claim).chain([key]).filter_map(own_pods);
        let latest = claims.max_by_key(|pods| {
            (pods.iter().map(|pod| bound_second(pod)).min(), pods.first().map(|pod| pod.metadata.uid))
        });
        let staying =
            latest.into_iter().flatten().filter(|pod| !pod.terminating && !self.state.is_doomed(pod));
        staying.map(|pod| (pod.clone(), given_twice(&first.device))).collect()
    }
}
