//! A member of a gang, as the watch that keeps finished pods shows it.

use jiff::Timestamp;
use podpath_objects::object::{Kind, Meta, Version, deserialize_time};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;

use super::membership::{Membership, POD_GROUP_LABEL};
use crate::model::annotations::Annotations;
use crate::model::wire::SchedulingGroup;
use crate::model::{Key, Text};

/// A pod that names a gang, in any phase. It is all that is known of one that has finished.
#[derive(Debug, Deserialize)]
pub struct Member {
    pub metadata: Meta<Annotations>,
    #[serde(default)]
    pub spec: MemberSpec,
    #[serde(default)]
    pub status: MemberStatus,
}

/// Any pod, since no selector finds the members of gangs in the other spellings.
#[derive(Debug, Deserialize)]
pub struct AnyMember(pub Member);

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberSpec {
    pub scheduler_name: Text,
    scheduling_group: Option<SchedulingGroup>,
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

    pub fn group(&self) -> Option<Key> {
        let membership = Membership::read(&self.metadata, self.spec.scheduling_group.as_ref()).ok()??;
        Some(((*self.metadata.namespace).into(), membership.gang))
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
