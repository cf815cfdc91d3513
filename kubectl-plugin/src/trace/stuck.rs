//! Where a rollout is stuck, and why.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;

use super::facts::Facts;
use crate::objects::{
    Conditions, ContainerStatusExt, DeploymentExt, EventExt, Object, PodExt, Workload, failure, text,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Cause {
    Paused,
    NoController,
    Denied,
    Quota,
    CannotCreate,
    Gated,
    NoScheduler,
    Unschedulable,
    PullFailing,
    CrashLoop,
    ProbeFailing,
    CannotStart,
}

impl Cause {
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Paused => "paused",
            Self::NoController => "no controller has acted",
            Self::Denied => "denied by admission",
            Self::Quota => "over quota",
            Self::CannotCreate => "pods cannot be made",
            Self::Gated => "held by a scheduling gate",
            Self::NoScheduler => "no scheduler has acted",
            Self::Unschedulable => "unschedulable",
            Self::PullFailing => "the image pull fails",
            Self::CrashLoop => "a container keeps ending",
            Self::ProbeFailing => "a probe fails",
            Self::CannotStart => "kubelet cannot start it",
        }
    }
}

#[derive(Debug, Serialize)]
pub(super) struct Stuck {
    pub cause: Cause,
    /// Such as `pod/web-1`. The message is the first one's.
    pub objects: Vec<String>,
    pub message: String,
    /// kubectl's arguments for learning more.
    pub next: Option<String>,
}

/// Less than this is just a stage at work.
const PATIENCE_SECONDS: i64 = 5;

/// Why one pod is stuck.
struct Finding {
    cause: Cause,
    message: String,
    /// kubectl's arguments for learning more, without the namespace.
    next: String,
}

pub(super) fn find(facts: &Facts) -> Vec<Stuck> {
    let mut all: Vec<Stuck> =
        facts.deployment.iter().filter_map(|deployment| of_rollout(deployment, facts)).collect();
    for pod in facts.pods.iter().filter(|pod| !pod.has_arrived()) {
        let Some(Finding { cause, message, next }) = of_pod(pod, facts) else { continue };
        let object = format!("pod/{}", pod.name());
        match all.iter_mut().find(|known| known.cause == cause) {
            Some(known) => known.objects.push(object),
            None => {
                let next = Some(format!("{next} -n {}", text(&pod.metadata.namespace)));
                all.push(Stuck { cause, objects: vec![object], message, next });
            }
        }
    }
    all
}

fn of_rollout(deployment: &Deployment, facts: &Facts) -> Option<Stuck> {
    let object = format!("deployment/{}", deployment.name());
    if let Some(set) = &facts.set
        && let Some(condition) = set.holding("ReplicaFailure")
    {
        return Some(refusal(format!("replicaset/{}", set.name()), text(&condition.message)));
    }
    if let Some(condition) = deployment.condition("Progressing")
        && text(&condition.reason) == "ReplicaSetCreateError"
    {
        return Some(refusal(object, text(&condition.message)));
    }
    if deployment.is_paused() && facts.pods.len() < deployment.replicas() {
        let next = Some(format!("rollout resume {object} -n {}", text(&deployment.metadata.namespace)));
        let message = "it makes no new pods until it is resumed".to_owned();
        return Some(Stuck { cause: Cause::Paused, objects: vec![object], message, next });
    }
    let idle = unobserved(deployment).or_else(|| unobserved(facts.set.as_ref()?))?;
    if is_new(idle, facts) {
        return None;
    }
    let message = format!("generation {} of {} has not been observed", idle.generation?, text(&idle.name));
    let next = Some("podpath doctor".to_owned());
    Some(Stuck { cause: Cause::NoController, objects: vec![object], message, next })
}

fn unobserved(workload: &impl Workload) -> Option<&ObjectMeta> {
    (!workload.is_observed()).then(|| workload.meta())
}

fn is_new(object: &ObjectMeta, facts: &Facts) -> bool {
    let created = object.creation_timestamp.as_ref();
    created.is_some_and(|created| facts.now.duration_since(created.0).as_secs() < PATIENCE_SECONDS)
}

fn refusal(object: String, message: &str) -> Stuck {
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let cause = if has(&["exceeded quota", "failed quota"]) {
        Cause::Quota
    } else if has(&["denied", "violates PodSecurity"]) {
        Cause::Denied
    } else {
        Cause::CannotCreate
    };
    Stuck { cause, objects: vec![object], message: message.to_owned(), next: None }
}

fn of_pod(pod: &Pod, facts: &Facts) -> Option<Finding> {
    if pod.node_name().is_empty() {
        return of_pending_pod(pod, facts);
    }
    let mut unready = pod.statuses().filter(|status| !status.ready);
    if let Some(finding) = unready.find_map(|status| of_container(pod, status, facts)) {
        return Some(finding);
    }
    if pod.phase() == "Failed" {
        return Some(described(pod, Cause::CannotStart, text(&pod.status.as_ref()?.message)));
    }
    let latest = facts.events_of(pod.id()).next_back()?;
    if !latest.is_warning() || ["FailedScheduling", "Unhealthy"].contains(&latest.reason()) {
        return None;
    }
    Some(described(pod, Cause::CannotStart, &format!("{}: {}", latest.reason(), latest.message())))
}

fn of_pending_pod(pod: &Pod, facts: &Facts) -> Option<Finding> {
    let next = format!("podpath why {}", pod.name());
    if let Some(condition) = pod.condition("PodScheduled") {
        let cause =
            if text(&condition.reason) == "SchedulingGated" { Cause::Gated } else { Cause::Unschedulable };
        return Some(Finding { cause, message: text(&condition.message).to_owned(), next });
    }
    if is_new(&pod.metadata, facts) {
        return None;
    }
    let message = format!("it names the scheduler {:?}", text(&pod.spec.as_ref()?.scheduler_name));
    Some(Finding { cause: Cause::NoScheduler, message, next })
}

fn of_container(pod: &Pod, status: &ContainerStatus, facts: &Facts) -> Option<Finding> {
    let container = &status.name;
    let warning = |words| {
        let is_wanted = |event: &&Event| {
            event.is_warning() && event.is_about(container) && event.message().contains(words)
        };
        facts.events_of(pod.id()).rfind(is_wanted).map(Event::message)
    };
    if let Some(waiting) = status.waiting() {
        if text(&waiting.reason).contains("Image") {
            let message = warning("Failed to pull").unwrap_or(text(&waiting.message));
            return Some(described(pod, Cause::PullFailing, message));
        }
        if text(&waiting.reason).ends_with("Error") {
            return Some(described(pod, Cause::CannotStart, text(&waiting.message)));
        }
    }
    if status.running().is_some() {
        return Some(described(pod, Cause::ProbeFailing, &format!("{container}: {}", warning("probe ")?)));
    }
    let run = status.terminated().filter(|run| run.exit_code != 0).or(status.last_terminated())?;
    let how = failure(run).unwrap_or_else(|| "exit code 0".to_owned());
    let probe = warning("probe failed").map(|message| format!("; {message}")).unwrap_or_default();
    let message = format!("{container} ended with {how}, after {} restarts{probe}", status.restart_count);
    Some(Finding { cause: Cause::CrashLoop, message, next: format!("logs {} -c {container}", pod.name()) })
}

fn described(pod: &Pod, cause: Cause, message: &str) -> Finding {
    Finding { cause, message: message.to_owned(), next: format!("describe pod {}", pod.name()) }
}
