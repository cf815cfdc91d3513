//! Attaches no more volumes to a node than its CSI drivers allow.

use foldhash::{HashMap, HashSet};

use crate::framework::{Filter, Verdict};
use crate::model::{Attachable, Claim, Pod, Text, driver_of};
use crate::reason::{Failure, Reason, Rule};
use crate::state::{Change, Host, State, Storage};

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

/// A pod's volumes of one driver.
pub(super) struct Wanted {
    driver: Text,
    handles: HashSet<Text>,
    /// What is said of a node that lacks the driver, if that keeps pods off.
    when_missing: Option<Failure>,
}

fn wanted(pod: &Pod, storage: &Storage) -> Vec<Wanted> {
    let mut by_driver = HashMap::<_, HashSet<_>>::default();
    for Attachable { driver, handle } in attachables(pod, storage) {
        by_driver.entry(driver).or_default().insert(handle);
    }
    let want = |(driver, handles)| {
        let when_missing = storage
            .is_required(&driver)
            .then(|| Failure { reason: Reason::MissingDriver(Text::clone(&driver)), resolvable: true });
        Wanted { driver, handles, when_missing }
    };
    let mut wanted: Vec<_> = by_driver.into_iter().map(want).collect();
    wanted.sort_by(|a, b| a.driver.cmp(&b.driver));
    wanted
}

fn missing_driver(wanted: &[Wanted], storage: &Storage, host: &Host) -> Option<Failure> {
    let is_installed = |driver| {
        storage.csi_nodes.named(&host.node.metadata.name).is_some_and(|drivers| drivers.has_driver(driver))
    };
    wanted.iter().find(|it| it.when_missing.is_some() && !is_installed(&it.driver))?.when_missing.clone()
}

fn exceeds(Wanted { driver, handles, .. }: &Wanted, state: &State, host: &Host) -> bool {
    let storage = &state.storage;
    let name = &host.node.metadata.name;
    let Some(limit) = storage.csi_nodes.named(name).and_then(|drivers| drivers.limit(driver)) else {
        return false;
    };
    let uses = |other: &Pod| other.spec.volumes.claims.len() + other.spec.volumes.attachables.len();
    let most =
        host.pods.iter().map(|other| uses(other)).sum::<usize>() + storage.attachments.count_within(name);
    state.spend(host.pods.len());
    if most + handles.len() <= limit {
        return false;
    }
    if !state.spend(24 * most) {
        return true;
    }
    let of_driver = |volume: Attachable| (volume.driver == *driver).then_some(volume.handle);
    let used = host.pods.iter().flat_map(|other| attachables(other, storage));
    let mut held: HashSet<_> = used.filter_map(of_driver).collect();
    let new = handles.len() - held.iter().filter(|handle| handles.contains(*handle)).count();
    // A volume whose pod is gone takes its place until it is detached.
    let attached =
        storage.attachments.within(name).filter_map(|link| link.spec.source.persistent_volume_name.as_ref());
    held.extend(
        attached.filter_map(|volume| storage.volume(volume)?.attachable.clone()).filter_map(of_driver),
    );
    new > 0 && held.len() + new > limit
}

impl Filter for VolumeLimits {
    type Prepared = Vec<Wanted>;
    const READS_VOLUMES: bool = true;
    const COUNTS_PODS: bool = false;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Vec<Wanted>> {
        let volumes = &pod.spec.volumes;
        state.spend(32 * (volumes.claims.len() + volumes.attachables.len()));
        Some(wanted(pod, &state.storage)).filter(|wanted| !wanted.is_empty()).into()
    }

    fn failures(&self, wanted: &Vec<Wanted>, state: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let too_many = || {
            let exceeds = wanted.iter().any(|wanted| exceeds(wanted, state, host));
            exceeds.then(|| Failure::resolvable(Rule::VolumeCount))
        };
        missing_driver(wanted, &state.storage, host).or_else(too_many).into_iter()
    }

    fn steps(&self, wanted: &Vec<Wanted>, _: &Host) -> usize {
        6 * wanted.len()
    }

    fn may_help(&self, _: &Pod, change: &Change, _: &State) -> bool {
        match change {
            // A pod that arrives may bring along the very volume that is wanted.
            Change::PodLeft(other, _) | Change::PodArrived(other) => other.spec.volumes != Default::default(),
            change => matches!(change, Change::Node(_) | Change::Storage),
        }
    }
}
