//! A pod in a snapshot. Most are plainly well, and only an outline is kept of those.

use std::net::IpAddr;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use podpath_objects::object::{Meta, deserialize_time};
use podpath_objects::uid::Uid;
use serde::Deserialize;

use crate::target::{ObjectKind, Subject};

/// A container that is up may be between two crashes once it has been restarted this often.
pub(crate) const LOOP_RESTARTS: i32 = 2;
/// On the pods of a StatefulSet or a DaemonSet.
pub(crate) const REVISION_LABEL: &str = "controller-revision-hash";

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub(crate) enum Phase {
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Unfinished,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Annotations {
    #[serde(rename = "podpath.dev/expected")]
    pub(crate) expected: Box<str>,
    #[serde(rename = "podpath.dev/moving")]
    pub(crate) moving: Box<str>,
}

pub(crate) struct PodState {
    pub metadata: Meta<Annotations>,
    /// Empty if it has none.
    pub(crate) node: Box<str>,
    pub(crate) address: Option<IpAddr>,
    /// When the oldest of its running containers began.
    pub(crate) started: Option<Timestamp>,
    /// Its place among the snapshot's cohorts.
    pub(crate) cohort: Option<usize>,
    pub(crate) phase: Phase,
    pub(crate) is_ready: bool,
    pub(crate) ready_since: Option<Timestamp>,
    /// None if it is plainly well.
    pub(crate) whole: Option<serde_json::Result<Box<Pod>>>,
}

#[derive(Deserialize)]
struct Outline {
    metadata: Meta<Annotations>,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Box<str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    #[serde(rename = "podIP")]
    address: String,
    phase: Phase,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    last_transition_time: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    restart_count: i32,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    running: Running,
    terminated: Terminated,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Terminated {
    reason: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Running {
    #[serde(deserialize_with = "deserialize_time")]
    started_at: Option<Timestamp>,
}

impl PodState {
    pub(crate) fn read(json: &str) -> serde_json::Result<Self> {
        let Outline { metadata, spec, status } = serde_json::from_str(json)?;
        let ready = status.conditions.iter().find(|it| it.r#type == "Ready" && it.status == "True");
        let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses);
        let may_loop = containers
            .any(|it| it.restart_count >= LOOP_RESTARTS || it.last_state.terminated.reason == "OOMKilled");
        let is_well = match status.phase {
            Phase::Succeeded => true,
            Phase::Failed => false,
            Phase::Unfinished => ready.is_some() && !may_loop,
        };
        let needs_a_look = !is_well || metadata.deletion_timestamp.is_some();
        Ok(Self {
            node: spec.node_name,
            address: status.address.parse().ok(),
            started: status.container_statuses.iter().filter_map(|it| it.state.running.started_at).min(),
            cohort: None,
            phase: status.phase,
            is_ready: ready.is_some(),
            ready_since: ready.and_then(|ready| ready.last_transition_time.as_ref()?.parse().ok()),
            whole: needs_a_look.then(|| read_whole(json)),
            metadata,
        })
    }

    pub(crate) fn subject(&self) -> Subject {
        Subject::new(ObjectKind::Pod, &self.metadata.namespace, &self.metadata.name)
    }

    /// Its controller, or the pod itself if it has none.
    pub(crate) fn owner(&self) -> Uid {
        self.metadata.controller().map_or(self.metadata.uid, |owner| owner.uid)
    }

    /// What it shares with the pods that were made from the same template.
    pub(crate) fn lineage(&self) -> (Uid, Box<str>) {
        let makes_like_pods = |kind| ["ReplicaSet", "StatefulSet", "DaemonSet", "Job"].contains(&kind);
        let owner = self.metadata.controller().filter(|owner| makes_like_pods(&*owner.kind));
        let revision = self.metadata.labels.get(REVISION_LABEL).unwrap_or_default();
        (owner.map_or(self.metadata.uid, |owner| owner.uid), revision.into())
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether its controller counts it as a replica.
    pub(crate) fn is_active(&self) -> bool {
        self.phase == Phase::Unfinished && !self.is_terminating()
    }

    pub(crate) fn pod(&self) -> Option<&Pod> {
        self.whole.as_ref()?.as_deref().ok()
    }
}

pub(crate) fn read_whole(json: &str) -> serde_json::Result<Box<Pod>> {
    let mut pod: Box<Pod> = serde_json::from_str(json)?;
    pod.metadata.managed_fields = None;
    pod.metadata.annotations = None;
    Ok(pod)
}
