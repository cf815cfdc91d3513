//! Pods that podpath moves. Such a pod belongs to its Deployment directly, and serves until its replacement does.

use podpath_objects::json::{items, text};
use podpath_objects::moving::Moving;
use podpath_objects::names::{MOVE, MOVE_LEASE};
use podpath_objects::object::Kind;
use podpath_rules::moves::{Strategy, is_for_one_node, surge};
use serde::Deserialize;

use super::pod_state::PodState;
use super::words::roughly;
use super::{Cause, Finding, Health, Snapshot, Workload};
use crate::target::ObjectKind;

pub(crate) fn of(pod: &PodState) -> Option<Moving> {
    Moving::read(&pod.metadata.annotations.moving, pod.metadata.uid).filter(|_| pod.is_active())
}

pub(crate) fn describe(pod: &PodState) -> String {
    format!("{} is moving off {}, and stays until its replacement is available", pod.metadata.name, pod.node)
}

/// `health` is the Deployment's by the pods of its ReplicaSets alone.
pub(crate) fn add_to(health: Health, deployment: &Workload, snapshot: &Snapshot) -> Health {
    let pods = snapshot.pods_of(deployment);
    let moves = pods.iter().filter_map(|pod| Some((*pod, of(pod)?)));
    let Some((pod, moving)) = moves.min_by_key(|(_, moving)| moving.since) else { return health };
    match health {
        Health::Broken(mut findings) => {
            for finding in &mut findings {
                finding.add_evidence(&format!("{}.", describe(pod)));
            }
            Health::Broken(findings)
        }
        Health::Waiting(what) => Health::Waiting(format!("{what}; {}", describe(pod))),
        Health::Expected(_) => health,
        Health::Healthy(detail) => {
            let last_ready = snapshot.pods_under(deployment).iter().filter_map(|pod| pod.ready_since).max();
            if !snapshot.is_overdue(last_ready.max(Some(moving.since))) {
                return Health::Waiting(format!("{detail}; {}", describe(pod)));
            }
            let waited = roughly(snapshot.since(Some(moving.since)));
            Finding::new(
                Cause::MoveUnfinished,
                pod.subject(),
                "The pod's replacement is ready, but its move does not end",
            )
            .evidence(format!("It left the replica set {} {waited} ago.", moving.replica_set))
            .inspect("A budget may refuse its eviction:", &["get", "poddisruptionbudgets"])
            .inspect_cluster("Check that the controller which moves pods runs:", &["podpath", "doctor"])
            .into()
        }
    }
}

/// Whether an eviction of this pod would have its replacement started first.
pub(crate) fn would_move(pod: &PodState, snapshot: &Snapshot) -> bool {
    let related = &snapshot.related;
    let namespace = &*pod.metadata.namespace;
    let Some(owner) = snapshot.top_owner(pod).filter(|owner| owner.kind == ObjectKind::Deployment) else {
        return false;
    };
    let configuration = related.object(Kind::VALIDATING_WEBHOOK_CONFIGURATION, "", MOVE_LEASE).found();
    if !pod.is_ready || configuration.is_none_or(|it| items(&it["webhooks"]).next().is_none()) {
        return false;
    }
    let Some(deployment) = related.object(Kind::DEPLOYMENT, namespace, &owner.metadata.name).found() else {
        return false;
    };
    let setting =
        ["annotations", "labels"].into_iter().find_map(|field| deployment["metadata"][field][MOVE].as_str());
    let strategy = Strategy::deserialize(&deployment["spec"]["strategy"]).unwrap_or_default();
    let mut volumes = items(&deployment["spec"]["template"]["spec"]["volumes"]);
    let has_exclusive_volume = volumes.any(|volume| {
        let Some(source) = volume.get("persistentVolumeClaim") else { return false };
        let claim = related.claim(namespace, text(&source["claimName"])).found();
        let modes = claim.and_then(|claim| claim.spec.as_ref()?.access_modes.as_ref());
        is_for_one_node(modes.into_iter().flatten().map(String::as_str))
    });
    !has_exclusive_volume && surge(&strategy, owner.wanted().try_into().unwrap_or(u32::MAX), setting).is_ok()
}
