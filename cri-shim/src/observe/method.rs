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

/// The runtime's complaint, without what may be secret in it.
pub(super) fn safe_cause(step: Step, message: &str) -> String {
    if matches!(step, Step::ContainerCreate | Step::ContainerStart) {
        // runc quotes an environment variable that it dislikes. gRPC's own `code = X` has spaces.
        let assignment = message.match_indices('=').find(|(at, _)| !message[..*at].ends_with(' '));
        return assignment.map_or_else(|| message.to_owned(), |(at, _)| format!("{}=…", &message[..at]));
    }
    // Registries redirect to URLs that are signed in their query.
    let words = message.split(' ').map(|word| match word.split_once('?') {
        Some((url, _)) if url.contains("://") => format!("{url}?…"),
        _ => word.to_owned(),
    });
    words.collect::<Vec<_>>().join(" ")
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

    #[test]
    fn causes_lose_values_and_signatures() {
        for (step, message, expected) in [
            (
                Step::ContainerStart,
                "code = Unknown: invalid variable \"KEY=a b\"",
                "code = Unknown: invalid variable \"KEY=…",
            ),
            (
                Step::ImagePull,
                "Get \"https://s3.example/b?sig=x\": timeout",
                "Get \"https://s3.example/b?… timeout",
            ),
            (Step::Sandbox, "plugin type=\"bridge\" failed", "plugin type=\"bridge\" failed"),
        ] {
            assert_eq!(safe_cause(step, message), expected);
        }
    }
}
