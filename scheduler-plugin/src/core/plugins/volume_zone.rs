//! Keeps a pod in the zones and regions that its volumes are labelled with.

use crate::core::framework::{Failure, Filter, Verdict};
use crate::core::model::{Pod, ZONE_LABEL};
use crate::core::state::{Change, Host, State};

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

impl Filter for VolumeZone {
    /// Labels, with the values that will do, joined by two underscores.
    type Prepared = Vec<((&'static str, &'static str), String)>;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Self::Prepared> {
        let mut places = Vec::new();
        let named = pod.spec.volumes.claims.iter().filter(|used| !used.ephemeral);
        for name in named
            .filter_map(|used| state.storage.claim(&pod.metadata.namespace, &used.name)?.volume_name.as_ref())
        {
            let Some(volume) = state.storage.volume(name) else {
                return Verdict::Reject(format!("persistentvolume \"{name}\" not found"));
            };
            places.extend(
                LABELS.into_iter().filter_map(|keys| Some((keys, volume.labels.get(keys.0)?.to_owned()))),
            );
        }
        places.retain(|(_, values)| !values.split("__").any(str::is_empty));
        (!places.is_empty()).then_some(places).into()
    }

    fn failures(&self, places: &Self::Prepared, _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let labels = &host.node.labels;
        let is_there = |((key, newer), values): &((&str, &str), String)| {
            labels
                .get(key)
                .or(labels.get(newer))
                .is_some_and(|place| values.split("__").any(|value| value == place))
        };
        // A cluster of one zone may not label its nodes.
        let passes = LABELS.iter().all(|(key, _)| labels.get(key).is_none()) || places.iter().all(is_there);
        (!passes).then(|| Failure::unresolvable("node(s) had no available volume zone")).into_iter()
    }

    fn may_help(&self, _: &Pod, change: &Change, _: &State) -> bool {
        matches!(change, Change::Node(_) | Change::Storage)
    }
}
