//! Why a container ended.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Container, ContainerStateTerminated, ContainerStatus};

use super::Case;
use super::readiness::{probe_port_note, probe_text};
use crate::objects::{ContainerStatusExt, Object, PodExt, failure, text, time};
use crate::pod_state::{LOOP_RESTARTS, Phase};
use crate::words::roughly;
use crate::{Cause, Event, Finding};

/// kubelet forgets a container's crashes once it has run this long.
const STEADY: SignedDuration = SignedDuration::from_mins(10);
const LATELY: SignedDuration = SignedDuration::from_hours(1);
const A_DAY: SignedDuration = SignedDuration::from_hours(24);
/// A clean end, SIGKILL and SIGTERM.
const EXITS_WHEN_KILLED: [i32; 3] = [0, 137, 143];

impl Case<'_> {
    pub(super) fn crash(&self, container: &Container, status: &ContainerStatus) -> Option<Finding> {
        if let Some(run) = status.terminated() {
            let has_done_its_work = run.exit_code == 0 && !self.must_keep_running(container);
            return (!has_done_its_work).then(|| self.ended_badly(container, status, run));
        }
        let run = status.last_terminated()?;
        let is_looping = match status.running() {
            Some(running) => self.is_between_crashes(status, run, time(&running.started_at)),
            None => status.waiting().is_some_and(|waiting| text(&waiting.reason) == "CrashLoopBackOff"),
        };
        is_looping.then(|| self.ended_badly(container, status, run))
    }

    /// Whether a container that `started` again is likely to end as its last `run` did.
    fn is_between_crashes(
        &self,
        status: &ContainerStatus,
        run: &ContainerStateTerminated,
        started: Option<Timestamp>,
    ) -> bool {
        let Some((start, end)) = time(&run.started_at).zip(time(&run.finished_at)) else { return false };
        let lasted = end.duration_since(start);
        // A container ends so when its node restarts.
        let has_crashed = text(&run.reason) != "Unknown";
        let is_young =
            !self.snapshot.is_overdue(started) || (has_crashed && self.snapshot.since(started) / 2 < lasted);
        // Long runs are a loop only if the pod's whole life has been such runs.
        let average = self.snapshot.since(self.pod.created()) / status.restart_count.max(1).saturating_add(1);
        let is_regular = has_crashed
            && run.exit_code != 0
            && status.restart_count > LOOP_RESTARTS
            && average / 2 < lasted
            && lasted < A_DAY;
        status.restart_count >= LOOP_RESTARTS && is_young && (lasted < STEADY || is_regular)
    }

    /// A ready pod is in no loop, as far as can be told, but it ran out of memory or crashed again within the hour.
    pub(super) fn crashed_lately(&self) -> Option<Finding> {
        let suspicion = |container: &Container| {
            let status = self.status_of(container)?;
            let run = status.last_terminated()?;
            let end = time(&run.finished_at)?;
            // Crashes in a pod's first minutes are how many programs wait for one another.
            let is_repeated = status.restart_count >= LOOP_RESTARTS
                && run.exit_code != 0
                && text(&run.reason) != "Unknown"
                && end.duration_since(self.pod.created()?) > STEADY;
            let ago = self.snapshot.since(Some(end));
            let counts = ago < LATELY && (is_repeated || text(&run.reason) == "OOMKilled");
            let recovery = format!("That was {} ago, and it runs again.", roughly(ago));
            counts.then(|| self.ended_badly(container, status, run).evidence(recovery).suspected())
        };
        let is_well = self.member.is_ready && self.health().findings().is_empty();
        self.pod.containers().filter(|_| is_well).find_map(suspicion)
    }

    fn must_keep_running(&self, container: &Container) -> bool {
        let of_pod = self.pod.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref());
        let policy = container.restart_policy.as_deref().or(of_pod).unwrap_or("Always");
        policy == "Always" && !self.pod.waits_for_end_of(&container.name)
    }

    pub(super) fn ended_badly(
        &self,
        container: &Container,
        status: &ContainerStatus,
        run: &ContainerStateTerminated,
    ) -> Finding {
        let name = &container.name;
        if ["StartError", "ContainerCannotRun"].contains(&text(&run.reason)) {
            return self.refused_by_runtime(container, text(&run.message));
        }
        let how = failure(run).unwrap_or_else(|| "exit code 0".to_owned());
        let ending = format!("{name} ended with {how}, after {} restarts", status.restart_count);
        let finding = if text(&run.reason) == "OOMKilled" {
            self.out_of_memory(container, &ending)
        } else if let Some(event) = self.kill(container, run, "PostStartHook") {
            self.hook_failing(container, &event.message).evidence(ending)
        } else if let Some(finding) = self.killed_by_probe(container, run, &ending) {
            finding
        } else {
            self.exited(container, run, &ending)
        };
        self.with_log(finding, container, status.running().is_some())
    }

    fn out_of_memory(&self, container: &Container, ending: &str) -> Finding {
        let of_pod = self.pod.spec.as_ref().and_then(|spec| spec.resources.as_ref());
        let mut resources = container.resources.iter().chain(of_pod);
        let limit = resources.find_map(|resources| resources.limits.as_ref()?.get("memory"));
        let summary = format!("The container {} runs out of memory", container.name);
        let finding = self.own_finding(Cause::OutOfMemory, summary).evidence(ending);
        match limit {
            Some(limit) => finding
                .evidence(format!("Its memory limit is {}.", limit.0))
                .advice("Raise the limit, or have the program use less."),
            None => finding
                .evidence(format!("It has no memory limit, and is on {}.", self.pod.node_name()))
                .advice("Request as much memory as it uses, so that it gets a node that has it."),
        }
    }

    /// The Event with these words that tells of kubelet ending `run`. kubelet drops repeated Events, so an
    /// older one counts too, if the run ended as a killed one does.
    fn kill(&self, container: &Container, run: &ContainerStateTerminated, words: &str) -> Option<&Event> {
        let event = self.event_about(container, words)?;
        (event.time >= time(&run.started_at) || EXITS_WHEN_KILLED.contains(&run.exit_code)).then_some(event)
    }

    fn killed_by_probe(
        &self,
        container: &Container,
        run: &ContainerStateTerminated,
        ending: &str,
    ) -> Option<Finding> {
        let probes = [
            ("liveness", "Liveness", &container.liveness_probe),
            ("startup", "Startup", &container.startup_probe),
        ];
        for (sort, title, probe) in probes {
            let Some(probe) = probe else { continue };
            let Some(kill) = self.kill(container, run, &format!("failed {sort} probe")) else { continue };
            let result = self.event_about(container, &format!("{title} probe")).unwrap_or(kill);
            let summary =
                format!("kubelet kills the container {}, since its {sort} probe fails", container.name);
            let finding = self
                .own_finding(Cause::KilledByProbe, summary)
                .evidence(format!("{ending}; {}", result.message))
                .evidence(probe_text(probe))
                .evidence(probe_port_note(container, probe))
                .advice("Correct the probe or, if the program is only slow to start, give it a longer startup probe.");
            return Some(finding);
        }
        None
    }

    fn exited(&self, container: &Container, run: &ContainerStateTerminated, ending: &str) -> Finding {
        let name = &container.name;
        let code = run.exit_code;
        let finding = if self.member.phase == Phase::Failed {
            self.own_finding(Cause::PodFailed, format!("The container {name} failed with exit code {code}"))
        } else {
            self.own_finding(
                Cause::CrashLoop,
                format!("The container {name} keeps ending with exit code {code}"),
            )
        };
        let mut finding = finding.evidence(ending).evidence(text(&run.message));
        if let Some((start, end)) = time(&run.started_at).zip(time(&run.finished_at)) {
            finding.add_evidence(&format!("It ran for {}.", roughly(end.duration_since(start))));
        }
        match code {
            0 => finding.advice("Have the program stay in the foreground. Work that ends belongs in a Job."),
            126 | 127 => {
                finding.advice("A shell ends so when it cannot find or run a program. Check the command.")
            }
            _ => finding,
        }
    }
}
