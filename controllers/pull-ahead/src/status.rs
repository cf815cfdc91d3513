//! A puller as the watch shows it, and what its status says. There is no I/O here.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use podpath_objects::names::{
    PULL_AHEAD_CONTAINER_PREFIX, PULL_AHEAD_FOR_LABEL, PULL_AHEAD_NODE_ANNOTATION,
    PULL_AHEAD_ROUND_ANNOTATION,
};
use podpath_objects::object::{Kind, Reference, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;

use super::puller::DEADLINE;

const PULL_ERRORS: [&str; 5] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RegistryUnavailable",
    "SignatureValidationFailed",
];
/// kubelet gets to these only once it has the image.
const LATER_ERRORS: [&str; 3] = ["CreateContainerConfigError", "CreateContainerError", "RunContainerError"];

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Pod")]
pub(super) struct Puller {
    pub reference: Reference,
    pub version: Version,
    pub workload: Uid,
    /// The digest of its round's template.
    pub round: String,
    pub node: String,
    pub is_terminating: bool,
    /// Whether a kubelet has taken it up.
    pub has_begun: bool,
    pub outcome: Option<Outcome>,
}

impl From<Pod> for Puller {
    fn from(pod: Pod) -> Self {
        let note = |key: &str| pod.annotations().get(key).cloned().unwrap_or_default();
        Self {
            reference: Reference {
                kind: Kind::POD,
                namespace: pod.namespace().unwrap_or_default().into(),
                name: pod.name_any().into(),
                uid: pod.uid().unwrap_or_default().as_str().into(),
            },
            version: Version(pod.resource_version().and_then(|it| it.parse().ok()).unwrap_or_default()),
            workload: pod.labels().get(PULL_AHEAD_FOR_LABEL).map_or("", String::as_str).into(),
            round: note(PULL_AHEAD_ROUND_ANNOTATION),
            node: note(PULL_AHEAD_NODE_ANNOTATION),
            is_terminating: pod.metadata.deletion_timestamp.is_some(),
            has_begun: pod.status.as_ref().is_some_and(|status| status.start_time.is_some()),
            outcome: outcome(&pod),
        }
    }
}

impl Watched for Puller {
    const KIND: Kind = Kind::POD;
    const LABEL_SELECTOR: &'static str = PULL_AHEAD_FOR_LABEL;

    fn uid(&self) -> Uid {
        self.reference.uid
    }

    fn version(&self) -> Version {
        self.version
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Outcome {
    Pulled,
    Failed(String),
    /// The node would not take the pod. It is full, being drained, or not for this workload after all.
    Skipped,
}

impl Outcome {
    pub(super) fn too_slow() -> Self {
        Self::Failed(format!("the pull took over {} minutes", DEADLINE.as_secs() / 60))
    }
}

/// None while it is still at work.
fn outcome(puller: &Pod) -> Option<Outcome> {
    let status = puller.status.as_ref()?;
    // Admission may have added containers.
    let ours = status
        .container_statuses
        .iter()
        .flatten()
        .filter(|it| it.name.starts_with(PULL_AHEAD_CONTAINER_PREFIX));
    let ours: Vec<_> = ours.collect();
    if let Some(failure) = ours.iter().copied().find_map(pull_error) {
        return Some(Outcome::Failed(failure));
    }
    if !ours.is_empty() && ours.iter().copied().all(has_image) {
        return Some(Outcome::Pulled);
    }
    if status.reason.as_deref() == Some("DeadlineExceeded") {
        return Some(Outcome::too_slow());
    }
    let mut conditions = status.conditions.iter().flatten();
    let is_unschedulable = conditions.any(|it| it.reason.as_deref() == Some("Unschedulable"));
    (is_unschedulable || status.phase.as_deref() == Some("Failed")).then_some(Outcome::Skipped)
}

fn pull_error(container: &ContainerStatus) -> Option<String> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    let reason = waiting.reason.as_deref().filter(|reason| PULL_ERRORS.contains(reason))?;
    Some(format!("{}: {}", container.image, waiting.message.as_deref().unwrap_or(reason)))
}

fn has_image(container: &ContainerStatus) -> bool {
    let reason = container.state.as_ref().and_then(|state| state.waiting.as_ref()?.reason.as_deref());
    !container.image_id.is_empty() || reason.is_some_and(|reason| LATER_ERRORS.contains(&reason))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::read;

    #[test]
    fn the_status_tells_the_outcome() {
        let waiting = |reason: &str| json!({"name": "pull-ahead-0", "image": "a", "state": {"waiting": {"reason": reason}}});
        let ended = json!({"name": "pull-ahead-1", "imageID": "sha256:1", "state": {"terminated": {"exitCode": 128}}});
        let injected = json!({"name": "proxy", "state": {"waiting": {"reason": "ErrImagePull"}}});
        let unscheduled = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
        let failed = |text: &str| Some(Outcome::Failed(text.into()));
        #[rustfmt::skip]
        let cases = [
            (json!({"phase": "Pending"}), None),
            (json!({"containerStatuses": [waiting("ContainerCreating"), ended]}), None),
            (json!({"containerStatuses": [ended, injected]}), Some(Outcome::Pulled)),
            (json!({"containerStatuses": [waiting("CreateContainerError")]}), Some(Outcome::Pulled)),
            (json!({"containerStatuses": [waiting("ErrImagePull"), ended]}), failed("a: ErrImagePull")),
            (json!({"phase": "Failed", "reason": "DeadlineExceeded"}), failed("the pull took over 30 minutes")),
            (json!({"phase": "Failed", "reason": "OutOfpods"}), Some(Outcome::Skipped)),
            (json!({"conditions": unscheduled}), Some(Outcome::Skipped)),
        ];
        for (status, expected) in cases {
            assert_eq!(outcome(&read(&json!({"metadata": {}, "status": status}))), expected, "{status}");
        }
    }
}
