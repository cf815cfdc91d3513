//! A pod that has failed, or is being deleted.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;
use podpath_objects::uid::Uid;
use podpath_rules::containers::is_sidecar;

use super::Case;
use crate::objects::{Conditions, ContainerStatusExt, Object, PodExt, text, time};
use crate::pod_state::Phase;
use crate::words::{between, roughly};
use crate::{Cause, Event, Finding, Health, Snapshot, finalizer};

impl Case<'_> {
    pub(super) fn failed(&self) -> Finding {
        let status = self.pod.status.as_ref();
        let reason = status.map_or("", |status| text(&status.reason));
        let message = status.map_or("", |status| text(&status.message));
        let node = self.pod.node_name();
        if reason == "DeadlineExceeded" {
            let limit = self.pod.spec.as_ref().and_then(|spec| spec.active_deadline_seconds).unwrap_or(0);
            return self
                .own_finding(Cause::DeadlineExceeded, format!("The pod ran past its deadline of {limit} s"))
                .evidence(message)
                .advice("Raise activeDeadlineSeconds, or find why the work takes so long.");
        }
        let disruption = self.pod.holding("DisruptionTarget");
        if reason == "Evicted" || disruption.is_some() {
            let told = disruption.filter(|_| message.is_empty()).map_or(message, |it| text(&it.message));
            return self
                .own_finding(Cause::Evicted, "The pod was evicted")
                .evidence(told)
                .evidence(format!("It was on {node}."))
                .evidence(preemption(self.namespace(), self.pod.name(), self.snapshot).unwrap_or_default())
                .advice("If it used too much of something, request more of that or use less. It will not run again.");
        }
        if message.starts_with("Pod was rejected") {
            return self
                .own_finding(Cause::NodeRefused, format!("kubelet refused the pod: {reason}"))
                .evidence(message)
                .evidence(format!("It was sent to {node}."))
                .advice("Change what the message names, in the pod or on the node, and make the pod anew.");
        }
        for container in self.pod.containers() {
            if let Some(status) = self.status_of(container)
                && let Some(run) = status.terminated().filter(|run| run.exit_code != 0)
                // kubelet kills a sidecar once the others have ended.
                && !is_sidecar(text(&container.restart_policy))
            {
                return self.ended_badly(container, status, run);
            }
        }
        self.own_finding(Cause::PodFailed, "The pod has failed")
            .evidence(format!("{reason} {message}"))
            .inspect("No container tells why.", &["describe", "pod", self.pod.name()])
    }

    pub(super) fn terminating(&self) -> Health {
        let deadline = self.member.metadata.deletion_timestamp;
        let grace = SignedDuration::from_secs(self.pod.metadata.deletion_grace_period_seconds.unwrap_or(0));
        let asked = deadline.and_then(|deadline| deadline.checked_sub(grace).ok());
        let has_stopped = self.member.phase != Phase::Unfinished || grace.is_zero();
        if has_stopped && let Some(finalizer) = self.pod.finalizers().first() {
            let since = asked.max(ended(self.pod).filter(|_| self.member.phase != Phase::Unfinished));
            if !self.snapshot.is_overdue(since) {
                return Health::Waiting(format!(
                    "it is being deleted, and waits for the finalizer {finalizer}"
                ));
            }
            return finalizer::held(self.member.subject(), finalizer, self.snapshot.since(asked)).into();
        }
        if let Some(finding) = self.lost_node() {
            return finding.into();
        }
        if self.snapshot.is_overdue(deadline) {
            return self.cannot_stop(self.snapshot.since(deadline)).into();
        }
        let left = roughly(-self.snapshot.since(deadline));
        if has_stopped || !self.snapshot.is_overdue(asked) {
            return Health::Waiting(format!("it is being deleted, with {left} of its grace period left"));
        }
        let running = self.pod.statuses().filter(|status| status.running().is_some());
        let running: Vec<_> = running.map(|status| status.name.as_str()).collect();
        let has_hook = |it: &&Container| it.lifecycle.as_ref().is_some_and(|hooks| hooks.pre_stop.is_some());
        let hooked = self.pod.containers().filter(has_hook).find(|it| running.contains(&it.name.as_str()));
        let summary = format!("A deleted pod is using its grace period of {}", roughly(grace));
        let finding = self
            .own_finding(Cause::GracePeriod, summary)
            .evidence(format!("{} has {left} left, and is then killed", self.pod.name()))
            .evidence(format!("Still running: {}.", running.join(", ")))
            .evidence(
                hooked
                    .map(|it| format!("The preStop hook of {} must end before it gets SIGTERM.", it.name))
                    .unwrap_or_default(),
            )
            .advice("Have the program end on SIGTERM, and check any preStop hook.");
        // Two pods with one identity can ruin its data.
        if self.member.metadata.controller().is_some_and(|owner| &*owner.kind == "StatefulSet") {
            return finding.into();
        }
        // kubelet does not cut short a stop that it has begun, so `--now` would change nothing.
        let text = "To wait no longer, if its containers may run on beside a successor's until then:";
        finding.remedy(text, &["delete", "pod", self.pod.name(), "--force"]).into()
    }

    fn cannot_stop(&self, overdue: SignedDuration) -> Finding {
        let node = self.pod.node_name();
        let failure = self.events().iter().rfind(|event| event.reason == "FailedKillPod");
        self.finding(Cause::CannotStop, format!("kubelet on {node} has not finished with a deleted pod"))
            .evidence(failure.map_or("", |event| &event.message))
            .evidence(format!("Its grace period ended {} ago.", roughly(overdue)))
            .advice("Read kubelet's log on that node: a container, the network or a volume may not let go.")
    }
}

/// When a pod that has ended did so, as nearly as its status tells.
pub(crate) fn ended(pod: &Pod) -> Option<Timestamp> {
    let exits = pod.statuses().filter_map(|status| time(&status.terminated()?.finished_at));
    let unready = pod.condition("Ready").and_then(|ready| time(&ready.last_transition_time));
    exits.chain(unready).chain(pod.created()).max()
}

/// Tells of the latest preemption of a pod whose name begins with `prefix`.
pub(crate) fn preemption(namespace: &str, prefix: &str, snapshot: &Snapshot) -> Option<String> {
    let is_of_it =
        |event: &&Event| event.name.strip_prefix(prefix).is_some_and(|rest| rest.matches('-').count() <= 1);
    let event = snapshot.related.preemptions(namespace).filter(is_of_it).max_by_key(|event| event.time)?;
    // The message names the preemptor by its UID alone.
    let uid = between(&event.message, "by pod ", " ").map(Uid::from);
    let known = snapshot.pods.all().iter().find(|pod| Some(pod.metadata.uid) == uid);
    let known = known.map(|pod| format!("{}/{}", pod.metadata.namespace, pod.metadata.name));
    let preemptor = known.or(event.other.clone()).unwrap_or_else(|| "a pod of a higher priority".to_owned());
    Some(format!("{} was preempted {} ago by {preemptor}.", event.name, roughly(snapshot.since(event.time))))
}
