//! A workload is planned for once nothing about it has changed for a while. If there is something to do, and still is
//! as long again later, stock has left it undone. There is no I/O here.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use podpath_client::watch::Event;
use podpath_daemon::shadow::{Comparison, Outcome};
use podpath_objects::uid::Uid;
use serde_json::json;
use tokio::time::Instant;

use crate::action::{Action, Plan};
use crate::deployment::DESIRED_REPLICAS;
use crate::deployment::Releases;
use crate::model::{Object, REPLICA_FAILURE};
use crate::options::{Controller, Options};
use crate::progress::ProgressMetrics;
use crate::snapshot::{Snapshot, Wake};

struct Look {
    due: Instant,
    /// What the last look found still to do.
    undone: Option<Comparison>,
}

pub(super) struct Judge {
    options: Options,
    snapshot: Snapshot,
    patience: Duration,
    looks: HashMap<Uid, Look>,
    pub found: Vec<Comparison>,
}

impl Judge {
    pub(super) fn new(options: &Options, metrics: ProgressMetrics, patience: Duration) -> Self {
        // These only choose which pods go and when, which shows in no state of rest.
        let options = Options { spread_scale_down: false, wait_for_endpoints: false, ..options.clone() };
        let snapshot = Snapshot::new(options.clone(), metrics);
        Self { options, snapshot, patience, looks: HashMap::new(), found: Vec::new() }
    }

    pub(super) fn take_in<T>(
        &mut self,
        batch: Vec<Event<T>>,
        apply: fn(&mut Snapshot, Event<T>, &mut Vec<Wake>),
        now: Instant,
    ) {
        let mut wakes = Vec::new();
        for event in batch {
            apply(&mut self.snapshot, event, &mut wakes);
        }
        for Wake::Changed(owner) | Wake::MayRetry(owner) in wakes {
            let before = self.looks.insert(owner, Look { due: now + self.patience, undone: None });
            let overtaken = before.and_then(|look| look.undone);
            self.found
                .extend(overtaken.map(|comparison| Comparison { outcome: Outcome::Race, ..comparison }));
        }
    }

    pub(super) fn look(&mut self, now: Instant, time: Timestamp) {
        if !self.snapshot.is_complete() {
            return;
        }
        let due: Vec<_> = self.looks.extract_if(|_, look| look.due <= now).collect();
        for (owner, look) in due {
            let Some((comparison, again_at)) = self.compare(owner, time) else { continue };
            if comparison.outcome != Outcome::Same && look.undone.is_none() {
                self.looks.insert(owner, Look { due: now + self.patience, undone: Some(comparison) });
                continue;
            }
            self.found.push(comparison);
            if let Some(wait) = again_at.and_then(|at| Duration::try_from(time.duration_until(at)).ok())
                && let Some(due) = now.checked_add(wait + self.patience)
            {
                self.looks.insert(owner, Look { due, undone: None });
            }
        }
    }

    /// With the time at which the plan will change by itself.
    fn compare(&self, owner: Uid, time: Timestamp) -> Option<(Comparison, Option<Timestamp>)> {
        let snapshot = &self.snapshot;
        let (controller, reference, status, plan) = if let Some(deployment) = snapshot.deployment(owner) {
            let plan = snapshot.plan_deployment(owner, None, Releases::AsStock, time)?;
            (Controller::Deployment, deployment.reference(), json!(deployment.status), plan)
        } else {
            let set = snapshot.replica_set(owner)?;
            (
                Controller::ReplicaSet,
                set.reference(),
                json!(set.status),
                snapshot.plan_replica_set(owner, true, time)?,
            )
        };
        if !self.options.runs(controller) {
            return None;
        }
        let Plan { mut actions, again_at, .. } = plan;
        actions.retain(|action| !matches!(action, Action::Report(..) | Action::StopIfOrphaned(_)));
        let outcome = match &actions[..] {
            [] => Outcome::Same,
            actions if self.is_deliberate(owner, actions) => Outcome::Deliberate,
            _ => Outcome::Different,
        };
        let ours: Vec<_> = actions.iter().map(ToString::to_string).collect();
        let comparison = Comparison {
            outcome,
            object: format!("{} {reference}", reference.kind.name),
            stock: format!("at rest with the status {status}"),
            ours: ours.join("; "),
        };
        Some((comparison, again_at))
    }

    fn is_deliberate(&self, owner: Uid, actions: &[Action]) -> bool {
        let has = |wanted: fn(&Action) -> bool| actions.iter().any(wanted);
        if let Some(set) = self.snapshot.replica_set(owner) {
            // Stock is waiting out a back-off of up to 16 minutes, and we would try again sooner.
            return set.status.conditions.get(REPLICA_FAILURE).is_some()
                && has(|action| matches!(action, Action::CreatePods { .. } | Action::DeletePods(_)));
        }
        let Some(deployment) = self.snapshot.deployment(owner) else { return false };
        let was_refused = deployment
            .status
            .conditions
            .get("Progressing")
            .is_some_and(|it| it.reason == "ReplicaSetCreateError");
        let makes_a_set = has(|action| matches!(action, Action::CreateSet(_)));
        let passes_failed_pods = deployment.spec.recreates()
            && self.snapshot.has_ended_pods(deployment)
            && (makes_a_set || has(|action| matches!(action, Action::EditSet { .. })));
        let mends_an_annotation = |action: &Action| {
            let Action::EditSet { set, patch, .. } = action else { return false };
            let keeps_its_size = self
                .snapshot
                .replica_set(set.uid)
                .is_some_and(|set| patch["spec"]["replicas"] == set.spec.replicas);
            keeps_its_size && patch["metadata"]["annotations"][DESIRED_REPLICAS].is_string()
        };
        (was_refused && makes_a_set) || passes_failed_pods || actions.iter().any(mends_an_annotation)
    }
}
