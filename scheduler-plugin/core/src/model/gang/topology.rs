//! What Kueue's annotations ask of a gang's member.

use podpath_objects::object::Meta;

use crate::model::annotations::{
    Annotations, KUEUE_WORKLOAD, POD_SET_GROUP, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY, SLICES,
};
use crate::model::{Text, TopologyRequest, Unsupported};

/// By which Kueue, JobSet, KubeRay and Kubeflow tell a workload's pod sets apart.
const POD_SET_LABELS: [&str; 4] = [
    "kueue.x-k8s.io/podset",
    "jobset.sigs.k8s.io/replicatedjob-name",
    "ray.io/group",
    "training.kubeflow.org/replica-type",
];

pub(crate) fn read_topology(
    metadata: &Meta<Annotations>,
    is_member: bool,
) -> Result<Option<TopologyRequest>, Unsupported> {
    let annotations = &metadata.annotations;
    // Kueue has chosen the pod's domain, and written it into the node selector.
    if annotations.get(KUEUE_WORKLOAD).is_some() {
        return Ok(None);
    }
    let required = annotations.get(REQUIRED_TOPOLOGY);
    if !is_member {
        return required.map_or(Ok(None), |_| Err(Unsupported::TopologyWithoutGang));
    }
    if SLICES.iter().any(|key| annotations.get(key).is_some()) {
        return Err(Unsupported::Slices);
    }
    let request = |label: &str| TopologyRequest {
        label: label.into(),
        is_required: required.is_some(),
        set: pod_set(metadata),
    };
    Ok(required.or(annotations.get(PREFERRED_TOPOLOGY)).map(request))
}

fn pod_set(metadata: &Meta<Annotations>) -> Text {
    let labelled = || POD_SET_LABELS.iter().find_map(|key| metadata.labels.get(key)).map(Text::from);
    let owner = || metadata.controller().map(|owner| Text::from(&*owner.name));
    metadata
        .annotations
        .get(POD_SET_GROUP)
        .map(Text::from)
        .or_else(labelled)
        .or_else(owner)
        .unwrap_or_default()
}
