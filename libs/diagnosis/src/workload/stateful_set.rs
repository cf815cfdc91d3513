//! A StatefulSet, whose pods wait for one another.

use podpath_objects::text::count;

use super::survey::Survey;
use super::{conclude, refusal};
use crate::pod_state::PodState;
use crate::{Finding, Health, Snapshot, Workload};

pub(super) fn health(set: &Workload, snapshot: &Snapshot) -> Health {
    let pods = snapshot.pods_of(set);
    let mut survey = Survey::of(&pods, set.wanted(), snapshot);
    let missing = set.wanted().saturating_sub(survey.active);
    // A successor has its predecessor's name.
    if missing > 0 {
        survey.wait_for_terminating_pods();
    }
    if set.spec.pod_management_policy != "Parallel" {
        let unmade = set.wanted().saturating_sub(pods.len());
        let first =
            pods.iter().filter(|pod| !pod.is_ready || pod.is_terminating()).min_by_key(|pod| ordinal(pod));
        if let Some(pod) = first
            && let Some(finding) = survey.findings.iter_mut().find(|it| it.is_of_pod(&pod.metadata.name))
        {
            holds_up_the_rest(set, pod, unmade, finding);
        }
    }
    survey.add(refusal::of(set, survey.active, snapshot));
    conclude(set, survey, set.is_updating(), snapshot)
}

fn ordinal(pod: &PodState) -> Option<usize> {
    pod.metadata.name.rsplit('-').next()?.parse().ok()
}

fn holds_up_the_rest(set: &Workload, pod: &PodState, unmade: usize, finding: &mut Finding) {
    let name = &pod.metadata.name;
    if unmade > 0 {
        finding.add_evidence(&format!(
            "The StatefulSet makes {} only once {name} is ready.",
            count(unmade, "more pod")
        ));
        finding.pods += unmade;
    }
    let revision = pod.metadata.labels.get("controller-revision-hash");
    let is_outdated = set.is_observed() && revision.is_some_and(|it| it != set.status.update_revision);
    let is_due = ordinal(pod) >= Some(set.spec.strategy.rolling_update.partition);
    if is_outdated && is_due && !pod.is_terminating() && finding.cause.lies_in_the_template() {
        finding.add_evidence(&format!(
            "{name} has an older template, and a StatefulSet replaces no pod that is not ready."
        ));
        finding.add_command(
            "To have it made anew from the present template:",
            &["delete", "pod", name],
            true,
        );
    }
}
