//! A Deployment's counts and conditions.

use jiff::Timestamp;

use super::draft::Draft;
use super::release::Trial;
use crate::model::{
    Condition, ConditionStatus, Deployment, DeploymentStatus, REPLICA_FAILURE, ReplicaSetStatus,
};

pub(super) const PROGRESSING: &str = "Progressing";
pub(super) const COMPLETE: &str = "NewReplicaSetAvailable";
pub(super) const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const PAUSED: &str = "DeploymentPaused";

pub(super) fn progressing(
    status: ConditionStatus,
    reason: &str,
    message: String,
    now: Timestamp,
) -> Condition {
    Condition::new(PROGRESSING, status, reason, message, now)
}

pub(super) fn is_complete(deployment: &Deployment, status: &DeploymentStatus) -> bool {
    [status.replicas, status.updated_replicas, status.available_replicas] == [deployment.spec.replicas; 3]
        && status.observed_generation >= deployment.metadata.generation
}

pub(crate) fn is_stuck(deployment: &Deployment) -> bool {
    deployment.status.conditions.get(PROGRESSING).is_some_and(|condition| condition.reason == TIMED_OUT)
}

/// On trial, a pod may be ready only between two crashes.
fn has_progressed(before: &DeploymentStatus, after: &DeploymentStatus, trial: Trial) -> bool {
    after.updated_replicas > before.updated_replicas
        || after.replicas - after.updated_replicas < before.replicas - before.updated_replicas
        || (trial == Trial::None && after.ready_replicas > before.ready_replicas)
        || after.available_replicas > before.available_replicas
}

impl Draft<'_> {
    pub(super) fn progress_reason(&self) -> Option<&str> {
        self.status.conditions.get(PROGRESSING).map(|condition| &*condition.reason)
    }

    pub(super) fn set_progress(&mut self, status: ConditionStatus, reason: &str, message: String) {
        if self.deployment.spec.progress_deadline().is_some() {
            self.status.conditions.set(progressing(status, reason, message, self.inputs.now));
        }
    }

    /// A pause stops the deadline's clock, and a resume starts it afresh.
    pub(super) fn note_pause(&mut self) {
        match (self.deployment.spec.paused, self.progress_reason()) {
            (_, Some(TIMED_OUT)) => {}
            (true, _) => self.set_progress(ConditionStatus::Unknown, PAUSED, "Deployment is paused".into()),
            (false, Some(PAUSED)) => {
                self.set_progress(
                    ConditionStatus::Unknown,
                    "DeploymentResumed",
                    "Deployment is resumed".into(),
                );
            }
            (false, _) => {}
        }
    }

    /// Sums up the sets, and says whether enough pods are available.
    pub(super) fn count(&mut self) {
        let sum = |each: fn(&ReplicaSetStatus) -> i64| {
            self.total(|set| each(&set.stored.status)).min(i32::MAX.into())
        };
        let available = self.total(|set| set.available_replicas).min(i32::MAX.into());
        let wanted = self.total(|set| set.size) + self.created.as_ref().map_or(0, |(_, size)| *size);
        let reporting =
            self.sets.iter().map(|set| &set.stored.status).filter(|it| it.observed_generation > 0);
        self.status = DeploymentStatus {
            observed_generation: self.deployment.metadata.generation,
            replicas: sum(|status| status.replicas),
            updated_replicas: self.new.map_or(0, |new| self.sets[new].stored.status.replicas),
            ready_replicas: sum(|status| status.ready_replicas),
            available_replicas: available,
            unavailable_replicas: (wanted - available).clamp(0, i32::MAX.into()),
            terminating_replicas: reporting.map(|status| status.terminating_replicas).sum(),
            ..self.status.clone()
        };
        let (status, reason, message) = if available >= self.deployment.spec.min_available() {
            (ConditionStatus::True, "MinimumReplicasAvailable", "Deployment has minimum availability.")
        } else {
            (
                ConditionStatus::False,
                "MinimumReplicasUnavailable",
                "Deployment does not have minimum availability.",
            )
        };
        self.status.conditions.set(Condition::new(
            "Available",
            status,
            reason,
            message.into(),
            self.inputs.now,
        ));
    }

    pub(super) fn judge_progress(&mut self) {
        match self.deployment.spec.progress_deadline() {
            None => self.status.conditions.remove(PROGRESSING),
            Some(_) if self.trial == Trial::Failed => {}
            Some(deadline) => self.judge_against(deadline),
        }
        let mut sets = self.new.into_iter().chain(self.old());
        match sets.find_map(|set| self.sets[set].stored.status.conditions.get(REPLICA_FAILURE)) {
            Some(failure) => {
                let last_update_time = failure.last_transition_time.clone();
                self.status.conditions.set(Condition { last_update_time, ..failure.clone() });
            }
            None => self.status.conditions.remove(REPLICA_FAILURE),
        }
    }

    fn judge_against(&mut self, deadline: i64) {
        // Once a rollout is over, scaling and crashes are no longer timed.
        if self.status.replicas == self.status.updated_replicas && self.progress_reason() == Some(COMPLETE) {
            return;
        }
        let now = self.inputs.now;
        let new_name = self.new.map(|new| &*self.sets[new].stored.metadata.name);
        let subject = match new_name.or(self.created.as_ref().map(|(name, _)| &**name)) {
            Some(name) => format!("ReplicaSet \"{name}\""),
            None => format!("Deployment \"{}\"", self.deployment.metadata.name),
        };
        if is_complete(self.deployment, &self.status) {
            self.set_progress(
                ConditionStatus::True,
                COMPLETE,
                format!("{subject} has successfully progressed."),
            );
        } else if has_progressed(&self.deployment.status, &self.status, self.trial) {
            let message = format!("{subject} is progressing.");
            self.status.conditions.renew(progressing(
                ConditionStatus::True,
                "ReplicaSetUpdated",
                message,
                now,
            ));
        } else if self.due(deadline).is_some_and(|due| due <= now) {
            self.set_progress(
                ConditionStatus::False,
                TIMED_OUT,
                format!("{subject} has timed out progressing."),
            );
        }
        self.plan.again_at = self.plan.again_at.into_iter().chain(self.due(deadline)).min();
    }

    fn due(&self, deadline: i64) -> Option<Timestamp> {
        let condition = self.status.conditions.get(PROGRESSING);
        let running = condition.filter(|condition| ![COMPLETE, TIMED_OUT].contains(&&*condition.reason))?;
        let since: Timestamp = running.last_update_time.as_ref()?.parse().ok()?;
        // The stored time has lost its fraction of a second.
        Timestamp::from_second(since.as_second() + deadline + 1).ok()
    }
}
