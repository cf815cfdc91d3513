//! Where a rollout is stuck, and why.

use serde::Serialize;

use super::gather::Facts;
use crate::objects::{Pod, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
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
    pub fn words(self) -> &'static str {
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
pub struct Stuck {
    pub cause: Cause,
    /// Such as `pod/web-1`. The message is the first one's.
    pub objects: Vec<String>,
    pub message: String,
    /// kubectl's arguments for learning more.
    pub next: Option<String>,
}

/// Less than this is just a stage at work.
const PATIENCE_SECONDS: i64 = 5;

pub fn find(facts: &Facts) -> Vec<Stuck> {
    let mut all: Vec<Stuck> =
        facts.deployment.iter().filter_map(|deployment| of_rollout(deployment, facts)).collect();
    for pod in facts.pods.iter().filter(|pod| !pod.has_arrived()) {
        let Some((cause, message, next)) = of_pod(pod, facts) else { continue };
        let object = format!("pod/{}", pod.metadata.name);
        match all.iter_mut().find(|known| known.cause == cause) {
            Some(known) => known.objects.push(object),
            None => all.push(Stuck {
                cause,
                objects: vec![object],
                message,
                next: Some(format!("{next} -n {}", pod.metadata.namespace)),
            }),
        }
    }
    all
}

fn of_rollout(deployment: &Workload, facts: &Facts) -> Option<Stuck> {
    let failure =
        facts.set.as_ref().and_then(|set| Some((set, set.status.conditions.holding("ReplicaFailure")?)));
    let progress =
        deployment.status.conditions.get("Progressing").filter(|it| it.reason == "ReplicaSetCreateError");
    let (own, namespace) =
        (format!("deployment/{}", deployment.metadata.name), &deployment.metadata.namespace);
    let (cause, object, message, next) = if let Some((set, condition)) = failure {
        (
            refusal(&condition.message),
            format!("replicaset/{}", set.metadata.name),
            condition.message.clone(),
            None,
        )
    } else if let Some(condition) = progress {
        (refusal(&condition.message), own, condition.message.clone(), None)
    } else if deployment.spec.paused && facts.pods.len() < deployment.spec.replicas {
        (
            Cause::Paused,
            own.clone(),
            "it makes no new pods until it is resumed".to_owned(),
            Some(format!("rollout resume {own} -n {namespace}")),
        )
    } else {
        let lags = |it: &&Workload| it.status.observed_generation < it.metadata.generation;
        let idle = [deployment].into_iter().chain(&facts.set).find(lags)?;
        let is_new = idle
            .metadata
            .creation_timestamp
            .is_some_and(|made| facts.now.duration_since(made).as_secs() < PATIENCE_SECONDS);
        let message = format!(
            "generation {} of {} has not been observed",
            idle.metadata.generation, idle.metadata.name
        );
        (!is_new).then(|| (Cause::NoController, own, message, Some("podpath doctor".to_owned())))?
    };
    Some(Stuck { cause, objects: vec![object], message, next })
}

fn refusal(message: &str) -> Cause {
    let has = |words: &[&str]| words.iter().any(|words| message.contains(words));
    match () {
        () if has(&["exceeded quota", "failed quota"]) => Cause::Quota,
        () if has(&["denied", "violates PodSecurity"]) => Cause::Denied,
        () => Cause::CannotCreate,
    }
}

fn of_pod(pod: &Pod, facts: &Facts) -> Option<(Cause, String, String)> {
    let name = &pod.metadata.name;
    let describe = format!("describe pod {name}");
    if pod.spec.node_name.is_empty() {
        let age = facts.now.duration_since(pod.metadata.creation_timestamp?).as_secs();
        let (cause, message) = match pod.status.conditions.get("PodScheduled") {
            Some(condition) if condition.reason == "SchedulingGated" => {
                (Cause::Gated, condition.message.clone())
            }
            Some(condition) => (Cause::Unschedulable, condition.message.clone()),
            None if age < PATIENCE_SECONDS => return None,
            None => (Cause::NoScheduler, format!("it names the scheduler {:?}", pod.spec.scheduler_name)),
        };
        return Some((cause, message, format!("podpath why {name}")));
    }
    let warnings = facts.events_of(pod.metadata.uid).filter(|event| event.r#type == "Warning");
    for status in pod.statuses().filter(|status| !status.ready) {
        let container = &status.name;
        let told = |words| {
            warnings.clone().rfind(|event| event.is_about(container) && event.message.contains(words))
        };
        let ended = status
            .state
            .terminated
            .as_ref()
            .filter(|run| run.exit_code != 0)
            .or(status.last_state.terminated.as_ref());
        let (cause, message) = match (&status.state.waiting, ended) {
            (Some(waiting), _) if waiting.reason.contains("Image") => (
                Cause::PullFailing,
                told("Failed to pull").map_or(&waiting.message, |event| &event.message).clone(),
            ),
            (Some(waiting), _) if waiting.reason.ends_with("Error") => {
                (Cause::CannotStart, waiting.message.clone())
            }
            (_, Some(run)) if status.state.running.is_none() => {
                let how = run.failure().unwrap_or_else(|| "exit code 0".to_owned());
                let probe =
                    told("probe failed").map(|event| format!("; {}", event.message)).unwrap_or_default();
                let message =
                    format!("{container} ended with {how}, after {} restarts{probe}", status.restart_count);
                return Some((Cause::CrashLoop, message, format!("logs {name} -c {container}")));
            }
            _ => match told("probe ").filter(|_| status.state.running.is_some()) {
                Some(event) => (Cause::ProbeFailing, format!("{container}: {}", event.message)),
                None => continue,
            },
        };
        return Some((cause, message, describe));
    }
    if pod.status.phase == "Failed" {
        return Some((Cause::CannotStart, pod.status.message.clone(), describe));
    }
    let latest = facts.events_of(pod.metadata.uid).next_back();
    let obstacle = latest.filter(|event| {
        event.r#type == "Warning" && !["FailedScheduling", "Unhealthy"].contains(&&*event.reason)
    })?;
    Some((Cause::CannotStart, format!("{}: {}", obstacle.reason, obstacle.message), describe))
}
