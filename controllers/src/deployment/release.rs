//! `podpath.dev/on-failure`: a rollout is on trial until it completes, and may fail before its deadline.

use std::time::Duration;

use jiff::Timestamp;
use podpath_client::events::Severity;
use podpath_objects::names::ON_FAILURE_ANNOTATION;

use super::draft::{Draft, REVISION, Set};
use super::outcome::Outcome;
use super::revision::revision_of;
use super::status::{COMPLETE, PROGRESSING, TIMED_OUT, progressing};
use crate::action::Action;
use crate::inspection::{Fault, Inspection};
use crate::model::{ConditionStatus, Object, Phase, Pod, REPLICA_FAILURE};

/// For how many seconds a release's first pod must stay ready before it is relied on, and any pod that has restarted.
const FIRST_POD: i64 = 10;
const RESTARTED_POD: i64 = 20;
/// A pod that is pending for fewer seconds is not worth an inspection.
const USUAL_START: i64 = 5;
/// An inspection reads at most so many pods.
const NEW_PODS: usize = 8;
const OLD_PODS: usize = 4;
const TOO_SLOW: &str = "It has timed out progressing";

#[derive(Clone, Copy)]
pub(crate) enum Releases<'a> {
    /// The annotation is ignored, as a shadow must.
    AsStock,
    /// With what the last inspection has found.
    Judged(Option<&'a Fault>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnFailure {
    Fail,
    GoBack,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trial {
    /// The Deployment asks for none, or its rollout is complete.
    None,
    Open,
    Failed,
}

impl Draft<'_> {
    pub(super) fn on_failure(&mut self) -> Option<OnFailure> {
        let value = self.deployment.metadata.annotations.get(ON_FAILURE_ANNOTATION)?;
        let problem = match value {
            _ if matches!(self.inputs.releases, Releases::AsStock) => return None,
            _ if self.deployment.spec.progress_deadline().is_none() => "it needs a progress deadline",
            "fail" => return Some(OnFailure::Fail),
            "go-back" => return Some(OnFailure::GoBack),
            _ => "its value must be fail or go-back",
        };
        if self.has_new_generation() {
            let message = format!("The annotation {ON_FAILURE_ANNOTATION} is ignored, since {problem}");
            self.plan.actions.push(Action::Report(Severity::Warning, "InvalidAnnotation", message));
        }
        None
    }

    fn has_new_generation(&self) -> bool {
        self.deployment.status.observed_generation < self.deployment.metadata.generation
    }

    /// Marks the set whose rollout the stored status calls complete, even if the template has changed since.
    pub(super) fn note_success(&mut self) {
        let revision = self.deployment.metadata.annotations.get(REVISION);
        if self.progress_reason() == Some(COMPLETE)
            && let Some(set) = self.sets.iter_mut().find(|set| set.annotation(REVISION) == revision)
        {
            set.set_outcome(Some(Outcome::Worked));
        }
    }

    /// Returns the set to go back to, if that is what the Deployment is to do.
    pub(super) fn judge_release(&mut self, on_failure: Option<OnFailure>) -> Option<usize> {
        let Some(on_failure) = on_failure else {
            self.reopen();
            return None;
        };
        let stored_revision = self.deployment.metadata.annotations.get(REVISION);
        let begins = self.has_new_generation() && self.revision.as_deref() != stored_revision;
        // Whoever waits for the new rollout must not see how the last one ended.
        if begins && [Some(COMPLETE), Some(TIMED_OUT)].contains(&self.progress_reason()) {
            self.resume_progress();
        }
        if self.new.is_some_and(|new| self.sets[new].outcome() == Some(Outcome::Worked)) {
            return None;
        }
        self.trial = Trial::Open;
        self.discount_unproven_pods();
        let new = self.new?;
        let last_good = self.last_good();
        let way_back = last_good.filter(|_| on_failure == OnFailure::GoBack);
        let set = &self.sets[new];
        let cause = match set.outcome() {
            Some(Outcome::Failed(_)) if way_back.is_none() && set.size > 0 && set.available() == set.size => {
                self.reopen();
                return None;
            }
            Some(Outcome::Failed(cause)) => cause,
            _ if self.deployment.spec.paused => return None,
            _ => self.find_fault(new, last_good, way_back.is_some())?,
        };
        self.fail(new, cause, way_back);
        way_back
    }

    fn resume_progress(&mut self) {
        let message = format!("Deployment \"{}\" is progressing.", self.deployment.metadata.name);
        self.set_progress(ConditionStatus::True, "ReplicaSetUpdated", message);
    }

    /// Takes back a failure, since the pods work after all or the annotation is gone.
    fn reopen(&mut self) {
        if let Some(new) = self.new
            && matches!(self.inputs.releases, Releases::Judged(_))
            && matches!(self.sets[new].outcome(), Some(Outcome::Failed(_)))
        {
            self.sets[new].set_outcome(None);
            self.resume_progress();
        }
    }

    /// The old set that last worked or, if none is marked so, the latest that serves.
    fn last_good(&self) -> Option<usize> {
        let rank = |set: &Set| match set.last_outcome() {
            _ if set.stored.is_deleting() => None,
            Some((revision, Outcome::Worked)) => Some((true, revision)),
            Some((_, Outcome::Failed(_))) => None,
            None => (set.available() > 0).then(|| (false, revision_of(set))),
        };
        let ranked = self.old().into_iter().filter_map(|set| Some((rank(&self.sets[set])?, set)));
        ranked.max().map(|(_, set)| set)
    }

    fn active_pods(&self, set: usize) -> Vec<&Pod> {
        let mut pods = (self.inputs.pods_of)(self.sets[set].stored);
        pods.retain(|pod| pod.is_active());
        pods
    }

    fn plan_again_at(&mut self, second: Option<i64>) {
        let time = second.and_then(|second| Timestamp::from_second(second).ok());
        self.plan.again_at = self.plan.again_at.into_iter().chain(time).min();
    }

    /// A container with no probe is ready until it crashes, and old pods must not go for that.
    fn discount_unproven_pods(&mut self) {
        let now = self.inputs.now.as_second();
        for set in 0..self.sets.len() {
            if self.sets[set].available_replicas == 0
                || matches!(self.sets[set].last_outcome(), Some((_, Outcome::Worked)))
            {
                continue;
            }
            let mut pods = self.active_pods(set);
            pods.retain(|pod| pod.ready);
            let proven_at = |pod: &Pod| {
                pod.ready_since.unwrap_or(0) + if pod.has_restarted() { RESTARTED_POD } else { FIRST_POD }
            };
            let has_a_proven_pod = pods.iter().any(|pod| proven_at(pod) <= now);
            let is_proven = |pod: &Pod| proven_at(pod) <= now || (has_a_proven_pod && !pod.has_restarted());
            let (proven, rest): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| is_proven(pod));
            let (proven, next) = (proven.len() as i64, rest.into_iter().map(proven_at).min());
            self.sets[set].available_replicas = self.sets[set].available_replicas.min(proven);
            self.plan_again_at(next);
        }
    }

    /// Why the release has failed, if it has. Otherwise asks for an inspection of pods that look troubled.
    fn find_fault(&mut self, new: usize, last_good: Option<usize>, goes_back: bool) -> Option<String> {
        if let Releases::Judged(Some(fault)) = self.inputs.releases
            && fault.set == self.sets[new].stored.metadata.uid
        {
            return Some(fault.summary.clone());
        }
        // If the old pods are not well either, the fault may not be the release's.
        let old_pods_are_well =
            last_good.is_some_and(|set| self.sets[set].available() == self.sets[set].size);
        if goes_back && old_pods_are_well && self.progress_reason() == Some(TIMED_OUT) {
            return Some(TOO_SLOW.to_owned());
        }
        let now = self.inputs.now.as_second();
        let set = self.sets[new].stored;
        let pods = self.active_pods(new);
        let troubled =
            pods.iter().filter(|pod| !pod.ready && (pod.phase == Phase::Pending || pod.has_restarted()));
        let refused =
            set.status.conditions.get(REPLICA_FAILURE).and_then(|it| it.last_transition_time.as_ref());
        let refused = refused.and_then(|time| time.parse().ok()).map(Timestamp::as_second);
        let since = troubled.map(|pod| pod.created).chain(refused).min()?;
        if now < since + USUAL_START {
            self.plan_again_at(Some(since + USUAL_START));
            return None;
        }
        // Pods come in the order of their UIDs, so the first few are a fair sample.
        let sample = |pods: Vec<&Pod>, most| pods.into_iter().take(most).map(Object::reference).collect();
        let inspection = Inspection {
            set: set.reference(),
            new_pods: sample(pods, NEW_PODS),
            old_pods: sample(last_good.map(|set| self.active_pods(set)).unwrap_or_default(), OLD_PODS),
            pause: Duration::from_secs(((now - since) / 20).clamp(2, 60).unsigned_abs()),
        };
        self.plan.inspection = Some(Box::new(inspection));
        None
    }

    fn fail(&mut self, new: usize, cause: String, way_back: Option<usize>) {
        let name = |set: usize| &self.sets[set].stored.metadata.name;
        let back =
            way_back.map(|set| format!(" Went back to ReplicaSet \"{}\".", name(set))).unwrap_or_default();
        let message = format!("ReplicaSet \"{}\" has failed. {cause}.{back}", name(new));
        if self
            .status
            .conditions
            .get(PROGRESSING)
            .is_none_or(|it| it.reason != TIMED_OUT || it.message != message)
        {
            self.plan.actions.push(Action::Report(Severity::Warning, "ReleaseFailed", message.clone()));
            self.status.conditions.renew(progressing(
                ConditionStatus::False,
                TIMED_OUT,
                message,
                self.inputs.now,
            ));
        }
        self.sets[new].set_outcome(Some(Outcome::Failed(cause)));
        self.trial = Trial::Failed;
        if way_back.is_some() {
            // The pods that serve nobody go at once, and the others as the good set's take their place.
            self.resize(new, self.sets[new].available());
        }
    }
}
