//! Lays a pod's steps end to end: none is negative, none overlaps, and each gap is a step with a name.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Pod;

use super::evidence::Evidence;
use super::step::{Clock, Source, Step, StepKind};
use crate::objects::{Conditions, ContainerStatusExt, EventExt, Object, PodExt};

const ZERO: SignedDuration = SignedDuration::ZERO;

pub(super) struct Layout {
    pub steps: Vec<Step>,
    /// How far the node's times were moved so that they follow the binding and precede Ready.
    pub node_shift: SignedDuration,
}

pub(super) fn lay_out(set_made: Option<Step>, evidence: &Evidence) -> Layout {
    let mut known: Vec<_> = set_made.into_iter().chain(evidence.steps()).collect();
    let node_shift = reconcile_clocks(&mut known);
    let mut steps: Vec<Step> = Vec::new();
    for mut step in known {
        if let Some(last) = steps.last_mut() {
            let gap = step.start.duration_since(last.end());
            if gap > ZERO {
                let wait = Step::new(
                    wait_between(&steps, Some(step.kind), evidence),
                    "",
                    step.start - gap,
                    step.start,
                    step.source,
                );
                steps.push(Step {
                    source: steps.last().map_or(wait.source, |last| last.source.max(wait.source)),
                    ..wait
                });
            } else if step.source != Source::Coarse && step.start >= last.start {
                // A watch may tell the next stage before the reply reaches the last.
                last.duration += gap;
            } else {
                step.shift(-gap);
            }
        }
        steps.push(step);
    }
    steps.iter_mut().for_each(contain_inner_steps);
    let has_ended = evidence.pod.has_arrived() || evidence.pod.phase() == "Failed";
    if let Some(last) = steps.last().filter(|_| !has_ended) {
        let (kind, container) = under_way(&steps, evidence);
        steps.push(Step {
            unfinished: true,
            ..Step::new(kind, container, last.end(), evidence.facts.now, last.source)
        });
    }
    Layout { steps, node_shift }
}

/// Moves all of a machine's steps together, by the least that puts effects after their causes. Skew that is smaller
/// than the waits around those steps cannot be seen.
fn reconcile_clocks(steps: &mut [Step]) -> SignedDuration {
    let mut shifts = BTreeMap::new();
    if let [.., last, ready] = &steps[..]
        && (last.kind.clock(), last.source, ready.kind) == (Clock::Node, Source::Span, StepKind::Ready)
        && ready.source != Source::Coarse
    {
        shifts.insert(Clock::Node, ready.start.duration_since(last.end()).min(ZERO));
    }
    for index in 1..steps.len() {
        let (before, after) = steps.split_at_mut(index);
        let last = &before[index - 1];
        let step = &mut after[0];
        // The time of a condition is kubelet's.
        let clock = if (step.kind, step.source) == (StepKind::Ready, Source::Coarse) {
            Clock::Node
        } else {
            step.kind.clock()
        };
        let shift = shifts.entry(clock).or_insert(ZERO);
        let slack = SignedDuration::from_secs((step.source == Source::Coarse).into());
        if clock != last.kind.clock() && step.start.duration_since(last.start) + *shift + slack < ZERO {
            *shift = last.end().duration_since(step.start);
        }
        step.shift(*shift);
    }
    shifts.get(&Clock::Node).copied().unwrap_or(ZERO)
}

fn contain_inner_steps(step: &mut Step) {
    let mut from = step.start;
    let end = step.end();
    for inner in &mut step.within {
        inner.duration = inner.duration.min(end.duration_since(from));
        inner.start = inner.start.clamp(from, end - inner.duration);
        from = inner.end();
    }
}

fn wait_between(before: &[Step], next: Option<StepKind>, Evidence { pod, .. }: &Evidence) -> StepKind {
    let Some(last) = before.last() else { return StepKind::ControllerWait };
    let is_probed = pod.containers().any(|it| it.readiness_probe.is_some() || it.startup_probe.is_some());
    match (last.kind, next) {
        (_, Some(StepKind::PodMade)) => StepKind::ControllerWait,
        (_, Some(StepKind::Scheduled)) => StepKind::Queued,
        (StepKind::PodMade, None) if pod.node_name().is_empty() => StepKind::Queued,
        _ if last.error.is_some() => StepKind::BackOff,
        (StepKind::PodMade | StepKind::Scheduled, Some(StepKind::Sandbox) | None) => StepKind::KubeletWait,
        (StepKind::PodMade | StepKind::Scheduled, _) => StepKind::KubeletWaitAndSandbox,
        (StepKind::InitContainer, _) => StepKind::ExitWait,
        (_, Some(StepKind::Ready)) if waits_for_a_gate(pod) => StepKind::ReadinessGate,
        (_, Some(StepKind::Ready)) if is_probed => StepKind::ReadinessProbe,
        (_, Some(StepKind::Ready)) => StepKind::StatusReport,
        _ => StepKind::BetweenSteps,
    }
}

/// Whether its readiness gates, and not its containers, were the last to pass or are all that is left.
fn waits_for_a_gate(pod: &Pod) -> bool {
    let Some(containers) = pod.holding("ContainersReady") else { return false };
    let mut gates = pod.spec.iter().flat_map(|spec| &spec.readiness_gates).flatten();
    let has_gates = gates.next().is_some();
    let ready = pod.holding("Ready");
    has_gates && ready.is_none_or(|ready| ready.last_transition_time > containers.last_transition_time)
}

/// What a pod that is not ready is doing now, and with which container.
fn under_way<'a>(steps: &[Step], evidence: &Evidence<'a>) -> (StepKind, &'a str) {
    let Evidence { pod, facts } = *evidence;
    let running = |name: &str| pod.statuses().any(|status| status.name == name && status.running().is_some());
    let pull =
        facts.events_of(pod.id()).rfind(|event| ["Pulling", "Pulled", "Failed"].contains(&event.reason()));
    let image = pull.and_then(|event| event.message().strip_prefix("Pulling image \"")?.strip_suffix('"'));
    if let Some(init) = pod.containers().find(|it| pod.waits_for_end_of(&it.name) && running(&it.name)) {
        return (StepKind::InitContainer, &init.name);
    }
    match image {
        _ if pod.app_containers().iter().all(|container| running(&container.name)) => {
            (wait_between(steps, Some(StepKind::Ready), evidence), "")
        }
        Some(image) if steps.iter().all(|step| step.error.is_none()) => (StepKind::ImagePull, image),
        _ => (wait_between(steps, None, evidence), ""),
    }
}
