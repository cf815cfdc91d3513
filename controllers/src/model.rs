//! What the controllers keep of each object.

use podpath_kit::labels::Selector;
use podpath_kit::object::{Kind, Meta, Version};
use podpath_kit::uid::Uid;
use podpath_kit::watch::Watched;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::template::Template;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Deployment {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ReplicaSet {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: i32,
    pub selector: Selector,
    pub template: Template,
    pub min_ready_seconds: i32,
    pub paused: bool,
}

/// The counts in the status of a Deployment or a ReplicaSet.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub replicas: i32,
    pub ready_replicas: i32,
    pub available_replicas: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_replicas: Option<i32>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Meta,
    pub status: PodStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodStatus {
    phase: Box<str>,
    conditions: Vec<PodCondition>,
}

#[derive(Debug, Deserialize)]
struct PodCondition {
    r#type: Box<str>,
    status: Box<str>,
}

impl Pod {
    pub fn is_active(&self) -> bool {
        self.metadata.deletion_timestamp.is_none() && !matches!(&*self.status.phase, "Succeeded" | "Failed")
    }

    pub fn is_ready(&self) -> bool {
        self.status
            .conditions
            .iter()
            .any(|condition| &*condition.r#type == "Ready" && &*condition.status == "True")
    }
}

/// The owner reference that makes `owner` an object's controller.
pub fn controlled_by(kind: Kind, owner: &Meta) -> Value {
    json!({
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "name": owner.name,
        "uid": owner.uid,
        "controller": true,
        "blockOwnerDeletion": true,
    })
}

pub trait Object: Watched {
    fn meta(&self) -> &Meta;
}

macro_rules! object {
    ($name:ident, $kind:expr) => {
        impl Watched for $name {
            const KIND: Kind = $kind;

            fn uid(&self) -> Uid {
                self.metadata.uid
            }

            fn version(&self) -> Version {
                self.metadata.resource_version
            }
        }

        impl Object for $name {
            fn meta(&self) -> &Meta {
                &self.metadata
            }
        }
    };
}

object!(Deployment, Kind::DEPLOYMENT);
object!(ReplicaSet, Kind::REPLICA_SET);
object!(Pod, Kind::POD);
