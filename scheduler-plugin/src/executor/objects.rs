//! Writes to volumes, claims, PodGroups and ElasticQuotas.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podpath_client::api::Request;
use podpath_client::events::{Event, object_reference};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::{Claim, ElasticQuota, Header, PodGroup, PodGroupStatus, Volume};
use podpath_scheduler_core::state::AssumedBinding;
use serde_json::{Value, json};

use super::{Executor, FAILED};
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

    pub(super) async fn report_quota(&self, quota: &Header, used: Value) -> Outcome {
        let regarding = quota.reference(ElasticQuota::KIND);
        // A merge patch would keep the resources that the spec no longer names.
        let patch = json!([{"op": "add", "path": "/status", "value": {"used": used}}]);
        let written =
            self.group_reporter.send(&Request::json_patch(regarding.path() + "/status", &patch)).await;
        if let Err(error) = &written {
            tracing::warn!(quota = %regarding, error = error.to_string(), "cannot write an ElasticQuota's status");
        }
        Outcome::QuotaReported { quota: quota.uid, has_held: written.is_ok() }
    }

    pub(super) async fn report_group(
        &self,
        group: &Header,
        status: PodGroupStatus,
        is_rewording: bool,
    ) -> Outcome {
        let regarding = group.reference(PodGroup::KIND);
        let request = Request::merge_patch(regarding.path() + "/status", &json!({"status": status}));
        let written = if is_rewording { &self.reporter } else { &self.group_reporter }.send(&request).await;
        if let Err(error) = &written {
            tracing::warn!(group = %regarding, error = error.to_string(), "cannot write a PodGroup's status");
        } else if !status.message.is_empty() {
            let (severity, reason, action) = FAILED;
            self.recorder.record(Event {
                regarding,
                severity,
                reason,
                message: status.message,
                source: podpath_objects::names::SCHEDULER.into(),
                action: Some(action),
            });
        }
        Outcome::GroupReported { group: group.key(), has_held: written.is_ok() }
    }
}

/// Each holds only for the version that was decided on, so no volume is ever given twice.
fn request(binding: &AssumedBinding) -> Request {
    match binding {
        AssumedBinding::Bind { volume, claim } => {
            let claim = ObjectReference {
                resource_version: Some(claim.resource_version.to_string()),
                ..object_reference(&claim.reference(Claim::KIND))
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
