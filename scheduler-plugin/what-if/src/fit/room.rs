//! How many more replicas the nodes hold, where that is a matter of dividing.

use std::sync::Arc;

use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Pod, Resources, Role, Shared, Spec};
use podpath_scheduler_core::state::{Host, Trial};
use podpath_scheduler_core::{Profile, State};

/// Whether replicas get in one another's way only by their requests.
pub(super) fn only_requests_matter(pod: &Pod, profile: &Profile) -> bool {
    let spec = &pod.spec;
    let settings = &profile.settings;
    let has_hard_terms =
        spec.terms.iter().any(|term| matches!(term.role, Role::Affinity | Role::AntiAffinity));
    spec.host_ports.is_empty()
        && spec.volumes == Default::default()
        && !has_hard_terms
        && !spec.spread.iter().any(|spread| spread.hard)
        && settings.filters.contains(&"NodeResourcesFit")
        && settings.arguments == Default::default()
}

/// Fills every node with replicas, and counts them. Each node gets one pod that is as large as all of its own.
pub(super) fn fill(pod: &Pod, profile: &Profile, trial: &mut Trial) -> usize {
    let nodes = trial.nodes();
    let failures = profile.failures(pod, trial, &nodes).unwrap_or_default();
    let mut total = 0usize;
    for (node, _) in nodes.iter().zip(failures).filter(|(_, failures)| failures.is_empty()) {
        let replicas = replicas_on(trial.host(*node), pod, trial);
        let mut spec = Spec::clone(&pod.spec);
        let mut requests = (*spec.requests).clone();
        requests.actual = Resources::default();
        requests.actual.add(&pod.spec.requests.actual, replicas);
        spec.requests = Shared::new(requests);
        let mut together = Pod { spec: Shared::new(spec), ..pod.clone() };
        together.metadata.name = format!("{} × {replicas}", &*pod.metadata.name).as_str().into();
        together.metadata.uid = Uid::from(format!("room/{}", node.index()).as_str());
        trial.add(Arc::new(together), *node);
        total = total.saturating_add(replicas.try_into().unwrap_or(0));
    }
    total
}

fn replicas_on(host: &Host, pod: &Pod, state: &State) -> i64 {
    let mut taken = host.requested.clone();
    for nominee in state.nominees_ahead_of(pod, host) {
        taken.add(&nominee.spec.requests.actual, 1);
    }
    let requests = pod.spec.requests.actual.iter();
    let rooms =
        requests.map(|(resource, each)| (host.node.allocatable.get(&resource) - taken.get(&resource)) / each);
    rooms.min().unwrap_or(0).max(0)
}
