//! The causes. Their names in JSON are stable.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[cfg_attr(test, derive(serde::Deserialize))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Cause {
    // Before there is a pod.
    Paused,
    RolloutHeld,
    NoController,
    Denied,
    WebhookFailing,
    Quota,
    LimitRange,
    MissingServiceAccount,
    MissingClass,
    CannotCreate,

    // Before it has a node.
    Gated,
    NoScheduler,
    Unschedulable,
    MissingClaim,
    ClaimUnusable,
    MissingStorageClass,
    NoVolume,
    ProvisioningFailing,
    MissingResourceClaim,
    MissingDeviceClass,
    NoDevice,

    // Before its containers run.
    NodeRefused,
    MissingSecret,
    MissingConfigMap,
    MissingKey,
    MountFailing,
    SandboxFailing,
    InvalidImage,
    ImageNotFound,
    PullDenied,
    PullFailing,
    WrongCommand,
    CannotStart,

    // While they run.
    InitHung,
    HookFailing,
    CrashLoop,
    OutOfMemory,
    KilledByProbe,
    ProbeFailing,
    ReadinessGate,

    // At its end.
    PodFailed,
    JobFailed,
    DeadlineExceeded,
    Evicted,
    NodeLost,
    GracePeriod,
    Finalizer,
    CannotStop,

    // Of a Service.
    NoEndpoints,
    WrongPort,

    /// Something is wrong, and nothing that could be read says what.
    Unknown,
}

impl Cause {
    /// Whether an earlier revision of the pod template may well be free of it.
    pub(super) fn lies_in_the_template(self) -> bool {
        matches!(
            self,
            Self::InvalidImage
                | Self::ImageNotFound
                | Self::WrongCommand
                | Self::CannotStart
                | Self::HookFailing
                | Self::CrashLoop
                | Self::OutOfMemory
                | Self::KilledByProbe
                | Self::ProbeFailing
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_in_the_manual_exists() {
        let manual = include_str!("../../../docs/kubectl-plugin.md");
        let (_, table) = manual.split_once("| `cause` in JSON |").unwrap();
        let (table, _) = table.split_once("\n\n").unwrap();
        let names: Vec<_> = table.split('`').skip(1).step_by(2).collect();
        assert!(names.contains(&"unknown"), "{names:?}");
        for name in names {
            assert!(serde_json::from_value::<Cause>(name.into()).is_ok(), "{name}");
        }
    }
}
