//! Pods and nodes. There are many, so each is cut down to what ranking and counting need.

use std::sync::Arc;

use jiff::Timestamp;
use podpath_objects::labels::Labels;
use podpath_objects::object::{Kind, Meta, Reference, Version};
use podpath_objects::protobuf::Shape::{List, Message, Number, Text};
use podpath_objects::protobuf::{Fields, METADATA, POD_CONDITION, Shape};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use podpath_rules::containers::is_sidecar;
use serde::Deserialize;

use super::{NameHash, Object};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "WirePod")]
pub(crate) struct Pod {
    pub uid: Uid,
    pub version: Version,
    pub name: Box<str>,
    pub namespace: Arc<str>,
    pub labels: Arc<Labels>,
    pub controller: Option<Uid>,
    /// Seconds since the epoch, as are all of a pod's times.
    pub created: i64,
    pub deleting: bool,
    pub node: Option<NameHash>,
    pub phase: Phase,
    pub ready: bool,
    pub ready_since: Option<i64>,
    /// It was seen pending, and has not been ready since.
    pub is_starting: bool,
    pub deletion_cost: i32,
    /// The most restarts of any container, and of any sidecar.
    pub restarts: (i32, i32),
}

/// In the order in which pods are given up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) enum Phase {
    Unknown = 1,
    Running = 2,
    #[serde(rename = "Succeeded", alias = "Failed")]
    Ended = 3,
    #[default]
    #[serde(other)]
    Pending = 0,
}

impl Pod {
    /// Whether it counts towards its ReplicaSet.
    pub(crate) fn is_active(&self) -> bool {
        !self.deleting && !self.has_ended()
    }

    pub(crate) fn has_restarted(&self) -> bool {
        self.restarts != (0, 0)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.phase == Phase::Ended
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.deleting && !self.has_ended()
    }

    fn from_metadata<A: Default>(mut metadata: Meta<A>) -> Self {
        // Each of these pods has labels of its own. They matter only once it is released, which is a new version.
        if metadata.controller().is_some_and(|owner| matches!(&*owner.kind, "StatefulSet" | "Job")) {
            metadata.labels = Labels::default();
        }
        Self {
            uid: metadata.uid,
            version: metadata.resource_version,
            controller: metadata.controller().map(|owner| owner.uid),
            created: metadata.creation_timestamp.map_or(0, Timestamp::as_second),
            deleting: metadata.deletion_timestamp.is_some(),
            name: metadata.name,
            namespace: metadata.namespace.into(),
            labels: metadata.labels.into(),
            ..Self::default()
        }
    }
}

/// Where protobuf has the fields of the types below. One that is missing here is never read.
const WIRE_POD: Fields = &[(1, "metadata", METADATA), (2, "spec", SPEC), (3, "status", STATUS)];
const SPEC: Shape = Message(&[
    (10, "nodeName", Text),
    (20, "initContainers", List(&Message(&[(1, "name", Text), (24, "restartPolicy", Text)]))),
]);
const STATUS: Shape = Message(&[
    (1, "phase", Text),
    (2, "conditions", List(&POD_CONDITION)),
    (8, "containerStatuses", CONTAINER_STATUSES),
    (10, "initContainerStatuses", CONTAINER_STATUSES),
]);
const CONTAINER_STATUSES: Shape = List(&Message(&[(1, "name", Text), (5, "restartCount", Number)]));

#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePod {
    metadata: Meta<WireAnnotations>,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
struct WireAnnotations {
    #[serde(rename = "controller.kubernetes.io/pod-deletion-cost")]
    deletion_cost: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    node_name: Option<NameHash>,
    init_containers: Vec<WireContainer>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    phase: Phase,
    conditions: Vec<WireCondition>,
    container_statuses: Vec<WireContainer>,
    init_container_statuses: Vec<WireContainer>,
}

/// A container's spec or its status.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireContainer {
    name: String,
    restart_policy: String,
    restart_count: i32,
}

/// Less than a whole `Condition`: it is never written back, and every pod has five.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireCondition {
    r#type: String,
    status: String,
    last_transition_time: Option<String>,
}

impl From<WirePod> for Pod {
    fn from(WirePod { metadata, spec, status }: WirePod) -> Self {
        let ready = status.conditions.iter().find(|it| it.r#type == "Ready").filter(|it| it.status == "True");
        let ready_since = ready.and_then(|it| it.last_transition_time.as_ref());
        // The apiserver checks the form, so only the last day of the year 9999 is too much for a `Timestamp`.
        let ready_since = ready_since.map(|time| time.parse().unwrap_or(Timestamp::MAX));
        let deletion_cost = metadata.annotations.deletion_cost.as_ref().and_then(|it| it.parse().ok());
        let is_sidecar = |name: &str| {
            spec.init_containers.iter().any(|it| it.name == name && is_sidecar(&it.restart_policy))
        };
        let sidecars = status.init_container_statuses.iter().filter(|it| is_sidecar(&it.name));
        Self {
            node: spec.node_name,
            phase: status.phase,
            ready: ready.is_some(),
            is_starting: status.phase == Phase::Pending && ready.is_none(),
            ready_since: ready_since.map(Timestamp::as_second),
            deletion_cost: deletion_cost.unwrap_or(0),
            restarts: (
                status.container_statuses.iter().map(|it| it.restart_count).max().unwrap_or(0),
                sidecars.map(|it| it.restart_count).max().unwrap_or(0),
            ),
            ..Self::from_metadata(metadata)
        }
    }
}

impl Watched for Pod {
    const KIND: Kind = Kind::POD;
    const PROTOBUF: Option<Fields> = Some(WIRE_POD);

    fn uid(&self) -> Uid {
        self.uid
    }

    fn version(&self) -> Version {
        self.version
    }
}

impl Object for Pod {
    /// It counts as a pod that is not ready, so it is neither replaced nor relied on.
    fn unreadable(metadata: Meta) -> Self {
        Self::from_metadata(metadata)
    }

    fn reference(&self) -> Reference {
        Reference {
            kind: Kind::POD,
            namespace: (*self.namespace).into(),
            name: self.name.clone(),
            uid: self.uid,
        }
    }

    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn labels(&self) -> &Labels {
        &self.labels
    }

    fn controller(&self) -> Option<Uid> {
        self.controller
    }

    fn is_deleting(&self) -> bool {
        self.deleting
    }
}

#[derive(Deserialize)]
pub(crate) struct Node {
    pub metadata: Meta,
}

impl Watched for Node {
    const KIND: Kind = Kind::NODE;
    // With its images, a node is as large as several pods.
    const PAGE_SIZE: u16 = 100;
    const PROTOBUF: Option<Fields> = Some(&[(1, "metadata", METADATA)]);

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}
