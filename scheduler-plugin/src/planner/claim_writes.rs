//! The writes to ResourceClaims. Each claim has one on its way at a time, for all the pods that wait by then.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashSet;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{DeviceObject, Key, Pod, Preparation, ResourceClaim};
use podpath_scheduler_core::state::{ClaimRecord, Writing};

use super::action::{ClaimWrite, ExtendedStatus, RequestMapping};
use super::{Action, Planner};

impl Planner {
    /// Starts the write that the pods which wait for the claim need next, if there is one.
    pub(super) fn write_claim(&mut self, key: &Key) {
        let Some(record) = self.state.devices.claim(key).filter(|it| it.writing.is_none()) else { return };
        let Some(waiter) = record.waiters.iter().find(|it| !record.seen.is_reserved_for(it.uid)) else {
            return;
        };
        let Some(pod) = self.queue.get(waiter.uid).map(|entry| entry.pod.clone()) else { return };
        if record.allocation().is_none() {
            return;
        }
        let holds_up = pod.group().is_none();
        let write = if record.seen.exists() {
            let allocation = record.assumed.clone().filter(|_| record.seen.allocation.is_none());
            ClaimWrite::Reserve { allocation, consumers: record.consumers().cloned().collect() }
        } else {
            ClaimWrite::Create { owner: pod }
        };
        self.start_write(record.seen.clone(), write, holds_up);
    }

    fn start_write(&mut self, claim: Arc<ResourceClaim>, write: ClaimWrite, holds_up: bool) {
        let writing = match write {
            ClaimWrite::Create { .. } | ClaimWrite::Reserve { .. } => Writing::Giving,
            ClaimWrite::Withdraw { .. } | ClaimWrite::Clear | ClaimWrite::Delete => Writing::TakingBack,
        };
        self.state.devices.edit_claim(&claim.metadata.key(), |record| record.writing = Some(writing));
        self.actions.push(Action::WriteClaim { claim, write, holds_up });
    }

    /// `current` is the claim after the write, or after another's that got in first.
    pub(super) fn claim_written(
        &mut self,
        sent: &ResourceClaim,
        current: Result<Box<ResourceClaim>, String>,
        now: Instant,
    ) {
        let key = sent.metadata.key();
        let is_same = |record: &&ClaimRecord| !sent.exists() || record.seen.metadata.uid == sent.metadata.uid;
        let Some(record) = self.state.devices.claim(&key).filter(is_same) else { return };
        let was_giving = record.writing == Some(Writing::Giving);
        let unserved: Vec<_> =
            record.waiters.iter().filter(|it| !record.seen.is_reserved_for(it.uid)).cloned().collect();
        let mut has_more = false;
        match current {
            // The claim is still marked as being written, so what was assumed is kept until the reply is in.
            Ok(claim) => has_more = self.state.apply_device(DeviceObject::Claim(*claim)).has_more,
            Err(error) if was_giving => {
                let error = format!("cannot write ResourceClaim {}: {error}", key.1);
                unserved.iter().for_each(|waiter| self.devices_failed(waiter.uid, &error, now));
            }
            Err(_) => return self.could_not_take_back(&key, now),
        }
        let mut change = self.state.devices.edit_claim(&key, |record| record.writing = None);
        if has_more {
            (change.has_more, change.node) = (true, None);
        }
        self.devices_changed(change, now);
    }

    /// Its pods ask again after a pause, and not at once.
    fn could_not_take_back(&mut self, key: &Key, now: Instant) {
        let change = self.state.devices.edit_claim(key, |record| record.writing = None);
        for uid in self.queue.users_of(&change) {
            self.queue.wake_by(uid, now + self.backoff.limit);
        }
        change.waiters.iter().for_each(|waiter| self.check_devices(waiter.uid, now));
        self.write_claim(key);
    }

    /// Gives up the claims of `pods`, which fit nowhere with them. True if any is being given up. An allocation that
    /// nobody has reserved is cleared only `if_unreserved`, which is when it keeps them from some node.
    pub(super) fn take_back_claims(&mut self, pods: &[Arc<Pod>], if_unreserved: bool) -> bool {
        let theirs: HashSet<_> = pods.iter().map(|pod| pod.metadata.uid).collect();
        let mut is_taking_back = false;
        for pod in pods.iter().filter(|pod| pod.may_use_devices()) {
            for record in Vec::from_iter(self.state.devices.claims_of(pod).cloned()) {
                is_taking_back |= record.writing == Some(Writing::TakingBack);
                if let Some(write) = way_to_take_back(&record, &theirs, if_unreserved) {
                    self.start_write(record.seen, write, false);
                    is_taking_back = true;
                }
            }
        }
        is_taking_back
    }

    /// What tells the kubelet which claim serves the pod's extended resources, if one does.
    pub(super) fn extended_status(&self, pod: &Pod) -> Option<ExtendedStatus> {
        let claim = &self.state.devices.extended_claim(pod)?.seen;
        let mut request_mappings = Vec::new();
        for request in &pod.spec.extended_requests {
            let request_name = request.name();
            if claim.spec.requests.iter().any(|claimed| claimed.name == request_name) {
                request_mappings.extend(request.containers.iter().map(|container| RequestMapping {
                    container_name: container.clone(),
                    resource_name: request.resource.clone(),
                    request_name: request_name.clone(),
                }));
            }
        }
        Some(ExtendedStatus { resource_claim_name: claim.metadata.name.clone(), request_mappings })
    }
}

fn way_to_take_back(record: &ClaimRecord, pods: &HashSet<Uid>, if_unreserved: bool) -> Option<ClaimWrite> {
    let claim = &record.seen;
    if record.writing.is_some() {
        return None;
    }
    let is_reserved = claim.reserved_for.iter().any(|consumer| pods.contains(&consumer.uid));
    if record.consumers().any(|consumer| !pods.contains(&consumer.uid)) {
        // Or pending pods that share a claim would keep one another from ever clearing it.
        let others = claim.reserved_for.iter().filter(|consumer| !pods.contains(&consumer.uid));
        return is_reserved.then(|| ClaimWrite::Withdraw { others: others.cloned().collect() });
    }
    if claim.is_extended {
        return (claim.has_finalizer() || !claim.terminating).then_some(ClaimWrite::Delete);
    }
    let has_failed = matches!(claim.preparation(), Preparation::Failed(_));
    let is_in_the_way = if_unreserved && claim.allocation.as_ref()?.node_selector.is_some();
    (is_reserved || has_failed || is_in_the_way).then_some(ClaimWrite::Clear)
}
