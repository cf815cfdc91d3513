//! Which objects an owner adopts and releases.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use podpath_objects::labels::Selector;
use podpath_objects::object::Reference;

use crate::action::{Action, Plan};
use crate::model::Object;

/// The owner reference that makes `owner` an object's controller.
pub(crate) fn controlled_by(owner: &Reference) -> OwnerReference {
    OwnerReference {
        api_version: owner.kind.api_version.to_owned(),
        kind: owner.kind.name.to_owned(),
        name: owner.name.to_string(),
        uid: owner.uid.to_string(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    }
}

/// What must change before `owner` controls just those `candidates` that it selects. They are its own
/// children, and the orphans of its namespace.
pub(crate) fn claims<'a, Child: Object>(
    owner: &impl Object,
    selector: &Selector,
    candidates: impl Iterator<Item = &'a Child>,
) -> Vec<Action> {
    if owner.is_deleting() {
        return Vec::new();
    }
    let mut actions = Vec::new();
    let mut adopted = Vec::new();
    for child in candidates {
        match (child.controller().is_some(), selector.matches(child.labels())) {
            (true, false) => actions.push(Action::Release(child.reference())),
            (false, true) if !child.is_deleting() => adopted.push(child.reference()),
            _ => {}
        }
    }
    if !adopted.is_empty() {
        actions.push(Action::Adopt(adopted));
    }
    actions
}

/// Each kind has its own watch, so an owner may be seen before the orphans that it was made for. Nothing is
/// created until the apiserver has said that `left_behind` are not such orphans.
pub(crate) fn check_for_orphans(plan: &mut Plan, left_behind: Vec<&impl Object>) {
    if plan.actions.iter().any(|action| matches!(action, Action::CreateSet(_) | Action::CreatePods { .. })) {
        let checks = left_behind.into_iter().map(|child| Action::StopIfOrphaned(child.reference()));
        plan.actions.splice(..0, checks);
    }
}
