//! Sees one workload's round through: clears its finished pullers away, and sends the next.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::OptionFuture;
use podpath_client::api::{Client, Error, Request};
use podpath_objects::backoff::Backoff;
use podpath_objects::object::Kind;
use podpath_objects::uid::Uid;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::sync::watch::Receiver;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::round::{RETRY, Round};
use super::status::{Outcome, Puller};
use super::views::View;
use super::warning::Warning;
use super::{Options, survey};

const DELETE_AGAIN: Backoff = Backoff { first: RETRY, limit: Duration::from_secs(300) };

pub(super) type Outcomes = Family<[(&'static str, &'static str); 1], Counter>;

/// What all workloads share.
pub(super) struct Context<'a> {
    pub client: &'a Client,
    pub options: &'a Options,
    pub outcomes: &'a Outcomes,
    /// One for each puller that may be at work. Workloads get them in turn.
    pub slots: Semaphore,
}

pub(super) struct Attendant<'a> {
    context: &'a Context<'a>,
    round: Option<Round>,
    slots: Vec<SemaphorePermit<'a>>,
    /// How often each puller that the watch still shows has been deleted, and when last.
    deletions: HashMap<Uid, (u32, Instant)>,
}

impl<'a> Attendant<'a> {
    pub(super) fn new(context: &'a Context<'a>) -> Self {
        Self { context, round: None, slots: Vec::new(), deletions: HashMap::new() }
    }

    /// Returns when the round is over and no puller is left.
    pub(super) async fn attend(mut self, mut views: Receiver<View>) {
        let context = self.context;
        let mut place_in_queue = None;
        loop {
            let view = views.borrow_and_update().clone();
            self.take_stock(&view);
            self.report().await;
            self.delete_needless(&view.pullers).await;
            let is_done = view.pullers.is_empty() && self.round.as_ref().is_none_or(Round::is_over);
            if is_done && !views.has_changed().unwrap_or(false) {
                return;
            }
            if self.would_send() {
                place_in_queue.get_or_insert_with(|| context.slots.acquire().boxed_local());
            } else {
                place_in_queue = None;
            }
            tokio::select! {
                biased;
                Ok(()) = views.changed() => {}
                Some(Ok(slot)) = OptionFuture::from(place_in_queue.as_mut()) => {
                    place_in_queue = None;
                    self.slots.push(slot);
                    self.send().await;
                }
                () = tokio::time::sleep(RETRY) => {}
            }
        }
    }

    fn would_send(&self) -> bool {
        let most = self.context.options.pull_ahead_nodes.into();
        self.round.as_ref().is_some_and(|round| round.would_send(most, Instant::now()))
    }

    fn take_stock(&mut self, view: &View) {
        let now = Instant::now();
        self.round.take_if(|round| {
            !view.wanted.as_ref().is_some_and(|wanted| Arc::ptr_eq(wanted, &round.workload))
        });
        if let Some(workload) = &view.wanted {
            let round = self.round.get_or_insert_with(|| Round::new(workload.clone(), now));
            round.take_stock(&view.pullers, now);
            if view.is_at_rest {
                round.stop_sending();
            }
        }
        let at_work = self.round.as_ref().map_or(0, Round::at_work);
        self.slots.truncate(at_work);
        // For the pullers of an earlier leader.
        let missing = self.slots.len()..at_work;
        self.slots.extend(missing.map_while(|_| self.context.slots.try_acquire().ok()));
    }

    async fn report(&mut self) {
        let Some(round) = &mut self.round else { return };
        for outcome in round.outcomes.drain(..) {
            tracing::debug!(?outcome, "a puller has ended");
            let label = match outcome {
                Outcome::Pulled => "pulled",
                Outcome::Failed(_) => "failed",
                Outcome::Skipped => "skipped",
            };
            self.context.outcomes.get_or_create(&[("outcome", label)]).inc();
        }
        for warning in round.warnings.drain(..) {
            warning.post(self.context.client, &round.workload).await;
        }
    }

    async fn delete_needless(&mut self, pullers: &[Puller]) {
        self.deletions.retain(|uid, _| pullers.iter().any(|puller| puller.reference.uid == *uid));
        for puller in
            pullers.iter().filter(|puller| !self.round.as_ref().is_some_and(|round| round.needs(puller)))
        {
            let pod = &puller.reference;
            let tries = match self.deletions.get(&pod.uid) {
                Some((tries, last)) if last.elapsed() < DELETE_AGAIN.delay(*tries) => continue,
                Some((tries, _)) => tries + 1,
                None => 1,
            };
            self.deletions.insert(pod.uid, (tries, Instant::now()));
            if let Err(error) = self.context.client.send(&Request::delete(pod)).await
                && !error.is_overtaken()
            {
                tracing::warn!(%pod, error = error.to_string(), "cannot delete a puller");
            }
        }
    }

    /// Sends a puller for the slot that it has just been given, and for any more that are free.
    async fn send(&mut self) {
        let Some(round) = &mut self.round else { return };
        if let Err(error) = send_pullers(self.context, round, &mut self.slots).await {
            tracing::warn!(error = error.to_string(), "cannot pull ahead");
            round.pause(format!("a request failed: {error}"), Instant::now());
        }
    }
}

async fn send_pullers<'a>(
    context: &'a Context<'a>,
    round: &mut Round,
    slots: &mut Vec<SemaphorePermit<'a>>,
) -> Result<(), Error> {
    let Context { client, options, .. } = context;
    let workload = round.workload.clone();
    let namespace = &workload.reference.namespace;
    if round.lacks_its_nodes() {
        let (pods, nodes) = survey::pods_and_nodes(client, &workload).await?;
        tracing::debug!(pods, nodes = nodes.len(), "found the nodes that lack its images");
        round.choose(pods, nodes);
    }
    if round.next_node().is_none() {
        return Ok(());
    }
    let rules = survey::rules(client, namespace).await?;
    let amounts = rules.amounts();
    let mut sent = 0;
    while let Some(name) = round.next_node().map(str::to_owned) {
        let Some(node) = survey::node(client, &name).await? else {
            round.pass_over(&name);
            continue;
        };
        let puller = workload.template.puller(
            &workload.reference,
            &node,
            &amounts,
            options.pull_ahead_priority_class.as_ref(),
        );
        // A rollout can have a new pod for each old one, while those are still terminating.
        if let Err(why) = rules.allowance(&puller, round.pods + sent) {
            round.note_held_back(why, Instant::now());
            break;
        }
        match client.send(&Request::create(Kind::POD.collection(namespace), &puller)).await {
            Err(error) if is_refusal(&error) => {
                round.fail(Warning::failed(format!("Cannot make the pod that pulls ahead: {error}")));
                break;
            }
            Err(error) if !error.is_name_taken() => return Err(error),
            _ => tracing::debug!(node = name, "sent a puller"),
        }
        round.note_sent(&name, Instant::now());
        sent += 1;
        if !round.would_send(options.pull_ahead_nodes.into(), Instant::now()) {
            break;
        }
        let Ok(slot) = context.slots.try_acquire() else { break };
        slots.push(slot);
    }
    Ok(())
}

/// By admission or validation, which would say the same again.
fn is_refusal(error: &Error) -> bool {
    matches!(error.code(), Some(400 | 403 | 422))
}
