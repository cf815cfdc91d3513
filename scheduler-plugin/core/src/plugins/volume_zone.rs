//! Keeps a pod in the zones and regions that its volumes are labelled with.

use std::collections::BTreeSet;

use crate::framework::{Filter, Verdict};
use crate::model::{Pod, ZONE_LABEL};
use crate::reason::{Failure, Rule};
use crate::state::{Change, Host, State, Storage};

const REGION_LABEL: &str = "topology.kubernetes.io/region";
/// Each label, and the one that stands in for it on a node that lacks it.
const LABELS: [(&str, &str); 4] = [
    ("failure-domain.beta.kubernetes.io/zone", ZONE_LABEL),
    ("failure-domain.beta.kubernetes.io/region", REGION_LABEL),
    (ZONE_LABEL, ZONE_LABEL),
    (REGION_LABEL, REGION_LABEL),
];

#[derive(Default)]
pub(super) struct VolumeZone;

/// Labels, with the values that will do, joined by two underscores.
type Places = BTreeSet<((&'static str, &'static str), String)>;

fn places(pod: &Pod, storage: &Storage) -> Result<Places, String> {
    let mut places = Places::new();
    let named = pod.spec.volumes.claims.iter().filter(|used| !used.ephemeral);
    let claims = named.filter_map(|used| storage.claim(&pod.metadata.namespace, &used.name));
    for name in claims.filter_map(|claim| claim.volume_name.as_ref()) {
        let volume = storage.volume(name).ok_or_else(|| format!("persistentvolume \"{name}\" not found"))?;
        places.extend(
            LABELS.into_iter().filter_map(|keys| Some((keys, volume.labels.get(keys.0)?.to_owned()))),
        );
    }
    places.retain(|(_, values)| !values.split("__").any(str::is_empty));
    Ok(places)
}

fn is_within(places: &Places, host: &Host) -> bool {
    let labels = &host.node.labels;
    let is_there = |((key, newer), values): &((&str, &str), String)| {
        let place = labels.get(key).or(labels.get(newer));
        place.is_some_and(|place| values.split("__").any(|value| value == place))
    };
    // A cluster of one zone may not label its nodes.
    places.iter().all(is_there) || LABELS.iter().all(|(key, _)| labels.get(key).is_none())
}

impl Filter for VolumeZone {
    type Prepared = Places;
    const READS_VOLUMES: bool = true;
    const COUNTS_PODS: bool = false;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Places> {
        state.spend(24 * pod.spec.volumes.claims.len());
        match places(pod, &state.storage) {
            Ok(places) => (!places.is_empty()).then_some(places).into(),
            Err(why) => Verdict::Reject(why.into()),
        }
    }

    fn failures(&self, places: &Places, _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        (!is_within(places, host)).then(|| Failure::unresolvable(Rule::VolumeZone)).into_iter()
    }

    fn steps(&self, places: &Places, _: &Host) -> usize {
        8 + 12 * places.len()
    }

    fn rules_out(&self, pod: &Pod, host: &Host, state: &State) -> bool {
        !places(pod, &state.storage).is_ok_and(|places| is_within(&places, host))
    }

    fn may_help(&self, _: &Pod, change: &Change, _: &State) -> bool {
        matches!(change, Change::Node(_) | Change::Storage)
    }
}
