//! What is wrong with one pod. The rules follow its path: a node, volumes, a sandbox, containers, readiness, its end.

mod claims;
mod crash;
mod ending;
mod pending;
mod readiness;
mod start;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod};
use podpath_objects::names::PULL_AHEAD_FOR_LABEL;
use podpath_objects::text::count;

pub(super) use self::ending::{ended, remove_finalizer};
use super::pod_state::{Phase, PodState};
use super::words::roughly;
use super::{Answer, Cause, Event, Finding, Health, Log, Snapshot};
use crate::objects::{Conditions, ContainerStatusExt, Object, PodExt, text, time};

pub(super) fn health(member: &PodState, snapshot: &Snapshot) -> Health {
    if member.metadata.labels.get(PULL_AHEAD_FOR_LABEL).is_some() {
        return Health::Healthy("it only has its node pull images, and is not meant to start".to_owned());
    }
    match &member.whole {
        None if member.phase == Phase::Succeeded => Health::Healthy("completed".to_owned()),
        None => Health::Healthy("ready".to_owned()),
        Some(Ok(pod)) => Case { member, pod, snapshot }.health(),
        Some(Err(_)) if member.is_ready && member.is_active() => Health::Healthy("ready".to_owned()),
        Some(Err(error)) => {
            let summary = "The pod is not ready, and it cannot be read whole";
            let finding = Finding::new(Cause::Unknown, member.subject(), summary).evidence(error.to_string());
            finding.inspect("Look at it yourself:", &["describe", "pod", &member.metadata.name]).into()
        }
    }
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
        let mut waiting = None;
        for container in self.pod.containers() {
            match self.container(container) {
                Some(Health::Waiting(what)) => waiting = waiting.or(Some(what)),
                Some(Health::Broken(findings)) => return Health::Broken(findings),
                Some(Health::Healthy(_)) | None => {}
            }
        }
        if self.member.is_ready {
            let restarts = self.pod.statuses().map(|status| status.restart_count.max(0) as usize).sum();
            return Health::Healthy(format!("ready, after {}", count(restarts, "restart")));
        }
        let health = waiting.map(Health::Waiting).or_else(|| self.readiness_gate());
        health.or_else(|| self.before_containers()).unwrap_or_else(|| self.without_a_sign())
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
        let node = match self.snapshot.related.node(name) {
            Answer::Found(node) => node,
            Answer::Absent => {
                let finding = self.finding(Cause::NodeLost, format!("The node {name} does not exist"));
                return Some(finding.advice(
                    "Kubernetes deletes such pods within minutes. Check any nodeName in the template.",
                ));
            }
            Answer::Unknown => return None,
        };
        let ready = node.status.conditions.iter().find(|it| it.type_ == "Ready" && it.status != "True")?;
        let state = if ready.status == "False" { "is not ready" } else { "has stopped reporting" };
        let since = roughly(self.snapshot.since(time(&ready.last_transition_time)));
        let finding = self
            .finding(Cause::NodeLost, format!("The node {name} {state}"))
            .evidence(format!("{}: {}", text(&ready.reason), text(&ready.message)))
            .evidence(format!("It has been so for {since}."))
            .inspect_cluster(
                "Check the machine, its kubelet and its runtime. If it is gone for good, delete the node.",
                &["describe", "node", name],
            );
        Some(finding)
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
        if let Some(event) = self.events().iter().rfind(|event| event.is_warning) {
            finding.add_evidence(&format!("Its last warning was {}: {}", event.reason, event.message));
        }
        finding.inspect("Read kubelet's log on its node, and:", &["describe", "pod", self.pod.name()]).into()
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
        let metadata = &self.member.metadata;
        self.finding(cause, summary).within(metadata.controller().map_or(metadata.uid, |owner| owner.uid))
    }

    /// Has the container's last lines read, and says how to get them all.
    fn with_log(&self, mut finding: Finding, container: &Container, previous: bool) -> Finding {
        finding.log = Some(Log {
            namespace: self.namespace().to_owned(),
            pod: self.pod.name().to_owned(),
            container: container.name.clone(),
            previous,
            lines: None,
        });
        let mut words = vec!["logs", self.pod.name(), "-c", &container.name];
        if previous {
            words.push("--previous");
        }
        finding.inspect("Read its whole log:", &words)
    }
}
