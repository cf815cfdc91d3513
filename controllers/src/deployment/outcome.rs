//! How the rollout to a ReplicaSet has ended. It is kept on the set, and so outlasts the process.

use podpath_objects::names::OUTCOME_ANNOTATION;

use super::draft::Set;
use super::revision::revision_of;

#[derive(Clone, PartialEq)]
pub(super) enum Outcome {
    Worked,
    /// With its cause.
    Failed(String),
}

impl Set<'_> {
    /// With the revision that the set then had. The value names the set, since `kubectl rollout undo` copies
    /// annotations about.
    pub(super) fn last_outcome(&self) -> Option<(i64, Outcome)> {
        let (subject, words) = self.annotation(OUTCOME_ANNOTATION)?.split_once(' ')?;
        let (uid, revision) = subject.split_once('/')?;
        let outcome = match words.strip_prefix("failed: ") {
            Some(cause) => Outcome::Failed(cause.to_owned()),
            None if words == "worked" => Outcome::Worked,
            None => return None,
        };
        (self.stored.metadata.uid == uid.into()).then_some((revision.parse().ok()?, outcome))
    }

    /// A set whose template is applied again gets a new revision, and with it a new trial.
    pub(super) fn outcome(&self) -> Option<Outcome> {
        self.last_outcome().filter(|(revision, _)| *revision == revision_of(self)).map(|(_, outcome)| outcome)
    }

    pub(super) fn set_outcome(&mut self, outcome: Option<Outcome>) {
        let subject = format!("{}/{}", self.stored.metadata.uid, revision_of(self));
        let value = match outcome {
            Some(Outcome::Worked) => format!("{subject} worked"),
            Some(Outcome::Failed(cause)) => format!("{subject} failed: {cause}"),
            None => format!("{subject} open"),
        };
        self.annotate(OUTCOME_ANNOTATION, value);
    }
}
