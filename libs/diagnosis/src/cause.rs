//! The causes. Their names in JSON are stable.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[cfg_attr(test, derive(serde::Deserialize))]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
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
    GangIncomplete,
    GangStuck,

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
    MemoryLimitTooLow,
    // While they run.
    InitHung,
    HookFailing,
    HookHung,
    CrashLoop,
    OutOfMemory,
    KilledByProbe,
    ProbeFailing,
    ReadinessGate,

    // What a running pod is told of, or tells of.
    MissingService,
    MissingPort,
    StaleSettings,
    VariableSetTwice,
    MissingRight,
    VolumeFull,
    ErrorsInLog,
    // On the network.
    DnsDown,
    DnsMisconfigured,
    DnsSettings,
    PolicyBlocks,
    // Of a Job or a CronJob.
    SidecarHoldsJob,
    MissedSchedule,
    ScheduleBlocked,
    NeverSucceeds,
    // At its end.
    PodFailed,
    JobFailed,
    DeadlineExceeded,
    Evicted,
    NodeLost,
    GracePeriod,
    Finalizer,
    CannotStop,
    MoveUnfinished,

    // Of a Service.
    NoEndpoints,
    WrongPort,
    ScaledToZero,
    UndeclaredPort,
    WrongProtocol,
    SelectorTooWide,
    TrafficPolicy,
    NoAddress,
    // Of an Ingress.
    MissingIngressClass,
    BadCertificate,
    // Of a HorizontalPodAutoscaler.
    MissingTarget,
    MissingRequest,
    NoMetrics,
    CannotScale,
    AtMaximum,
    // Of a PodDisruptionBudget or a node.
    BudgetAllowsNone,
    BudgetSelectsNothing,
    DrainBlocked,
    NodePressure,
    Cordoned,
    // Of any kind.
    ConditionFailing,

    /// Something is wrong, and nothing that could be read says what.
    Unknown,
}

impl Cause {
    /// As in JSON.
    pub fn name(self) -> String {
        podpath_objects::json::text(&serde_json::json!(self)).to_owned()
    }

    /// Whether a change of the pod's spec can bring it about.
    pub(crate) fn may_come_with_a_change(self) -> bool {
        use Cause::*;
        !matches!(
            self,
            Paused
                | RolloutHeld
                | NoController
                | NodeLost
                | Finalizer
                | CannotStop
                | DrainBlocked
                | DnsDown
                | MoveUnfinished
        )
    }

    pub(crate) fn is_of_a_claim(self) -> bool {
        matches!(
            self,
            Self::ClaimUnusable | Self::MissingStorageClass | Self::NoVolume | Self::ProvisioningFailing
        )
    }

    /// Whether it is how a program shows that something else is wrong, as often as not.
    pub(crate) fn is_a_symptom(self) -> bool {
        use Cause::*;
        matches!(
            self,
            InitHung | HookHung | CrashLoop | KilledByProbe | ProbeFailing | PodFailed | JobFailed | Unknown
        )
    }

    /// Whether an earlier revision of the pod template may well be free of it.
    pub(crate) fn lies_in_the_template(self) -> bool {
        matches!(
            self,
            Self::InvalidImage
                | Self::ImageNotFound
                | Self::WrongCommand
                | Self::CannotStart
                | Self::MemoryLimitTooLow
                | Self::HookFailing
                | Self::HookHung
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
    fn the_manual_has_every_cause_and_no_other() {
        let manual = include_str!("../../../docs/why.md");
        let (_, section) = manual
            .split_once(
                "
## Causes
",
            )
            .unwrap();
        let rows = section.lines().take_while(|line| !line.starts_with('#'));
        let rows = rows.filter(|row| row.starts_with("| ") && !row.contains("`cause`"));
        let cells = rows.filter_map(|row| row.split('|').find(|cell| cell.starts_with(" `")));
        let names = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
        let mut causes: Vec<Cause> = names.map(|name| serde_json::from_value(name.into()).unwrap()).collect();
        causes.sort();
        causes.dedup();
        assert_eq!(causes.len(), Cause::Unknown as usize + 1, "{causes:?}");
    }
}
