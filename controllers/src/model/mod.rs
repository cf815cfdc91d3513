//! What the controllers keep of each object.

mod conditions;
mod name_hash;
mod pod;
mod service;
mod template;
mod workload;

pub(crate) use podpath_objects::condition::{Condition, ConditionStatus};
use podpath_objects::labels::Labels;
use podpath_objects::object::{Meta, Reference};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;

pub(crate) use self::conditions::{Conditions, REPLICA_FAILURE};
pub(crate) use self::name_hash::NameHash;
pub(crate) use self::pod::{Node, Phase, Pod};
pub(crate) use self::service::{EndpointSlice, Service};
pub(crate) use self::template::{Digest, HASH_LABEL, NewPod, PodTemplate, SpreadConstraint};
pub(crate) use self::workload::{
    Annotations, Deployment, DeploymentStatus, LAST_APPLIED, ReplicaSet, ReplicaSetStatus, WorkloadMeta,
};

/// An object that may have a controller.
pub(crate) trait Object: Watched {
    /// Stands in for an object of which only the metadata can be read.
    fn unreadable(metadata: Meta) -> Self;
    fn reference(&self) -> Reference;
    fn namespace(&self) -> &str;
    fn labels(&self) -> &Labels;
    fn controller(&self) -> Option<Uid>;
    fn is_deleting(&self) -> bool;
}

/// Reads an object as a watch would.
#[cfg(test)]
pub(crate) fn read<T: serde::de::DeserializeOwned>(object: &serde_json::Value) -> T {
    serde_json::from_str(&object.to_string()).unwrap()
}
