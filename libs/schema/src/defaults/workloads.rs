//! The defaults of workloads and autoscalers that depend on other fields.

use podpath_objects::json::items_mut;
use serde_json::{Value, json};

use super::fill;
use crate::creation::TEMPLATE_GENERATION;

pub(super) fn defaults(type_name: &str, object: &mut Value) {
    match type_name {
        "apps.v1.DeploymentStrategy" => rolling(object, json!({"maxSurge": "25%", "maxUnavailable": "25%"})),
        "apps.v1.DaemonSetUpdateStrategy" => rolling(object, json!({"maxSurge": 0, "maxUnavailable": 1})),
        // One that names its type, and has no settings, gets none.
        "apps.v1.StatefulSetUpdateStrategy"
            if object["type"].is_null() || object["rollingUpdate"].is_object() =>
        {
            rolling(object, json!({"partition": 0}));
        }
        "apps.v1.StatefulSetSpec" => {
            for claim in items_mut(object.get_mut("volumeClaimTemplates")).filter(|claim| claim.is_object()) {
                claim["apiVersion"] = json!("v1");
                claim["kind"] = json!("PersistentVolumeClaim");
            }
        }
        "apps.v1.DaemonSet" => fill(object, json!({"metadata": {"annotations": {TEMPLATE_GENERATION: "0"}}})),
        "core.v1.ReplicationController" => {
            if object["spec"]["selector"].is_null() {
                fill(object, json!({"spec": {"selector": object["spec"]["template"]["metadata"]["labels"]}}));
            }
            take_the_templates_labels(object);
        }
        "batch.v1.Job" => job(object),
        "autoscaling.v1.HorizontalPodAutoscaler"
            if object["metadata"]["annotations"]["autoscaling.alpha.kubernetes.io/metrics"].is_null() =>
        {
            fill(object, json!({"spec": {"targetCPUUtilizationPercentage": 80}}));
        }
        "autoscaling.v2.HorizontalPodAutoscalerBehavior" => {
            let policy = |kind: &str, value: u8| json!({"type": kind, "value": value, "periodSeconds": 15});
            let up = json!({"stabilizationWindowSeconds": 0, "selectPolicy": "Max", "policies": [policy("Pods", 4), policy("Percent", 100)]});
            let down = json!({"selectPolicy": "Max", "policies": [policy("Percent", 100)]});
            fill(object, json!({"scaleUp": up, "scaleDown": down}));
        }
        _ => {}
    }
}

fn rolling(strategy: &mut Value, settings: Value) {
    fill(strategy, json!({"type": "RollingUpdate"}));
    if strategy["type"] == "RollingUpdate" {
        fill(strategy, json!({"rollingUpdate": settings}));
    } else if strategy["rollingUpdate"].is_object() {
        let zeroes: Value = settings.as_object().into_iter().flatten().map(|(name, _)| (name, 0)).collect();
        fill(strategy, json!({"rollingUpdate": zeroes}));
    }
}

fn take_the_templates_labels(object: &mut Value) {
    if object["metadata"]["labels"].is_null() {
        fill(object, json!({"metadata": {"labels": object["spec"]["template"]["metadata"]["labels"]}}));
    }
}

/// A CronJob's template gets none of these.
fn job(job: &mut Value) {
    let spec = &job["spec"];
    let defaults = json!({
        "completions": spec["parallelism"].is_null().then_some(1),
        "parallelism": 1,
        "backoffLimit": if spec["backoffLimitPerIndex"].is_null() { 6 } else { i32::MAX },
        "completionMode": "NonIndexed",
        "suspend": false,
        "manualSelector": false,
        "podReplacementPolicy": if spec["podFailurePolicy"].is_null() { "TerminatingOrFailed" } else { "Failed" },
    });
    fill(job, json!({"spec": defaults}));
    take_the_templates_labels(job);
}
