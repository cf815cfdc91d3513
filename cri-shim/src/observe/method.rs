//! What each CRI method does, as far as spans and the audit log care.

use podpath_objects::span::Step;

use super::directory::IdKind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Method {
    RunSandbox,
    CreateContainer,
    PullImage,
    RemoveImage,
    StartContainer,
    /// Removes what its ID names.
    Remove(IdKind),
    /// Changes or enters what its ID names.
    Touch(IdKind),
    /// Only reads, but tells how a container ended.
    ContainerStatus,
    /// May change anything. Its messages are not read.
    Other,
}

impl Method {
    /// None for one that only reads.
    pub(super) fn named(name: &str, in_v1: bool) -> Option<Self> {
        let reads = ["List", "Stream", "Get"].iter().any(|verb| name.starts_with(verb))
            || ["Status", "Stats"].iter().any(|noun| name.ends_with(noun))
            || ["Version", "RuntimeConfig", "ImageFsInfo"].contains(&name);
        Some(match if in_v1 { name } else { "" } {
            "RunPodSandbox" => Self::RunSandbox,
            "CreateContainer" => Self::CreateContainer,
            "PullImage" => Self::PullImage,
            "RemoveImage" => Self::RemoveImage,
            "StartContainer" => Self::StartContainer,
            "RemovePodSandbox" => Self::Remove(IdKind::Sandbox),
            "RemoveContainer" => Self::Remove(IdKind::Container),
            "StopPodSandbox" | "UpdatePodSandboxResources" | "PortForward" => Self::Touch(IdKind::Sandbox),
            "StopContainer"
            | "UpdateContainerResources"
            | "ReopenContainerLog"
            | "CheckpointContainer"
            | "ExecSync"
            | "Exec"
            | "Attach" => Self::Touch(IdKind::Container),
            "ContainerStatus" => Self::ContainerStatus,
            _ if reads => return None,
            _ => Self::Other,
        })
    }

    pub(super) fn step(self) -> Option<Step> {
        match self {
            Self::RunSandbox => Some(Step::Sandbox),
            Self::PullImage => Some(Step::ImagePull),
            Self::CreateContainer => Some(Step::ContainerCreate),
            Self::StartContainer => Some(Step::ContainerStart),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_from_the_future_is_audited_unless_it_reads() {
        for (name, in_v1, expected) in [
            ("ListContainers", true, None),
            ("StreamImages", true, None),
            ("PodSandboxStats", true, None),
            ("UpdateRuntimeConfig", true, Some(Method::Other)),
            ("RestorePod", true, Some(Method::Other)),
            ("Exec", true, Some(Method::Touch(IdKind::Container))),
            ("Exec", false, Some(Method::Other)),
        ] {
            assert_eq!(Method::named(name, in_v1), expected, "{name}");
        }
    }
}
