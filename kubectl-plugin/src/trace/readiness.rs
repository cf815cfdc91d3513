//! When a pod was first ready. Its condition tells only of the last time, which may be long after its start.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;

use super::facts::Facts;
use crate::objects::{Conditions, ContainerStatusExt, EventExt, Object, PodExt, text, time};

/// For kubelet to probe and report, on a busy node.
const SLACK: SignedDuration = SignedDuration::from_secs(10);

/// None unless the pod must have been ready before its condition says so. Then it is the earliest that its probes
/// could have passed.
pub(super) fn earlier_than_told(pod: &Pod, facts: &Facts) -> Option<Timestamp> {
    let told = time(&pod.holding("Ready")?.last_transition_time)?;
    let mut earliest = None;
    let mut latest = None;
    for container in pod.app_containers() {
        let started = first_start(pod, &container.name, facts)?;
        let probes = || container.startup_probe.iter().chain(&container.readiness_probe);
        let delay = probes().filter_map(|probe| probe.initial_delay_seconds).max().unwrap_or(0);
        let first_probe = started.checked_add(SignedDuration::from_secs(delay.into())).ok()?;
        let rounds = probes().map(|probe| {
            i64::from(probe.period_seconds.unwrap_or(10)) * i64::from(probe.success_threshold.unwrap_or(1))
                + i64::from(probe.timeout_seconds.unwrap_or(1))
        });
        earliest = earliest.max(Some(first_probe));
        latest = latest.max(first_probe.checked_add(SignedDuration::from_secs(rounds.sum()) + SLACK).ok());
    }
    let bound = rollout_end(pod, facts)
        .into_iter()
        .chain(latest.filter(|by| nothing_held_it(pod, *by, facts)))
        .min()?;
    earliest.min(Some(bound)).filter(|_| told > bound)
}

pub(super) fn first_start(pod: &Pod, container: &str, facts: &Facts) -> Option<Timestamp> {
    let status = pod.statuses().find(|status| status.name == container)?;
    if status.restart_count == 0 {
        return time(&status.running()?.started_at);
    }
    let starts = facts.events_of(pod.id()).filter(|it| it.reason() == "Started" && it.is_about(container));
    starts.filter_map(|event| time(&event.first_timestamp)).min()
}

/// A Deployment's rollout ends only when each of its pods is ready.
fn rollout_end(pod: &Pod, facts: &Facts) -> Option<Timestamp> {
    let progress = facts.workload.as_ref()?.condition("Progressing")?;
    let ended =
        time(&progress.last_update_time).filter(|_| text(&progress.reason) == "NewReplicaSetAvailable")?;
    // The two times are by two machines' clocks.
    ended.checked_add(SLACK).ok().filter(|_| pod.created() <= Some(ended))
}

/// Each failed probe leaves an Event, so if those of its start are still there and none is a warning, it was ready.
fn nothing_held_it(pod: &Pod, by: Timestamp, facts: &Facts) -> bool {
    let has_gates = pod.spec.iter().flat_map(|spec| spec.readiness_gates.iter().flatten()).next().is_some();
    let mut early = facts
        .events_of(pod.id())
        .filter(|event| time(&event.first_timestamp).is_some_and(|first| first <= by));
    let has_failed =
        early.clone().any(|event| event.is_warning() && !text(&event.involved_object.field_path).is_empty());
    !has_gates && !pod.has_restarted() && !has_failed && early.any(|event| event.reason() == "Started")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_pod_that_was_unready_later_is_timed_to_its_first_readiness() {
        let at = |second: u8| format!("2026-01-01T00:00:{second:02}Z");
        let event = |reason: &str, kind: &str, second| {
            let subject = json!({"uid": "a", "fieldPath": "spec.containers{a}"});
            json!({"metadata": {}, "involvedObject": subject, "reason": reason, "type": kind, "firstTimestamp": at(second)})
        };
        let started = event("Started", "Normal", 1);
        for (ready, events, expected) in [
            (33, json!([started, event("Unhealthy", "Warning", 30)]), Some(3)),
            (33, json!([started]), Some(3)),
            (33, json!([started, event("Unhealthy", "Warning", 3)]), None),
            (33, json!([]), None),
            (4, json!([started]), None),
        ] {
            let container =
                json!({"name": "a", "readinessProbe": {"initialDelaySeconds": 2, "periodSeconds": 1}});
            let status = json!({
                "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at(ready)}],
                "containerStatuses": [{"name": "a", "state": {"running": {"startedAt": at(1)}}}],
            });
            let pod =
                json!({"metadata": {"uid": "a"}, "spec": {"containers": [container]}, "status": status});
            let mut facts = Facts::of_pod(from_value(pod).unwrap());
            facts.add_events(from_value(events.clone()).unwrap());
            let expected = expected.map(|second| at(second).parse().unwrap());
            assert_eq!(earlier_than_told(&facts.pods[0], &facts), expected, "{events}");
        }
    }
}
