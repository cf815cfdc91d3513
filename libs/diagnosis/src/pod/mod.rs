//! What is wrong with one pod. The rules follow its path: a node, volumes, a sandbox, containers, readiness, its end.

mod claims;
mod crash;
mod ending;
mod image;
mod pending;
mod readiness;
mod sidecar;
mod start;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod};
use podpath_objects::names::PULL_AHEAD_FOR_LABEL;
use podpath_objects::text::count;

pub(super) use self::ending::{ended, preemption};
use super::pod_state::{Phase, PodState};
use super::words::roughly;
use super::{Answer, Cause, Event, Finding, Health, Log, Need, Snapshot, moves, node};
use crate::objects::{Conditions, ContainerStatusExt, Object, PodExt, text, time};

pub(super) fn health(member: &PodState, snapshot: &Snapshot) -> Health {
    if member.metadata.labels.get(PULL_AHEAD_FOR_LABEL).is_some() {
        return Health::Healthy("it only has its node pull images, and is not meant to start".to_owned());
    }
    match &member.whole {
        None if member.phase == Phase::Succeeded => Health::Healthy("completed".to_owned()),
        None if moves::of(member).is_some() => Health::Healthy(format!("ready; {}", moves::describe(member))),
        None => Health::Healthy("ready".to_owned()),
        Some(Ok(pod)) => snapshot
            .unless_expected(&[member.metadata.uid, member.owner()], Case { member, pod, snapshot }.health()),
        Some(Err(_)) if member.is_ready && member.is_active() => Health::Healthy("ready".to_owned()),
        Some(Err(error)) => {
            let summary = "The pod is not ready, and it cannot be read whole";
            let finding = Finding::new(Cause::Unknown, member.subject(), summary).evidence(error.to_string());
            finding.inspect("Look at it yourself:", &["describe", "pod", &member.metadata.name]).into()
        }
    }
}

/// What may be wrong with a pod that has no fault.
pub(super) fn suspicion(member: &PodState, snapshot: &Snapshot) -> Option<Finding> {
    let case = Case { member, pod: member.pod().filter(|_| member.is_active())?, snapshot };
    let finding = if member.node.is_empty() {
        case.long_in_a_queue()
    } else {
        case.held_open().or_else(|| case.crashed_lately())
    };
    finding.filter(|it| {
        it.is_suspicion && !snapshot.is_expected(&[member.metadata.uid, member.owner()], it.cause)
    })
}

struct Case<'a> {
    member: &'a PodState,
    pod: &'a Pod,
    snapshot: &'a Snapshot,
}

impl Case<'_> {
    fn health(&self) -> Health {
        if self.pod.is_terminating() {
            return self.terminating();
        }
        if self.member.phase == Phase::Failed {
            return self.failed().into();
        }
        if self.pod.node_name().is_empty() {
            return self.pending();
        }
        if !self.member.is_ready
            && let Some(finding) = self.lost_node()
        {
            return finding.into();
        }
        if let Some(finding) = self.memory_limit_too_low() {
            return finding.into();
        }
        let mut waiting = None;
        for container in self.pod.containers() {
            match self.container(container) {
                Some(Health::Waiting(what)) => waiting = waiting.or(Some(what)),
                Some(Health::Broken(findings)) => return Health::Broken(findings),
                _ => {}
            }
        }
        if self.member.is_ready {
            let restarts = self.pod.statuses().map(|status| status.restart_count.max(0) as usize).sum();
            return Health::Healthy(format!("ready, after {}", count(restarts, "restart")));
        }
        let health =
            waiting.map(Health::Waiting).or_else(|| self.readiness_gate()).or_else(|| self.partly_ended());
        health
            .or_else(|| self.hook_running())
            .or_else(|| self.before_containers())
            .unwrap_or_else(|| self.without_a_sign())
    }

    fn container(&self, container: &Container) -> Option<Health> {
        let status = self.status_of(container)?;
        if let Some(waiting) = status.waiting()
            && let Some(health) = self.cannot_start(container, waiting)
        {
            return Some(health);
        }
        if let Some(finding) = self.crash(container, status) {
            return Some(finding.into());
        }
        self.not_ready(container, status)
    }

    fn lost_node(&self) -> Option<Finding> {
        let name = self.pod.node_name();
        let node = match self.snapshot.node(name, Need::Fault) {
            Answer::Found(node) => node,
            Answer::Absent => {
                let finding = self.finding(Cause::NodeLost, format!("The node {name} does not exist"));
                return Some(finding.advice(
                    "Kubernetes deletes such pods within minutes. Check any nodeName in the template.",
                ));
            }
            Answer::Unknown => return None,
        };
        node::lost(node, self.member.subject(), self.snapshot)
    }

    /// No rule knows of a fault, so only time can tell.
    fn without_a_sign(&self) -> Health {
        let node = self.pod.node_name();
        if !self.snapshot.is_overdue(self.last_progress()) {
            return Health::Waiting(format!("kubelet on {node} is starting it"));
        }
        let mut finding = self.own_finding(Cause::Unknown, "The pod is not ready, and nothing says why");
        let since = roughly(self.snapshot.since(self.last_progress()));
        finding.add_evidence(&format!("Its status on {node} has not moved for {since}."));
        finding.add_evidence(&self.container_states());
        if let Some((container, _)) = self.waiting_with_a_hook() {
            let name = &container.name;
            finding
                .add_evidence(&format!("{name} has a postStart hook, and shows as waiting until that ends."));
        }
        let conditions = self.pod.status.iter().flat_map(|status| &status.conditions).flatten();
        for it in conditions.filter(|condition| condition.status != "True") {
            finding.add_evidence(&format!("{} is {}. {}", it.type_, it.status, text(&it.message)));
        }
        if let Some(event) = self.events().iter().rfind(|event| event.is_warning) {
            finding.add_evidence(&format!("Its last warning was {}: {}", event.reason, event.message));
        }
        finding.inspect("Read kubelet's log on its node, and:", &["describe", "pod", self.pod.name()]).into()
    }

    fn container_states(&self) -> String {
        let state = |container: &Container| {
            let status = self.status_of(container)?;
            let ago = |time: Option<Timestamp>| roughly(self.snapshot.since(time));
            let state = match (status.running(), status.terminated(), status.waiting()) {
                (Some(it), ..) => format!("has run for {}", ago(time(&it.started_at))),
                (_, Some(it), _) => format!("ended with {} {} ago", it.exit_code, ago(time(&it.finished_at))),
                (.., it) => format!("waits in {}", it.map_or("no state", |it| text(&it.reason))),
            };
            Some(format!("{} {state}", container.name))
        };
        self.pod.containers().filter_map(state).collect::<Vec<_>>().join("; ")
    }

    /// The last time that its status shows a step.
    fn last_progress(&self) -> Option<Timestamp> {
        let conditions = self.pod.status.iter().flat_map(|status| &status.conditions).flatten();
        let changes = conditions.map(|condition| time(&condition.last_transition_time));
        let starts = self.pod.statuses().map(|status| time(&status.running()?.started_at));
        let ends = self.pod.statuses().map(|status| time(&status.terminated()?.finished_at));
        let last = changes.chain(starts).chain(ends).chain([self.pod.created()]).max().flatten();
        let pulled = self.events().iter().rfind(|event| event.reason == "Pulled" && event.count == 1);
        last.max(pulled.and_then(|event| event.time))
    }

    fn bound(&self) -> Option<Timestamp> {
        let scheduled = self.pod.holding("PodScheduled");
        scheduled.and_then(|condition| time(&condition.last_transition_time)).or(self.pod.created())
    }

    fn namespace(&self) -> &str {
        &self.member.metadata.namespace
    }

    fn status_of(&self, container: &Container) -> Option<&ContainerStatus> {
        self.pod.statuses().find(|status| status.name == container.name)
    }

    fn events(&self) -> &[Event] {
        self.snapshot.related.events(self.namespace(), self.member.metadata.uid)
    }

    /// The latest Event about `container` that has these words.
    fn event_about(&self, container: &Container, words: &str) -> Option<&Event> {
        self.events().iter().rfind(|event| event.container == container.name && event.message.contains(words))
    }

    /// A finding that pods of any owner may share.
    fn finding(&self, cause: Cause, summary: impl Into<String>) -> Finding {
        Finding::new(cause, self.member.subject(), summary)
    }

    /// A finding that only the pods of one owner share.
    fn own_finding(&self, cause: Cause, summary: impl Into<String>) -> Finding {
        self.finding(cause, summary).within(self.member.owner())
    }

    /// Has the container's last lines read, and says how to get them all.
    fn with_log(&self, mut finding: Finding, container: &Container, previous: bool) -> Finding {
        finding.log = Some(Log {
            namespace: self.namespace().to_owned(),
            pod: self.pod.name().to_owned(),
            container: container.name.clone(),
            previous,
            lines: None,
            error: None,
        });
        let mut words = vec!["logs", self.pod.name(), "-c", &container.name];
        if previous {
            words.push("--previous");
        }
        finding.inspect("Read its whole log:", &words)
    }
}
