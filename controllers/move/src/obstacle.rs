//! What keeps one pod from moving, whatever its replacement does.

use std::fmt;

use podpath_client::api::{Client, Error};
use podpath_objects::json::{items, text};
use podpath_objects::labels::Labels;
use podpath_objects::moving::HASH_LABEL;
use podpath_objects::names::MOVE_NOW_ANNOTATION;
use podpath_objects::object::Kind;
use podpath_rules::budget::DisruptionBudget;
use podpath_rules::moves::{NoOverlap, is_for_one_node};
use serde_json::Value;

use crate::gather::{find, services_of};
use crate::model::{Pod, ReplicaSet, asks_to_move};

/// Volumes that name a disk in the pod itself.
const DISKS: [&str; 13] = [
    "awsElasticBlockStore",
    "azureDisk",
    "cinder",
    "fc",
    "flexVolume",
    "flocker",
    "gcePersistentDisk",
    "iscsi",
    "photonPersistentDisk",
    "portworxVolume",
    "rbd",
    "storageos",
    "vsphereVolume",
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Obstacle {
    NoOverlap(NoOverlap),
    NoDeployment,
    NoHash,
    /// Each replacement would ask to move in its turn.
    AskedByTemplate,
    /// The pod would leave this Service or budget with its ReplicaSet.
    SelectedByHash(Kind, Box<str>),
    /// What the apiserver said to the write that begins the move.
    Refused(String),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoOverlap(why) => why.fmt(f),
            Self::NoDeployment => f.write_str("it belongs to no Deployment"),
            Self::NoHash => write!(f, "it has no label {HASH_LABEL}"),
            Self::AskedByTemplate => {
                write!(f, "{MOVE_NOW_ANNOTATION} is in its template, so moves would never end")
            }
            Self::SelectedByHash(kind, name) => write!(f, "{} {name} selects it by {HASH_LABEL}", kind.name),
            Self::Refused(message) => write!(f, "the apiserver refuses to relabel it ({message})"),
        }
    }
}

pub(crate) async fn has_exclusive_volume(client: &Client, pod: &Pod) -> Result<bool, Error> {
    for volume in &pod.spec.volumes {
        if DISKS.iter().any(|disk| volume.contains_key(*disk)) {
            return Ok(true);
        }
        let Some(source) = volume.get("persistentVolumeClaim") else { continue };
        let name = text(&source["claimName"]);
        let claim: Option<Value> =
            find(client, Kind::PERSISTENT_VOLUME_CLAIM, &pod.metadata.namespace, name).await?;
        if claim.is_none_or(|claim| is_for_one_node(items(&claim["spec"]["accessModes"]).map(text))) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// For a pod that is about to leave `set`.
pub(crate) async fn look_for(
    client: &Client,
    pod: &Pod,
    set: &ReplicaSet,
    is_evicted: bool,
) -> Result<Option<Obstacle>, Error> {
    if !is_evicted && asks_to_move(&set.spec.template.metadata) {
        return Ok(Some(Obstacle::AskedByTemplate));
    }
    if has_exclusive_volume(client, pod).await? {
        return Ok(Some(Obstacle::NoOverlap(NoOverlap::ExclusiveVolume)));
    }
    let (namespace, labels) = (&pod.metadata.namespace, &pod.metadata.labels);
    let without_hash: Labels = labels.iter().filter(|(key, _)| *key != HASH_LABEL).collect();
    let services = services_of(client, namespace, &[labels]).await?;
    if let Some(service) = services.into_iter().find(|service| !service.selects(&without_hash)) {
        return Ok(Some(Obstacle::SelectedByHash(Kind::SERVICE, service.metadata.name)));
    }
    let budgets: Vec<DisruptionBudget> = client.list(Kind::POD_DISRUPTION_BUDGET, namespace, &[]).await?;
    let left = budgets.into_iter().find(|budget| budget.selects(labels) && !budget.selects(&without_hash));
    Ok(left.map(|budget| Obstacle::SelectedByHash(Kind::POD_DISRUPTION_BUDGET, budget.metadata.name)))
}
