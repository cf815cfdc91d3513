//! How a pod names its gang.

use jiff::Timestamp;
use podpath_objects::labels::Labels;
use podpath_objects::object::{Kind, Meta, Version, deserialize_time};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;

use super::native_name;
use crate::model::wire::SchedulingGroup;
use crate::model::{Key, Pod, Text};

/// A pod joins the group that this label names, in its own namespace.
const POD_GROUP_LABEL: &str = "scheduling.x-k8s.io/pod-group";

pub(crate) fn labelled_group(labels: &Labels) -> Option<&str> {
    labels.get(POD_GROUP_LABEL).filter(|name| !name.is_empty())
}

impl Pod {
    /// The PodGroup that the pod's label names, or its `spec.schedulingGroup`. The name of the latter starts
    /// with `scheduling.k8s.io/`.
    pub fn group(&self) -> Option<Key> {
        let name = match labelled_group(&self.identity.labels) {
            Some(name) => name.into(),
            None => self.spec.scheduling_group.clone()?,
        };
        Some((self.metadata.namespace.clone(), name))
    }
}

/// A pod that names a PodGroup, in any phase. It is all that is known of one that has finished.
#[derive(Debug, Deserialize)]
pub struct Member {
    pub metadata: Meta,
    #[serde(default)]
    pub spec: MemberSpec,
    #[serde(default)]
    pub status: MemberStatus,
}

/// Any pod, since no selector finds those that have a `spec.schedulingGroup`.
#[derive(Debug, Deserialize)]
pub struct AnyMember(pub Member);

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberSpec {
    pub scheduler_name: Text,
    scheduling_group: SchedulingGroup,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberStatus {
    pub phase: String,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    terminated: Terminated,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terminated {
    #[serde(deserialize_with = "deserialize_time")]
    finished_at: Option<Timestamp>,
}

impl Member {
    /// When the last of its containers ended.
    pub(super) fn ended(&self) -> Option<Timestamp> {
        self.status.container_statuses.iter().filter_map(|it| it.state.terminated.finished_at).max()
    }

    pub fn is_native(&self) -> bool {
        self.spec.scheduling_group.pod_group_name.is_some()
    }

    pub fn group(&self) -> Option<Key> {
        let name = match labelled_group(&self.metadata.labels) {
            Some(name) => name.into(),
            None => native_name(self.spec.scheduling_group.pod_group_name.as_ref()?),
        };
        Some(((*self.metadata.namespace).into(), name))
    }
}

impl Watched for Member {
    const KIND: Kind = Kind::POD;
    const LABEL_SELECTOR: &str = POD_GROUP_LABEL;

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

impl Watched for AnyMember {
    const KIND: Kind = Kind::POD;

    fn uid(&self) -> Uid {
        self.0.uid()
    }

    fn version(&self) -> Version {
        self.0.version()
    }
}
