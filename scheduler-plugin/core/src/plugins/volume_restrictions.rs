//! Keeps apart pods whose volumes cannot be shared.

use foldhash::{HashMap, HashSet};

use crate::framework::{Filter, Verdict};
use crate::model::{Disk, Pod, Text};
use crate::reason::{Failure, Rule};
use crate::state::{Change, Host, State};
use crate::volumes::claim_not_found;

const DISK_IN_USE: Failure = Failure::resolvable(Rule::DiskInUse);
const CLAIM_IN_USE: Failure = Failure::resolvable(Rule::ClaimInUse);

#[derive(Default)]
pub(super) struct VolumeRestrictions;

pub(super) struct Prepared {
    /// With whether the pod would share each.
    disks: HashMap<Text, bool>,
    claim_is_taken: bool,
}

impl Filter for VolumeRestrictions {
    type Prepared = Prepared;
    const READS_VOLUMES: bool = true;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Prepared> {
        let volumes = &pod.spec.volumes;
        let storage = &state.storage;
        let mut claim_is_taken = false;
        for used in volumes.claims.iter().filter(|used| !used.ephemeral) {
            let Some(claim) = storage.claim(&pod.metadata.namespace, &used.name) else {
                return Verdict::Reject(claim_not_found(&used.name).into());
            };
            claim_is_taken |= claim.is_for_one_pod() && storage.is_in_use(claim);
        }
        state.spend(8 * (volumes.claims.len() + volumes.disks.len()));
        let mut disks = HashMap::default();
        for Disk { id, shareable } in &volumes.disks {
            *disks.entry(id.clone()).or_insert(true) &= shareable;
        }
        (claim_is_taken || !disks.is_empty()).then_some(Prepared { disks, claim_is_taken }).into()
    }

    fn failures(&self, prepared: &Prepared, _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let clashes =
            |held: &Disk| prepared.disks.get(&held.id).is_some_and(|shares| !(*shares && held.shareable));
        let disk_is_taken = host.pods.iter().flat_map(|other| &other.spec.volumes.disks).any(clashes);
        disk_is_taken
            .then_some(DISK_IN_USE)
            .into_iter()
            .chain(prepared.claim_is_taken.then_some(CLAIM_IN_USE))
    }

    fn steps(&self, _: &Prepared, host: &Host) -> usize {
        1 + host.pods.iter().map(|other| 1 + other.spec.volumes.disks.len()).sum::<usize>()
    }

    fn may_help(&self, pod: &Pod, change: &Change, _: &State) -> bool {
        let Change::PodLeft(other, _) = change else {
            return matches!(change, Change::Node(_) | Change::Storage);
        };
        let theirs = &other.spec.volumes;
        let freed: HashSet<_> = theirs.claims.iter().map(|held| &held.name).collect();
        !theirs.disks.is_empty() || pod.spec.volumes.claims.iter().any(|used| freed.contains(&used.name))
    }
}
