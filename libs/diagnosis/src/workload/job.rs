//! A Job.

use podpath_objects::text::count;

use super::survey::Survey;
use super::{refusal, unobserved};
use crate::objects::text;
use crate::pod_state::Phase;
use crate::{Cause, Finding, Health, Snapshot, Workload, pod};

pub(super) fn health(job: &Workload, snapshot: &Snapshot) -> Health {
    if job.has_succeeded() {
        return Health::Healthy("completed".to_owned());
    }
    if let Some(finding) = failed(job, snapshot) {
        return finding.into();
    }
    if job.spec.suspend {
        return Health::Healthy("suspended".to_owned());
    }
    if let Some(manager) = job.spec.managed_by.as_ref().filter(|it| *it != "kubernetes.io/job-controller") {
        return Health::Healthy(format!("left to {manager}, and not looked into"));
    }
    let mut survey = Survey::of(&snapshot.pods_of(job), job.wanted(), snapshot);
    survey.add(refusal::of(job, survey.active, snapshot).or_else(|| unobserved(job, snapshot)));
    if !survey.findings.is_empty() {
        return Health::Broken(survey.findings);
    }
    match survey.waiting {
        Some(waiting) => Health::Waiting(waiting),
        None if survey.active == 0 => Health::Waiting("it has no pod at the moment".to_owned()),
        None => Health::Healthy(format!("{} running", count(survey.active, "pod"))),
    }
}

fn failed(job: &Workload, snapshot: &Snapshot) -> Option<Finding> {
    let condition = job.holding("Failed").or(job.holding("FailureTarget"))?;
    let (cause, summary) = match text(&condition.reason) {
        "DeadlineExceeded" => {
            let limit = job.spec.active_deadline_seconds.unwrap_or(0);
            (Cause::DeadlineExceeded, format!("The Job ran past its deadline of {limit} s"))
        }
        "BackoffLimitExceeded" => {
            let limit = job.spec.backoff_limit.unwrap_or(0);
            (Cause::JobFailed, format!("The Job failed more often than its backoffLimit of {limit}"))
        }
        reason => (Cause::JobFailed, format!("The Job failed: {reason}")),
    };
    let mut finding = Finding::new(cause, job.subject(), summary)
        .within(job.metadata.uid)
        .evidence(text(&condition.message));
    finding.pods = job.status.failed;
    let pods = snapshot.pods_of(job);
    let failed = pods.iter().filter(|pod| pod.phase == Phase::Failed && !pod.is_terminating());
    match failed.max_by_key(|pod| pod.metadata.creation_timestamp).map(|last| pod::health(last, snapshot)) {
        Some(Health::Broken(of_pod)) => {
            for of_pod in of_pod {
                finding.add_evidence(&format!("{}: {}", of_pod.objects[0], of_pod.summary));
                finding.evidence.extend(of_pod.evidence);
                finding.log = of_pod.log;
                finding.next = of_pod.next;
            }
        }
        _ => {
            finding.add_evidence("Its pods are gone, and their logs with them.");
            finding.add_evidence(refusal::last_refusal(job, snapshot).unwrap_or_default());
        }
    }
    if let Some(preemption) =
        pod::preemption(&job.metadata.namespace, &format!("{}-", job.metadata.name), snapshot)
    {
        finding.add_evidence(&preemption);
        finding = finding.advice("A podFailurePolicy that ignores the condition DisruptionTarget keeps a preemption from counting.");
    }
    Some(finding.advice("A Job that has failed stays so. Make it anew once the cause is mended."))
}
