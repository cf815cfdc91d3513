//! Telling a pod why it waits, without a stream of writes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use podpath_objects::backoff::Backoff;
use podpath_objects::object::Version;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::Pod;

use super::queue::QueueState;
use super::{Action, Planner, Report};

/// The least time between two writes to one pod that differ only in their message.
const REWORDING: Backoff = Backoff { first: Duration::from_secs(5), limit: Duration::from_secs(300) };

impl Planner {
    pub(super) fn report(&mut self, uid: Uid, report: Report, victims: Vec<Arc<Pod>>, now: Instant) {
        let Some(entry) = self.queue.get_mut(uid) else { return };
        let status = &mut entry.status;
        if victims.is_empty() && status.last.as_ref() == Some(&report) {
            return;
        }
        if status.in_flight {
            status.outdated = true;
            return self.spare(&victims, now);
        }
        let reworded =
            |last: &Report| (&last.reason, &last.nominated_node) == (&report.reason, &report.nominated_node);
        if let Some(quiet_until) = status.quiet_until.filter(|until| *until > now)
            && victims.is_empty()
            && status.last.as_ref().is_some_and(reworded)
        {
            // Not within its back-off: a gang's members each have a time of their own, and each wakes them all.
            let due = quiet_until.max(entry.backoff_ends);
            return self.queue.wake_by(uid, due);
        }
        status.count = status.count.saturating_add(1);
        status.quiet_until = Some(now + REWORDING.delay(status.count));
        status.last = Some(report.clone());
        status.in_flight = true;
        status.outdated = false;
        self.actions.push(Action::Report { pod: entry.pod.clone(), version: entry.version, report, victims });
    }

    pub(super) fn reported(&mut self, uid: Uid, version: Option<Version>, spared: &[Arc<Pod>], now: Instant) {
        self.spare(spared, now);
        let Some(entry) = self.queue.get_mut(uid) else { return };
        entry.status.in_flight = false;
        entry.version = entry.version.max(version.unwrap_or_default());
        if version.is_none() {
            entry.status.last = None;
        }
        let backoff_ends = entry.backoff_ends;
        if version.is_none() || !spared.is_empty() {
            self.queue.wake_by(uid, backoff_ends);
        } else if std::mem::take(&mut entry.status.outdated) {
            self.queue.wake(uid, now);
        } else if entry.state() == QueueState::Paused && backoff_ends <= now {
            // Its binding lost a race with this very write.
            self.queue.set(uid, QueueState::Ready, None);
        }
    }

    /// Spares the victims that the watch has not shown leaving in time, whatever the replies were.
    pub(super) fn check_evictions(&mut self, now: Instant) {
        while let Some((_, uid)) = self.evictions.pop_front_if(|(due, _)| *due <= now) {
            let mut pods = self.state.host_of(uid).into_iter().flat_map(|host| &host.pods);
            let victim = pods.find(|pod| pod.metadata.uid == uid).cloned();
            if let Some(victim) = victim.filter(|pod| !pod.terminating && self.state.is_doomed(pod)) {
                tracing::warn!(victim = %victim.reference(), "a preempted pod is not being deleted");
                self.spare(&[victim], now);
            }
        }
    }

    /// These pods are not being evicted after all, so whoever waits for them must think again.
    fn spare(&mut self, victims: &[Arc<Pod>], now: Instant) {
        for victim in victims {
            self.state.set_doomed(victim.metadata.uid, false);
            for nominee in self.state.host_of(victim.metadata.uid).into_iter().flat_map(|host| &host.nominees)
            {
                self.queue.wake_by(nominee.metadata.uid, now + self.backoff.limit);
            }
        }
    }
}
