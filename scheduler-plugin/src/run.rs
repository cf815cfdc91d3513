//! The loop that joins watches, planner and writes.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use podpath_client::api::Client;
use podpath_client::events::Recorder;
use podpath_daemon::{Daemon, Readiness};
use podpath_scheduler_core::config::Config;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{MissedTickBehavior, interval, sleep_until};

use crate::executor::Executor;
use crate::metrics::Metrics;
use crate::planner::{Action, Planner};
use crate::watches::{Update, Watches};

/// The longest that deciding goes on before watches and replies are heard again.
const SLICE: Duration = Duration::from_millis(2);
pub(crate) const SWEEP_PERIOD: Duration = Duration::from_secs(300);

/// Decisions have a thread of their own, so that the Lease and the admin port never wait behind one. It ends when this
/// is dropped.
pub(crate) async fn on_own_thread(decide: impl AsyncFnOnce() -> Infallible + Send + 'static) -> Infallible {
    let (_running, stopped) = oneshot::channel::<Infallible>();
    let runtime = Handle::current();
    let deciding = tokio::task::spawn_blocking(move || {
        runtime.block_on(async {
            tokio::select! {
                biased;
                _ = stopped => {}
                never = decide() => match never {},
            }
        })
    });
    match deciding.await {
        Err(error) => std::panic::resume_unwind(error.into_panic()),
        Ok(()) => std::future::pending().await,
    }
}

/// What lasts from one term of leadership to the next.
#[derive(Clone)]
pub(crate) struct Scheduler {
    config: Config,
    recorder: Recorder,
    metrics: Metrics,
    readiness: Readiness,
}

impl Scheduler {
    pub(crate) fn new(config: Config, daemon: &Daemon) -> Self {
        let recorder = Recorder::new(&daemon.metrics);
        let metrics = Metrics::new(&daemon.metrics);
        Self { config, recorder, metrics, readiness: daemon.readiness.clone() }
    }

    /// Schedules for as long as it is polled, starting from nothing but the apiserver.
    pub(crate) async fn run(&self, client: &Client) -> Infallible {
        // The watches hold readiness back from here on, before the admin port can be asked.
        let watches = Watches::start(client, &self.readiness);
        let scheduler = self.clone();
        let own_client = client.clone();
        tokio::select! {
            never = on_own_thread(async move || scheduler.schedule(&own_client, watches).await) => never,
            never = self.recorder.write(client) => never,
        }
    }

    async fn schedule(&self, client: &Client, mut watches: Watches) -> Infallible {
        let mut planner = Planner::new(&self.config, self.metrics.clone());
        let executor = Executor::new(client, self.config.rate_limit, &self.recorder);
        let mut bindings = FuturesUnordered::new();
        let mut others = FuturesUnordered::new();
        let mut sweeps = interval(SWEEP_PERIOD);
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            // A decision is made no sooner than it can be sent, so that it is made on the latest state.
            let may_decide = |bindings: usize| watches.are_listed() && executor.has_room_beside(bindings);
            let start = Instant::now();
            let mut now = start;
            loop {
                for action in planner.take_actions() {
                    // A gang's Bindings are many, and the next pod does not wait for them.
                    let holds_up = match &action {
                        Action::Bind { pod, .. } => pod.group().is_none(),
                        Action::WriteClaim { holds_up, .. } => *holds_up,
                        _ => false,
                    };
                    let lane = if holds_up { &mut bindings } else { &mut others };
                    lane.push(executor.perform(action).boxed_local());
                }
                if !may_decide(bindings.len()) || now - start >= SLICE || !planner.step(now) {
                    break;
                }
                now = Instant::now();
            }
            planner.publish_metrics();
            let due = planner.next_step(now).filter(|_| may_decide(bindings.len()));
            let turn = async {
                match due {
                    Some(due) if due <= now => tokio::task::yield_now().await,
                    Some(due) => sleep_until(due.into()).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                updates = watches.next() => {
                    let now = Instant::now();
                    for update in updates {
                        match update {
                            Update::Applied(object) => planner.apply(object, now),
                            Update::Deleted(uid) => planner.delete(uid, now),
                            Update::Missing(kind, is_missing) => planner.set_missing(kind, is_missing, now),
                            Update::Member(uid, member) => planner.apply_member(uid, member.as_deref(), now),
                        }
                    }
                }
                Some(outcome) = bindings.next() => planner.finish(outcome, Instant::now()),
                Some(outcome) = others.next() => planner.finish(outcome, Instant::now()),
                () = executor.binding_stalled() => {}
                _ = sweeps.tick() => planner.sweep(),
                () = turn => {}
            }
        }
    }
}
