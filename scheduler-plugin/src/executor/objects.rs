//! Writes to volumes, claims and PodGroups.

use podpath_kit::api::Request;
use podpath_kit::events::{Event, Severity};
use podpath_kit::uid::Uid;
use podpath_kit::watch::Watched;
use serde_json::json;

use super::Executor;
use crate::core::model::{Claim, Header, PodGroup, PodGroupStatus, Volume};
use crate::core::state::Promise;
use crate::planner::Outcome;

impl Executor<'_> {
    /// The PersistentVolume controller and the provisioner do the rest.
    pub(super) async fn keep(&self, pod: Uid, mut promises: Vec<Promise>) -> Outcome {
        while let Some(promise) = promises.last() {
            if let Err(error) = self.general.send(&request(promise)).await {
                return Outcome::PromisesBroken { pod, promises, error: error.to_string() };
            }
            promises.pop();
        }
        Outcome::Settled
    }

    pub(super) async fn report_group(&self, group: &Header, status: PodGroupStatus) -> Outcome {
        let regarding = group.reference(PodGroup::KIND);
        let request = Request::merge_patch(regarding.path() + "/status", &json!({"status": status}));
        if let Err(error) = self.reporter.send(&request).await {
            tracing::warn!(group = %regarding, error = error.to_string(), "cannot write a PodGroup's status");
            if error.is_ambiguous() {
                return Outcome::GroupNotReported(group.key());
            }
        }
        if !status.message.is_empty() {
            let (severity, reason, action) = (Severity::Warning, "FailedScheduling", Some("Scheduling"));
            self.recorder.record(Event {
                regarding,
                severity,
                reason,
                message: status.message,
                source: crate::NAME.into(),
                action,
            });
        }
        Outcome::Settled
    }
}

/// Each holds only for the version that was decided on, so no volume is ever given twice.
fn request(promise: &Promise) -> Request {
    let metadata = |object: &Header, key: &str, value: &str| json!({"uid": object.uid, "resourceVersion": object.resource_version, "annotations": {key: value}});
    match promise {
        Promise::Bind { volume, claim } => {
            let claim = json!({
                "apiVersion": Claim::KIND.api_version,
                "kind": Claim::KIND.name,
                "namespace": &*claim.namespace,
                "name": &*claim.name,
                "uid": claim.uid,
                "resourceVersion": claim.resource_version,
            });
            let patch = json!({"metadata": metadata(volume, "pv.kubernetes.io/bound-by-controller", "yes"), "spec": {"claimRef": claim}});
            Request::merge_patch(volume.reference(Volume::KIND).path(), &patch)
        }
        Promise::Provision { claim, node } => {
            let patch = json!({"metadata": metadata(claim, "volume.kubernetes.io/selected-node", node)});
            Request::merge_patch(claim.reference(Claim::KIND).path(), &patch)
        }
    }
}
