//! Each ResourceClaim as it was last seen, with what we have decided and not yet written.
//!
//! The apiserver lets two claims hold one device. So a device counts as held from the decision on, and until
//! it is certain that the write has failed.

use std::sync::Arc;

use podpath_objects::uid::Uid;

use super::{DeviceChange, Devices};
use crate::model::{Allocation, Consumer, Key, Pod, ResourceClaim};

#[derive(Clone, Debug, Default)]
pub struct ClaimRecord {
    /// The latest that is known, from the watch or from the reply to a write.
    pub seen: Arc<ResourceClaim>,
    pub assumed: Option<Arc<Allocation>>,
    /// The pods that have been given a node, and wait for this claim.
    pub waiters: Vec<Consumer>,
    pub writing: Option<Writing>,
    /// Consumers that a trial has taken away.
    pub taken_in_trial: Vec<Uid>,
}

/// The write that is on its way. There is one at a time, so that pods which share a claim do not race.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writing {
    Giving,
    TakingBack,
}

impl ClaimRecord {
    /// Those that it is reserved for, or will be.
    pub fn consumers(&self) -> impl Iterator<Item = &Consumer> {
        let unwritten = self.waiters.iter().filter(|waiter| !self.seen.is_reserved_for(waiter.uid));
        self.seen.reserved_for.iter().chain(unwritten)
    }

    /// The devices that a further pod would share.
    pub fn allocation(&self) -> Option<&Arc<Allocation>> {
        self.held().next()
    }

    /// There are two if another scheduler has allocated the claim while our write is on its way.
    fn held(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        let stored = self.seen.allocation.as_ref().filter(|_| !self.is_freed_in_trial());
        let is_stored = |assumed: &Allocation| stored.is_some_and(|stored| stored.has_same_devices(assumed));
        let assumed =
            self.assumed.as_ref().filter(|assumed| !self.has_taken_all(&self.waiters) && !is_stored(assumed));
        stored.into_iter().chain(assumed)
    }

    /// Whether kube-controller-manager would clear the stored allocation, once the pods that a trial took had gone.
    fn is_freed_in_trial(&self) -> bool {
        let waiters_need_it = self.assumed.is_none() && !self.has_taken_all(&self.waiters);
        self.has_taken_all(&self.seen.reserved_for) && self.seen.has_finalizer() && !waiters_need_it
    }

    /// Whether a trial has taken some consumer of the claim, and leaves none of `consumers`.
    fn has_taken_all(&self, consumers: &[Consumer]) -> bool {
        !self.taken_in_trial.is_empty() && consumers.iter().all(|it| self.taken_in_trial.contains(&it.uid))
    }

    /// Drops what was assumed, once it is either written or no longer going to be.
    fn settled(mut self) -> Option<Self> {
        if self.writing.is_none() && (self.seen.allocation.is_some() || self.waiters.is_empty()) {
            self.assumed = None;
        }
        (self.seen.exists() || self.assumed.is_some()).then_some(self)
    }
}

impl Devices {
    pub fn claim(&self, key: &Key) -> Option<&ClaimRecord> {
        self.claims.get(key)
    }

    /// The claim that a scheduler made for the pod's extended resources.
    pub fn extended_claim(&self, pod: &Pod) -> Option<&ClaimRecord> {
        self.claim(self.extended.get(&pod.metadata.uid)?)
    }

    /// Those of the pod's claims that are known.
    pub fn claims_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a ClaimRecord> {
        let names = pod.spec.resource_claims.iter().filter_map(|claim| claim.claim_name());
        let named = names.filter_map(|name| self.claim(&(pod.metadata.namespace.clone(), name.clone())));
        named.chain(self.extended_claim(pod))
    }

    pub(super) fn set_claim(&mut self, claim: ResourceClaim) -> DeviceChange {
        let key = claim.metadata.key();
        let mut record = ClaimRecord::default();
        if let Some(known) = self.claims.get(&key) {
            let is_same = known.seen.metadata.uid == claim.metadata.uid;
            if is_same && claim.metadata.resource_version <= known.seen.metadata.resource_version {
                return DeviceChange::default();
            }
            if is_same || (!known.seen.exists() && known.seen.controller == claim.controller) {
                record = known.clone();
            } else {
                // The waiting pods were decided with this claim's predecessor, and are checked again.
                record.waiters.clone_from(&known.waiters);
            }
        }
        record.seen = Arc::new(claim);
        self.change_claim(key, record.settled())
    }

    pub(super) fn remove_claim(&mut self, uid: Uid) -> Option<DeviceChange> {
        let key = self.claim_keys.get(&uid)?.clone();
        Some(self.change_claim(key, None))
    }

    pub fn edit_claim(&mut self, key: &Key, edit: impl FnOnce(&mut ClaimRecord)) -> DeviceChange {
        let Some(mut record) = self.claims.get(key).cloned() else { return DeviceChange::default() };
        edit(&mut record);
        self.change_claim(key.clone(), record.settled())
    }

    fn change_claim(&mut self, key: Key, record: Option<ClaimRecord>) -> DeviceChange {
        let old = self.replace_claim(&key, record).unwrap_or_default();
        let new = self.claims.get(&key);
        let is_kept = |allocation: &Arc<Allocation>| {
            new.is_some_and(|new| new.held().any(|held| held.has_same_devices(allocation)))
        };
        let freed = Vec::from_iter(old.held().filter(|allocation| !is_kept(allocation)));
        let owner = new.unwrap_or(&old).seen.controller;
        let was_admitted = self.settle_admission(&key);
        let node = match freed[..] {
            [allocation] if !was_admitted => self.pools.only_node_of(allocation),
            _ => None,
        };
        let has_more = was_admitted || !freed.is_empty();
        DeviceChange { has_more, node, owner, claim: Some(key), waiters: old.waiters }
    }

    /// Hands back the record as it was.
    pub fn replace_claim(&mut self, key: &Key, record: Option<ClaimRecord>) -> Option<ClaimRecord> {
        let old = self.claims.remove(key);
        if let Some(old) = &old {
            old.held().for_each(|allocation| self.pools.set_held(key, allocation, false));
            self.claim_keys.remove(&old.seen.metadata.uid);
            if let Some(pod) = old.seen.controller.filter(|pod| self.extended.get(pod) == Some(key)) {
                self.extended.remove(&pod);
            }
        }
        if let Some(record) = record {
            record.held().for_each(|allocation| self.pools.set_held(key, allocation, true));
            if record.seen.exists() {
                self.claim_keys.insert(record.seen.metadata.uid, key.clone());
            }
            if let Some(pod) = record.seen.controller.filter(|_| record.seen.is_extended) {
                self.extended.insert(pod, key.clone());
            }
            self.claims.insert(key.clone(), record);
        }
        old
    }
}
