//! What the planner wants done, and how it hears back.

use std::sync::Arc;

use podpath_kit::object::Version;
use podpath_kit::uid::Uid;

use crate::core::model::{Header, Key, Pod, PodGroupStatus, Text};
use crate::core::state::AssumedBinding;

/// A write to a pod holds only for the version that the decision was made on.
#[derive(Debug)]
pub(crate) enum Action {
    Bind {
        pod: Arc<Pod>,
        version: Version,
        node: Text,
    },
    /// Writes the pod's status and then, if that held, evicts the victims from its nominated node.
    Report {
        pod: Arc<Pod>,
        version: Version,
        report: Report,
        victims: Vec<Arc<Pod>>,
    },
    /// Withdraws another scheduler's nomination, which a more important pod has overridden.
    Denominate(Arc<Pod>),
    /// Sets volumes aside for the pod's claims, or asks for them to be made.
    BindVolumes {
        pod: Uid,
        bindings: Vec<AssumedBinding>,
    },
    ReportGroup {
        group: Header,
        status: PodGroupStatus,
    },
}

/// Why a pod is pending, as its status says.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Report {
    pub reason: Text,
    pub message: Arc<str>,
    pub nominated_node: Option<Text>,
    pub generation: i64,
}

impl Report {
    /// Autoscalers add nodes for pods with this reason.
    pub(crate) const UNSCHEDULABLE: &str = "Unschedulable";
    pub(crate) const ERROR: &str = "SchedulerError";

    pub(crate) fn new(pod: &Pod, reason: &str, message: Arc<str>, nominated_node: Option<Text>) -> Self {
        Self { reason: reason.into(), message, nominated_node, generation: pod.generation }
    }

    pub(crate) fn binding_failed(error: &impl std::fmt::Display) -> String {
        format!("running Bind plugin \"DefaultBinder\": {error}")
    }

    pub(super) fn shown_by(pod: &Pod) -> Option<Self> {
        let shown = pod.unscheduled.as_ref()?;
        let report = Self::new(pod, &shown.reason, shown.message.as_str().into(), pod.nominated_node.clone());
        // An apiserver before 1.34 does not keep the generation.
        let generation =
            if shown.observed_generation == 0 { pod.generation } else { shown.observed_generation };
        Some(Self { generation, ..report })
    }
}

#[derive(Debug)]
pub(crate) enum Outcome {
    /// There is nothing to report that a watch will not.
    Settled,
    /// The pod is bound or gone, to judge by the replies. The watch has the last word.
    BindingEnded(Uid),
    /// The binding did not take effect and never will. Without an error, the pod had changed meanwhile.
    NotBound {
        pod: Uid,
        sent: Version,
        error: Option<String>,
    },
    /// With the pod's new version if the write held, and the victims that were not evicted.
    Reported {
        pod: Uid,
        version: Option<Version>,
        spared: Vec<Arc<Pod>>,
    },
    VolumesNotBound {
        pod: Uid,
        bindings: Vec<AssumedBinding>,
        error: String,
    },
    GroupNotReported(Key),
}
