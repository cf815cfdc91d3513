//! A pod whose containers run, and which is not ready.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Case;
use crate::objects::{Conditions, ContainerStatusExt, Object, PodExt, text, time};
use crate::words::roughly;
use crate::{Cause, Health};

/// Two times in a status that are closer than this may be of one moment.
const BLUR: SignedDuration = SignedDuration::from_secs(2);

impl Case<'_> {
    pub(super) fn not_ready(&self, container: &Container, status: &ContainerStatus) -> Option<Health> {
        let started = time(&status.running()?.started_at);
        let name = &container.name;
        if self.pod.waits_for_end_of(name) {
            return Some(self.init_running(container, started));
        }
        if status.ready {
            return None;
        }
        // kubelet restarts it once the probe's own time is up.
        if container.startup_probe.is_some() && status.started != Some(true) {
            return Some(Health::Waiting(format!("the startup probe of {name} has not passed yet")));
        }
        let probe = container.readiness_probe.as_ref()?;
        let result = self.event_about(container, "Readiness probe").map(|event| event.message.trim());
        let unready_since =
            self.pod.condition("ContainersReady").and_then(|it| time(&it.last_transition_time));
        let was_ready =
            unready_since.zip(started).is_some_and(|(since, start)| since.duration_since(start) > BLUR);
        let ran = self.snapshot.since(started);
        let allowed = self.snapshot.patience.saturating_add(time_to_pass(container, probe));
        if ran <= allowed && !(was_ready && result.is_some()) {
            let result = result.map(|result| format!(" ({result})")).unwrap_or_default();
            return Some(Health::Waiting(format!(
                "the readiness probe of {name} has not passed yet{result}"
            )));
        }
        let history = if was_ready {
            format!("It was ready until {} ago.", roughly(self.snapshot.since(unready_since)))
        } else {
            format!("It has run for {} without being ready.", roughly(ran))
        };
        let finding = self
            .own_finding(Cause::ProbeFailing, format!("The readiness probe of the container {name} fails"))
            .evidence(format!("{name}: {}", result.unwrap_or("no Event tells what the probe found")))
            .evidence(probe_text(probe))
            .evidence(history)
            .evidence(probe_port_note(container, probe))
            .advice("Check that the probe asks for what the program serves.");
        Some(self.with_log(finding, container, false).into())
    }

    fn init_running(&self, container: &Container, started: Option<Timestamp>) -> Health {
        let name = &container.name;
        let ran = roughly(self.snapshot.since(started));
        if !self.snapshot.is_overdue(started) {
            return Health::Waiting(format!("the init container {name} has run for {ran}"));
        }
        let finding = self
            .own_finding(Cause::InitHung, format!("The init container {name} has not ended"))
            .evidence(format!("{name} has run for {ran}, and no later container starts before it ends"))
            .advice("Find what it waits for. If it is only slow, give a longer --patience.");
        self.with_log(finding, container, false).into()
    }

    pub(super) fn readiness_gate(&self) -> Option<Health> {
        let containers = self.pod.holding("ContainersReady")?;
        let gates = self.pod.spec.as_ref()?.readiness_gates.as_ref()?;
        let gate =
            gates.iter().map(|gate| &gate.condition_type).find(|gate| self.pod.holding(gate).is_none())?;
        if !self.snapshot.is_overdue(time(&containers.last_transition_time)) {
            return Some(Health::Waiting(format!("the readiness gate {gate} is not set yet")));
        }
        let state = match self.pod.condition(gate) {
            Some(it) => format!("{gate} is {}: {} {}", it.status, text(&it.reason), text(&it.message)),
            None => format!("Its containers are ready, and nothing has set the condition {gate}."),
        };
        let finding = self
            .finding(Cause::ReadinessGate, format!("The readiness gate {gate} holds the pod"))
            .evidence(state)
            .inspect("Check the controller that sets this condition.", &["describe", "pod", self.pod.name()]);
        Some(finding.into())
    }
}

/// How long after the container's start its probes, as they are set, may first find it ready.
fn time_to_pass(container: &Container, readiness: &Probe) -> SignedDuration {
    let seconds = |probe: &Probe, tries: i32| {
        let period = i64::from(probe.period_seconds.unwrap_or(10));
        i64::from(probe.initial_delay_seconds.unwrap_or(0)) + period * i64::from(tries)
    };
    let startup =
        container.startup_probe.as_ref().map_or(0, |it| seconds(it, it.failure_threshold.unwrap_or(3)));
    SignedDuration::from_secs(
        startup.saturating_add(seconds(readiness, readiness.success_threshold.unwrap_or(1))),
    )
}

/// Says so if the probe goes to a port that the container does not declare, while it declares others.
pub(super) fn probe_port_note(container: &Container, probe: &Probe) -> String {
    let port =
        probe.http_get.as_ref().map(|get| &get.port).or(probe.tcp_socket.as_ref().map(|socket| &socket.port));
    let declared: Vec<_> = container.ports.iter().flatten().map(|port| port.container_port).collect();
    match port {
        Some(IntOrString::Int(port)) if !declared.is_empty() && !declared.contains(port) => {
            format!("The container declares only the ports {declared:?}.")
        }
        _ => String::new(),
    }
}

pub(super) fn probe_text(probe: &Probe) -> String {
    let port = |port: &IntOrString| match port {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(name) => name.clone(),
    };
    let action = if let Some(get) = &probe.http_get {
        format!("gets {} from port {}", text(&get.path), port(&get.port))
    } else if let Some(socket) = &probe.tcp_socket {
        format!("connects to port {}", port(&socket.port))
    } else if let Some(grpc) = &probe.grpc {
        format!("asks gRPC on port {}", grpc.port)
    } else {
        let command = probe.exec.as_ref().and_then(|exec| exec.command.as_deref());
        format!("runs {:?}", command.unwrap_or_default())
    };
    let period = probe.period_seconds.unwrap_or(10);
    let timeout = probe.timeout_seconds.unwrap_or(1);
    format!("The probe {action} every {period} s, with a timeout of {timeout} s.")
}
