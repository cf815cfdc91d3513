//! What Kueue's annotations ask of a gang's member.

use podpath_objects::object::Meta;

use crate::model::wire::Annotations;
use crate::model::{Text, TopologyRequest, Unsupported};

/// By which Kueue, JobSet, KubeRay and Kubeflow tell a workload's pod sets apart.
const POD_SET_LABELS: [&str; 4] = [
    "kueue.x-k8s.io/podset",
    "jobset.sigs.k8s.io/replicatedjob-name",
    "ray.io/group",
    "training.kubeflow.org/replica-type",
];

pub(crate) fn read_topology(metadata: &Meta<Annotations>) -> Result<Option<TopologyRequest>, Unsupported> {
    let annotations = &metadata.annotations;
    // Kueue has chosen the pod's domain, and written it into the node selector.
    if annotations.kueue_workload.is_some() {
        return Ok(None);
    }
    if annotations.slice_topology.is_some() || annotations.slice_constraints.is_some() {
        return Err(Unsupported::Slices);
    }
    let label = annotations.required_topology.as_ref().or(annotations.preferred_topology.as_ref());
    let is_required = annotations.required_topology.is_some();
    Ok(label.map(|label| TopologyRequest { label: label.clone(), is_required, set: pod_set(metadata) }))
}

fn pod_set(metadata: &Meta<Annotations>) -> Text {
    let labelled = || POD_SET_LABELS.iter().find_map(|key| metadata.labels.get(key)).map(Text::from);
    let owner = || metadata.controller().map(|owner| Text::from(&*owner.name));
    metadata.annotations.pod_set_group.clone().or_else(labelled).or_else(owner).unwrap_or_default()
}
