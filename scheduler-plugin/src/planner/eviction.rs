//! Seeing evictions through.
//!
//! A single pod that cannot be evicted is spared. A gang is not, since the rest would run on below their minimum. All its
//! members are marked before any is deleted, so the marks tell the next leader what is left to do.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use podpath_objects::backoff::Backoff;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Disruption, Key, Pod};

use super::{Action, Cause, Eviction, Planner, WATCH_PATIENCE};

const RETRY: Backoff = Backoff { first: Duration::from_millis(500), limit: Duration::from_secs(5) };

#[derive(Default)]
pub(super) struct Evictions {
    /// Victims of preemption, each with the time by which it must be seen leaving.
    expected: VecDeque<(Instant, Uid)>,
    /// Those that are never spared, until they are seen leaving.
    committed: HashSet<Uid>,
    /// Each with the time of its next try, for the victims that are left by then. The earliest is the first.
    unfinished: VecDeque<(Instant, Eviction)>,
}

impl Evictions {
    pub(super) fn expect(&mut self, victim: Uid, now: Instant) {
        self.expected.push_back((now + WATCH_PATIENCE, victim));
    }

    pub(super) fn forget(&mut self, pod: Uid) {
        self.committed.remove(&pod);
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.expected.front().map(|it| it.0).into_iter().chain(self.unfinished.front().map(|it| it.0)).min()
    }
}

impl Planner {
    pub(super) fn evict(&mut self, victims: Vec<Arc<Pod>>, cause: Cause) {
        self.commit(&victims);
        self.actions.push(Action::Evict(Eviction { victims, cause, failures: 0 }));
    }

    fn commit(&mut self, victims: &[Arc<Pod>]) {
        for uid in victims.iter().map(|victim| victim.metadata.uid) {
            if self.state.placed_pod(uid).is_some_and(|pod| !pod.terminating) {
                self.state.set_doomed(uid, true);
                self.evictions.committed.insert(uid);
            }
        }
    }

    /// A try has ended. Whatever the replies were, the watch has the last word.
    pub(super) fn evicted(&mut self, eviction: Eviction, now: Instant) {
        self.commit(&eviction.victims);
        let due = now + if eviction.failures == 0 { WATCH_PATIENCE } else { RETRY.delay(eviction.failures) };
        let unfinished = &mut self.evictions.unfinished;
        unfinished.insert(unfinished.partition_point(|(other, _)| *other <= due), (due, eviction));
    }

    pub(super) fn check_evictions(&mut self, now: Instant) {
        while let Some((_, mut eviction)) = self.evictions.unfinished.pop_front_if(|(due, _)| *due <= now) {
            eviction.victims.retain(|victim| self.evictions.committed.contains(&victim.metadata.uid));
            self.actions.extend((!eviction.victims.is_empty()).then_some(Action::Evict(eviction)));
        }
        while let Some((_, uid)) = self.evictions.expected.pop_front_if(|(due, _)| *due <= now) {
            let victim = self.state.placed_pod(uid).filter(|_| !self.evictions.committed.contains(&uid));
            if let Some(victim) = victim.filter(|pod| !pod.terminating && self.state.is_doomed(pod)).cloned()
            {
                tracing::warn!(victim = %victim.reference(), "a preempted pod is not being deleted");
                self.spare(&[victim], now);
            }
        }
    }

    /// These pods are not being evicted after all, so whoever waits for them must think again.
    pub(super) fn spare(&mut self, victims: &[Arc<Pod>], now: Instant) {
        for victim in victims {
            self.state.set_doomed(victim.metadata.uid, false);
            for nominee in self.state.host_of(victim.metadata.uid).into_iter().flat_map(|host| &host.nominees)
            {
                self.queue.wake_by(nominee.metadata.uid, now + self.backoff.limit);
            }
        }
    }

    /// Finishes the evictions of gangs that an earlier leader began.
    pub(super) fn resume_evictions(&mut self) {
        let victims: Vec<_> = self.state.gangs.placed().map(|gang| self.left_to_evict(gang)).collect();
        for victims in victims.into_iter().filter(|victims| !victims.is_empty()) {
            self.evict(victims, Cause::Resumed);
        }
    }

    fn left_to_evict(&self, gang: &Key) -> Vec<Arc<Pod>> {
        let mut members: Vec<_> = self.state.staying_members(gang).map(|(pod, _)| pod.clone()).collect();
        let is_marked = |pod: &Arc<Pod>| matches!(&pod.disruption, Disruption::Preempted(by) if self.profiles.iter().any(|it| it.settings.name == *by));
        let marked = members.iter().filter(|pod| is_marked(pod)).count();
        // kube-controller-manager resets a mark after two minutes, and no leader may have run for that long.
        let have_lapsed =
            members.iter().all(|pod| pod.disruption == Disruption::Lapsed && self.profile_of(pod).is_some())
                && self.state.gang_minimum(gang).is_some_and(|minimum| members.len() < minimum);
        if !have_lapsed && self.state.can_lose(gang, marked) {
            members.retain(is_marked);
        }
        members
    }
}
