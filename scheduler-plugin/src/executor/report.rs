//! Writing a pending pod's status, and evicting on its behalf.

use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use podpath_client::api::{Error, Request};
use podpath_objects::object::{MetaOnly, Version, format_time};
use podpath_scheduler_core::model::Pod;
use serde_json::{Value, json};

use super::lane::Lane;
use super::{Executor, FAILED, PREEMPTED, complain, is_gone};
use crate::planner::{Outcome, Report};

impl Executor<'_> {
    /// The status goes first: if it holds, the pod still exists and still waits, and so evicting is of use.
    pub(super) async fn report(
        &self,
        pod: &Pod,
        version: Version,
        report: &Report,
        victims: Vec<Arc<Pod>>,
    ) -> Outcome {
        let uid = pod.metadata.uid;
        let client = if report.nominated_node.is_some() { &self.general } else { &self.reporter };
        let status = json!({"conditions": [condition(pod, report)], "nominatedNodeName": report.nominated_node.as_deref()});
        let version = match patch_status(client, pod, Some(version), status).await {
            Ok(version) => version,
            Err(error) => {
                complain(pod, "cannot write a pod's status", &error);
                return Outcome::Reported { pod: uid, version: None, spared: victims };
            }
        };
        self.record(pod, pod, FAILED, report.message.to_string());
        let node = report.nominated_node.as_deref().unwrap_or_default();
        let spared = victims.into_iter().map(async |victim| match self.evict(&victim, pod, node).await {
            Err(error) if !is_gone(&error) => {
                complain(&victim, "cannot preempt a pod", &error);
                Some(victim)
            }
            _ => None,
        });
        let spared = join_all(spared).await.into_iter().flatten().collect();
        Outcome::Reported { pod: uid, version: Some(version), spared }
    }

    async fn evict(&self, victim: &Pod, preemptor: &Pod, node: &str) -> Result<(), Error> {
        let condition = json!({
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": format!("{}: preempting to accommodate a higher priority pod", preemptor.spec.scheduler_name),
            "observedGeneration": victim.generation,
            "lastTransitionTime": format_time(Timestamp::now()),
        });
        patch_status(&self.general, victim, None, json!({"conditions": [condition]})).await?;
        self.general.send(&Request::delete(&victim.reference())).await?;
        tracing::info!(victim = %victim.reference(), preemptor = %preemptor.reference(), node, "preempted");
        self.record(
            victim,
            preemptor,
            PREEMPTED,
            format!("Preempted by pod {} on node {node}", preemptor.metadata.uid),
        );
        Ok(())
    }

    pub(super) async fn denominate(&self, pod: &Pod) -> Outcome {
        let version = pod.metadata.resource_version;
        let status = json!({"nominatedNodeName": null});
        if let Err(error) = patch_status(&self.general, pod, Some(version), status).await {
            complain(pod, "cannot clear a pod's nominated node", &error);
        }
        Outcome::Settled
    }
}

pub(super) fn condition(pod: &Pod, report: &Report) -> Value {
    let mut condition = json!({
        "type": "PodScheduled",
        "status": "False",
        "reason": &*report.reason,
        "message": report.message,
        "observedGeneration": report.generation,
    });
    if pod.unscheduled.is_none() {
        condition["lastTransitionTime"] = json!(format_time(Timestamp::now()));
    }
    condition
}

/// Patches this very pod and, given a `version`, only that. Hands back the new version.
pub(super) async fn patch_status(
    client: &Lane,
    pod: &Pod,
    version: Option<Version>,
    status: Value,
) -> Result<Version, Error> {
    let mut patch = json!({"metadata": {"uid": pod.metadata.uid}, "status": status});
    if let Some(version) = version {
        patch["metadata"]["resourceVersion"] = json!(version);
    }
    let request = Request::strategic_patch(pod.reference().path() + "/status", &patch).metadata_only();
    Ok(client.fetch::<MetaOnly>(&request).await?.metadata.resource_version)
}
