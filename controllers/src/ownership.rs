//! Which objects an owner adopts and releases.

use podpath_kit::labels::Selector;
use podpath_kit::object::Reference;
use serde_json::{Value, json};

use crate::action::Action;
use crate::model::Object;

/// The owner reference that makes `owner` an object's controller.
pub fn controlled_by(owner: &Reference) -> Value {
    json!({
        "apiVersion": owner.kind.api_version,
        "kind": owner.kind.name,
        "name": owner.name,
        "uid": owner.uid,
        "controller": true,
        "blockOwnerDeletion": true,
    })
}

/// What must change before `owner` controls just those `candidates` that it selects. They are its own
/// children, and the orphans of its namespace.
pub fn claims<'a, Child: Object>(
    owner: &impl Object,
    selector: &Selector,
    candidates: impl Iterator<Item = &'a Child>,
) -> Vec<Action> {
    if owner.is_deleting() {
        return Vec::new();
    }
    let (mut actions, mut adopted) = (Vec::new(), Vec::new());
    for child in candidates {
        match (child.controller().is_some(), selector.matches(child.labels())) {
            (true, false) => actions.push(Action::Release(child.reference())),
            (false, true) if !child.is_deleting() => adopted.push(child.reference()),
            _ => {}
        }
    }
    actions.extend((!adopted.is_empty()).then_some(Action::Adopt(adopted)));
    actions
}
