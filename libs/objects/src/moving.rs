//! What a pod carries while it waits for its replacement, and the two patches that begin and undo that.
//!
//! Without `pod-template-hash` its ReplicaSet no longer selects the pod, and so makes another. Services and disruption
//! budgets still do. With the Deployment as its controller, nothing adopts it, and it goes when the Deployment does.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::labels::Labels;
use crate::names::MOVING_ANNOTATION;
use crate::object::{Kind, Meta, is_name};
use crate::uid::Uid;

pub const HASH_LABEL: &str = "pod-template-hash";

/// The value of [`MOVING_ANNOTATION`]. It is all that a move needs after a crash.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Moving {
    /// A copy of the pod has its annotations too, but is not moving.
    pub pod_uid: Uid,
    pub deployment: Box<str>,
    pub replica_set: Box<str>,
    pub replica_set_uid: Uid,
    pub hash: Box<str>,
    pub since: Timestamp,
    /// How many of the Deployment's pods were ready, this one among them. As many must serve before it goes.
    pub ready_before: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub eviction: Option<HeldEviction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HeldEviction {
    pub first_asked: Timestamp,
    pub was_cordoned: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace_period_seconds: Option<i64>,
}

impl Moving {
    /// `annotation` is the pod's [`MOVING_ANNOTATION`].
    pub fn read(annotation: &str, pod: Uid) -> Option<Self> {
        let moving: Self = serde_json::from_str(annotation).ok()?;
        (moving.pod_uid == pod && is_name(&moving.deployment)).then_some(moving)
    }

    pub fn of(pod: &Meta<Labels>) -> Option<Self> {
        Self::read(pod.annotations.get(MOVING_ANNOTATION)?, pod.uid)
    }

    /// The strategic merge patch that takes the pod out of its ReplicaSet.
    pub fn leaving(&self, pod: &Meta<Labels>, deployment: Uid) -> Value {
        let owner = owner(Kind::DEPLOYMENT, &self.deployment, deployment);
        handing_over(pod, owner, None, Some(json!(self).to_string()))
    }

    /// The patch that puts it back. The ReplicaSet then deletes its extra pod, one that is not ready first. If the
    /// ReplicaSet is gone, the garbage collector deletes this pod.
    pub fn returning(&self, pod: &Meta<Labels>) -> Value {
        let owner = owner(Kind::REPLICA_SET, &self.replica_set, self.replica_set_uid);
        handing_over(pod, owner, Some(&self.hash), None)
    }
}

fn owner(kind: Kind, name: &str, uid: Uid) -> Value {
    json!({
        "apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid,
        "controller": true, "blockOwnerDeletion": true,
    })
}

fn handing_over(pod: &Meta<Labels>, owner: Value, hash: Option<&str>, annotation: Option<String>) -> Value {
    let former = pod.controller().filter(|former| json!(former.uid) != owner["uid"]);
    let former = former.map(|former| json!({"$patch": "delete", "uid": former.uid}));
    json!({"metadata": {
        "resourceVersion": pod.resource_version,
        "labels": {HASH_LABEL: hash},
        "annotations": {MOVING_ANNOTATION: annotation},
        "ownerReferences": Vec::from_iter(former.into_iter().chain([owner])),
    }})
}
