//! From what the watches say to what should be written, with no I/O.
//!
//! A pod takes its room in the state from the moment that it is decided. The room is given back only when
//! the pod is known to be gone, or its binding is known to be dead; never on a timer.

mod action;
mod attempt;
mod claim_writes;
mod devices;
mod eviction;
mod gang;
mod holds;
mod job;
mod offers;
mod others;
mod outlook;
mod parked;
mod queue;
mod refusal;
mod span;
mod status;
mod survey;
#[cfg(test)]
mod tests;
mod volumes;
mod wake;
mod writes;

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use podpath_objects::backoff::Backoff;
use podpath_objects::object::{Kind, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use podpath_scheduler_core::config::Config;
use podpath_scheduler_core::model::{ElasticQuota, GangRules, Object, Pod, Text};
use podpath_scheduler_core::state::{Availability, Change, STEPS};
use podpath_scheduler_core::{Profile, State};

pub(crate) use self::action::{Action, Cause, ClaimWrite, Eviction, ExtendedStatus, Outcome, Report};
use self::eviction::Evictions;
use self::gang::{GangTracker, Rounds};
use self::holds::Holds;
use self::job::JobId;
use self::offers::Offers;
use self::others::Others;
pub(crate) use self::others::{Answer, Review, Write};
use self::parked::Parked;
use self::queue::{Blocked, Entry, Queue, QueueState};
use self::refusal::Refusals;
use self::survey::Survey;
use crate::metrics::Metrics;

/// How long the watch may take to show a write that was answered, before the write is doubted.
const WATCH_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Planner {
    profiles: Vec<Profile>,
    state: State,
    queue: Queue,
    parked: Parked,
    offers: Offers,
    holds: Holds,
    survey: Survey,
    refusals: Refusals,
    gangs: GangTracker,
    backoff: Backoff,
    /// The budget of each attempt.
    steps: usize,
    evictions: Evictions,
    rounds: Rounds,
    others: Others,
    /// Pods that have begun a long wait on their node, and are yet to be nominated to it.
    unannounced: Vec<Uid>,
    /// One moment by both clocks.
    started: (Instant, Timestamp),
    /// What an earlier leader left unfinished has been taken up.
    has_begun: bool,
    /// The process is stopping, so no further pod is tried.
    is_closing: bool,
    /// Something changed that pods which await their volumes should be checked for.
    storage_changed: bool,
    actions: Vec<Action>,
    metrics: Metrics,
}

impl Planner {
    pub(crate) fn new(config: &Config, metrics: Metrics) -> Self {
        let profiles = config.profiles.iter().cloned().map(Profile::from).collect();
        Self {
            profiles,
            state: State::default(),
            gangs: GangTracker::default(),
            backoff: config.backoff,
            steps: STEPS,
            evictions: Evictions::default(),
            rounds: Rounds::default(),
            others: Others::default(),
            unannounced: Vec::new(),
            started: (Instant::now(), Timestamp::now()),
            has_begun: false,
            is_closing: false,
            storage_changed: false,
            queue: Queue::default(),
            parked: Parked::default(),
            offers: Offers::default(),
            holds: Holds::new(config.hold_after),
            survey: Survey::default(),
            refusals: Refusals::default(),
            actions: Vec::new(),
            metrics,
        }
    }

    pub(crate) fn apply(&mut self, object: Object, now: Instant) {
        self.survey.is_outdated = true;
        let changes = match object {
            Object::Pod(pod) => {
                let profile = self.profile_of(&pod);
                self.note_among_others(&pod, profile.is_some(), now);
                if pod.terminating {
                    self.evictions.forget(pod.metadata.uid);
                }
                if profile.is_some() {
                    self.gangs.note(&pod);
                }
                match profile.filter(|_| pod.node_name.is_none() && !pod.gated && !pod.terminating) {
                    Some(profile) => return self.apply_pending(Arc::new(pod), profile, now),
                    None => self.apply_other_pod(pod, now),
                }
            }
            Object::PodGroup(group) => {
                let rules = GangRules::from(&*group);
                return self.apply_group(*group, rules, now);
            }
            Object::ForeignGroup(it) => return self.apply_group(it.group, it.rules, now),
            Object::ResourceQuota(quota) => return self.gangs.quotas.apply(quota.0),
            Object::Device(object) => return self.apply_device(*object, now),
            Object::Node(node) => return self.apply_node(node, now),
            object => self.state.apply(object),
        };
        self.changed(changes, now);
    }

    fn profile_of(&self, pod: &Pod) -> Option<usize> {
        self.profiles.iter().position(|profile| profile.settings.name == pod.spec.scheduler_name)
    }

    /// In seconds since 1970, as the apiserver's times are.
    fn second(&self, now: Instant) -> i64 {
        self.millisecond(now) / 1000
    }

    fn millisecond(&self, now: Instant) -> i64 {
        self.started.1.as_millisecond() + now.saturating_duration_since(self.started.0).as_millis() as i64
    }

    pub(crate) fn set_availability(&mut self, kind: Kind, availability: Availability, now: Instant) {
        let change = self.state.set_availability(kind, availability);
        self.devices_changed(change, now);
        if Object::GANG_KINDS.contains(&kind) || kind == ElasticQuota::KIND {
            // More pods may have become fair to evict.
            self.wake_those(now, |planner, Blocked { pod, .. }, _| {
                pod.group().is_some() || planner.state.has_pods_below(pod.spec.priority)
            });
        }
    }

    pub(crate) fn delete(&mut self, uid: Uid, now: Instant) {
        self.survey.is_outdated = true;
        self.gangs.forget(uid);
        self.gangs.quotas.delete(uid);
        self.evictions.forget(uid);
        self.others.forget(uid);
        self.delete_group(uid, now);
        if let Some(change) = self.state.delete_device(uid) {
            return self.devices_changed(change, now);
        }
        self.dequeue(uid, now);
        let change = self.state.delete(uid);
        self.changed(change, now);
    }

    fn dequeue(&mut self, uid: Uid, now: Instant) -> Option<Entry> {
        let had_room = self.queue.get(uid)?.state().has_room();
        self.stop_awaiting_devices(uid, now);
        let entry = self.queue.remove(uid)?;
        self.parked.remove(uid);
        self.end_wait(&JobId::Pod(uid), now);
        if let Some(gang) = entry.pod.group().filter(|_| !had_room) {
            self.gangs.note_loss(gang, false);
        }
        Some(entry)
    }

    fn apply_other_pod(&mut self, pod: Pod, now: Instant) -> Vec<Change> {
        let uid = pod.metadata.uid;
        let mut changes = Vec::new();
        match self.dequeue(uid, now) {
            Some(entry) if pod.node_name.is_some() => self.metrics.bound_after(now - entry.first_seen),
            // It is being deleted, and so can no longer be bound.
            Some(_) => changes.extend(self.state.unplace(uid)),
            None => {}
        }
        changes.extend(self.state.apply(Object::Pod(pod)));
        changes
    }

    fn apply_pending(&mut self, pod: Arc<Pod>, profile: usize, now: Instant) {
        let uid = pod.metadata.uid;
        let version = pod.metadata.resource_version;
        self.state.note_pod(&pod);
        let Some(entry) = self.queue.get_mut(uid) else {
            let was_refused =
                pod.unscheduled.as_ref().is_some_and(|shown| shown.reason == Report::UNSCHEDULABLE);
            let created = pod.created.filter(|_| was_refused).map(Timestamp::as_millisecond);
            self.queue.add(pod.clone(), profile, created.unwrap_or(i64::MAX).min(self.millisecond(now)), now);
            return self.adopt_nomination(pod, now);
        };
        if version <= entry.pod.metadata.resource_version {
            return;
        }
        let old = std::mem::replace(&mut entry.pod, pod.clone());
        let is_echo = entry.status.in_flight || version <= entry.version;
        entry.version = entry.version.max(version);
        if !is_echo {
            entry.status.last = Report::shown_by(&pod);
        }
        let renominated = !is_echo && old.nominated_node != pod.nominated_node;
        match entry.state() {
            state if state.has_room() => return,
            QueueState::Paused if entry.backoff_ends <= now => self.queue.set(uid, QueueState::Ready, None),
            QueueState::Unschedulable if renominated || !old.is_like(&pod) => self.queue.wake(uid, now),
            _ => {}
        }
        if renominated {
            self.adopt_nomination(pod, now);
        }
    }

    fn adopt_nomination(&mut self, pod: Arc<Pod>, now: Instant) {
        let change = match pod.nominated_node.clone() {
            Some(node) => self.state.nominate(pod, &node),
            None => self.state.denominate(pod.metadata.uid),
        };
        self.changed(change, now);
    }

    pub(crate) fn finish(&mut self, outcome: Outcome, now: Instant) {
        match outcome {
            Outcome::Settled => {}
            Outcome::BindingEnded(pod) => {
                if self.queue.get(pod).is_some_and(|entry| entry.state() == QueueState::Binding) {
                    self.queue.set(pod, QueueState::Binding, Some(now + WATCH_PATIENCE));
                }
            }
            Outcome::VolumesNotBound { pod, bindings, error } => {
                self.volumes_not_bound(pod, &bindings, &error, now)
            }
            Outcome::ClaimWritten { sent, current } => self.claim_written(&sent, current, now),
            Outcome::GroupReported { group, has_held } => self.gangs.reported(&group, has_held, now),
            Outcome::QuotaReported { quota, has_held } => self.quota_reported(quota, has_held, now),
            Outcome::NotBound { pod, sent, error } => self.not_bound(pod, sent, error, now),
            Outcome::Reported { pod, version, spared, of_gangs } => {
                if let Some(eviction) = of_gangs {
                    self.evicted(eviction, now);
                }
                self.reported(pod, version, &spared, now);
            }
            Outcome::Evicted(eviction) => self.evicted(eviction, now),
        }
    }

    /// The watch still shows the pod pending. A second Binding does no harm, and its reply tells what became
    /// of the first.
    fn bind_again(&mut self, uid: Uid) {
        self.queue.set(uid, QueueState::Binding, None);
        let (Some(entry), Some(host)) = (self.queue.get(uid), self.state.host_of(uid)) else { return };
        // The version must be that of the pod which was given its room.
        let Some(pod) = host.pods.iter().find(|pod| pod.metadata.uid == uid).cloned() else { return };
        tracing::warn!(pod = %pod.reference(), "the watch does not show a Binding, so it is sent again");
        let version = if pod.is_like(&entry.pod) { entry.version } else { pod.metadata.resource_version };
        self.send_binding(pod, version, host.node.metadata.name.clone());
    }

    fn bind(&mut self, pod: Arc<Pod>, version: Version, node: Text) {
        if !self.await_gang(&pod) {
            self.send_binding(pod, version, node);
        }
    }

    fn send_binding(&mut self, pod: Arc<Pod>, version: Version, node: Text) {
        self.queue.set(pod.metadata.uid, QueueState::Binding, None);
        let extended = if pod.may_use_devices() { self.extended_status(&pod) } else { None };
        self.actions.push(Action::Bind { pod, version, node, extended });
    }

    fn not_bound(&mut self, uid: Uid, sent: Version, error: Option<String>, now: Instant) {
        let Some(entry) = self.queue.get(uid).filter(|entry| entry.state() == QueueState::Binding) else {
            return;
        };
        match error {
            Some(error) => self.fail(uid, &error, now),
            None if entry.version > sent => self.queue.set(uid, QueueState::Ready, None),
            None => self.queue.set(uid, QueueState::Paused, Some(now + self.backoff.limit)),
        }
        self.release(uid, now);
    }

    /// Gives back the room of a pod that is not going to be bound there.
    fn release(&mut self, uid: Uid, now: Instant) {
        self.stop_awaiting_devices(uid, now);
        let Some(left) = self.state.unplace(uid) else { return };
        // The rest of its gang is on the way, so the room is kept from others until it is tried again.
        if let Change::PodLeft(pod, node) = &left
            && let Some(group) = pod.group()
        {
            self.state.nominate(pod.clone(), node);
            self.gangs.touch(&group);
        }
        self.changed([left], now);
    }

    /// Tells the pod of an error, and has it sit out its back-off.
    fn fail(&mut self, uid: Uid, error: &str, now: Instant) {
        let Some(entry) = self.queue.get(uid) else { return };
        tracing::debug!(pod = %entry.pod.reference(), error, "backing off");
        let report = Report::new(&entry.pod, Report::ERROR, error.into(), None);
        let ends = self.back_off(uid, now);
        self.queue.set(uid, QueueState::Paused, Some(ends));
        self.metrics.attempted("error");
        self.report(uid, report, Vec::new(), now);
    }

    fn back_off(&mut self, uid: Uid, now: Instant) -> Instant {
        let Some(entry) = self.queue.get_mut(uid) else { return now };
        entry.failures = entry.failures.saturating_add(1);
        entry.backoff_ends = now + self.backoff.delay(entry.failures);
        entry.backoff_ends
    }

    /// Tries the pod whose turn it is. False if there was nothing to do.
    pub(crate) fn step(&mut self, now: Instant) -> bool {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.resume_evictions();
            self.resume_partial_gangs(now);
            self.look_for_conflicts(now);
        }
        self.state.now = self.second(now);
        self.check_others(now);
        self.check_evictions(now);
        self.actions.extend(self.gangs.take_reports(now));
        if std::mem::take(&mut self.storage_changed) {
            for uid in self.queue.awaiting_volumes() {
                self.check_volumes(uid, now);
            }
        }
        self.check_gangs(now);
        self.announce_waits();
        if self.is_closing {
            return !self.actions.is_empty();
        }
        let next = self.queue.next(now);
        if self.check_holds(next, now) || self.take_up_offer(next, now) {
            return true;
        }
        // A look at holds may have made another pod ready.
        let Some(uid) = self.queue.next(now) else { return !self.actions.is_empty() };
        self.attempt(uid, Vec::new(), now);
        true
    }

    pub(crate) fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    /// When [`Planner::step`] next has something to do, if nothing else happens.
    pub(crate) fn next_step(&self, now: Instant) -> Option<Instant> {
        let has_news = self.storage_changed || self.gangs.has_unchecked() || !self.unannounced.is_empty();
        let of_queue = self.queue.has_work().then_some(now).or(self.queue.next_timer());
        let of_queue =
            [of_queue, self.offers.next_due(now), self.holds.next_due(now)].into_iter().flatten().min();
        let of_queue = of_queue.filter(|_| !self.is_closing);
        let timers = [
            self.evictions.next_due(),
            self.rounds.next_due(),
            self.others.next_due(),
            self.gangs.next_report(now),
            self.gangs.quotas.next_due(now),
        ];
        timers.into_iter().chain([has_news.then_some(now), of_queue]).flatten().min()
    }

    /// From now on, only what is under way is finished.
    pub(crate) fn close(&mut self) {
        self.is_closing = true;
    }

    pub(crate) fn publish_metrics(&self) {
        self.metrics.set_pending(self.queue.sizes());
    }

    pub(crate) fn sweep(&mut self) {
        self.sweep_others();
        self.queue.take_unparked().into_iter().for_each(|uid| self.parked.remove(uid));
        self.refusals.over_budget.clear();
        self.state.sweep();
    }
}
