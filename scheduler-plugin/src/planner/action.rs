//! What the planner wants done, and how it hears back.

use std::sync::Arc;

use podpath_objects::object::Version;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{
    Allocation, Consumer, Header, Key, Pod, PodGroupStatus, ResourceClaim, Text,
};
use podpath_scheduler_core::state::AssumedBinding;
use serde::Serialize;

/// A write to a pod holds only for the version that the decision was made on.
#[derive(Debug)]
pub(crate) enum Action {
    Bind {
        pod: Arc<Pod>,
        version: Version,
        node: Text,
        /// Goes into the pod's status first.
        extended: Option<ExtendedStatus>,
    },
    /// It holds only for this version of the claim.
    WriteClaim {
        claim: Arc<ResourceClaim>,
        write: ClaimWrite,
        /// It counts among the Bindings in flight, as the first step of one.
        holds_up: bool,
    },
    NoteBindingConditions {
        pod: Arc<Pod>,
        message: String,
    },
    /// Writes the pod's status and then, if that held, evicts the victims from its nominated node.
    Report {
        pod: Arc<Pod>,
        version: Version,
        report: Report,
        victims: Vec<Arc<Pod>>,
    },
    /// Marks all the victims, and only then deletes any.
    Evict(Eviction),
    /// Tells autoscalers and other schedulers of the node on which a pod waits.
    Nominate {
        pod: Arc<Pod>,
        version: Version,
        node: Text,
    },
    /// Withdraws another scheduler's nomination, which a more important pod has overridden.
    Denominate(Arc<Pod>),
    /// Changes nothing that matters in a bound pod, so that other schedulers count its host ports anew.
    Remind(Arc<Pod>),
    /// Sets volumes aside for the pod's claims, or asks for them to be made.
    BindVolumes {
        pod: Uid,
        bindings: Vec<AssumedBinding>,
    },
    ReportGroup {
        group: Header,
        status: PodGroupStatus,
        /// Only its message is new, so it waits behind the other writes.
        is_rewording: bool,
    },
    ReportQuota {
        quota: Header,
        used: serde_json::Value,
    },
}

/// Pods that must all go.
#[derive(Debug)]
pub(crate) struct Eviction {
    pub victims: Vec<Arc<Pod>>,
    pub cause: Cause,
    /// How many tries in a row have left some standing.
    pub failures: u32,
}

#[derive(Debug)]
pub(crate) enum Cause {
    Preemption {
        by: Arc<Pod>,
        node: Text,
    },
    /// An earlier leader began it.
    Resumed,
    /// With what the pod's node or device was given to as well.
    Conflict(String),
    /// With how far the gang came.
    PartialGang(String),
}

#[derive(Debug)]
pub(crate) enum ClaimWrite {
    /// Makes the claim for a pod's extended resources.
    Create {
        owner: Arc<Pod>,
    },
    /// With all that it is then reserved for.
    Reserve {
        allocation: Option<Arc<Allocation>>,
        consumers: Vec<Consumer>,
    },
    /// Leaves it to the others that it is reserved for.
    Withdraw {
        others: Vec<Consumer>,
    },
    Clear,
    Delete,
}

/// A pod's `status.extendedResourceClaimStatus`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExtendedStatus {
    pub resource_claim_name: Text,
    pub request_mappings: Vec<RequestMapping>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RequestMapping {
    pub container_name: Text,
    pub resource_name: Text,
    pub request_name: Text,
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
        /// Members of gangs are never spared once their eviction has begun.
        of_gangs: Option<Eviction>,
    },
    Evicted(Eviction),
    VolumesNotBound {
        pod: Uid,
        bindings: Vec<AssumedBinding>,
        error: String,
    },
    /// The write has held, or never will. With the claim as it is since, unless the write failed.
    ClaimWritten {
        sent: Arc<ResourceClaim>,
        current: Result<Box<ResourceClaim>, String>,
    },
    GroupReported {
        group: Key,
        has_held: bool,
    },
    QuotaReported {
        quota: Uid,
        has_held: bool,
    },
}
