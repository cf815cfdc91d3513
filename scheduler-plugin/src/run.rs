//! The loop that joins watches, planner and writes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use podpath_client::api::Client;
use podpath_client::events::Recorder;
use podpath_daemon::{CancellationToken, Daemon, Readiness};
use podpath_scheduler_core::config::Config;
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::{MissedTickBehavior, interval, sleep_until, timeout};

use crate::arbiter::{Arbiter, Proof, Question};
use crate::executor::Executor;
use crate::metrics::Metrics;
use crate::planner::{Action, Planner};
use crate::threads::on_own_thread;
use crate::watches::{Update, Watches};

/// The longest that deciding goes on before watches and replies are heard again.
const SLICE: Duration = Duration::from_millis(2);
/// The longest that a leader goes on after the signal to stop.
const WIND_DOWN: Duration = Duration::from_secs(10);
/// How long after our last write another scheduler may still act without having seen it.
const LAST_REVIEWS: Duration = Duration::from_secs(1);
const SURVEY_PERIOD: Duration = Duration::from_secs(3);
pub(crate) const SWEEP_PERIOD: Duration = Duration::from_secs(300);

/// The loop's end of the arbiter.
struct Reviews {
    questions: mpsc::UnboundedReceiver<Question>,
    are_needed: watch::Sender<bool>,
    proof: watch::Receiver<Proof>,
}

/// What lasts from one term of leadership to the next.
#[derive(Clone)]
pub(crate) struct Scheduler {
    config: Config,
    recorder: Recorder,
    metrics: Metrics,
    readiness: Readiness,
    shutdown: CancellationToken,
    /// Is held throughout a term, until nothing is under way any more after shutdown.
    busy: Arc<Mutex<()>>,
}

impl Scheduler {
    pub(crate) fn new(config: Config, daemon: &Daemon) -> Self {
        let recorder = Recorder::new(&daemon.metrics);
        let metrics = Metrics::new(&daemon.metrics);
        Self {
            config,
            recorder,
            metrics,
            readiness: daemon.readiness.clone(),
            shutdown: daemon.shutdown.clone(),
            busy: Arc::default(),
        }
    }

    /// Cancels `term` soon after shutdown, once no gang is bound or evicted in part.
    pub(crate) async fn wind_down(&self, term: &CancellationToken) -> Infallible {
        self.shutdown.cancelled().await;
        drop(timeout(WIND_DOWN, self.busy.lock()).await);
        term.cancel();
        std::future::pending().await
    }

    /// Schedules for as long as it is polled, starting from nothing but the apiserver.
    pub(crate) async fn run(&self, client: &Client, arbiter: &Arbiter) -> Infallible {
        // The watches hold readiness back from here on, before the admin port can be asked.
        let watches = Watches::start(client, &self.readiness);
        let scheduler = self.clone();
        let own_client = client.clone();
        let (needs_reviews, is_wanted) = watch::channel(false);
        let (proving, proof) = watch::channel(Proof::Awaited);
        let reviews = Reviews { questions: arbiter.questions(), are_needed: needs_reviews, proof };
        tokio::select! {
            never = on_own_thread(async move || scheduler.schedule(&own_client, watches, reviews).await) => never,
            never = arbiter.webhook.keep_registered(client, is_wanted, proving) => never,
            never = self.recorder.write(client) => never,
        }
    }

    async fn schedule(&self, client: &Client, mut watches: Watches, mut reviews: Reviews) -> Infallible {
        let mut busy = Some(self.busy.lock().await);
        let mut is_closing = false;
        let mut last_write = None;
        let mut questions = Vec::new();
        let mut planner = Planner::new(&self.config, self.metrics.clone());
        let executor =
            Executor::new(client, self.config.rate_limit, &self.recorder, self.config.lease_name());
        let mut bindings = FuturesUnordered::new();
        let mut others = FuturesUnordered::new();
        let mut sweeps = interval(SWEEP_PERIOD);
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut surveys = interval(SURVEY_PERIOD);
        surveys.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            // A decision is made no sooner than it can be sent, so that it is made on the latest state.
            let is_listed = watches.are_listed();
            if is_listed {
                reviews
                    .are_needed
                    .send_if_modified(|it| std::mem::replace(it, planner.needs_reviews()) != *it);
            }
            let awaits_proof = planner.needs_reviews() && *reviews.proof.borrow() == Proof::Awaited;
            let may_decide =
                |bindings: usize| is_listed && !awaits_proof && executor.has_room_beside(bindings);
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
                    if matches!(action, Action::Bind { .. } | Action::WriteClaim { .. }) {
                        last_write = Some(now);
                    }
                    let lane = if holds_up { &mut bindings } else { &mut others };
                    lane.push(executor.perform(action).boxed_local());
                }
                if !may_decide(bindings.len()) || now - start >= SLICE || !planner.step(now) {
                    break;
                }
                now = Instant::now();
            }
            // Our own pods have had their turn at what the watches have shown so far.
            for (review, reply) in questions.drain(..).filter(|(_, reply): &Question| !reply.is_closed()) {
                drop(reply.send(planner.review(review, now)));
            }
            planner.publish_metrics();
            let is_idle = is_closing && bindings.is_empty() && others.is_empty();
            let last_reviews =
                last_write.filter(|_| planner.has_rivals()).map_or(now, |time: Instant| time + LAST_REVIEWS);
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
                            Update::Availability(kind, availability) => planner.set_availability(kind, availability, now),
                            Update::Member(uid, member) => planner.apply_member(uid, member.as_deref(), now),
                        }
                    }
                }
                Some(outcome) = bindings.next() => planner.finish(outcome, Instant::now()),
                Some(outcome) = others.next() => planner.finish(outcome, Instant::now()),
                1.. = reviews.questions.recv_many(&mut questions, usize::MAX) => {}
                Ok(()) = reviews.proof.changed() => {
                    planner.set_reviewed(*reviews.proof.borrow() == Proof::Called, Instant::now());
                }
                () = self.shutdown.cancelled(), if !is_closing => {
                    is_closing = true;
                    planner.close();
                }
                () = sleep_until(last_reviews.into()), if is_idle && busy.is_some() => busy = None,
                () = executor.binding_stalled() => {}
                _ = sweeps.tick() => planner.sweep(),
                _ = surveys.tick(), if is_listed && planner.needs_survey() => planner.take_survey(Instant::now()),
                () = turn => {}
            }
        }
    }
}
