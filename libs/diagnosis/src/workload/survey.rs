//! How a workload's pods are.

use jiff::{SignedDuration, Timestamp};

use crate::pod_state::{Phase, PodState};
use crate::{Cause, Finding, Health, Snapshot, pod};

/// A pod that failed longer ago says nothing of how its workload is now.
const RECENT: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub(super) struct Survey {
    pub findings: Vec<Finding>,
    /// What the first thing that is under way waits for.
    pub waiting: Option<String>,
    /// A fault that a pod has, and is meant to.
    pub expected: Option<Cause>,
    pub active: usize,
    pub ready: usize,
    /// Failed pods that are no longer a fault.
    pub left_over: usize,
    /// When a pod was last made, became ready or was due to go.
    pub last_change: Option<Timestamp>,
    /// Pods within their grace period, which matter only to a controller that waits for them.
    leaving: Vec<Health>,
}

impl Survey {
    pub(super) fn of(pods: &[&PodState], wanted: usize, snapshot: &Snapshot) -> Self {
        let mut survey = Self::default();
        let mut failed = Vec::new();
        for member in pods {
            let metadata = &member.metadata;
            let changed =
                metadata.creation_timestamp.max(metadata.deletion_timestamp).max(member.ready_since);
            survey.last_change = survey.last_change.max(changed);
            if member.phase == Phase::Failed && !member.is_terminating() {
                failed.push(*member);
                continue;
            }
            if member.is_active() {
                survey.active += 1;
                survey.ready += usize::from(member.is_ready);
            }
            let health = match pod::health(member, snapshot) {
                Health::Waiting(what) => Health::Waiting(format!("{}: {what}", metadata.name)),
                health => health,
            };
            let is_in_grace = match &health {
                Health::Broken(findings) => {
                    findings.iter().all(|finding| finding.cause == Cause::GracePeriod)
                }
                _ => member.is_terminating(),
            };
            if is_in_grace {
                survey.leaving.push(health);
            } else {
                survey.add(Some(health));
            }
        }
        survey.add_failed(failed, wanted, snapshot);
        survey
    }

    /// Failed pods are a fault while nothing has taken their place, or while they keep coming.
    fn add_failed(&mut self, mut failed: Vec<&PodState>, wanted: usize, snapshot: &Snapshot) {
        self.left_over = failed.len();
        let age = |member: &PodState| snapshot.since(member.pod().and_then(pod::ended));
        failed.retain(|member| age(member) < RECENT);
        failed.sort_by_key(|member| age(member));
        let keep_coming =
            failed.len() > 1 && failed.first().is_some_and(|last| age(last) <= snapshot.patience);
        if self.active < wanted || keep_coming {
            for member in failed {
                self.add(Some(pod::health(member, snapshot)));
            }
        }
    }

    pub(super) fn add(&mut self, health: Option<Health>) {
        match health {
            Some(Health::Broken(findings)) => self.findings.extend(findings),
            Some(Health::Waiting(what)) if self.waiting.is_none() => self.waiting = Some(what),
            Some(Health::Expected(cause)) => self.expected = Some(cause),
            _ => {}
        }
    }

    pub(super) fn wait_for_terminating_pods(&mut self) {
        for health in std::mem::take(&mut self.leaving) {
            self.add(Some(health));
        }
    }
}
