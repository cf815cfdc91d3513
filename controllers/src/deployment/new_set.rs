//! Which ReplicaSet has the Deployment's template.

use podpath_client::events::Severity;
use podpath_objects::names::STANDS_FOR_ANNOTATION;
use podpath_objects::uid::Uid;

use crate::action::Action;
use crate::model::{Deployment, Digest, ReplicaSet};

/// The value of [`STANDS_FOR_ANNOTATION`]. It names the set, since `kubectl rollout undo` copies annotations about.
pub(crate) fn stands_for(set: Uid, template: Digest) -> String {
    format!("{set}/{template}")
}

pub(crate) fn edited_by_admission(set_name: &str) -> Action {
    let message = format!(
        "Admission changed the pod template of replica set {set_name}, which is used as it is. \
         A webhook should change Deployments or Pods, not ReplicaSets"
    );
    Action::Report(Severity::Warning, "ReplicaSetTemplateChanged", message)
}

/// `sets` are oldest first. Templates decide, not hashes, so the sets that stock made are found too.
pub(super) fn find_new(deployment: &Deployment, sets: &[&ReplicaSet]) -> Option<usize> {
    let digest = deployment.spec.template.digest();
    sets.iter().position(|set| set.spec.template.digest() == digest).or_else(|| {
        let (name, _) = name_and_hash(deployment);
        sets.iter().position(|ReplicaSet { metadata, .. }| {
            let was_born_edited = *metadata.name == name && metadata.generation == 1;
            was_born_edited
                || metadata.annotations.get(STANDS_FOR_ANNOTATION) == Some(&stands_for(metadata.uid, digest))
        })
    })
}

pub(super) fn name_and_hash(Deployment { metadata, spec, status, .. }: &Deployment) -> (String, String) {
    let hash = spec.template.digest().label(status.collision_count);
    let prefix = &metadata.name[..metadata.name.floor_char_boundary(252 - hash.len())];
    (format!("{}-{hash}", prefix.trim_end_matches('.')), hash)
}
