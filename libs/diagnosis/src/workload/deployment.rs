//! A Deployment, through its ReplicaSets.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::survey::Survey;
use super::{conclude, held, refusal, unobserved};
use crate::objects::text;
use crate::{Cause, Finding, Health, Snapshot, Workload};

pub(super) fn health(deployment: &Workload, snapshot: &Snapshot) -> Health {
    let mut sets = snapshot.workloads_of(deployment);
    sets.sort_by_key(|set| std::cmp::Reverse(set.revision()));
    let pods: Vec<_> = sets.iter().flat_map(|set| snapshot.pods_of(set)).collect();
    let wanted = deployment.wanted();
    let mut survey = Survey::of(&pods, wanted, snapshot);
    if deployment.spec.strategy.r#type == "Recreate" && survey.active < wanted {
        survey.wait_for_terminating_pods();
        for finding in &mut survey.findings {
            if [Cause::GracePeriod, Cause::CannotStop].contains(&finding.cause) {
                finding.add_evidence("With the strategy Recreate, no new pod is made until it is gone.");
            }
        }
    }
    offer_undo(deployment, &sets, &mut survey.findings, snapshot);
    if survey.ready == 0
        && sets.len() > 1
        && let Some(strategy) = stops_all_pods(deployment)
    {
        for finding in survey.findings.iter_mut().filter(|finding| finding.cause != Cause::GracePeriod) {
            finding.add_evidence(&format!(
                "With {strategy}, a rollout stops every old pod before a new one is ready."
            ));
        }
    }
    for set in &sets {
        let active = snapshot.pods_of(set).iter().filter(|pod| pod.is_active()).count();
        survey.add(refusal::of(set, active, snapshot).or_else(|| unobserved(set, snapshot)));
        survey.add(held(set, active, deployment, snapshot));
    }
    let has_old_pods = deployment.status.replicas > deployment.status.updated_replicas;
    survey.add(paused(deployment, &sets, has_old_pods).map(Health::from));
    let progress = deployment.condition("Progressing");
    let message = progress.map_or("", |progress| text(&progress.message));
    match progress.map_or("", |progress| text(&progress.reason)) {
        "ReplicaSetCreateError" => survey.add(Some(refusal::explain(deployment, message, wanted, snapshot))),
        "ProgressDeadlineExceeded"
            if survey.findings.is_empty() && survey.expected.is_none() && deployment.is_observed() =>
        {
            survey.findings.push(past_its_deadline(deployment, message, survey.waiting.as_deref()));
        }
        _ => {}
    }
    conclude(deployment, survey, has_old_pods, snapshot)
}

/// The part of its strategy that makes a bad release an outage, if there is one.
fn stops_all_pods(deployment: &Workload) -> Option<String> {
    let strategy = &deployment.spec.strategy;
    match &strategy.rolling_update.max_unavailable {
        _ if strategy.r#type == "Recreate" => Some("the strategy Recreate".to_owned()),
        Some(IntOrString::String(share)) if share == "100%" => Some("maxUnavailable 100%".to_owned()),
        Some(IntOrString::Int(most))
            if usize::try_from(*most).is_ok_and(|most| most >= deployment.wanted().max(1)) =>
        {
            Some(format!("maxUnavailable {most}"))
        }
        _ => None,
    }
}

fn paused(deployment: &Workload, sets: &[&Workload], has_old_pods: bool) -> Option<Finding> {
    let lacks_pods = deployment.wanted() > 0 && sets.iter().all(|set| set.wanted() == 0);
    if !deployment.spec.paused || !deployment.is_observed() || !(has_old_pods || lacks_pods) {
        return None;
    }
    let subject = deployment.subject();
    let updated = deployment.status.updated_replicas;
    let mut finding = Finding::new(Cause::Paused, subject.clone(), "The rollout is paused")
        .within(deployment.metadata.uid)
        .evidence("it makes no new pods until it is resumed")
        .evidence(format!("{updated} of {} pods have its present template.", deployment.wanted()))
        .remedy("To let it go on:", &["rollout", "resume", &subject.to_string()]);
    finding.pods = deployment.wanted().saturating_sub(updated);
    Some(finding)
}

fn past_its_deadline(deployment: &Workload, message: &str, waiting: Option<&str>) -> Finding {
    let subject = deployment.subject();
    if !deployment.metadata.annotations.on_failure.is_empty() {
        return Finding::new(Cause::DeadlineExceeded, subject, "The rollout has failed")
            .within(deployment.metadata.uid)
            .evidence(message)
            .evidence(waiting.unwrap_or_default())
            .advice("Correct the template. The next one rolls out as usual.");
    }
    Finding::new(Cause::DeadlineExceeded, subject.clone(), "The rollout is past its progress deadline")
        .within(deployment.metadata.uid)
        .evidence(message)
        .evidence(waiting.unwrap_or_default())
        .inspect(
            "No pod shows a fault. If they are slow, raise progressDeadlineSeconds.",
            &["describe", &subject.to_string()],
        )
}

/// Where new pods are broken and an older revision's are ready. `sets` has the newest first.
fn offer_undo(deployment: &Workload, sets: &[&Workload], findings: &mut [Finding], snapshot: &Snapshot) {
    let [newest, older @ ..] = sets else { return };
    let broken: HashSet<_> = findings.iter().map(|finding| finding.objects[0].name.clone()).collect();
    let works = |set: &&&Workload| {
        let pods = snapshot.pods_of(set);
        pods.iter().any(|pod| pod.is_active() && pod.is_ready && !broken.contains(&*pod.metadata.name))
    };
    let Some(revision) = older.iter().find(works).and_then(|set| set.revision()) else { return };
    if deployment.spec.paused {
        return;
    }
    let new_pods: HashSet<_> = snapshot.pods_of(newest).into_iter().map(|pod| &*pod.metadata.name).collect();
    let text = format!("Revision {revision} still has ready pods. To go back to it:");
    let name = deployment.subject().to_string();
    for finding in findings {
        if finding.cause.lies_in_the_template() && new_pods.contains(finding.objects[0].name.as_str()) {
            finding.add_command(
                &text,
                &["rollout", "undo", &name, "--to-revision", &revision.to_string()],
                true,
            );
        }
    }
}
