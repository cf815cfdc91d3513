//! Writing a pending pod's status, and evicting on its behalf.

use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use podpath_client::api::{Error, Request};
use podpath_objects::object::{MetaOnly, Version, format_time};
use podpath_scheduler_core::model::Pod;
use serde_json::{Value, json};

use super::lane::Lane;
use super::{Executor, FAILED, complain};
use crate::planner::{Cause, Eviction, Outcome, Report};

impl Executor<'_> {
    /// The status goes first: if it holds, the pod still exists and still waits, and so evicting is of use.
    pub(super) async fn report(
        &self,
        pod: &Arc<Pod>,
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
                return Outcome::Reported { pod: uid, version: None, spared: victims, of_gangs: None };
            }
        };
        self.record(pod, pod, FAILED, report.message.to_string());
        let cause =
            Cause::Preemption { by: pod.clone(), node: report.nominated_node.clone().unwrap_or_default() };
        let (of_gangs, single): (Vec<_>, Vec<_>) =
            victims.into_iter().partition(|victim| victim.group().is_some());
        let spared = join_all(
            single.into_iter().map(async |victim| (!self.evict_one(&victim, &cause).await).then_some(victim)),
        );
        let spared = spared.await.into_iter().flatten().collect();
        let of_gangs = if of_gangs.is_empty() {
            None
        } else {
            Some(self.evict_all(Eviction { victims: of_gangs, cause, failures: 0 }).await)
        };
        Outcome::Reported { pod: uid, version: Some(version), spared, of_gangs }
    }

    /// The node's room is the pod's already, so it does not matter if the pod has changed since.
    pub(super) async fn nominate(&self, pod: &Pod, version: Version, node: &str) -> Outcome {
        let status = json!({"nominatedNodeName": node});
        let mut written = patch_status(&self.general, pod, Some(version), status.clone()).await;
        if written.as_ref().is_err_and(Error::is_conflict) {
            written = patch_status(&self.general, pod, None, status).await.map(|_| version);
        }
        let version = written.inspect_err(|error| tracing::debug!(%error, "cannot nominate a pod")).ok();
        Outcome::Reported { pod: pod.metadata.uid, version, spared: Vec::new(), of_gangs: None }
    }

    pub(super) async fn denominate(&self, pod: &Pod) -> Outcome {
        let version = pod.metadata.resource_version;
        let status = json!({"nominatedNodeName": null});
        if let Err(error) = patch_status(&self.general, pod, Some(version), status).await {
            complain(pod, "cannot clear a pod's nominated node", &error);
        }
        Outcome::Settled
    }

    pub(super) async fn remind_of(&self, pod: &Pod) -> Outcome {
        // The time makes each write a change. kubelet takes the message out again.
        let message = format!("Another pod was denied its host ports at {}", Timestamp::now());
        let scheduled = json!({"type": "PodScheduled", "status": "True", "message": message});
        if let Err(error) = patch_status(&self.general, pod, None, json!({"conditions": [scheduled]})).await {
            complain(pod, "cannot remind other schedulers of a pod's host ports", &error);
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
