//! What the scheduler tells the apiserver.

use std::time::Duration;

use podpath_kit::api::{Client, Request};
use podpath_kit::events::{Event, Recorder, Severity};
use podpath_kit::object::{Reference, Version};
use serde_json::json;

use crate::NAME;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Goes on until the pod is bound, here or elsewhere, or is gone. Its room stays taken meanwhile.
pub async fn bind(client: &Client, recorder: &Recorder, pod: Reference, node: String) {
    let binding =
        json!({"metadata": {"name": pod.name, "uid": pod.uid}, "target": {"kind": "Node", "name": node}});
    let request = Request::post(pod.path() + "/binding", &binding);
    loop {
        match client.send(&request).await {
            Ok(_) => break,
            Err(error) if error.is_conflict() || error.is_not_found() => return,
            Err(error) => tracing::warn!(%pod, error = error.to_string(), "cannot bind"),
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
    let message = format!("Successfully assigned {pod} to {node}");
    recorder.record(event(pod, Severity::Normal, "Scheduled", "Binding", message));
}

pub async fn report_pending(
    client: &Client,
    recorder: &Recorder,
    pod: Reference,
    seen: Version,
    message: String,
) {
    let condition =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    // With the version, this cannot land after a later binding.
    let patch = json!({"metadata": {"resourceVersion": seen}, "status": {"conditions": [condition]}});
    if let Err(error) = client.send(&Request::strategic_patch(pod.path() + "/status", &patch)).await {
        tracing::warn!(%pod, error = error.to_string(), "cannot write the PodScheduled condition");
    }
    recorder.record(event(pod, Severity::Warning, "FailedScheduling", "Scheduling", message));
}

fn event(
    regarding: Reference,
    severity: Severity,
    reason: &'static str,
    action: &'static str,
    message: String,
) -> Event {
    Event { regarding, severity, reason, message, source: NAME.into(), action: Some(action) }
}
