//! Writes to volumes, claims and PodGroups.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podpath_kit::api::Request;
use podpath_kit::events::Event;
use podpath_kit::json::merged;
use podpath_kit::uid::Uid;
use podpath_kit::watch::Watched;
use serde_json::json;

use super::{Executor, FAILED};
use crate::core::model::{Claim, FinalCounts, Header, PodGroup, PodGroupStatus, Volume};
use crate::core::state::AssumedBinding;
use crate::planner::Outcome;

impl Executor<'_> {
    /// The PersistentVolume controller and the provisioner do the rest.
    pub(super) async fn bind_volumes(&self, pod: Uid, mut bindings: Vec<AssumedBinding>) -> Outcome {
        while let Some(binding) = bindings.last() {
            if let Err(error) = self.general.send(&request(binding)).await {
                return Outcome::VolumesNotBound { pod, bindings, error: error.to_string() };
            }
            bindings.pop();
        }
        Outcome::Settled
    }

    pub(super) async fn report_group(
        &self,
        group: &Header,
        status: PodGroupStatus,
        counts: FinalCounts,
    ) -> Outcome {
        let regarding = group.reference(PodGroup::KIND);
        let request = Request::merge_patch(
            regarding.path() + "/status",
            &json!({"status": merged(json!(status), json!(counts))}),
        );
        if let Err(error) = self.group_reporter.send(&request).await {
            tracing::warn!(group = %regarding, error = error.to_string(), "cannot write a PodGroup's status");
            if error.is_ambiguous() || matches!(error.code(), Some(409 | 429)) {
                return Outcome::GroupNotReported(group.key());
            }
        }
        if !status.message.is_empty() {
            let (severity, reason, action) = FAILED;
            self.recorder.record(Event {
                regarding,
                severity,
                reason,
                message: status.message,
                source: crate::NAME.into(),
                action: Some(action),
            });
        }
        Outcome::Settled
    }
}

/// Each holds only for the version that was decided on, so no volume is ever given twice.
fn request(binding: &AssumedBinding) -> Request {
    match binding {
        AssumedBinding::Bind { volume, claim } => {
            let claim = ObjectReference {
                resource_version: Some(claim.resource_version.to_string()),
                ..(&claim.reference(Claim::KIND)).into()
            };
            let metadata = annotated(volume, "pv.kubernetes.io/bound-by-controller", "yes");
            let patch = json!({"metadata": metadata, "spec": {"claimRef": claim}});
            Request::merge_patch(volume.reference(Volume::KIND).path(), &patch)
        }
        AssumedBinding::Provision { claim, node } => {
            let metadata = annotated(claim, "volume.kubernetes.io/selected-node", node);
            Request::merge_patch(claim.reference(Claim::KIND).path(), &json!({"metadata": metadata}))
        }
    }
}

fn annotated(object: &Header, key: &str, value: &str) -> ObjectMeta {
    ObjectMeta {
        uid: Some(object.uid.to_string()),
        resource_version: Some(object.resource_version.to_string()),
        annotations: Some([(key.to_owned(), value.to_owned())].into()),
        ..ObjectMeta::default()
    }
}
