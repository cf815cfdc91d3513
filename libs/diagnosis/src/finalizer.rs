//! An object that was deleted, and stays.

use jiff::SignedDuration;
use podpath_objects::text::some_of;
use serde_json::json;

use super::model::Metadata;
use super::words::roughly;
use super::{Cause, Finding, Health, Snapshot};
use crate::target::{AnyKind, Subject};

/// None unless the object is being deleted.
pub(crate) fn health(kind: AnyKind, metadata: &Metadata, snapshot: &Snapshot) -> Option<Health> {
    let deleted = Some(metadata.deletion_timestamp?);
    Some(match metadata.finalizers.first() {
        Some(finalizer) if snapshot.is_overdue(deleted) => {
            let finding = held(metadata.subject(kind), finalizer, snapshot.since(deleted));
            let later = &metadata.finalizers[1..];
            if later.is_empty() {
                finding
            } else {
                finding.evidence(format!("It also has {}.", some_of(later, 4)))
            }
            .into()
        }
        _ => Health::Waiting("it is being deleted".to_owned()),
    })
}

/// The finding for an object whose first finalizer is `finalizer`.
pub(crate) fn held(object: Subject, finalizer: &str, waited: SignedDuration) -> Finding {
    let name = object.to_string();
    let finding =
        Finding::new(Cause::Finalizer, object, format!("The finalizer {finalizer} holds up a deletion"))
            .evidence(format!(
                "{name} was deleted {} ago, and stays until {finalizer} is removed",
                roughly(waited)
            ));
    // Without these, data would be deleted while it is in use.
    match finalizer {
        "kubernetes.io/pvc-protection" => finding.advice("It goes once no pod uses it."),
        "kubernetes.io/pv-protection" => finding.advice("It goes once its claim is deleted."),
        _ => {
            let path = "/metadata/finalizers/0";
            let patch =
                json!([{"op": "test", "path": path, "value": finalizer}, {"op": "remove", "path": path}]);
            finding.remedy(
                "The controller that set it should remove it. To skip whatever it cleans up:",
                &["patch", &name, "--type", "json", "-p", &patch.to_string()],
            )
        }
    }
}
