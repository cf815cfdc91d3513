//! A HorizontalPodAutoscaler.

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerCondition as Condition;
use k8s_openapi::api::core::v1::Container;
use podpath_objects::text::count;

use super::kinds::{AUTOSCALER, Autoscaler};
use super::words::{has_any, nearest};
use super::{Cause, Finding, Health, Judgement, Snapshot, Workload};
use crate::objects::{PodExt, text, time};
use crate::target::ObjectKind;

pub(crate) fn scales(scaler: &Autoscaler, workload: &Workload) -> bool {
    let target = &scaler.spec.scale_target_ref;
    let is_of_group = target.api_version.as_ref().is_none_or(|version| version.starts_with("apps/"));
    let is_named = target.name == workload.metadata.name && target.kind == workload.kind.api().name;
    is_of_group && is_named && scaler.metadata.namespace == workload.metadata.namespace
}

/// KEDA takes a workload to zero and back beside the autoscaler that it owns.
pub(crate) fn scales_to_zero(scaler: &Autoscaler) -> bool {
    scaler.spec.min_replicas == Some(0)
        || scaler.metadata.owner_references.iter().any(|it| &*it.kind == "ScaledObject")
}

fn finding(cause: Cause, scaler: &Autoscaler, what: &str) -> Finding {
    Finding::new(
        cause,
        scaler.metadata.subject(AUTOSCALER),
        format!("The autoscaler {} {what}", scaler.metadata.full_name()),
    )
}

pub(crate) fn judge(scaler: &Autoscaler, snapshot: &Snapshot) -> Judgement {
    if !snapshot.is_past_reaction(scaler.metadata.creation_timestamp) {
        return Health::Waiting("it has just been made".to_owned()).into();
    }
    let target =
        snapshot.workloads_within(&scaler.metadata.namespace).find(|workload| scales(scaler, workload));
    let of_spec = match target {
        Some(target) => missing_request(scaler, target, snapshot),
        None => missing_target(scaler, snapshot),
    };
    if let Some(finding) = of_spec {
        return Health::from(finding).into();
    }
    let condition = |name, status| {
        scaler.status.conditions.iter().flatten().find(|it| it.type_ == name && it.status == status)
    };
    let failing = condition("AbleToScale", "False").or(condition("ScalingActive", "False"));
    if let Some(condition) = failing.filter(|it| text(&it.reason) != "ScalingDisabled") {
        return of_condition(scaler, condition, target, snapshot).into();
    }
    let limited = condition("ScalingLimited", "True").filter(|it| text(&it.reason) == "TooManyReplicas");
    let at_maximum = limited.map(|condition| {
        finding(
            Cause::AtMaximum,
            scaler,
            &format!("wants more than its maxReplicas of {}", scaler.spec.max_replicas),
        )
        .evidence(text(&condition.message))
        .inspect(
            "Raise maxReplicas, or check its targets and the pods' requests:",
            &["describe", "hpa", &scaler.metadata.name],
        )
        .suspected()
    });
    Health::Healthy(format!("it wants {}", count(scaler.status.desired_replicas.max(0) as usize, "pod")))
        .with(at_maximum)
}

fn missing_target(scaler: &Autoscaler, snapshot: &Snapshot) -> Option<Finding> {
    let target = &scaler.spec.scale_target_ref;
    let kind = ObjectKind::named(&target.kind).ok().filter(|kind| kind.api().name == target.kind)?;
    let is_of_group = target.api_version.as_ref().is_none_or(|version| version == kind.api().api_version);
    if !is_of_group || kind.api().group() != "apps" || !snapshot.listed.contains(&kind.api()) {
        return None;
    }
    let mut of_kind = snapshot
        .workloads
        .iter()
        .filter(|it| it.kind == kind && it.metadata.namespace == scaler.metadata.namespace);
    let near = nearest(&target.name, of_kind.clone().map(|it| it.metadata.name.as_str()));
    if of_kind.any(|it| it.metadata.name == target.name) {
        return None;
    }
    let finding = finding(
        Cause::MissingTarget,
        scaler,
        &format!("scales {kind}/{}, which does not exist", target.name),
    )
    .evidence(near.map(|name| format!("The nearest name is {name}.")).unwrap_or_default())
    .inspect("Correct scaleTargetRef, or remove the autoscaler:", &["get", kind.api().plural]);
    Some(finding)
}

/// Utilization is a share of the request, so each container that counts must have one.
fn missing_request(scaler: &Autoscaler, target: &Workload, snapshot: &Snapshot) -> Option<Finding> {
    let pods = snapshot.pods_under(target);
    let newest =
        pods.iter().filter(|pod| pod.is_active()).max_by_key(|pod| pod.metadata.creation_timestamp)?;
    let pod = snapshot.pods.sample_of(newest)?;
    let of_pod = pod.spec.as_ref()?.resources.as_ref().and_then(|it| it.requests.as_ref());
    let (resource, container) = scaler.spec.metrics.iter().flatten().find_map(|metric| {
        let (resource, goal, only) = match (&metric.resource, &metric.container_resource) {
            (Some(it), _) if of_pod.is_none_or(|requests| !requests.contains_key(&it.name)) => {
                (&it.name, &it.target, None)
            }
            (_, Some(it)) => (&it.name, &it.target, Some(&it.container)),
            _ => return None,
        };
        let lacks_it = |it: &&Container| {
            let has_it = it
                .resources
                .iter()
                .flat_map(|it| &it.requests)
                .any(|requests| requests.contains_key(resource));
            !has_it && !pod.waits_for_end_of(&it.name) && only.is_none_or(|name| *name == it.name)
        };
        Some((resource, pod.containers().find(lacks_it).filter(|_| goal.type_ == "Utilization")?))
    })?;
    let finding = finding(Cause::MissingRequest, scaler, &format!("cannot work out {resource} utilization"))
        .evidence(format!(
            "The container {} of {} has no {resource} request.",
            container.name,
            target.subject()
        ))
        .advice("Give it one, or give the autoscaler an averageValue as its target.");
    Some(finding)
}

fn of_condition(
    scaler: &Autoscaler,
    condition: &Condition,
    target: Option<&Workload>,
    snapshot: &Snapshot,
) -> Health {
    let (reason, message) = (text(&condition.reason), text(&condition.message));
    let is_of_metrics = reason.contains("Metric");
    // New pods have no metrics for a minute or so.
    let pods = target.map(|target| snapshot.pods_under(target)).unwrap_or_default();
    let first_ready = pods.iter().filter_map(|pod| pod.ready_since).min().filter(|_| is_of_metrics);
    if !snapshot.is_overdue(time(&condition.last_transition_time).max(first_ready)) {
        return Health::Waiting(format!("{reason}: {message}"));
    }
    let finding = if reason == "FailedGetScale" && has_any(message, &["not found", "no matches for kind"]) {
        let target = &scaler.spec.scale_target_ref;
        finding(
            Cause::MissingTarget,
            scaler,
            &format!("scales the {} {}, which does not exist", target.kind, target.name),
        )
        .advice("Correct scaleTargetRef, or remove the autoscaler.")
    } else if is_of_metrics {
        finding(Cause::NoMetrics, scaler, "gets no metrics, so it does not scale").inspect_cluster(
            "Check that metrics-server, or the adapter for its metric, is there and available:",
            &["get", "apiservices"],
        )
    } else {
        finding(Cause::CannotScale, scaler, "cannot scale its target")
            .advice("Correct what the message names.")
    };
    finding.evidence(format!("{reason}: {message}")).into()
}
