//! Giving a pod its devices in memory, and freeing those of pods that leave.

use std::sync::Arc;

use podpath_objects::uid::Uid;

use super::Demand;
use super::demand::Wanted;
use super::survey::Survey;
use crate::model::{Allocation, Consumer, Header, Key, Pod, ResourceClaim};
use crate::state::{ClaimRecord, Edits, NodeId, State};

type Allocations = Vec<(Wanted, Allocation)>;

impl State {
    /// The claims of `pod` as kube-controller-manager leaves them once the pod is gone.
    pub(crate) fn claims_after_deleting(&self, pod: &Pod) -> Edits {
        let release = |record: &ClaimRecord| {
            let mut record = record.clone();
            let claim = Arc::make_mut(&mut record.seen);
            claim.reserved_for.retain(|consumer| consumer.uid != pod.metadata.uid);
            if claim.reserved_for.is_empty() {
                claim.allocation = None;
            }
            (claim.metadata.key(), record)
        };
        self.devices.claims_of(pod).map(release).collect()
    }

    /// From now on resource claims and DeviceClasses are left out of every answer, for a caller that may not
    /// list all that they depend on.
    pub fn ignore_devices(&mut self) {
        self.devices.is_ignored = true;
    }

    /// Whether the ResourceClaim of this namespace and name is known.
    pub fn has_resource_claim(&self, key: &Key) -> bool {
        self.devices.claim(key).is_some()
    }

    /// Whether `pod` has resource claims, or requests an extended resource that a DeviceClass provides.
    pub fn needs_devices(&self, pod: &Pod) -> bool {
        let mut extended = pod.spec.extended_requests.iter();
        !pod.spec.resource_claims.is_empty()
            || extended.any(|it| self.devices.class_for(&it.resource).is_some())
    }

    /// The claims of `pod` once it has `node`. It leaves alone the devices that are kept for nominees.
    pub fn claims_for(&mut self, pod: &Pod, node: NodeId) -> Option<Edits> {
        if !pod.may_use_devices() {
            return Some(Vec::new());
        }
        let mut allocations = None;
        let nominees = self.waiting_nominees(pod, node);
        if !nominees.is_empty() {
            let mut trial = self.trial();
            nominees.iter().for_each(|nominee| trial.keep_devices(nominee, node));
            // What a nominee would give to a claim that the two share is not the pod's to leave unwritten.
            let shares =
                |other: &ClaimRecord| other.waiters.iter().any(|it| trial.nominated_host(it.uid).is_some());
            if !trial.devices.claims_of(pod).any(shares) {
                allocations = trial.allocate(pod, node);
            }
        }
        let allocations = allocations.or_else(|| self.allocate(pod, node))?;
        Some(self.edits(pod, allocations))
    }

    /// The claims of a nominee once the pods that are leaving `node` have gone.
    pub(crate) fn claims_for_nominee(&mut self, pod: &Pod, node: NodeId) -> Option<Edits> {
        let mut trial = self.trial();
        trial.free_devices(node, true);
        let allocations = trial.allocate(pod, node)?;
        drop(trial);
        Some(self.edits(pod, allocations))
    }

    /// The node has passed, so the answer must not depend on what is left of the attempt's budget.
    fn allocate(&self, pod: &Pod, node: NodeId) -> Option<Allocations> {
        self.with_fresh_budget(|| match Demand::of(pod, self).ok()? {
            Some(demand) => demand.allocate(&self.host(node).node, self),
            None => Some(Vec::new()),
        })
    }

    fn edits(&self, pod: &Pod, allocations: Allocations) -> Edits {
        let mut edits = Edits::new();
        for (wanted, allocation) in allocations {
            let mut record = self.devices.claim(&wanted.key).cloned().unwrap_or_else(|| unmade(pod, &wanted));
            record.assumed = Some(Arc::new(allocation));
            edits.push((wanted.key, record));
        }
        for record in self.devices.claims_of(pod) {
            let key = record.seen.metadata.key();
            if edits.iter().all(|(known, _)| *known != key) {
                edits.push((key, record.clone()));
            }
        }
        for (_, record) in &mut edits {
            record.waiters.retain(|waiter| waiter.uid != pod.metadata.uid);
            record.waiters.push(pod.into());
        }
        edits
    }

    /// The claims of `pod` with it taken away, or brought back. Those that would not change are left out.
    pub(crate) fn claims_with_away(&self, pod: &Pod, is_away: bool) -> Edits {
        let uid = pod.metadata.uid;
        let changes = |record: &&ClaimRecord| {
            record.taken_in_trial.contains(&uid) != is_away
                && record.consumers().any(|consumer| consumer.uid == uid)
        };
        let edit = |record: &ClaimRecord| {
            self.spend(64 + 2 * record.seen.reserved_for.len());
            let mut record = record.clone();
            record.taken_in_trial.retain(|other| *other != uid);
            record.taken_in_trial.extend(is_away.then_some(uid));
            (record.seen.metadata.key(), record)
        };
        self.devices.claims_of(pod).filter(changes).map(edit).collect()
    }

    /// The claims that hold devices in reach of `node`, without the pods that have gone, and without those that
    /// are being preempted if `and_doomed`. kube-controller-manager clears a claim a moment after its last pod.
    pub(crate) fn claims_without_leavers(&self, node: NodeId, and_doomed: bool) -> Edits {
        let is_doomed = |uid: Uid| {
            let mut pods = self.host_of(uid).into_iter().flat_map(|host| &host.pods);
            pods.any(|pod| pod.metadata.uid == uid && self.is_doomed(pod))
        };
        let is_leaving = |consumer: &&Consumer| {
            let is_gone = self.host_of(consumer.uid).is_none() && !self.devices.is_pending(consumer.uid);
            consumer.is_pod() && (is_gone || (and_doomed && is_doomed(consumer.uid)))
        };
        let mut edits = Edits::new();
        for in_reach in Survey::of(&self.host(node).node, self).devices {
            for hold in in_reach.pool.holds(in_reach.device) {
                let Some(record) = self.devices.claim(&hold.claim) else { continue };
                self.spend(8 * record.seen.reserved_for.len());
                let leavers = record.seen.reserved_for.iter().filter(is_leaving).map(|consumer| consumer.uid);
                let leavers: Vec<_> = leavers.filter(|uid| !record.taken_in_trial.contains(uid)).collect();
                if !leavers.is_empty() {
                    let away = [&record.taken_in_trial[..], &leavers].concat();
                    edits.push((hold.claim.clone(), ClaimRecord { taken_in_trial: away, ..record.clone() }));
                }
            }
        }
        edits
    }
}

/// The claim that is yet to be created for the pod's extended resources.
fn unmade(pod: &Pod, wanted: &Wanted) -> ClaimRecord {
    let (namespace, name) = wanted.key.clone();
    let claim = ResourceClaim {
        metadata: Header { namespace, name, ..Header::default() },
        controller: Some(pod.metadata.uid),
        is_extended: true,
        spec: wanted.spec.clone(),
        ..ResourceClaim::default()
    };
    ClaimRecord { seen: Arc::new(claim), ..ClaimRecord::default() }
}
