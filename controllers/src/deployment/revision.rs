//! How the new ReplicaSet is made, and the history of the others.

use std::collections::BTreeMap;

use podpath_client::events::Severity;
use podpath_objects::names::{OUTCOME_ANNOTATION, STANDS_FOR_ANNOTATION};
use serde_json::{Value, json};

use super::draft::{DESIRED_REPLICAS, Draft, MAX_REPLICAS, REVISION, Set, scaling_report};
use super::new_set::{edited_by_admission, name_and_hash, stands_for};
use super::status::progressing;
use crate::action::Action;
use crate::model::{Annotations, ConditionStatus, Deployment, HASH_LABEL, LAST_APPLIED, Object};
use crate::ownership::controlled_by;

const HISTORY: &str = "deployment.kubernetes.io/revision-history";
const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";
const NOT_COPIED: [&str; 8] = [
    OUTCOME_ANNOTATION,
    REVISION,
    HISTORY,
    DESIRED_REPLICAS,
    MAX_REPLICAS,
    ROLLBACK_TO,
    LAST_APPLIED,
    STANDS_FOR_ANNOTATION,
];
const MAX_HISTORY_LENGTH: usize = 2000;

fn copied(annotations: &Annotations) -> impl Iterator<Item = (&str, &str)> {
    annotations.0.iter().filter(|(key, _)| !NOT_COPIED.contains(key))
}

pub(super) fn rollback_target(deployment: &Deployment) -> Option<i64> {
    deployment.metadata.annotations.get(ROLLBACK_TO)?.parse().ok()
}

pub(super) fn revision_of(set: &Set) -> i64 {
    set.number(REVISION).unwrap_or(0)
}

fn extend_history(history: &str, revision: &str) -> String {
    let mut history = if history.is_empty() { revision.to_owned() } else { format!("{history},{revision}") };
    while history.len() > MAX_HISTORY_LENGTH
        && let Some(comma) = history.find(',')
    {
        history.drain(..=comma);
    }
    history
}

impl Draft<'_> {
    fn next_revision(&self) -> i64 {
        self.old().into_iter().map(|set| revision_of(&self.sets[set])).fold(0, i64::max).saturating_add(1)
    }

    /// Brings the new set's revision, annotations and minReadySeconds up to date.
    pub(super) fn sync_revision(&mut self) {
        let Deployment { metadata, spec, .. } = self.deployment;
        let next = self.next_revision();
        let Some(set) = self.new.map(|new| &mut self.sets[new]) else { return };
        let stored = set.stored;
        copied(&metadata.annotations).for_each(|(key, value)| set.annotate(key, value));
        set.min_ready_seconds = spec.min_ready_seconds;
        if revision_of(set) < next {
            if let Some(former) = set.annotation(REVISION).filter(|former| !former.is_empty()) {
                set.annotate(HISTORY, extend_history(set.annotation(HISTORY).unwrap_or_default(), former));
            }
            set.annotate(REVISION, next);
        }
        if stored.spec.template.digest() != spec.template.digest() {
            set.annotate(STANDS_FOR_ANNOTATION, stands_for(stored.metadata.uid, spec.template.digest()));
            if set.annotations.contains_key(STANDS_FOR_ANNOTATION) {
                self.plan.actions.push(edited_by_admission(&stored.metadata.name));
            }
        }
        self.revision = set.annotation(REVISION).map(str::to_owned);
        if self.progress_reason().is_none() {
            let message = format!("Found new replica set \"{}\"", stored.metadata.name);
            self.set_progress(ConditionStatus::True, "FoundNewReplicaSet", message);
        }
    }

    pub(super) fn create_new(&mut self, size: i64) {
        let Deployment { metadata, spec, status, .. } = self.deployment;
        let (name, hash) = name_and_hash(self.deployment);
        if self.inputs.taken_name == Some(&name)
            || self.sets.iter().any(|set| *set.stored.metadata.name == name)
        {
            self.status.collision_count = Some(status.collision_count.unwrap_or(0).wrapping_add(1));
            return;
        }
        let revision = self.next_revision().to_string();
        let mut annotations: BTreeMap<_, Value> =
            copied(&metadata.annotations).map(|(key, value)| (key, value.into())).collect();
        annotations.insert(REVISION, revision.clone().into());
        annotations.insert(DESIRED_REPLICAS, spec.replicas.to_string().into());
        annotations.insert(MAX_REPLICAS, spec.max_replicas().to_string().into());
        let template = spec.template.with_hash(Some(&hash));
        let mut selector = json!(spec.selector);
        selector["matchLabels"][HASH_LABEL] = json!(hash);
        self.plan.actions.push(Action::CreateSet(json!({
            "metadata": {
                "name": name,
                "labels": template["metadata"]["labels"],
                "annotations": annotations,
                "ownerReferences": [controlled_by(&self.deployment.reference())],
            },
            "spec": {
                "replicas": size,
                "minReadySeconds": spec.min_ready_seconds,
                "selector": selector,
                "template": template,
            },
        })));
        self.plan.actions.extend(scaling_report(&name, 0, size));

        if spec.progress_deadline().is_some() {
            let stored = status.conditions.clone();
            let name = name.clone();
            let now = self.inputs.now;
            self.plan.fallback = Some(Box::new(move |error| {
                let message = format!("Failed to create new replica set \"{name}\": {}", error?);
                let mut conditions = stored.clone();
                conditions.set(progressing(ConditionStatus::False, "ReplicaSetCreateError", message, now));
                (conditions != stored).then(|| json!({"status": {"conditions": conditions}}))
            }));
        }
        self.set_progress(
            ConditionStatus::True,
            "NewReplicaSetCreated",
            format!("Created new replica set \"{name}\""),
        );
        self.revision = Some(revision);
        self.created = Some((name, size));
    }

    /// Deletes the sets past the history limit. One that still has pods stays, and no other goes in its place.
    pub(super) fn trim_history(&mut self) {
        let Some(limit) = self.deployment.spec.history_limit() else { return };
        let mut old: Vec<_> = self.old().into_iter().map(|set| &self.sets[set]).collect();
        old.retain(|set| !set.stored.is_deleting());
        old.sort_by_key(|set| revision_of(set));
        old.truncate(old.len().saturating_sub(limit));
        old.retain(|Set { size, stored, .. }| {
            (*size, stored.spec.replicas, stored.status.replicas) == (0, 0, 0) && stored.is_observed()
        });
        self.plan.actions.extend(old.iter().map(|set| Action::DeleteSet(set.stored.reference())));
    }

    /// Acts on the annotation that `spec.rollbackTo` of the old API became. Revision 0 is the last but one.
    pub(super) fn roll_back(&mut self, revision: i64) -> Vec<Action> {
        self.sync_revision();
        let Deployment { metadata, spec, .. } = self.deployment;
        let mut revisions: Vec<_> = self.sets.iter().map(revision_of).collect();
        revisions.sort_unstable();
        let wanted = if revision == 0 { revisions.into_iter().nth_back(1).unwrap_or(0) } else { revision };
        let target =
            self.sets.iter().find(|set| wanted != 0 && revision_of(set) == wanted).map(|set| set.stored);

        let mut patch = json!({"metadata": {"annotations": {ROLLBACK_TO: null}}});
        let warning = |reason, message: &str| Action::Report(Severity::Warning, reason, message.to_owned());
        let report = match target {
            None if wanted == 0 => {
                warning("DeploymentRollbackRevisionNotFound", "Unable to find last revision.")
            }
            None => {
                warning("DeploymentRollbackRevisionNotFound", "Unable to find the revision to rollback to.")
            }
            Some(set) if set.spec.template.digest() == spec.template.digest() => warning(
                "DeploymentRollbackTemplateUnchanged",
                &format!(
                    "The rollback revision contains the same template as current deployment \"{}\"",
                    metadata.name
                ),
            ),
            Some(set) => {
                let annotations = &mut patch["metadata"]["annotations"];
                copied(&metadata.annotations).for_each(|(key, _)| annotations[key] = Value::Null);
                copied(&set.metadata.annotations).for_each(|(key, value)| annotations[key] = value.into());
                patch["spec"]["template"] = set.spec.template.with_hash(None);
                patch["spec"]["template"]["$patch"] = "replace".into();
                let message = format!("Rolled back deployment \"{}\" to revision {wanted}", metadata.name);
                Action::Report(Severity::Normal, "DeploymentRollback", message)
            }
        };
        vec![Action::EditOwner(patch), report]
    }
}
