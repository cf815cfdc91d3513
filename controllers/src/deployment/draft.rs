//! A Deployment's ReplicaSets and status as a plan changes them. Each object then takes one write.

use std::collections::BTreeMap;

use jiff::Timestamp;
use podpath_client::events::Severity;
use serde_json::json;

use super::new_set::find_new;
use super::release::{Releases, Trial};
use crate::action::{Action, Plan};
use crate::model::{Deployment, DeploymentStatus, Object, Pod, ReplicaSet};

pub(super) const REVISION: &str = "deployment.kubernetes.io/revision";
pub(crate) const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
pub(super) const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";

/// What a plan knows beside the Deployment itself.
pub(crate) struct DeploymentInputs<'a> {
    /// The ReplicaSets that it controls.
    pub sets: Vec<&'a ReplicaSet>,
    /// The ReplicaSets of its namespace that nothing controls.
    pub orphans: Vec<&'a ReplicaSet>,
    pub pods_of: &'a dyn Fn(&ReplicaSet) -> Vec<&'a Pod>,
    /// A ReplicaSet name that was found to be in use.
    pub taken_name: Option<&'a str>,
    pub releases: Releases<'a>,
    pub surge_counts_terminating: bool,
    pub now: Timestamp,
}

pub(super) struct Set<'a> {
    pub stored: &'a ReplicaSet,
    pub size: i64,
    /// Those that are to change.
    pub annotations: BTreeMap<&'a str, String>,
    pub min_ready_seconds: i32,
    /// As its status says, less the pods that a release on trial cannot rely on yet.
    pub available_replicas: i64,
}

impl<'a> Set<'a> {
    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str).or_else(|| self.stored.metadata.annotations.get(key))
    }

    pub(super) fn number(&self, key: &str) -> Option<i64> {
        self.annotation(key)?.parse().ok()
    }

    pub(super) fn annotate(&mut self, key: &'a str, value: impl ToString) {
        let value = value.to_string();
        if self.annotation(key) != Some(&value) {
            self.annotations.insert(key, value);
        }
    }

    /// The available pods that will still be there once it has shrunk to its size.
    pub(super) fn available(&self) -> i64 {
        self.available_replicas.min(self.size)
    }
}

pub(super) struct Draft<'a> {
    pub deployment: &'a Deployment,
    pub inputs: &'a DeploymentInputs<'a>,
    /// Oldest first.
    pub sets: Vec<Set<'a>>,
    /// Which of `sets` has the Deployment's template.
    pub new: Option<usize>,
    /// The name and size of the new set, if this plan makes it.
    pub created: Option<(String, i64)>,
    pub revision: Option<String>,
    pub status: DeploymentStatus,
    pub trial: Trial,
    pub plan: Plan,
}

impl<'a> Draft<'a> {
    pub(super) fn new(deployment: &'a Deployment, inputs: &'a DeploymentInputs<'a>) -> Self {
        let mut stored = inputs.sets.clone();
        stored.retain(|set| deployment.spec.selector.matches(set.labels()));
        stored.sort_by_key(|set| (set.metadata.creation_timestamp, &set.metadata.name));
        let new = find_new(deployment, &stored);
        let draft = |stored: &'a ReplicaSet| Set {
            stored,
            size: stored.spec.replicas,
            annotations: BTreeMap::new(),
            min_ready_seconds: stored.spec.min_ready_seconds,
            available_replicas: stored.status.available_replicas,
        };
        let sets = stored.into_iter().map(draft).collect();
        let status = deployment.status.clone();
        Self {
            deployment,
            inputs,
            sets,
            new,
            created: None,
            revision: None,
            status,
            trial: Trial::None,
            plan: Plan::default(),
        }
    }

    /// The positions of the old sets, oldest first.
    pub(super) fn old(&self) -> Vec<usize> {
        (0..self.sets.len()).filter(|set| Some(*set) != self.new).collect()
    }

    pub(super) fn total(&self, each: impl Fn(&Set) -> i64) -> i64 {
        self.sets.iter().map(each).sum()
    }

    pub(super) fn resize(&mut self, set: usize, size: i64) {
        if self.sets[set].size != size {
            self.sets[set].size = size;
            self.stamp(set);
        }
    }

    /// Notes on the set what the Deployment's size was when the set got its own.
    pub(super) fn stamp(&mut self, set: usize) {
        self.sets[set].annotate(DESIRED_REPLICAS, self.deployment.spec.replicas);
        self.sets[set].annotate(MAX_REPLICAS, self.deployment.spec.max_replicas());
    }

    pub(super) fn resizes(&self) -> bool {
        self.created.is_some() || self.sets.iter().any(|set| set.size != set.stored.spec.replicas)
    }

    pub(super) fn finish(self) -> Plan {
        let Self { deployment, mut plan, sets, status, revision, new, .. } = self;
        let mut actions = Vec::new();
        for (position, Set { stored, size, annotations, min_ready_seconds, .. }) in
            sets.into_iter().enumerate()
        {
            let before = stored.spec.replicas;
            if size == before && annotations.is_empty() && min_ready_seconds == stored.spec.min_ready_seconds
            {
                continue;
            }
            let patch = json!({
                "metadata": {"resourceVersion": stored.metadata.resource_version, "annotations": annotations},
                "spec": {"replicas": size, "minReadySeconds": min_ready_seconds},
            });
            let keeps = Some(deployment.spec.template.digest())
                .filter(|digest| Some(position) == new && *digest == stored.spec.template.digest());
            actions.push(Action::EditSet { set: stored.reference(), patch, keeps });
            actions.extend(scaling_report(&stored.metadata.name, before, size));
        }
        plan.actions.splice(..0, actions);

        let revision =
            revision.filter(|revision| deployment.metadata.annotations.get(REVISION) != Some(revision));
        // An apiserver that does not keep this count must not be sent it again and again.
        let terminating_replicas = deployment.status.terminating_replicas.and(status.terminating_replicas);
        if revision.is_some()
            || (DeploymentStatus { terminating_replicas, ..status.clone() }) != deployment.status
        {
            let mut patch = json!({"status": status});
            if let Some(revision) = revision {
                // Through the main resource, an annotation would raise the generation.
                patch["metadata"] = json!({"annotations": {REVISION: revision}});
            }
            plan.actions.push(Action::WriteStatus(patch));
        }
        plan
    }
}

pub(super) fn scaling_report(name: &str, from: i64, to: i64) -> Option<Action> {
    let direction = if to > from { "up" } else { "down" };
    let message = format!("Scaled {direction} replica set {name} from {from} to {to}");
    (from != to).then_some(Action::Report(Severity::Normal, "ScalingReplicaSet", message))
}
