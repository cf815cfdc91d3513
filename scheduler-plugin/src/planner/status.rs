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
pub(super) const REWORDING: Backoff =
    Backoff { first: Duration::from_secs(5), limit: Duration::from_secs(300) };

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
        entry.status.failures = version.map_or(entry.status.failures.saturating_add(1), |_| 0);
        if version.is_none() {
            entry.status.last = None;
        }
        // One failure may be a race with another writer. More are a refusal, which will not pass soon.
        let retry = entry
            .status
            .failures
            .checked_sub(1)
            .filter(|more| *more > 0)
            .map(|more| now + REWORDING.delay(more));
        let backoff_ends = entry.backoff_ends;
        if entry.state().has_room() {
            self.unannounced.extend(std::mem::take(&mut entry.status.outdated).then_some(uid));
        } else if version.is_none() || !spared.is_empty() {
            self.queue.wake_by(uid, retry.map_or(backoff_ends, |retry| retry.max(backoff_ends)));
        } else if std::mem::take(&mut entry.status.outdated) {
            self.queue.wake(uid, now);
        } else if entry.state() == QueueState::Paused && backoff_ends <= now {
            // Its binding lost a race with this very write.
            self.queue.set(uid, QueueState::Ready, None);
        }
    }

    pub(super) fn note_long_wait(&mut self, pod: &Pod) {
        self.unannounced.push(pod.metadata.uid);
        self.slow_down_gang(pod);
    }

    /// Without a nomination the pod's node would look idle to an autoscaler, and free to another scheduler.
    pub(super) fn announce_waits(&mut self) {
        for uid in std::mem::take(&mut self.unannounced) {
            let (Some(entry), Some(host)) = (self.queue.get_mut(uid), self.state.host_of(uid)) else {
                continue;
            };
            let node = host.node.metadata.name.clone();
            let shown = entry.status.last.as_ref().and_then(|last| last.nominated_node.as_ref());
            if entry.state() == QueueState::Binding || shown == Some(&node) {
                continue;
            }
            if std::mem::replace(&mut entry.status.in_flight, true) {
                entry.status.outdated = true;
                continue;
            }
            entry.status.last = Some(Report::new(&entry.pod, "", "".into(), Some(node.clone())));
            self.actions.push(Action::Nominate { pod: entry.pod.clone(), version: entry.version, node });
        }
    }
}
