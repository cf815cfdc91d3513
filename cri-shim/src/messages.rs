//! The few fields of CRI v1 that the shim reads. None of these types is ever encoded in place of a message that
//! passes, and none has a field for a credential, an environment value, a command or its output.

use std::collections::BTreeMap;

use podpath_objects::span::Subject;
use prost::Message;

/// Any message whose first field is an ID or a reference.
#[derive(Clone, Message)]
pub(crate) struct Id {
    #[prost(string, tag = "1")]
    pub id: String,
}

#[derive(Clone, Message)]
pub(crate) struct SandboxMetadata {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub uid: String,
    #[prost(string, tag = "3")]
    pub namespace: String,
}

impl From<SandboxMetadata> for Subject {
    fn from(SandboxMetadata { name, uid, namespace }: SandboxMetadata) -> Self {
        Self { namespace, name, uid }
    }
}

#[derive(Clone, Message)]
pub(crate) struct SandboxConfig {
    #[prost(message, required, tag = "1")]
    pub metadata: SandboxMetadata,
}

#[derive(Clone, Message)]
pub(crate) struct RunPodSandboxRequest {
    #[prost(message, required, tag = "1")]
    pub config: SandboxConfig,
}

#[derive(Clone, Message)]
pub(crate) struct SandboxStatus {
    #[prost(message, required, tag = "2")]
    pub metadata: SandboxMetadata,
}

#[derive(Clone, Message)]
pub(crate) struct PodSandboxStatusResponse {
    #[prost(message, required, tag = "1")]
    pub status: SandboxStatus,
}

#[derive(Clone, Message)]
pub(crate) struct ContainerMetadata {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Clone, Message)]
pub(crate) struct ImageSpec {
    #[prost(string, tag = "1")]
    pub image: String,
    #[prost(string, tag = "18")]
    pub user_specified_image: String,
}

impl ImageSpec {
    /// kubelet creates containers by image ID, and gives the pod's own wording beside it.
    pub(crate) fn name(self) -> String {
        if self.user_specified_image.is_empty() { self.image } else { self.user_specified_image }
    }
}

#[derive(Clone, Message)]
pub(crate) struct ContainerConfig {
    #[prost(message, required, tag = "1")]
    pub metadata: ContainerMetadata,
    #[prost(message, required, tag = "2")]
    pub image: ImageSpec,
}

#[derive(Clone, Message)]
pub(crate) struct CreateContainerRequest {
    #[prost(message, required, tag = "2")]
    pub config: ContainerConfig,
    #[prost(message, required, tag = "3")]
    pub sandbox_config: SandboxConfig,
}

#[derive(Clone, Message)]
pub(crate) struct ContainerStatus {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(message, required, tag = "2")]
    pub metadata: ContainerMetadata,
    #[prost(int64, tag = "5")]
    pub started_at: i64,
    #[prost(int64, tag = "6")]
    pub finished_at: i64,
    #[prost(int32, tag = "7")]
    pub exit_code: i32,
    #[prost(string, tag = "10")]
    pub reason: String,
    #[prost(btree_map = "string, string", tag = "12")]
    pub labels: BTreeMap<String, String>,
}

impl ContainerStatus {
    pub(crate) fn pod(&self) -> Subject {
        let label = |key| self.labels.get(key).map_or("", String::as_str);
        let [namespace, name, uid] =
            ["io.kubernetes.pod.namespace", "io.kubernetes.pod.name", "io.kubernetes.pod.uid"];
        Subject::new(label(namespace), label(name), label(uid))
    }

    /// When it started and ended, if it has done both.
    pub(crate) fn run(&self) -> Option<(i64, i64)> {
        // containerd notes the start once the process runs, and a brief one may have ended by then.
        let end = self.finished_at.max(self.started_at);
        (self.started_at > 0 && self.finished_at > 0).then_some((self.started_at, end))
    }
}

#[derive(Clone, Message)]
pub(crate) struct ContainerStatusResponse {
    #[prost(message, required, tag = "1")]
    pub status: ContainerStatus,
}

/// The request of ImageStatus, RemoveImage and PullImage. Only the last has a sandbox.
#[derive(Clone, Message)]
pub(crate) struct ImageRequest {
    #[prost(message, required, tag = "1")]
    pub image: ImageSpec,
    #[prost(message, optional, tag = "3")]
    pub sandbox_config: Option<SandboxConfig>,
}

#[derive(Clone, Message)]
pub(crate) struct Image {
    #[prost(uint64, tag = "4")]
    pub size: u64,
}

#[derive(Clone, Message)]
pub(crate) struct ImageStatusResponse {
    #[prost(message, optional, tag = "1")]
    pub image: Option<Image>,
}

#[derive(Clone, Message)]
pub(crate) struct VersionResponse {
    #[prost(string, tag = "2")]
    pub runtime_name: String,
    #[prost(string, tag = "3")]
    pub runtime_version: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_has_a_run_once_it_has_started_and_ended() {
        let cases = [
            ("created", 0, 0, None),
            ("running", 5, 0, None),
            ("could not start", 0, 7, None),
            ("ended", 5, 7, Some((5, 7))),
            ("ended before its start was noted", 5, 4, Some((5, 5))),
        ];
        for (name, started_at, finished_at, run) in cases {
            let status = ContainerStatus { started_at, finished_at, ..ContainerStatus::default() };
            assert_eq!(status.run(), run, "{name}");
        }
    }
}
