//! One bar of the waterfall.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum StepKind {
    ReplicaSetMade,
    JobMade,
    ControllerWait,
    PodMade,
    Admission,
    Queued,
    Scheduled,
    KubeletWait,
    /// Without the shim's spans the two cannot be told apart.
    KubeletWaitAndSandbox,
    Sandbox,
    Cni,
    ImagePull,
    ContainerCreate,
    ContainerStart,
    InitContainer,
    /// A container that ended before the pod was ready.
    ContainerRun,
    ExitWait,
    BetweenSteps,
    BackOff,
    ReadinessProbe,
    ReadinessGate,
    StatusReport,
    Ready,
}

impl StepKind {
    /// A gap between two steps that were seen.
    pub(super) fn is_wait(self) -> bool {
        use StepKind::*;
        matches!(
            self,
            ControllerWait
                | Queued
                | KubeletWait
                | KubeletWaitAndSandbox
                | ExitWait
                | BetweenSteps
                | BackOff
                | ReadinessProbe
                | ReadinessGate
                | StatusReport
        )
    }

    /// Whose clock times it.
    pub(super) fn clock(self) -> Clock {
        match self {
            Self::ReplicaSetMade | Self::JobMade | Self::ControllerWait | Self::PodMade | Self::Admission => {
                Clock::Controllers
            }
            Self::Queued | Self::Scheduled => Clock::Scheduler,
            Self::Ready => Clock::Observer,
            _ => Clock::Node,
        }
    }

    pub(super) fn label(self, container: &str) -> String {
        let words = match self {
            Self::ReplicaSetMade => "ReplicaSet made",
            Self::JobMade => "Job made",
            Self::ControllerWait => "controller's wait",
            Self::PodMade => "pod made",
            Self::Admission => "admission",
            Self::Queued => "queued",
            Self::Scheduled => "scheduled",
            Self::KubeletWait => "kubelet's wait",
            Self::KubeletWaitAndSandbox => "kubelet's wait, sandbox",
            Self::Sandbox => "sandbox",
            Self::Cni => "CNI",
            Self::ImagePull => "pull",
            Self::ContainerCreate => "create",
            Self::ContainerStart => "start",
            Self::InitContainer => "init container",
            Self::ContainerRun => "run",
            Self::ExitWait => "kubelet sees the exit",
            Self::BetweenSteps => "kubelet between steps",
            Self::BackOff => "back-off and retries",
            Self::ReadinessProbe => "readiness probe",
            Self::ReadinessGate => "readiness gate",
            Self::StatusReport => "kubelet reports",
            Self::Ready => "Ready",
        };
        format!("{words} {container}").trim_end().to_owned()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Clock {
    Controllers,
    Scheduler,
    Node,
    Observer,
}

/// Where a time comes from, the finest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Source {
    Span,
    /// An Event's own time, or when our watch saw the change: a few milliseconds late.
    Observed,
    /// A field that Kubernetes cuts to the whole second.
    Coarse,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Step {
    #[serde(rename = "step")]
    pub kind: StepKind,
    pub label: String,
    pub start: Timestamp,
    #[serde(rename = "durationMs", serialize_with = "as_millis")]
    pub duration: SignedDuration,
    pub source: Source,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub within: Vec<Step>,
}

impl Step {
    pub(super) fn new(
        kind: StepKind,
        container: &str,
        start: Timestamp,
        end: Timestamp,
        source: Source,
    ) -> Self {
        let label = kind.label(container);
        let duration = end.duration_since(start).max(SignedDuration::ZERO);
        Self {
            kind,
            label,
            start,
            duration,
            source,
            detail: String::new(),
            error: None,
            unfinished: false,
            within: Vec::new(),
        }
    }

    pub(super) fn instant(kind: StepKind, container: &str, (time, source): (Timestamp, Source)) -> Self {
        Self::new(kind, container, time, time, source)
    }

    pub(super) fn end(&self) -> Timestamp {
        self.start.checked_add(self.duration).unwrap_or(self.start)
    }

    pub(super) fn shift(&mut self, by: SignedDuration) {
        self.start = self.start.checked_add(by).unwrap_or(self.start);
        self.within.iter_mut().for_each(|inner| inner.shift(by));
    }
}

pub(super) fn as_millis<S: serde::Serializer>(
    duration: &SignedDuration,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_micros() as f64 / 1e3)
}

/// `0.4 ms`, `312 ms`, `2.041 s`, `3 min 05 s`; with a `~` if it may be a second off.
pub(super) fn took(duration: SignedDuration, source: Source) -> String {
    let seconds = duration.as_secs_f64();
    let mark = if source == Source::Coarse { "~" } else { "" };
    match duration.as_secs() {
        whole @ 7200.. => format!("{mark}{} h {:02} min", whole / 3600, whole / 60 % 60),
        whole @ 120.. => format!("{mark}{} min {:02} s", whole / 60, whole % 60),
        _ if source == Source::Coarse => format!("~{seconds:.1} s"),
        1.. => format!("{seconds:.3} s"),
        _ if seconds >= 0.01 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{:.1} ms", seconds * 1e3),
    }
}
