//! Pods that have their room, and wait for their volumes.

use std::time::Instant;

use podpath_objects::uid::Uid;
use podpath_scheduler_core::state::{AssumedBinding, Change};

use super::Planner;
use super::queue::{QueueState, VolumeWait};

impl Planner {
    /// Binds the pod if its volumes are ready, and gives its room back if they cannot be.
    pub(super) fn check_volumes(&mut self, uid: Uid, now: Instant) {
        let Some(entry) = self.queue.get(uid) else { return };
        let (QueueState::AwaitingVolumes { until }, Some(host)) = (entry.state(), self.state.host_of(uid))
        else {
            return;
        };
        let pod = entry.pod.clone();
        let node = &host.node.metadata.name;
        let ready = match self.state.volumes_are_ready(&pod, &host.node) {
            _ if !host.present => Err(format!("node \"{node}\" not found")),
            Ok(false) if now >= until => Err("context deadline exceeded".to_owned()),
            ready => ready,
        };
        match ready {
            Ok(false) => {}
            Ok(true) => self.bind_if_it_still_fits(uid, now),
            Err(error) => self.volumes_failed(uid, &error, now),
        }
    }

    /// Has a pod whose devices are ready wait for its volumes, or be bound.
    pub(super) fn after_devices(&mut self, uid: Uid, needs_no_second_look: bool, now: Instant) {
        let (Some(entry), Some(host)) = (self.queue.get(uid), self.state.host_of(uid)) else { return };
        if let Some(VolumeWait { until, .. }) = entry.volumes {
            self.queue.set(uid, QueueState::AwaitingVolumes { until }, Some(until));
            self.check_volumes(uid, now);
        } else if needs_no_second_look {
            self.bind(entry.pod.clone(), entry.version, host.node.metadata.name.clone());
        } else {
            self.bind_if_it_still_fits(uid, now);
        }
    }

    /// The wait may have been long, and the node or the pod may have changed.
    fn bind_if_it_still_fits(&mut self, uid: Uid, now: Instant) {
        let (Some(entry), Some(host)) = (self.queue.get(uid), self.state.host_of(uid)) else { return };
        let pod = entry.pod.clone();
        let version = entry.version;
        let node = host.node.metadata.name.clone();
        if self.is_as_decided(uid) && self.still_fits(uid) {
            self.bind(pod, version, node);
        } else {
            self.queue.set(uid, QueueState::Ready, None);
            self.release(uid, now);
        }
    }

    /// Whether the pod, its node and its claims are still those that it was given its room with.
    pub(super) fn is_as_decided(&self, uid: Uid) -> bool {
        let (Some(entry), Some(host)) = (self.queue.get(uid), self.state.host_of(uid)) else { return false };
        let was_like =
            host.pods.iter().any(|placed| placed.metadata.uid == uid && placed.is_like(&entry.pod));
        was_like && host.present && self.has_its_devices(&entry.pod)
    }

    pub(super) fn still_fits(&mut self, uid: Uid) -> bool {
        let (Some(entry), Some(host)) = (self.queue.get(uid), self.state.host_of(uid)) else { return false };
        let node = host.id;
        let mut trial = self.state.trial();
        trial.take_leaving_claims(uid);
        self.profiles[entry.profile].obstacle(&entry.pod, &mut trial, node).is_none()
    }

    pub(super) fn volumes_not_bound(
        &mut self,
        uid: Uid,
        bindings: &[AssumedBinding],
        error: &str,
        now: Instant,
    ) {
        for binding in bindings {
            self.state.storage.assume(binding, false);
        }
        // The others were written.
        self.take_assumed_volumes(uid);
        let state = self.queue.get(uid).map(|entry| entry.state());
        if matches!(state, Some(QueueState::AwaitingVolumes { .. } | QueueState::AwaitingDevices { .. })) {
            self.volumes_failed(uid, error, now);
        }
        self.changed([Change::Storage], now);
    }

    fn take_assumed_volumes(&mut self, uid: Uid) -> Vec<AssumedBinding> {
        let wait = self.queue.get_mut(uid).and_then(|entry| entry.volumes.as_mut());
        wait.map(|wait| std::mem::take(&mut wait.assumed)).unwrap_or_default()
    }

    fn volumes_failed(&mut self, uid: Uid, error: &str, now: Instant) {
        // A write that the watch never showed is no longer taken as done. Those that it did show are left be.
        for binding in &self.take_assumed_volumes(uid) {
            self.state.storage.assume(binding, false);
        }
        self.fail(uid, &format!("running PreBind plugin \"VolumeBinding\": binding volumes: {error}"), now);
        self.release(uid, now);
    }
}
