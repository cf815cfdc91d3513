//! Attaches no more volumes to a node than its CSI drivers allow.

use foldhash::HashSet;

use crate::core::framework::{Failure, Filter, Verdict};
use crate::core::model::{Attachable, Claim, Pod, driver_of};
use crate::core::state::{Change, Host, State, Storage};

#[derive(Default)]
pub(super) struct VolumeLimits;

fn attachables<'a>(pod: &'a Pod, storage: &'a Storage) -> impl Iterator<Item = Attachable> {
    let of_claim = |claim: &Claim| match storage.volume_of(claim) {
        Some(volume) => volume.attachable.clone(),
        // The claim stands in for the volume that it will get.
        None => Some(Attachable {
            driver: driver_of(&storage.classes.named(&claim.class)?.provisioner),
            handle: claim.metadata.uid.to_string().as_str().into(),
        }),
    };
    storage
        .claims_of(pod)
        .filter_map(move |claim| of_claim(claim))
        .chain(pod.spec.volumes.attachables.iter().cloned())
}

fn exceeds(wanted: &HashSet<Attachable>, storage: &Storage, host: &Host) -> bool {
    let name = &host.node.metadata.name;
    let Some(limits) = storage.csi_nodes.named(name) else { return false };
    let mut held: HashSet<_> = host.pods.iter().flat_map(|other| attachables(other, storage)).collect();
    let new: Vec<_> = wanted.difference(&held).cloned().collect();
    // A volume whose pod is gone takes its place until it is detached.
    let attached =
        storage.attachments.within(name).filter_map(|link| link.spec.source.persistent_volume_name.as_ref());
    held.extend(attached.filter_map(|volume| storage.volume(volume)?.attachable.clone()));
    new.iter().any(|Attachable { driver, .. }| {
        limits.limit(driver).is_some_and(|limit| {
            held.iter().chain(&new).filter(|other| other.driver == *driver).count() > limit
        })
    })
}

impl Filter for VolumeLimits {
    type Prepared = HashSet<Attachable>;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Self::Prepared> {
        Some(attachables(pod, &state.storage).collect())
            .filter(|wanted: &HashSet<_>| !wanted.is_empty())
            .into()
    }

    fn failures(&self, wanted: &Self::Prepared, state: &State, host: &Host) -> impl Iterator<Item = Failure> {
        exceeds(wanted, &state.storage, host)
            .then(|| Failure::resolvable("node(s) exceed max volume count"))
            .into_iter()
    }

    fn may_help(&self, _: &Pod, change: &Change, _: &State) -> bool {
        match change {
            // A pod that arrives may bring along the very volume that is wanted.
            Change::PodLeft(other, _) | Change::PodArrived(other) => other.spec.volumes != Default::default(),
            change => matches!(change, Change::Node(_) | Change::Storage),
        }
    }
}
