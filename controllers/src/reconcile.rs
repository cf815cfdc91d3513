//! A controller, on kube-runtime's `applier`. There is one for Deployments and one for ReplicaSets.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::{self, Config, applier};
use podpath_client::api::Error;
use podpath_objects::object::{Reference, Version};
use podpath_objects::uid::Uid;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::action::{Action, Plan};
use crate::context::Context;
use crate::deployment::Releases;
use crate::executor::{Executor, Failure, LastSync, Outcome};
use crate::expectations::Expectations;
use crate::metrics::Counted;
use crate::options::Controller;
use crate::queue::Owner;
use crate::snapshot::Snapshot;

/// Far more than may write at once. It only bounds what the applier polls, which is every reconcile on each waking.
const RECONCILES_AT_ONCE: u16 = 512;
/// With this many other owners being written for, Events are sparing.
const CROWDED_FROM: i64 = 16;
/// Alarms are set by the wall clock, which may be stepped meanwhile.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

/// A plan, and what it was made from.
struct Planned {
    plan: Plan,
    owner: Reference,
    version: Version,
    last_sync: LastSync,
}

#[derive(Debug, thiserror::Error)]
#[error("{failure}")]
struct SyncFailed {
    failure: Failure,
    /// When time alone changes the plan.
    again_at: Option<Timestamp>,
}

pub(crate) async fn run(controller: Controller, context: Arc<Context>) {
    let queue = context.queue(controller);
    let requests = queue.requests().map(Ok::<_, Infallible>);
    let config = Config::default().concurrency(RECONCILES_AT_ONCE);
    let results = applier(spawn_reconcile, error_policy, context.clone(), queue.store(), requests, config);
    // Each failure has been logged already.
    results.for_each(async |_| {}).await;
}

/// In a task of its own, so that it is polled only when it can go on. It ends with the term.
fn spawn_reconcile(
    owner: Arc<Owner>,
    context: Arc<Context>,
) -> impl Future<Output = Result<controller::Action, SyncFailed>> + Unpin {
    let kind = owner.controller.kind().name;
    let span = tracing::info_span!("reconcile", kind, namespace = owner.namespace(), name = owner.name_any());
    let task = AbortOnDropHandle::new(tokio::spawn(reconcile(owner, context).instrument(span)));
    task.map(|ended| ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
}

/// The applier never runs one owner twice at once, and this ends only when the watches show its writes. So no
/// plan is ever made on a view that is older than the last plan's writes.
async fn reconcile(owner: Arc<Owner>, context: Arc<Context>) -> Result<controller::Action, SyncFailed> {
    let queue = context.queue(owner.controller);
    let turn = context.turns.acquire().await;
    let Some(planned) = plan_when_listed(&owner, &context).await else {
        return Ok(controller::Action::await_change());
    };
    let again_at = planned.plan.again_at;
    let is_held = planned.plan.hold.is_some();
    // A held set has not tried again what failed, so its back-off stands.
    let succeeded = || {
        if !is_held {
            queue.succeeded(owner.uid);
        }
    };
    if planned.plan.actions.is_empty() {
        tracing::debug!(again_at = again_at.map(tracing::field::display), "nothing to do");
        succeeded();
        return Ok(requeue_at(again_at));
    }
    let creates_pods = planned.plan.actions.iter().any(|action| matches!(action, Action::CreatePods { .. }));

    // Boxed, so that the many reconciles which have nothing to do stay small.
    let Outcome { expectations, last_sync, result } =
        Box::pin(perform(planned, owner.controller, &context)).await;
    queue.remember(owner.uid, last_sync);
    drop(turn);
    await_watches(&expectations, &context).await;

    result.map_err(|failure| SyncFailed { failure, again_at })?;
    succeeded();
    if creates_pods {
        // A create that finds its name taken changes nothing, so no watch would wake the owner.
        return Ok(controller::Action::requeue(Duration::ZERO));
    }
    Ok(requeue_at(again_at))
}

fn error_policy(owner: Arc<Owner>, error: &SyncFailed, context: Arc<Context>) -> controller::Action {
    let back_off = context.queue(owner.controller).failed(owner.uid);
    let delay = error.again_at.map_or(back_off, |time| back_off.min(time_until(time)));
    tracing::debug!(name = owner.name_any(), ?delay, "will try again");
    controller::Action::requeue(delay)
}

/// None if the owner is gone, or its controller stands by.
async fn plan_when_listed(owner: &Owner, context: &Context) -> Option<Planned> {
    let mut snapshots = context.snapshot.subscribe();
    let snapshot = snapshots.wait_for(Snapshot::is_complete).await.ok()?;
    let mut last_sync = context.queue(owner.controller).begin(owner.uid)?;
    if !context.gate(owner.controller).is_open() {
        tracing::debug!("standing by");
        context.holds.release(owner.uid);
        return None;
    }
    let metadata = snapshot.owner(owner.uid)?;
    let reference = metadata.reference(owner.controller.kind());
    last_sync.unsettled_pods.retain(|name| !snapshot.shows_pod(&reference, name));
    let plan = match owner.controller {
        Controller::Deployment => plan_deployment(owner.uid, &last_sync, &snapshot, context),
        Controller::ReplicaSet => plan_replica_set(owner.uid, &snapshot, context),
    };
    Some(Planned { plan: plan?, owner: reference, version: metadata.resource_version, last_sync })
}

fn plan_deployment(uid: Uid, last_sync: &LastSync, snapshot: &Snapshot, context: &Context) -> Option<Plan> {
    let fault = context.inspections.fault_of(uid);
    let releases = Releases::Judged(fault.as_ref());
    let mut plan =
        snapshot.plan_deployment(uid, last_sync.taken_set_name.as_deref(), releases, Timestamp::now())?;
    if let Some(inspection) = plan.inspection.take() {
        context.inspections.request(uid, *inspection);
    }
    Some(plan)
}

/// Notes a hold while the snapshot cannot change, so that no EndpointSlice arrives unheard in between.
fn plan_replica_set(set: Uid, snapshot: &Snapshot, context: &Context) -> Option<Plan> {
    let now = Instant::now();
    let has_sign_of_life = context.holds.is_sign_of_life(set, snapshot.endpoints.last_write(), now);
    let mut plan = snapshot.plan_replica_set(set, has_sign_of_life, Timestamp::now())?;
    let Some(hold) = &plan.hold else {
        context.holds.release(set);
        return Some(plan);
    };
    tracing::debug!(%hold, "keeping pods");
    let report_at = Timestamp::now() + context.holds.hold(snapshot.owner(set)?, hold, now);
    plan.again_at = Some(plan.again_at.map_or(report_at, |time| time.min(report_at)));
    Some(plan)
}

async fn perform(planned: Planned, controller: Controller, context: &Context) -> Outcome {
    let is_crowded = context.writing.get() >= CROWDED_FROM;
    let _writing = Counted::new(&context.writing);
    let executor = Executor {
        client: &context.client,
        recorder: &context.recorder,
        gate: context.gate(controller),
        controller,
        owner: planned.owner.clone(),
        seen: planned.version,
        is_crowded,
        progress: planned.last_sync.into(),
    };
    let outcome = executor.perform(planned.plan).await;
    let label = match &outcome.result {
        Ok(()) => "done",
        Err(Failure::Request(error)) if !error.is_overtaken() => {
            let name = planned.owner.to_string();
            tracing::warn!(
                kind = planned.owner.kind.name,
                name,
                error = without_values(error),
                "cannot sync"
            );
            "failed"
        }
        Err(_) => "overtaken",
    };
    context.metrics.syncs.get_or_create(&[("controller", controller.name()), ("outcome", label)]).inc();
    outcome
}

/// Never plans on a view without the writes. If a watch does not show them, a new list will.
async fn await_watches(expectations: &Expectations, context: &Context) {
    let _waiting = Counted::new(&context.metrics.awaiting_watch);
    let mut snapshots = context.snapshot.subscribe();
    let lists = snapshots.borrow().lists_begun();
    let patience = context.client.limits().deadline.saturating_mul(2);
    while timeout(patience, snapshots.wait_for(|snapshot| snapshot.meets(expectations, lists))).await.is_err()
    {
        tracing::warn!("the watches have not shown a write for {patience:?}, so listing again");
        context.relist.notify_waiters();
    }
}

fn requeue_at(time: Option<Timestamp>) -> controller::Action {
    match time {
        Some(time) => controller::Action::requeue(time_until(time)),
        None => controller::Action::await_change(),
    }
}

fn time_until(time: Timestamp) -> Duration {
    let wait = Duration::try_from(Timestamp::now().duration_until(time)).unwrap_or_default();
    wait.min(LONGEST_SLEEP)
}

/// A denial may quote the pod's variables. Its words go only to the owner's Events and status, in the owner's namespace.
fn without_values(error: &Error) -> String {
    match error.status() {
        Some(status) if status.code == 422 || status.message.contains(" denied ") => {
            format!("refused with {} {}; the owner's Events say why", status.code, status.reason)
        }
        _ => error.to_string(),
    }
}
