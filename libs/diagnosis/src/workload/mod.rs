//! What is wrong with a workload: whatever is wrong with its pods, and what keeps it from making them.

mod cron_job;
mod deployment;
mod job;
mod refusal;
mod stateful_set;
mod survey;

use podpath_client::stock_probe;
use podpath_objects::text::count;

pub(super) use self::refusal::{Maker, explain_to, of as refusal};
use self::survey::Survey;
use super::request::Requests;
use super::words::roughly;
use super::{Cause, Finding, Health, Judgement, Snapshot, Workload, finalizer, moves, pod};
use crate::target::ObjectKind;

/// Its health, and what is wrong with what its pods need.
pub(super) fn judge(workload: &Workload, requests: &Requests) -> Judgement {
    let snapshot = requests.snapshot;
    let health = health(workload, snapshot);
    if workload.metadata.deletion_timestamp.is_some() {
        return health.into();
    }
    let pods = snapshot.pods_under(workload);
    let is_batch = matches!(workload.kind, ObjectKind::Job | ObjectKind::CronJob);
    let mut concerns = requests.concerns(&pods, is_batch && !health.findings().is_empty());
    concerns.extend(pods.iter().filter_map(|member| pod::suspicion(member, snapshot)));
    if workload.kind == ObjectKind::CronJob {
        concerns.extend(cron_job::schedule(workload, snapshot));
    }
    health.with(concerns)
}

pub(super) fn health(workload: &Workload, snapshot: &Snapshot) -> Health {
    snapshot.unless_expected(&[workload.metadata.uid], of_its_kind(workload, snapshot))
}

fn of_its_kind(workload: &Workload, snapshot: &Snapshot) -> Health {
    if workload.metadata.deletion_timestamp.is_some() {
        return terminating(workload, snapshot);
    }
    if workload.metadata.name == stock_probe::NAME {
        return Health::Healthy("it is a probe, which podpath's controllers leave unanswered".to_owned());
    }
    match workload.kind {
        ObjectKind::Deployment => moves::add_to(deployment::health(workload, snapshot), workload, snapshot),
        ObjectKind::StatefulSet => stateful_set::health(workload, snapshot),
        ObjectKind::Job => job::health(workload, snapshot),
        ObjectKind::CronJob => cron_job::health(workload, snapshot),
        _ => {
            let mut survey = Survey::of(&snapshot.pods_of(workload), workload.wanted(), snapshot);
            survey.add(refusal::of(workload, survey.active, snapshot));
            survey.add(held(workload, survey.active, workload, snapshot));
            conclude(workload, survey, workload.is_updating(), snapshot)
        }
    }
}

fn terminating(workload: &Workload, snapshot: &Snapshot) -> Health {
    let mut pods = snapshot.pods_under(workload);
    pods.retain(|pod| pod.is_terminating());
    let mut survey = Survey::of(&pods, 0, snapshot);
    survey.wait_for_terminating_pods();
    if !survey.findings.is_empty() {
        return Health::Broken(survey.findings);
    }
    let deleted = workload.metadata.deletion_timestamp;
    match workload.metadata.finalizers.first() {
        Some(finalizer) if pods.is_empty() && snapshot.is_overdue(deleted) => {
            finalizer::held(workload.subject(), finalizer, snapshot.since(deleted)).into()
        }
        _ => Health::Waiting("it is being deleted".to_owned()),
    }
}

/// Its controller has not seen its latest spec.
fn unobserved(workload: &Workload, snapshot: &Snapshot) -> Option<Health> {
    if workload.is_observed() {
        return None;
    }
    if !snapshot.is_past_reaction(workload.edited()) {
        return Some(Health::Waiting("its controller has yet to see it".to_owned()));
    }
    let metadata = &workload.metadata;
    let summary = format!("The {} controller has not acted", workload.kind.api().name);
    let finding = Finding::new(Cause::NoController, workload.subject(), summary)
        .evidence(format!("generation {} of {} has not been observed", metadata.generation, metadata.name))
        .inspect_cluster("Check that its controller manager runs:", &["podpath", "doctor"]);
    Some(finding.into())
}

/// A ReplicaSet has more `active` pods than it wants, and podpath's controller has said why, on `owner`.
fn held(set: &Workload, active: usize, owner: &Workload, snapshot: &Snapshot) -> Option<Health> {
    let surplus = active.checked_sub(set.wanted()).filter(|surplus| *surplus > 0)?;
    let events = snapshot.related.events(&owner.metadata.namespace, owner.metadata.uid);
    let event = events.iter().rfind(|event| event.reason == "RolloutHeld")?;
    // It may tell of an earlier hold.
    if event.time < set.edited() && !snapshot.is_past_reaction(set.edited()) {
        return None;
    }
    let mut finding =
        Finding::new(Cause::RolloutHeld, owner.subject(), "The rollout waits for EndpointSlices")
            .evidence(&event.message)
            .inspect(
                "Check that kube-controller-manager runs, since it writes them:",
                &["get", "endpointslices"],
            );
    finding.pods = surplus;
    Some(finding.into())
}

fn conclude(workload: &Workload, mut survey: Survey, is_updating: bool, snapshot: &Snapshot) -> Health {
    // A controller whose creates are refused may never get to write its status.
    if survey.findings.iter().all(|finding| finding.objects[0].kind == ObjectKind::Pod) {
        survey.add(unobserved(workload, snapshot));
    }
    if !survey.findings.is_empty() {
        return Health::Broken(survey.findings);
    }
    let wanted = workload.wanted();
    let ready = format!("{} of {} ready", survey.ready, count(wanted, "pod"));
    if let Some(waiting) = survey.waiting {
        return Health::Waiting(format!("{ready}; {waiting}"));
    }
    if let Some(cause) = survey.expected {
        return Health::Expected(cause);
    }
    let last_change = survey.last_change.max(workload.written());
    if survey.active < wanted && snapshot.is_overdue(last_change) {
        let subject = workload.subject();
        let quiet = roughly(snapshot.since(last_change));
        let mut finding =
            Finding::new(Cause::Unknown, subject.clone(), "Pods are missing, and nothing says why")
                .within(workload.metadata.uid)
                .evidence(format!(
                    "{subject} has {} of {wanted}, and has not changed for {quiet}",
                    survey.active
                ))
                .inspect("Read its controller's log, and:", &["describe", &subject.to_string()]);
        finding.pods = wanted - survey.active;
        return finding.into();
    }
    if survey.active < wanted {
        return Health::Waiting(format!("{ready}; more are being made"));
    }
    if is_updating {
        return Health::Waiting(format!("{ready}; it is rolling out"));
    }
    Health::Healthy(match (wanted, survey.left_over) {
        (0, _) if workload.kind == ObjectKind::DaemonSet => "no node is meant to run it".to_owned(),
        (0, _) => "scaled to zero".to_owned(),
        (_, 0) => ready,
        (_, failed) => format!("{ready}; {} left over", count(failed, "failed pod")),
    })
}
