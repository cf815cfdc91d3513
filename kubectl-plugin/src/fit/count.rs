//! Placing pods, one after another, in a cluster that exists only in memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use rust_scheduler::core::model::Pod;
use rust_scheduler::core::state::{NodeId, Trial};
use rust_scheduler::core::{Profile, State};
use serde::Serialize;

use super::workload::{MAX_PODS, Workload};
use crate::placement::blockers::{self, Blocker};
use crate::placement::{World, belongs_to_its_node, node_name};

/// Why a pod fits nowhere.
#[derive(Default, Serialize)]
pub(super) struct Obstacle {
    /// What is wrong with the pod itself, so that no node was tried.
    pub rejection: Option<String>,
    pub blockers: Vec<Blocker>,
}

impl Obstacle {
    fn to(pod: &Pod, profile: &Profile, state: &mut State) -> Self {
        match blockers::find(pod, profile, state) {
            Ok((blockers, _)) => Self { rejection: None, blockers },
            Err(rejection) => Self { rejection: Some(rejection), blockers: Vec::new() },
        }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Count {
    pub workload: String,
    pub namespace: String,
    pub wanted: usize,
    pub fit: usize,
    /// How many further replicas of this workload alone would fit, once all in the files are placed.
    pub room_for_more: usize,
    /// Its pods that run now, and that the new ones stand in for.
    pub replaces: usize,
    pub nodes: BTreeMap<String, usize>,
    /// What stops the next.
    pub next: Obstacle,
}

#[derive(Serialize)]
pub(super) struct Move {
    pub pod: String,
    pub from: String,
    pub to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Obstacle>,
}

/// Takes the nodes away, and places their pods elsewhere, the most important and the largest first.
pub(super) fn without_nodes(names: &[String], world: &mut World) -> Result<Vec<Move>> {
    let mut homeless = Vec::new();
    for name in names {
        let host = world
            .state
            .host_named(&name.as_str().into())
            .with_context(|| format!("there is no node {name:?}"))?;
        let node = host.node.metadata.uid;
        let pods = host.pods.clone();
        pods.iter().map(|pod| pod.metadata.uid).chain([node]).for_each(|uid| drop(world.state.delete(uid)));
        homeless.extend(
            pods.into_iter()
                .filter(|pod| !belongs_to_its_node(pod) && !pod.terminating)
                .map(|pod| (pod, name)),
        );
    }
    homeless.sort_by_key(|(pod, _)| {
        let size = &pod.spec.requests.actual;
        (Reverse((pod.spec.priority, size.cpu, size.memory)), pod.reference().to_string())
    });
    let place = |(pod, from): (Arc<Pod>, &String)| {
        let pod = Pod { node_name: None, ..(*pod).clone() };
        let profile = world.profile_for(&pod);
        let state = &mut world.state;
        let name = pod.reference().to_string();
        let to = profile.decide(&pod, state).ok().map(|placement| node_name(state, placement.node));
        let obstacle = to.is_none().then(|| Obstacle::to(&pod, &profile, state));
        to.iter().for_each(|to| drop(state.place(Arc::new(pod.clone()), &to.as_str().into())));
        Move { pod: name, from: from.clone(), to, obstacle }
    };
    Ok(homeless.into_iter().map(place).collect())
}

/// Places the workloads in their order, but DaemonSets first, since those have no choice of node.
pub(super) fn workloads(workloads: &mut [Workload], world: &mut World) -> Result<Vec<Count>> {
    workloads.sort_by_key(|workload| workload.kind != "DaemonSet");
    let profile =
        |workload: &Workload| workload.replica(0, &mut world.state).map(|pod| world.profile_for(&pod));
    let profiles = workloads.iter().map(profile).collect::<Result<Vec<_>>>()?;
    let mut trial = world.state.trial();
    let running: Vec<_> = trial.nodes().iter().flat_map(|node| trial.host(*node).pods.clone()).collect();
    let mut counts = Vec::new();
    for workload in &*workloads {
        let replaces =
            running.iter().filter(|pod| workload.has(pod)).map(|pod| trial.take(pod.metadata.uid)).count();
        let name = format!("{}/{}", workload.kind.to_lowercase(), workload.name);
        let namespace = workload.namespace.clone();
        counts.push(Count {
            workload: name,
            namespace,
            wanted: workload.replicas,
            replaces,
            ..Count::default()
        });
    }
    for ((workload, profile), count) in workloads.iter().zip(&profiles).zip(&mut counts) {
        let nodes;
        (nodes, count.wanted, count.next) = if workload.kind == "DaemonSet" {
            place_on_each_node(workload, profile, &mut trial)?
        } else {
            let (nodes, next) = place(workload, 0..workload.replicas, profile, &mut trial)?;
            (nodes, workload.replicas, next)
        };
        count.fit = nodes.len();
        nodes.into_iter().for_each(|node| *count.nodes.entry(node_name(&trial, node)).or_default() += 1);
    }
    for ((workload, profile), count) in workloads.iter().zip(&profiles).zip(&mut counts) {
        if count.fit == count.wanted && workload.kind != "DaemonSet" {
            let (more, next) =
                place(workload, count.wanted..count.wanted + MAX_PODS, profile, &mut trial.trial())?;
            count.room_for_more = more.len();
            count.next = next;
        }
    }
    Ok(counts)
}

fn place(
    workload: &Workload,
    ordinals: std::ops::Range<usize>,
    profile: &Profile,
    trial: &mut Trial,
) -> Result<(Vec<NodeId>, Obstacle)> {
    let mut nodes = Vec::new();
    for ordinal in ordinals {
        let pod = workload.replica(ordinal, trial)?;
        let Ok(placement) = profile.decide(&pod, trial) else {
            return Ok((nodes, Obstacle::to(&pod, profile, trial)));
        };
        trial.reserve(pod, placement.node);
        nodes.push(placement.node);
    }
    Ok((nodes, Obstacle::default()))
}

/// With the number of nodes that should have a pod.
fn place_on_each_node(
    workload: &Workload,
    profile: &Profile,
    trial: &mut Trial,
) -> Result<(Vec<NodeId>, usize, Obstacle)> {
    let pod = workload.replica(0, trial)?;
    let (mut blockers, feasible) = match blockers::find(&pod, profile, trial) {
        Ok(found) => found,
        Err(_) => return Ok((Vec::new(), trial.node_count(), Obstacle::to(&pod, profile, trial))),
    };
    let unwanted =
        blockers.extract_if(.., |blocker| ["NodeAffinity", "TaintToleration"].contains(&blocker.plugin));
    let unwanted: std::collections::BTreeSet<_> =
        unwanted.flat_map(|blocker| blocker.nodes).map(|on| on.node).collect();
    blockers.iter_mut().for_each(|blocker| blocker.nodes.retain(|on| !unwanted.contains(&on.node)));
    blockers.retain(|blocker| !blocker.nodes.is_empty());
    for (ordinal, node) in feasible.iter().enumerate() {
        let pod = workload.replica(ordinal, trial)?;
        trial.reserve(pod, *node);
    }
    Ok((feasible, trial.node_count() - unwanted.len(), Obstacle { rejection: None, blockers }))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fit::defaults::Defaults;
    use crate::placement::fixtures::{node, pod, world};

    fn workload(kind: &str, name: &str, replicas: usize, cpu: Value) -> Workload {
        let spec = json!({"containers": [{"name": "a", "resources": {"limits": {"cpu": cpu}}}]});
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
        let spec =
            json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
        let object = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        Workload::read(&object, "shop", &Defaults::default()).unwrap().unwrap()
    }

    #[test]
    fn daemons_go_first_and_a_workload_stands_in_for_its_running_pods() {
        let tainted = json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}});
        let running = pod("web-1a-2b", "4", "a", json!({"metadata": {"labels": {"app": "web"}}}));
        let mut world = world(&[node("a", json!({})), node("b", json!({})), node("c", tainted), running]);
        let mut wanted = [
            workload("Deployment", "web", 2, json!(1.5)),
            workload("DaemonSet", "agent", 1, json!("1")),
            workload("StatefulSet", "db", 3, json!("3100m")),
        ];
        let counts = workloads(&mut wanted, &mut world).unwrap();
        let found: Vec<_> = counts
            .iter()
            .map(|it| (&*it.workload, it.wanted, it.fit, it.room_for_more, it.replaces))
            .collect();
        assert_eq!(
            found,
            [("daemonset/agent", 2, 2, 0, 0), ("deployment/web", 2, 2, 2, 1), ("statefulset/db", 3, 0, 0, 0)]
        );
        assert_eq!(counts[1].next.blockers[0].reason, "needs 1.5 CPU");
    }

    #[test]
    fn a_nodes_pods_move_largest_first_and_its_own_stay_behind() {
        let pods =
            [("small", "1"), ("big", "4"), ("etcd-a", "1")].map(|(name, cpu)| pod(name, cpu, "a", json!({})));
        let mut world = world(&[&[node("a", json!({})), node("b", json!({}))][..], &pods].concat());
        let moves = without_nodes(&["a".into()], &mut world).unwrap();
        let found: Vec<_> = moves.iter().map(|it| (&*it.pod, it.to.as_deref())).collect();
        assert_eq!(found, [("shop/big", Some("b")), ("shop/small", None)]);
    }
}
