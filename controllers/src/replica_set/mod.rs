//! What a ReplicaSet needs next.

#[cfg(test)]
mod tests;
mod victims;

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use podpath_objects::backoff::Backoff;
use podpath_objects::labels::Labels;
use serde_json::{Value, json};

use crate::action::{Action, Plan};
use crate::endpoints::{Endpoints, keep_serving};
use crate::model::{
    Condition, ConditionStatus, NameHash, Object, Pod, REPLICA_FAILURE, ReplicaSet, ReplicaSetStatus,
};
use crate::ownership::{claims, controlled_by};

const MAX_BURST: usize = 500;
const AFTER_FAILED_PODS: Backoff = Backoff { first: Duration::from_secs(1), limit: Duration::from_secs(60) };
const FAILED_PODS_COUNT_FOR_SECONDS: i64 = 15 * 60;

/// What a plan knows beside the ReplicaSet itself.
pub(crate) struct ReplicaSetInputs<'a> {
    /// The pods that it controls.
    pub pods: Vec<&'a Pod>,
    /// The pods of its namespace that nothing controls.
    pub orphans: Vec<&'a Pod>,
    /// The pods of every set that has the same controller as this one. None if it has no controller.
    pub family: &'a dyn Fn() -> Option<Vec<&'a Pod>>,
    /// None if scale-down is to ignore the topology.
    pub node_labels: Option<&'a dyn Fn(NameHash) -> Option<&'a Labels>>,
    pub endpoints: &'a Endpoints,
    /// Whether the EndpointSlice controller has just been seen to write.
    pub has_sign_of_life: bool,
    /// Whether the apiserver is known to keep `terminatingReplicas`, as it does from 1.35.
    pub keeps_terminating_count: bool,
    pub now: Timestamp,
}

pub(crate) fn plan(set: &ReplicaSet, inputs: &ReplicaSetInputs) -> Plan {
    if set.is_unreadable {
        tracing::debug!("left alone, since it cannot be read");
        return Plan::default();
    }
    let candidates = inputs.pods.iter().chain(&inputs.orphans).copied().filter(|pod| pod.is_active());
    let claims = claims(set, &set.spec.selector, candidates);
    if !claims.is_empty() {
        return claims.into();
    }

    let mut active = inputs.pods.clone();
    active.retain(|pod| pod.is_active() && set.spec.selector.matches(&pod.labels));
    let (mut status, next_available) = count(set, &active, inputs);
    let wanted = usize::try_from(set.spec.replicas).unwrap_or(0);
    let count = if set.is_deleting() { 0 } else { wanted.abs_diff(active.len()).min(MAX_BURST) };
    let held_until = if wanted > active.len() { backed_off_until(inputs) } else { None };
    let backs_off = held_until.is_some();
    tracing::debug!(
        wanted,
        active = active.len(),
        ready = status.ready_replicas,
        backs_off,
        "counted its pods"
    );
    let again_at = next_available.into_iter().chain(held_until).min();
    let mut plan =
        Plan { again_at: again_at.and_then(|it| Timestamp::from_second(it).ok()), ..Plan::default() };

    let mut resize = None;
    if count > 0 && wanted < active.len() {
        let mut victims = victims::choose(set, active, count, inputs);
        let family = (inputs.family)().unwrap_or_else(|| inputs.pods.clone());
        plan.hold = keep_serving(&mut victims, &family, inputs.endpoints, inputs.has_sign_of_life);
        if victims.is_empty() {
            // Nothing is tried, so a failure is not over.
            status.conditions = set.status.conditions.clone();
        } else {
            resize =
                Some((Action::DeletePods(victims.into_iter().map(Pod::reference).collect()), "FailedDelete"));
        }
    } else if count > 0 && !backs_off {
        let pod = set.spec.template.new_pod(&set.metadata.name, controlled_by(&set.reference()));
        resize = Some((Action::CreatePods { pod, count }, "FailedCreate"));
    }

    let mut stored = set.status.clone();
    if inputs.keeps_terminating_count {
        // No count is negative, so a set from before the cluster's upgrade gets its first one.
        stored.terminating_replicas.get_or_insert(-1);
    }
    if let Some((action, reason)) = resize {
        plan.actions.push(action);
        let before = stored.clone();
        let after = status.clone();
        let now = inputs.now;
        plan.fallback =
            Some(Box::new(move |error| status_patch(&before, failed(&before, after, reason, error, now))));
        // The next plan follows at once with new counts, so the generation alone is not worth a write.
        stored.observed_generation = status.observed_generation;
    }
    plan.actions.extend(status_patch(&stored, status).map(Action::WriteStatus));
    plan
}

/// The status if nothing fails, and the second at which the next pod will be available.
fn count(set: &ReplicaSet, active: &[&Pod], inputs: &ReplicaSetInputs) -> (ReplicaSetStatus, Option<i64>) {
    let now = inputs.now.as_second();
    let available_at = |pod: &Pod| match set.spec.min_ready_seconds {
        0 => pod.ready.then_some(i64::MIN),
        seconds => pod.ready_since.map(|since| since + i64::from(seconds)),
    };
    let how_many = |test: &dyn Fn(&Pod) -> bool| active.iter().filter(|pod| test(pod)).count() as i64;
    let terminating =
        inputs.pods.iter().filter(|it| it.is_terminating() && set.spec.selector.matches(&it.labels));
    let mut status = ReplicaSetStatus {
        observed_generation: set.metadata.generation,
        replicas: active.len() as i64,
        fully_labeled_replicas: how_many(&|pod| pod.labels.contains_all(set.spec.template.labels())),
        ready_replicas: how_many(&|pod| pod.ready),
        available_replicas: how_many(&|pod| available_at(pod).is_some_and(|at| at <= now)),
        terminating_replicas: Some(terminating.count() as i64),
        conditions: set.status.conditions.clone(),
    };
    status.conditions.remove(REPLICA_FAILURE);
    (status, active.iter().filter_map(|pod| available_at(pod)).filter(|at| *at > now).min())
}

/// `status` after a failure. The first failure's message stays for as long as failures go on.
fn failed(
    stored: &ReplicaSetStatus,
    mut status: ReplicaSetStatus,
    reason: &str,
    error: Option<String>,
    now: Timestamp,
) -> ReplicaSetStatus {
    match error {
        None => {}
        Some(_) if stored.conditions.get(REPLICA_FAILURE).is_some() => {
            status.conditions = stored.conditions.clone()
        }
        Some(message) => status.conditions.set(Condition {
            last_update_time: None,
            ..Condition::new(REPLICA_FAILURE, ConditionStatus::True, reason, message, now)
        }),
    }
    status
}

fn status_patch(stored: &ReplicaSetStatus, status: ReplicaSetStatus) -> Option<Value> {
    // An apiserver that does not keep this count must not be sent it again and again.
    let terminating_replicas = stored.terminating_replicas.and(status.terminating_replicas);
    (ReplicaSetStatus { terminating_replicas, ..status.clone() } != *stored)
        .then(|| json!({"status": status}))
}

/// The second before which no pod is to be made, if that is still to come.
///
/// Pods that failed stay, so they are the record: each second in which some were made is one attempt. A
/// pod that was made later and became ready wipes the slate.
fn backed_off_until(ReplicaSetInputs { pods, now, .. }: &ReplicaSetInputs) -> Option<i64> {
    let last_success = pods.iter().filter(|pod| pod.ready && pod.is_active()).map(|pod| pod.created).max();
    let since = last_success.unwrap_or(0).max(now.as_second() - FAILED_PODS_COUNT_FOR_SECONDS);
    let failed = pods.iter().filter(|pod| pod.has_ended() && !pod.deleting && pod.created >= since);
    let attempts: BTreeSet<_> = failed.map(|pod| pod.created).collect();
    let until = attempts.last()? + AFTER_FAILED_PODS.delay(attempts.len() as u32).as_secs() as i64;
    (until > now.as_second()).then_some(until)
}
