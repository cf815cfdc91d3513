//! Allocations that another scheduler is writing, and devices that are given twice.

use std::sync::Arc;

use podpath_objects::object::Version;

use super::{DeviceChange, Devices};
use crate::model::{Allocation, Key, ResourceClaim, Text};

/// A claim that has a device, or a part of one, that another claim has too.
pub struct Contender {
    pub claim: Key,
    pub device: Text,
}

impl Devices {
    /// Holds the devices of `claim`, which is yet to be stored in place of the version `replaces`.
    pub fn admit(&mut self, claim: &ResourceClaim, replaces: Version) {
        let key = claim.metadata.key();
        self.end_admission(&key);
        let is_outdated =
            self.claims.get(&key).is_some_and(|known| known.seen.metadata.resource_version > replaces);
        if let Some(allocation) = claim.allocation.clone().filter(|_| !is_outdated) {
            self.pools.set_held(&key, &allocation, true);
            self.admitted.insert(key, (replaces, allocation));
        }
    }

    pub fn end_admission(&mut self, claim: &Key) -> DeviceChange {
        let Some((_, allocation)) = self.admitted.remove(claim) else { return DeviceChange::default() };
        self.pools.set_held(claim, &allocation, false);
        let stored = self.claims.get(claim).and_then(|record| record.allocation());
        DeviceChange {
            has_more: !stored.is_some_and(|it| it.has_same_devices(&allocation)),
            ..DeviceChange::default()
        }
    }

    /// Once the claim has a later version, the write that was admitted has held or never will. True if that frees
    /// devices.
    pub(super) fn settle_admission(&mut self, claim: &Key) -> bool {
        let Some((replaces, _)) = self.admitted.get(claim) else { return false };
        let is_settled =
            self.claims.get(claim).is_none_or(|it| it.seen.metadata.resource_version > *replaces);
        is_settled && self.end_admission(claim).has_more
    }

    /// The other claims with which `claim` takes more of some device than there is.
    pub fn contenders(&self, claim: &Key) -> Vec<Contender> {
        let admitted = self.admitted.get(claim).map(|(_, allocation)| allocation);
        let allocation: Option<&Arc<Allocation>> = admitted.or_else(|| self.claims.get(claim)?.allocation());
        let mut contenders = Vec::new();
        for result in allocation.iter().flat_map(|it| &it.devices.results).filter(|it| !it.admin_access) {
            let Some(pool) = self.pools.named(&result.driver, &result.pool) else { continue };
            let others = pool.overdrawing(&result.device).into_iter().filter(|hold| hold.claim != *claim);
            contenders.extend(
                others.map(|hold| Contender { claim: hold.claim.clone(), device: result.device.clone() }),
            );
        }
        contenders
    }
}
