//! The smallest changes that let a pod in. Each is found on a node that is nearly right, and checked by running the
//! core on a cluster that has it, and in which controllers have made the deleted pods again.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::sync::Arc;

use podpath_objects::object::Kind;
use podpath_rules::amount;
use podpath_rules::taint::CORDON;
use podpath_scheduler_core::model::{Pod, Resource};
use podpath_scheduler_core::reason::{Failure, Reason, Rule};
use podpath_scheduler_core::state::{Host, NodeId, Trial};
use podpath_scheduler_core::{Profile, State};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::blockers::Neighbours;
use crate::change::{Change, Fate};
use crate::copy::gang_of;
use crate::{ClusterCopy, budgets, node_name};

const MAX_REMEDIES: usize = 5;
const MAX_CHANGES: usize = 10;
/// Nodes with the same failures are much alike, so only the closest few of each sort are tried.
const SORTS_TRIED: usize = 16;
const TRIED_OF_A_SORT: usize = 4;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Remedy {
    /// Where the pod would then fit.
    pub node: String,
    pub changes: Vec<String>,
    /// kubectl's arguments, for the changes to the cluster.
    pub commands: Vec<Vec<String>>,
    /// A JSON Patch, for the changes to the pod.
    pub pod_patch: json_patch::Patch,
    /// The pods that it deletes, and that may never be made again.
    pub loses: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Pod,
    Cluster,
}

struct Search<'a> {
    manifest: &'a Value,
    pod: &'a Pod,
    profile: &'a Profile,
    neighbours: Neighbours,
    copy: &'a mut ClusterCopy,
    may_delete: bool,
}

/// `manifest` is the JSON that `pod` was read from.
pub fn find(manifest: &Value, pod: &Pod, profile: &Profile, copy: &mut ClusterCopy) -> Vec<Remedy> {
    let state = &mut copy.state;
    let nodes = state.nodes();
    let mut sorts = BTreeMap::<_, Vec<_>>::new();
    for (node, failures) in nodes.iter().zip(profile.failures(pod, state, &nodes).unwrap_or_default()) {
        let sort: Vec<_> =
            failures.iter().map(|(_, failure)| (failure.reason.to_string(), failure.resolvable)).collect();
        let shortage: i128 = failures.iter().map(|(_, failure)| shortage(failure)).sum();
        sorts.entry((sort.len(), sort)).or_default().push((shortage, node_name(state, *node), *node));
    }
    // Without these, a deletion could break a budget or hit another revision of the same workload.
    let is_blind =
        [Kind::POD_DISRUPTION_BUDGET, Kind::REPLICA_SET].iter().any(|kind| copy.refused.contains(kind));
    let may_delete = !is_blind && !pod.gated && would_start_alone(pod, state);
    let mut search =
        Search { manifest, pod, profile, neighbours: Neighbours::of(pod, state), copy, may_delete };
    let mut found = Vec::new();
    for mut sort in sorts.into_values().take(SORTS_TRIED) {
        sort.sort();
        for (_, name, node) in sort.into_iter().take(TRIED_OF_A_SORT) {
            let both = [Side::Cluster, Side::Pod].into_iter().filter_map(|side| search.on(node, side));
            found.extend(both.map(|changes| (changes, name.clone())));
        }
    }
    found.sort_by_key(|(changes, _)| {
        (changes.iter().any(Change::is_to_the_cluster), changes.iter().map(Change::cost).sum::<i64>())
    });
    let mut offered = Vec::new();
    found.retain(|(changes, _)| {
        let mut kinds: Vec<_> = changes.iter().map(discriminant).collect();
        kinds.dedup();
        // One that adds to an offered remedy's kinds of change is no smaller, and no different.
        let is_new = !offered.iter().any(|known: &Vec<_>| known.iter().all(|kind| kinds.contains(kind)));
        if is_new {
            offered.push(kinds);
        }
        is_new
    });
    let remedy = |(changes, node): (Vec<Change>, String)| Remedy {
        changes: changes.iter().map(|change| change.on(&node).to_string()).collect(),
        commands: changes.iter().filter_map(|change| change.command(&node)).collect(),
        pod_patch: json_patch::diff(manifest, &edited(manifest, &changes)),
        loses: changes.iter().filter_map(lost_by).collect(),
        node,
    };
    found.into_iter().take(MAX_REMEDIES).map(remedy).collect()
}

fn lost_by(change: &Change) -> Option<String> {
    let Change::Remove(pod, Fate::Lost | Fate::Failed) = change else { return None };
    Some(pod.to_string())
}

/// False for a member of a gang that needs others to get a node too, so that room for this one starts nothing.
fn would_start_alone(pod: &Pod, state: &State) -> bool {
    let Some(gang) = gang_of(pod) else { return true };
    state.gang_minimum(&gang).is_some_and(|minimum| minimum <= state.staying_members(&gang).count() + 1)
}

/// In millionths of what is needed.
fn shortage(failure: &Failure) -> i128 {
    let Reason::Insufficient { needed, free, .. } = failure.reason else { return 0 };
    (i128::from(needed) - i128::from(free)) * 1_000_000 / i128::from(needed).max(1)
}

fn edited(manifest: &Value, changes: &[Change]) -> Value {
    let mut manifest = manifest.clone();
    changes.iter().for_each(|change| change.edit_pod(&mut manifest["spec"]));
    manifest
}

fn with_edited_node<'a>(state: &'a mut State, changes: &[Change], node: NodeId) -> Trial<'a> {
    let mut changed = state.host(node).node.clone();
    changes.iter().for_each(|change| change.edit_node(&mut changed));
    let mut trial = state.trial();
    trial.set_node(changed);
    trial
}

fn replacement(pod: &Pod) -> Arc<Pod> {
    let mut replacement = Pod { running: false, ..pod.unbound() };
    replacement.metadata.uid = format!("replacement of {}", pod.reference()).as_str().into();
    Arc::new(replacement)
}

impl Search<'_> {
    /// Mends one failure after another, on `side` where it can, and then drops each change that is not needed.
    fn on(&mut self, node: NodeId, side: Side) -> Option<Vec<Change>> {
        let mut changes = Vec::new();
        while let Some((_, failure)) = self.failures_after(&changes, node)?.first() {
            let other = if side == Side::Pod { Side::Cluster } else { Side::Pod };
            let mut mends = [side, other]
                .into_iter()
                .flat_map(|side| self.mends(self.copy.state.host(node), failure, side, &changes));
            let next = mends.find(|change| !changes.contains(change)).filter(|_| changes.len() < MAX_CHANGES);
            changes.push(next?);
        }
        for index in (0..changes.len()).rev() {
            let fewer = [&changes[..index], &changes[index + 1..]].concat();
            if self.failures_after(&fewer, node)?.is_empty() {
                changes = fewer;
            }
        }
        (!changes.is_empty() && self.does_no_harm(&changes, node)?).then_some(changes)
    }

    fn failures_after(&mut self, changes: &[Change], node: NodeId) -> Option<Vec<(&'static str, Failure)>> {
        let pod = Pod::deserialize(edited(self.manifest, changes)).ok()?;
        let removed = self.removed_by(changes);
        let mut trial = with_edited_node(&mut self.copy.state, changes, node);
        removed.iter().for_each(|other| trial.take(other.metadata.uid));
        self.profile.failures(&pod, &mut trial, &[node]).ok()?.pop()
    }

    /// Whether the pod still gets its node, and each deleted pod's replacement gets one too. A controller makes the
    /// replacement while the old pod is still ending, so it may be placed before the pod that was to get the room.
    fn does_no_harm(&mut self, changes: &[Change], node: NodeId) -> Option<bool> {
        let removed = self.removed_by(changes);
        let remade = removed.iter().filter(|other| self.fate(other) != Fate::Lost);
        let mut replacements: Vec<_> = remade.map(|other| replacement(other)).collect();
        let pod = Arc::new(Pod::deserialize(edited(self.manifest, changes)).ok()?);
        let profiles = &self.copy.profiles;
        let place = |other: &Arc<Pod>, trial: &mut Trial| {
            let placement = profiles.of(other).decide(other, trial);
            placement.map(|placement| trial.reserve(other.clone(), placement.node)).is_ok()
        };

        let mut trial = with_edited_node(&mut self.copy.state, changes, node);
        for other in &removed {
            let host = trial.host_of(other.metadata.uid)?.id;
            trial.add(Arc::new(Pod { terminating: true, ..Pod::clone(other) }), host);
        }
        // A scheduler may choose any node that fits, and the worst is the one that was to be freed.
        let comes_back = |other: &Arc<Pod>, trial: &mut Trial| {
            let failures = profiles.of(other).failures(other, trial, &[node]);
            let fits = failures.is_ok_and(|failures| failures.iter().all(Vec::is_empty));
            fits.then(|| trial.reserve(other.clone(), node)).is_some()
        };
        replacements.retain(|other| !comes_back(other, &mut trial) && !place(other, &mut trial));
        removed.iter().for_each(|other| trial.take(other.metadata.uid));
        if !self.profile.failures(&pod, &mut trial, &[node]).ok()?.pop()?.is_empty() {
            return Some(false);
        }
        trial.reserve(pod, node);
        Some(replacements.iter().all(|other| place(other, &mut trial)))
    }

    /// What might mend `failure`, the likeliest first.
    fn mends(&self, host: &Host, failure: &Failure, side: Side, so_far: &[Change]) -> Vec<Change> {
        let rules = self.pod.spec.node_rules.as_ref();
        let labels = &host.node.labels;
        let unmet = rules
            .iter()
            .flat_map(|rules| rules.labels.iter())
            .filter(|(key, value)| labels.get(key) != Some(value));
        match (side, &failure.reason) {
            (_, Reason::Rule(Rule::Cordoned)) => vec![Change::Uncordon],
            (_, Reason::Taint(taint)) if &*taint.key == CORDON.key => vec![Change::Uncordon],
            (_, Reason::Taint(taint)) if taint.key.starts_with("node.kubernetes.io/") => {
                vec![Change::Mend(taint.clone())]
            }
            (_, Reason::Taint(taint)) => vec![Change::Tolerate(taint.clone())],
            // The labels of Kubernetes' own state facts about the node, and another value may have pods that want it.
            (Side::Cluster, Reason::Rule(Rule::NodeAffinity | Rule::EnforcedNodeAffinity)) => (unmet
                .filter(|(key, _)| !key.contains("kubernetes.io/") && labels.get(key).is_none()))
            .map(|(key, value)| Change::Label(key.into(), value.into()))
            .collect(),
            (Side::Cluster, ..) => self.removals(host, failure, so_far),
            (Side::Pod, Reason::Rule(Rule::NodeAffinity | Rule::EnforcedNodeAffinity)) => unmet
                .map(|(key, _)| Change::DropSelector(key.into()))
                .chain([Change::DropAffinity("nodeAffinity")])
                .collect(),
            (Side::Pod, Reason::Insufficient { resource, free, .. }) => {
                let from = self.pod.spec.requests.actual.get(resource);
                let to = amount::rounded(resource.name(), *free);
                let can_shrink =
                    matches!(resource, Resource::Cpu | Resource::Memory | Resource::EphemeralStorage);
                Vec::from_iter((can_shrink && to > 0).then(|| Change::LowerRequest {
                    resource: resource.clone(),
                    from,
                    to,
                }))
            }
            (Side::Pod, Reason::Rule(Rule::HostPorts)) if self.manifest["spec"]["hostNetwork"] != true => {
                vec![Change::DropHostPorts]
            }
            (Side::Pod, Reason::Rule(Rule::Spread | Rule::SpreadLabel)) => {
                vec![Change::HonorTaints, Change::SoftenSpread]
            }
            (Side::Pod, Reason::Rule(Rule::PodAffinity)) => {
                vec![Change::DropAffinity("podAffinity")]
            }
            (Side::Pod, Reason::Rule(Rule::PodAntiAffinity)) => {
                vec![Change::DropAffinity("podAntiAffinity")]
            }
            (Side::Pod, ..) => Vec::new(),
        }
    }

    /// Only pods that are no more important than this one, that are of another workload and of no gang, and that
    /// their budgets let go.
    fn removals(&self, host: &Host, failure: &Failure, so_far: &[Change]) -> Vec<Change> {
        let mut pods = self.neighbours.in_the_way(self.pod, host, failure);
        let owners = &self.copy.owners;
        let workload = |pod: &Pod| owners.workload_of(pod).map(|owner| owner.uid);
        let removed = self.removed_by(so_far);
        pods.retain(|other| {
            let is_kin =
                other.group().is_some() || workload(other).is_some_and(|it| Some(it) == workload(self.pod));
            let is_placed = other.node_name.is_some() && !other.terminating;
            let is_movable = is_placed
                && other.spec.priority <= self.pod.spec.priority
                && !owners.belongs_to_its_node(other);
            self.may_delete && is_movable && !is_kin
        });
        if let Reason::Insufficient { resource, needed, free } = &failure.reason {
            // The smallest that is enough, or else the largest.
            let size = |other: &Arc<Pod>| other.spec.requests.actual.get(resource);
            let enough = pods.partition_point(|other| size(other) >= needed.saturating_sub(*free));
            pods[..enough].reverse();
        }
        pods.sort_by_key(|other| self.fate(other) != Fate::MadeAgain);
        let is_let_go = |other: &&Arc<Pod>| {
            budgets::holdups(&self.copy.budgets, &[&removed[..], std::slice::from_ref(other)].concat())
                .is_empty()
        };
        let allowed = pods.into_iter().filter(is_let_go).take(MAX_CHANGES + 1);
        allowed.map(|other| Change::Remove(other.reference(), self.fate(other))).collect()
    }

    fn fate(&self, pod: &Pod) -> Fate {
        match self.copy.owners.workload_of(pod) {
            None => Fate::Lost,
            Some(owner) if &*owner.kind == Kind::JOB.name => Fate::Failed,
            Some(_) => Fate::MadeAgain,
        }
    }

    fn removed_by(&self, changes: &[Change]) -> Vec<Arc<Pod>> {
        let placed = |change: &Change| {
            let Change::Remove(pod, _) = change else { return None };
            self.copy.state.host_of(pod.uid)?.pods.iter().find(|other| other.metadata.uid == pod.uid).cloned()
        };
        changes.iter().filter_map(placed).collect()
    }
}
