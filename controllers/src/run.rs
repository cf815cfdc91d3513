//! The loop that joins watches, plans and the executor.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures::future::join_all;
use futures::stream::{self, BoxStream, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use podpath_kit::api::Client;
use podpath_kit::daemon::{Daemon, Readiness};
use podpath_kit::events::Recorder;
use podpath_kit::object::Reference;
use podpath_kit::uid::Uid;
use podpath_kit::watch::{Event, Watched, watch};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::action::Action;
use crate::executor::{Executor, Failure, Memory, Outcome};
use crate::metrics::Metrics;
use crate::model::{Deployment, Node, Pod, ReplicaSet};
use crate::options::{Controller, Options};
use crate::queue::Queue;
use crate::snapshot::Snapshot;
use crate::stock_check::{self, Gate, StockCheck, StockLease};

const SYNCS_AT_ONCE: usize = 64;
const CROWDED_FROM: usize = 16;
/// Plans made in a row before the watches and the Lease get a turn.
const PLANS_AT_ONCE: usize = 256;
/// Alarms are set by the wall clock, which may be stepped meanwhile.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

pub struct Controllers {
    options: Options,
    /// Where the probes of the stock check live.
    namespace: String,
    readiness: Readiness,
    recorder: Recorder,
    metrics: Metrics,
}

impl Controllers {
    pub fn new(options: Options, namespace: &str, daemon: &Daemon) -> Self {
        let (recorder, metrics) = (Recorder::new(&daemon.metrics), Metrics::new(&daemon.metrics));
        Self {
            options,
            namespace: namespace.to_owned(),
            readiness: daemon.readiness.clone(),
            recorder,
            metrics,
        }
    }

    /// Runs for one term of leadership, from a fresh list.
    pub async fn run(&self, client: &Client) -> Infallible {
        let opened = Notify::new();
        let gates = Controller::ALL.map(|controller| Gate::new(controller, &self.metrics, &opened));
        let check =
            StockCheck::new(client, &self.recorder, &self.namespace, self.options.stock_check_silence);
        let chosen = gates.iter().filter(|gate| self.options.controllers.contains(&gate.controller));
        let guards = join_all(chosen.map(|gate| check.guard(gate, self.options.stock_check)));
        // Each is polled only when it has been woken, not on every turn of the loop.
        let mut background: FuturesUnordered<_> =
            [guards.map(drop).boxed_local(), self.recorder.write(client).map(drop).boxed_local()]
                .into_iter()
                .collect();

        let (mut snapshot, mut queue) = (Snapshot::new(&self.options), Queue::default());
        let mut deployments = self.watch::<Deployment>(client, snapshot.needs(Deployment::KIND));
        let mut sets = self.watch::<ReplicaSet>(client, true);
        let mut pods = self.watch::<Pod>(client, true);
        let mut nodes = self.watch::<Node>(client, snapshot.needs(Node::KIND));
        let mut leases = self.watch::<StockLease>(client, self.options.stock_check);
        let mut memories = HashMap::<Uid, Memory>::new();
        let mut syncs = FuturesUnordered::new();
        let mut alarm = pin!(sleep_until(Instant::now()));
        loop {
            let can_plan = snapshot.is_complete() && syncs.len() < SYNCS_AT_ONCE && queue.lengths().0 > 0;
            tokio::select! {
                Some(batch) = deployments.next() => take_in(batch, &mut queue, |event, queue| {
                    check.see(Controller::Deployment, &event, |it| (&it.metadata, it.status.observed_generation));
                    snapshot.apply_deployment(event, queue);
                }),
                Some(batch) = sets.next() => take_in(batch, &mut queue, |event, queue| {
                    check.see(Controller::ReplicaSet, &event, |it| (&it.metadata, it.status.observed_generation));
                    snapshot.apply_set(event, queue);
                }),
                Some(batch) = pods.next() => take_in(batch, &mut queue, |event, queue| snapshot.apply_pod(event, queue)),
                Some(batch) = nodes.next() => batch.into_iter().for_each(|event| snapshot.apply_node(event)),
                Some(batch) = leases.next() => batch.into_iter().for_each(|event| check.see_lease(event)),
                Some((controller, owner, again, outcome)) = syncs.next() => {
                    let (Outcome { writes, memory, result }, Reference { uid, .. }) = (outcome, &owner);
                    self.note(controller, &owner, &result);
                    memories.extend((memory != Memory::default()).then_some((*uid, memory)));
                    queue.end(*uid, writes, result.is_err(), Instant::now());
                    if again && result.is_ok() {
                        queue.wake(*uid);
                    }
                }
                () = opened.notified() => snapshot.wake_all(&mut queue),
                () = &mut alarm, if queue.next_alarm().is_some() => {}
                () = tokio::task::yield_now(), if can_plan => {}
                Some(()) = background.next() => {}
            }
            queue.advance(Instant::now(), |writes| snapshot.shows(writes));

            for _ in 0..if snapshot.is_complete() { PLANS_AT_ONCE } else { 0 } {
                let Some(uid) = (syncs.len() < SYNCS_AT_ONCE).then(|| queue.pop()).flatten() else { break };
                let ours =
                    snapshot.owner(uid).filter(|(_, owner)| !stock_check::is_probe(owner, &self.namespace));
                let Some((controller, owner)) = ours else {
                    memories.remove(&uid);
                    queue.rest(uid);
                    continue;
                };
                let (gate, now) = (&gates[controller as usize], Timestamp::now());
                if !gate.is_open() {
                    continue;
                }
                let plan =
                    snapshot.plan(uid, memories.get(&uid).and_then(|it| it.taken_set_name.as_deref()), now);
                if let Some(time) = plan.again_at {
                    let wait = Duration::try_from(now.duration_until(time)).unwrap_or_default();
                    queue.wake_at(uid, Instant::now() + wait.min(LONGEST_SLEEP));
                }
                if plan.actions.is_empty() {
                    queue.rest(uid);
                    continue;
                }
                queue.begin(uid);
                // A create that finds its name taken changes nothing, so no watch would wake the owner.
                let again = matches!(plan.actions[0], Action::CreatePods { .. });
                let (seen, owner) = (owner.resource_version, owner.reference(controller.kind()));
                let mut memory = memories.remove(&uid).unwrap_or_default();
                memory.unsettled_pods.retain(|name| !snapshot.shows_pod(&owner, name));
                let executor = Executor {
                    client,
                    recorder: &self.recorder,
                    gate,
                    controller,
                    owner: owner.clone(),
                    seen,
                    is_crowded: syncs.len() >= CROWDED_FROM,
                    memory: RefCell::new(memory),
                    writes: RefCell::default(),
                };
                syncs.push(async move { (controller, owner, again, executor.perform(plan).await) });
            }

            if let Some(time) = queue.next_alarm().filter(|time| *time != alarm.deadline()) {
                alarm.as_mut().reset(time);
            }
            let (queued, awaiting_watch) = queue.lengths();
            self.metrics.queued.set(queued as i64);
            self.metrics.awaiting_watch.set(awaiting_watch as i64);
        }
    }

    fn watch<T: Watched>(&self, client: &Client, is_needed: bool) -> BoxStream<'static, Vec<Event<T>>> {
        if is_needed { watch(client, &self.readiness) } else { stream::pending().boxed() }
    }

    fn note(&self, controller: Controller, owner: &Reference, result: &Result<(), Failure>) {
        let outcome = match result {
            Ok(()) => "done",
            Err(Failure::Request(error)) if !error.is_conflict() && !error.is_not_found() => {
                let (kind, name, error) = (owner.kind.name, owner.to_string(), error.to_string());
                tracing::warn!(kind, name, error, "cannot sync");
                "failed"
            }
            Err(_) => "overtaken",
        };
        self.metrics.syncs.get_or_create(&[("controller", controller.name()), ("outcome", outcome)]).inc();
    }
}

fn take_in<T: Watched>(batch: Vec<Event<T>>, queue: &mut Queue, mut apply: impl FnMut(Event<T>, &mut Queue)) {
    for event in batch {
        if matches!(event, Event::Listing) {
            queue.relisted(T::KIND);
        }
        apply(event, queue);
    }
}
