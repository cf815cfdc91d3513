//! What a Deployment needs next.

mod draft;
mod new_set;
mod outcome;
mod release;
mod revision;
mod rollout;
mod scale;
mod status;
#[cfg(test)]
mod tests;

use podpath_client::events::Severity;

use self::draft::Draft;
pub(crate) use self::draft::{DESIRED_REPLICAS, DeploymentInputs};
pub(crate) use self::new_set::{edited_by_admission, stands_for};
pub(crate) use self::release::Releases;
use self::release::Trial;
pub(crate) use self::status::is_stuck;
use crate::action::{Action, Plan};
use crate::model::{Deployment, Object};
use crate::ownership::claims;

pub(crate) fn plan<'a>(deployment: &'a Deployment, inputs: &'a DeploymentInputs<'a>) -> Plan {
    let spec = &deployment.spec;
    if deployment.is_unreadable || inputs.sets.iter().any(|set| set.is_unreadable) {
        tracing::debug!("left alone, since it or one of its ReplicaSets cannot be read");
        return Plan::default();
    }
    if spec.selector.is_empty() {
        let message = "This deployment is selecting all pods. A non-empty selector is required.";
        return vec![Action::Report(Severity::Warning, "SelectingAll", message.into())].into();
    }
    let claims = claims(deployment, &spec.selector, inputs.sets.iter().chain(&inputs.orphans).copied());
    if !claims.is_empty() {
        return claims.into();
    }

    let mut draft = Draft::new(deployment, inputs);
    if deployment.is_deleting() {
        tracing::debug!("only counting, since it is being deleted");
        draft.count();
        return draft.finish();
    }
    if let Some(revision) = revision::rollback_target(deployment).filter(|_| !spec.paused) {
        tracing::debug!(revision, "rolling back, as its annotation asks");
        return draft.roll_back(revision).into();
    }
    let on_failure = draft.on_failure();
    if on_failure.is_some() {
        draft.note_success();
    }
    draft.note_pause();
    draft.sync_revision();
    let way_back = draft.judge_release(on_failure);
    // Going back is a rollout to the last good set.
    let new = draft.new;
    draft.new = way_back.or(new);
    let only_scales = spec.paused || draft.was_scaled();
    if only_scales {
        tracing::debug!(
            paused = spec.paused,
            replicas = spec.replicas,
            "only scaling, since it is paused or was scaled"
        );
        draft.scale();
    } else {
        tracing::debug!(
            recreates = spec.recreates(),
            available = draft.total(|set| set.available()),
            min_available = spec.min_available(),
            max_replicas = spec.max_replicas(),
            "rolling out"
        );
        if spec.recreates() {
            draft.recreate();
        } else {
            draft.roll();
        }
    }
    draft.new = new;
    let is_at_rest = if only_scales {
        spec.paused && revision::rollback_target(deployment).is_none()
    } else {
        !draft.resizes() && status::is_complete(deployment, &deployment.status)
    };
    // The way back must stay open.
    if is_at_rest && draft.trial == Trial::None {
        draft.trim_history();
    }
    draft.count();
    if !only_scales {
        draft.judge_progress();
    }
    draft.finish()
}
