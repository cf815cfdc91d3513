//! A pod some of whose containers have done their work, while others run on.

use k8s_openapi::api::core::v1::Container;

use super::Case;
use crate::objects::{ContainerStatusExt, PodExt, text, time};
use crate::words::has_any;
use crate::{Cause, Finding, Health};

/// In the name or the image of a container that serves the others.
const HELPERS: [&str; 10] =
    ["sidecar", "proxy", "envoy", "istio", "linkerd", "fluent", "filebeat", "exporter", "agent", "collector"];
const ENDLESS: [&str; 6] = ["sleep inf", "while true", "while :", "tail -f", "tail -F", "while sleep"];

/// Whether its spec shows that it does not end by itself. A step of a pipeline does.
fn never_ends(container: &Container) -> bool {
    let words: Vec<_> =
        container.command.iter().chain(&container.args).flatten().map(String::as_str).collect();
    let command = words.join(" ");
    let serves = container.ports.is_some()
        || container.liveness_probe.is_some()
        || container.readiness_probe.is_some();
    let is_endless = has_any(&command, &ENDLESS) && !has_any(&command, &["break", "exit"]);
    let is_helper = has_any(&container.name, &HELPERS)
        || has_any(text(&container.image).rsplit('/').next().unwrap_or_default(), &HELPERS);
    !container.name.starts_with("step-") && (serves || is_endless || is_helper)
}

impl Case<'_> {
    /// The containers that still run, if another has ended well.
    fn stragglers(&self) -> Option<Vec<&Container>> {
        let containers = self.pod.app_containers().iter();
        let has_ended = |it: &Container| {
            self.status_of(it).and_then(|it| it.terminated()).is_some_and(|run| run.exit_code == 0)
        };
        let running: Vec<_> = containers
            .clone()
            .filter(|it| self.status_of(it).is_some_and(|it| it.running().is_some()))
            .collect();
        (containers.clone().any(has_ended) && !running.is_empty()).then_some(running)
    }

    pub(super) fn partly_ended(&self) -> Option<Health> {
        self.stragglers()?;
        let fault = self.held_open().filter(|finding| !finding.is_suspicion);
        Some(fault.map_or_else(|| Health::Healthy(self.container_states()), Health::from))
    }

    pub(super) fn held_open(&self) -> Option<Finding> {
        let running = self.stragglers()?;
        let last_end = self.pod.statuses().filter_map(|status| time(&status.terminated()?.finished_at)).max();
        let is_of_a_job = self.member.metadata.controller().is_none_or(|owner| &*owner.kind == "Job");
        if !is_of_a_job || !self.snapshot.is_overdue(last_end) {
            return None;
        }
        let names: Vec<_> = running.iter().map(|container| container.name.as_str()).collect();
        let summary = format!(
            "The container {} runs on after the others have ended, so the pod does not end",
            names.join(", ")
        );
        let finding = self
            .own_finding(Cause::SidecarHoldsJob, summary)
            .evidence(self.container_states())
            .advice("If it only serves the others, make it a sidecar: an init container with restartPolicy Always.");
        Some(finding.suspected_unless(running.into_iter().all(never_ends)))
    }
}
