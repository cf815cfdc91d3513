//! Pods that have their room and their devices, and wait for their claims to say so.

use std::time::Instant;

use podpath_objects::uid::Uid;
use podpath_scheduler_core::config::DEVICE_TIMEOUT;
use podpath_scheduler_core::model::{DeviceObject, Node, Pod, Preparation};
use podpath_scheduler_core::state::{DeviceChange, Edits, Writing};

use super::offers::Offer;
use super::queue::{Blocked, Entry, QueueState};
use super::{Action, Planner};

enum Progress {
    Ready,
    Writing,
    Preparing(String),
    /// A claim is no longer as it was when the pod was decided.
    Outdated,
    Failed(String),
    /// Another claim was given its device at the same time.
    Contended(String),
}

impl Planner {
    pub(super) fn apply_device(&mut self, object: DeviceObject, now: Instant) {
        let change = self.state.apply_device(object);
        if let Some(claim) = &change.claim {
            self.note_allocation(claim, now);
        }
        self.devices_changed(change, now);
    }

    pub(super) fn devices_changed(&mut self, change: DeviceChange, now: Instant) {
        if change.has_more || change.claim.is_some() {
            self.wake_for_devices(&change, now);
        }
        for waiter in &change.waiters {
            self.check_devices(waiter.uid, now);
        }
        if let Some(claim) = &change.claim {
            self.write_claim(claim);
        }
    }

    /// Takes the pod's claims as written, and has them written.
    pub(super) fn await_devices(&mut self, uid: Uid, edits: Edits, now: Instant) {
        let until = now + DEVICE_TIMEOUT;
        self.queue.set(uid, QueueState::AwaitingDevices { until, has_conditions: false }, Some(until));
        let claims: Vec<_> = edits.iter().map(|(key, _)| key.clone()).collect();
        for (key, record) in edits {
            self.state.devices.replace_claim(&key, Some(record));
        }
        if let Some(entry) = self.queue.get_mut(uid) {
            entry.awaited_claims.clone_from(&claims);
        }
        self.check_devices(uid, now);
        claims.iter().for_each(|claim| self.write_claim(claim));
    }

    /// Goes on to bind the pod if its devices are ready, and gives its room back if they cannot be.
    pub(super) fn check_devices(&mut self, uid: Uid, now: Instant) {
        let (Some(entry), Some(host)) = (self.queue.get(uid), self.state.host_of(uid)) else { return };
        let QueueState::AwaitingDevices { until, has_conditions } = entry.state() else { return };
        let pod = entry.pod.clone();

        match self.progress(entry, &host.node) {
            Progress::Ready => {
                let is_unchanged = host.pods.iter().any(|it| it.metadata.uid == uid && it.is_like(&pod));
                let needs_no_second_look = is_unchanged && host.present && !has_conditions;
                self.stop_awaiting_devices(uid, now);
                self.after_devices(uid, needs_no_second_look, now);
            }
            Progress::Outdated => {
                self.queue.set(uid, QueueState::Ready, None);
                self.release(uid, now);
            }
            Progress::Contended(why) => self.give_up_room(&pod, &why, now),
            Progress::Failed(why) => self.devices_are_unusable(&pod, &why, now),
            Progress::Writing if now >= until => self.devices_failed(uid, "context deadline exceeded", now),
            Progress::Preparing(what) if now >= until => {
                self.devices_are_unusable(&pod, &format!("timed out waiting for {what}"), now);
            }
            Progress::Preparing(what) if !has_conditions => {
                let message = format!("waiting for {what}, to go on node {}", host.node.metadata.name);
                self.note_long_wait(&pod);
                self.actions.push(Action::NoteBindingConditions { pod, message });
                self.queue.set(uid, QueueState::AwaitingDevices { until, has_conditions: true }, Some(until));
            }
            Progress::Writing | Progress::Preparing(_) => {}
        }
    }

    /// Whether each of the pod's claims is still reserved for it, and alone has its devices.
    pub(super) fn has_its_devices(&self, pod: &Pod) -> bool {
        self.state.devices.claims_of(pod).all(|record| {
            record.seen.is_reserved_for(pod.metadata.uid)
                && self.state.devices.contenders(&record.seen.metadata.key()).is_empty()
        })
    }

    fn progress(&self, entry: &Entry, node: &Node) -> Progress {
        let mut progress = Progress::Ready;
        for key in &entry.awaited_claims {
            let Some(record) = self.state.devices.claim(key) else { return Progress::Outdated };
            if record.seen.terminating || !record.allocation().is_some_and(|it| it.reaches(node)) {
                return Progress::Outdated;
            }
            let is_written = record.seen.is_reserved_for(entry.pod.metadata.uid);
            if !is_written || record.writing == Some(Writing::TakingBack) {
                progress = Progress::Writing;
                continue;
            }
            if let Some(contender) = self.state.devices.contenders(key).first() {
                return Progress::Contended(super::others::given_twice(&contender.device));
            }
            match (record.seen.preparation(), &progress) {
                (Preparation::Failed(why), _) => return Progress::Failed(why),
                (Preparation::Awaited(what), Progress::Ready) => progress = Progress::Preparing(what),
                _ => {}
            }
        }
        progress
    }

    pub(super) fn devices_failed(&mut self, uid: Uid, error: &str, now: Instant) {
        let state = self.queue.get(uid).map(Entry::state);
        if matches!(state, Some(QueueState::AwaitingDevices { .. })) {
            self.fail(uid, &format!("running PreBind plugin \"DynamicResources\": {error}"), now);
            self.release(uid, now);
        }
    }

    /// The pod's devices will not be ready. All that wait for them give them up together, for a new choice.
    fn devices_are_unusable(&mut self, pod: &Pod, error: &str, now: Instant) {
        let unready =
            self.state.devices.claims_of(pod).filter(|it| it.seen.preparation() != Preparation::Done);
        let waiters = unready.flat_map(|record| &record.waiters).filter_map(|it| self.queue.get(it.uid));
        let pods: Vec<_> = waiters.map(|entry| entry.pod.clone()).collect();
        for pod in &pods {
            self.devices_failed(pod.metadata.uid, error, now);
        }
        self.devices_failed(pod.metadata.uid, error, now);
        self.take_back_claims(&pods, false);
    }

    /// The pod no longer waits for its claims. What was assumed for it alone, and is not being written, is free.
    pub(super) fn stop_awaiting_devices(&mut self, uid: Uid, now: Instant) {
        let Some(entry) = self.queue.get_mut(uid) else { return };
        for key in std::mem::take(&mut entry.awaited_claims) {
            let change =
                self.state.devices.edit_claim(&key, |record| record.waiters.retain(|it| it.uid != uid));
            if change.has_more {
                self.wake_for_devices(&change, now);
            }
        }
    }

    fn wake_for_devices(&mut self, change: &DeviceChange, now: Instant) {
        self.refusals.recent.clear();
        if change.has_more {
            self.others.note_room(None, now);
        }
        let mut helped = self.queue.users_of(change);
        if let Some(node) = change.node.as_ref().filter(|_| change.has_more) {
            self.offer(Offer::Node(node.clone()));
            let nominees = self.state.host_named(node).into_iter().flat_map(|host| &host.nominees);
            let preemptors = nominees.filter(|pod| pod.may_use_devices()).map(|pod| pod.metadata.uid);
            helped.extend(preemptors.filter(|uid| self.state.hold_of(*uid).is_none()));
        }
        if change.has_more {
            let may_help = |blocked: &&Blocked| {
                !(blocked.is_parked && change.node.is_some())
                    && self.profiles[blocked.profile].devices_may_help(&blocked.pod, blocked.blockers)
            };
            // A pod that lacks devices and is not parked is watchful.
            let waiting: Vec<_> = match change.node {
                Some(_) => self.queue.watchful().map(|(blocked, _)| blocked).filter(may_help).collect(),
                None => self.queue.unschedulable().filter(may_help).collect(),
            };
            helped.extend(waiting.into_iter().map(|blocked| blocked.pod.metadata.uid));
        }
        for uid in helped {
            // A nominee must be back before any other pod can take what was freed for it.
            if self.state.nominated_host(uid).is_some() {
                self.queue.make_ready(uid);
            }
            self.queue.wake(uid, now);
        }
    }
}
