//! A pod in a snapshot. Most are plainly well, and only an outline is kept of those.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use podpath_objects::object::Meta;
use serde::Deserialize;

use crate::target::{ObjectKind, Subject};

/// A container that is up may be between two crashes once it has been restarted this often.
pub(super) const LOOP_RESTARTS: i32 = 2;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub(super) enum Phase {
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Unfinished,
}

pub(crate) struct PodState {
    pub metadata: Meta,
    pub(super) phase: Phase,
    pub(super) is_ready: bool,
    pub(super) ready_since: Option<Timestamp>,
    /// None if it is plainly well.
    pub(super) whole: Option<serde_json::Result<Box<Pod>>>,
}

#[derive(Deserialize)]
struct Outline {
    metadata: Meta,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Phase,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<Restarts>,
    container_statuses: Vec<Restarts>,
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
struct Restarts {
    restart_count: i32,
}

impl PodState {
    pub(crate) fn read(json: &str) -> serde_json::Result<Self> {
        let Outline { metadata, status } = serde_json::from_str(json)?;
        let ready = status.conditions.iter().find(|it| it.r#type == "Ready" && it.status == "True");
        let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses);
        let may_loop = containers.any(|container| container.restart_count >= LOOP_RESTARTS);
        let is_well = match status.phase {
            Phase::Succeeded => true,
            Phase::Failed => false,
            Phase::Unfinished => ready.is_some() && !may_loop,
        };
        let needs_a_look = !is_well || metadata.deletion_timestamp.is_some();
        Ok(Self {
            phase: status.phase,
            is_ready: ready.is_some(),
            ready_since: ready.and_then(|ready| ready.last_transition_time.as_ref()?.parse().ok()),
            whole: needs_a_look.then(|| read_whole(json)),
            metadata,
        })
    }

    pub(super) fn subject(&self) -> Subject {
        Subject::new(ObjectKind::Pod, &self.metadata.namespace, &self.metadata.name)
    }

    pub(super) fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether its controller counts it as a replica.
    pub(super) fn is_active(&self) -> bool {
        self.phase == Phase::Unfinished && !self.is_terminating()
    }

    pub(super) fn pod(&self) -> Option<&Pod> {
        self.whole.as_ref()?.as_deref().ok()
    }
}

fn read_whole(json: &str) -> serde_json::Result<Box<Pod>> {
    let mut pod: Box<Pod> = serde_json::from_str(json)?;
    pod.metadata.managed_fields = None;
    Ok(pod)
}
