//! Keeps apart pods whose volumes cannot be shared.

use crate::core::framework::{Failure, Filter, Verdict};
use crate::core::model::{Disk, Pod};
use crate::core::state::{Change, Host, State};
use crate::core::volumes::claim_not_found;

const DISK_IN_USE: Failure = Failure::resolvable("node(s) had no available disk");
const CLAIM_IN_USE: Failure = Failure::resolvable(
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod",
);

#[derive(Default)]
pub(super) struct VolumeRestrictions;

pub(super) struct Prepared {
    disks: Vec<Disk>,
    claim_is_taken: bool,
}

impl Filter for VolumeRestrictions {
    type Prepared = Prepared;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Prepared> {
        let volumes = &pod.spec.volumes;
        let storage = &state.storage;
        let mut claim_is_taken = false;
        for used in volumes.claims.iter().filter(|used| !used.ephemeral) {
            let Some(claim) = storage.claim(&pod.metadata.namespace, &used.name) else {
                return Verdict::Reject(claim_not_found(&used.name));
            };
            claim_is_taken |= claim.is_for_one_pod() && storage.is_in_use(claim);
        }
        (claim_is_taken || !volumes.disks.is_empty())
            .then(|| Prepared { disks: volumes.disks.clone(), claim_is_taken })
            .into()
    }

    fn failures(&self, prepared: &Prepared, _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let is_held = |disk: &Disk| {
            let mut held = host.pods.iter().flat_map(|other| &other.spec.volumes.disks);
            held.any(|held| held.id == disk.id && !(held.shareable && disk.shareable))
        };
        prepared
            .disks
            .iter()
            .any(is_held)
            .then_some(DISK_IN_USE)
            .into_iter()
            .chain(prepared.claim_is_taken.then_some(CLAIM_IN_USE))
    }

    fn may_help(&self, pod: &Pod, change: &Change, _: &State) -> bool {
        let Change::PodLeft(other, _) = change else {
            return matches!(change, Change::Node(_) | Change::Storage);
        };
        let ours = &pod.spec.volumes;
        let theirs = &other.spec.volumes;
        !theirs.disks.is_empty()
            || theirs.claims.iter().any(|held| ours.claims.iter().any(|used| used.name == held.name))
    }
}
