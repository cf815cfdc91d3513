//! Placing pods, one after another, in a cluster that exists only in memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use rust_scheduler::core::model::Pod;
use rust_scheduler::core::state::{NodeId, Trial};
use rust_scheduler::core::{Profile, State};
use serde::Serialize;

use super::inputs::Inputs;
use super::quota::Quotas;
use super::room;
use super::storage::Binder;
use super::workload::Workload;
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
    fn refusal(reason: String) -> Self {
        Self { rejection: Some(reason), blockers: Vec::new() }
    }

    pub(super) fn is_known(&self) -> bool {
        self.rejection.is_some() || !self.blockers.is_empty()
    }

    fn to(pod: &Pod, profile: &Profile, state: &mut State) -> Self {
        match blockers::find(pod, profile, state) {
            Ok((blockers, _)) => Self { rejection: None, blockers },
            Err(rejection) => Self::refusal(rejection),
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
    /// The count of further replicas was ended before they ran out of room.
    pub room_is_at_least: bool,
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
    #[serde(skip)]
    pub model: Arc<Pod>,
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
        pods.iter().for_each(|pod| world.state.release_devices(pod));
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
        let node = profile.decide(&pod, state).ok().map(|placement| placement.node);
        let to = node.filter(|node| state.assume_devices(&pod, *node)).map(|node| node_name(state, node));
        let obstacle = to.is_none().then(|| Obstacle::to(&pod, &profile, state));
        to.iter().for_each(|to| drop(state.place(Arc::new(pod.clone()), &to.as_str().into())));
        Move { pod: name, from: from.clone(), to, obstacle, model: Arc::new(pod) }
    };
    Ok(homeless.into_iter().map(place).collect())
}

/// Places the workloads in their order, but DaemonSets first, since those have no choice of node. Where further
/// replicas must be placed one by one, at most `most_tried` are.
pub(super) fn workloads(inputs: &mut Inputs, most_tried: usize, world: &mut World) -> Result<Vec<Count>> {
    let Inputs { workloads, quotas, binder } = inputs;
    workloads.sort_by_key(|workload| workload.kind != "DaemonSet");
    let placers: Vec<_> = workloads
        .iter()
        .map(|workload| Placer { workload, profile: world.profile_for(&workload.sample) })
        .collect();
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
    for (placer, count) in placers.iter().zip(&mut counts) {
        let placed = if placer.workload.kind == "DaemonSet" {
            placer.place_on_each_node(count, quotas, binder, &mut trial)?
        } else {
            placer.place_replicas(count, quotas, binder, &mut trial)?
        };
        count.fit = placed.len();
        placed.into_iter().for_each(|node| *count.nodes.entry(node_name(&trial, node)).or_default() += 1);
    }
    for (placer, count) in placers.iter().zip(&mut counts) {
        if count.fit == count.wanted && placer.workload.kind != "DaemonSet" {
            placer.count_more(count, quotas, most_tried, &mut trial.trial())?;
        }
    }
    Ok(counts)
}

struct Placer<'a> {
    workload: &'a Workload,
    profile: Profile,
}

impl Placer<'_> {
    /// How many of `wanted` the quotas take, and why no more. A pod takes its share even if it finds no node.
    fn admit(&self, wanted: usize, quotas: &mut Quotas, state: &State) -> (usize, Option<Obstacle>) {
        for ordinal in 0..wanted {
            if let Err(refusal) =
                quotas.admit(&self.workload.namespace, &self.workload.demand(ordinal, state))
            {
                return (ordinal, Some(Obstacle::refusal(refusal)));
            }
        }
        (wanted, None)
    }

    fn place_replicas(
        &self,
        count: &mut Count,
        quotas: &mut Quotas,
        binder: &mut Binder,
        trial: &mut Trial,
    ) -> Result<Vec<NodeId>> {
        let (admitted, refusal) = self.admit(count.wanted, quotas, trial);
        let (nodes, obstacle) = self.place(0..admitted, binder, trial)?;
        count.next = obstacle.or(refusal).unwrap_or_default();
        Ok(nodes)
    }

    fn place(
        &self,
        ordinals: std::ops::Range<usize>,
        binder: &mut Binder,
        trial: &mut Trial,
    ) -> Result<(Vec<NodeId>, Option<Obstacle>)> {
        let mut nodes = Vec::new();
        for ordinal in ordinals {
            let pod = self.workload.replica(ordinal, binder, trial)?;
            let Ok(placement) = self.profile.decide(&pod, trial) else {
                return Ok((nodes, Some(Obstacle::to(&pod, &self.profile, trial))));
            };
            trial.reserve(pod, placement.node);
            nodes.push(placement.node);
        }
        Ok((nodes, None))
    }

    /// Sets `count.wanted` to the number of nodes that should have a pod.
    fn place_on_each_node(
        &self,
        count: &mut Count,
        quotas: &mut Quotas,
        binder: &mut Binder,
        trial: &mut Trial,
    ) -> Result<Vec<NodeId>> {
        count.wanted = trial.node_count();
        let pod = self.workload.replica(0, binder, trial)?;
        let (mut blockers, mut feasible) = match blockers::find(&pod, &self.profile, trial) {
            Ok(found) => found,
            Err(rejection) => {
                count.next = Obstacle::refusal(rejection);
                return Ok(Vec::new());
            }
        };
        let unwanted =
            blockers.extract_if(.., |blocker| ["NodeAffinity", "TaintToleration"].contains(&blocker.plugin));
        let unwanted: BTreeSet<_> = unwanted.flat_map(|blocker| blocker.nodes).map(|on| on.node).collect();
        blockers.iter_mut().for_each(|blocker| blocker.nodes.retain(|on| !unwanted.contains(&on.node)));
        blockers.retain(|blocker| !blocker.nodes.is_empty());
        count.wanted -= unwanted.len();

        let (admitted, refusal) = self.admit(count.wanted, quotas, trial);
        count.next = Obstacle { blockers, ..refusal.unwrap_or_default() };
        feasible.truncate(admitted);
        for (ordinal, node) in feasible.iter().enumerate() {
            let pod = self.workload.replica(ordinal, binder, trial)?;
            trial.reserve(pod, *node);
        }
        Ok(feasible)
    }

    fn count_more(
        &self,
        count: &mut Count,
        quotas: &Quotas,
        most_tried: usize,
        trial: &mut Trial,
    ) -> Result<()> {
        let Self { workload, profile } = self;
        let quota = quotas.room(&workload.namespace, &workload.demand(count.wanted, trial));
        let (more, obstacle) = if !workload.has_own_claims()
            && !trial.needs_devices(&workload.sample)
            && room::only_requests_matter(&workload.sample, profile)
        {
            let more = room::fill(&workload.sample, profile, trial);
            (more, Some(Obstacle::to(&workload.sample, profile, trial)))
        } else {
            let tried = quota.as_ref().map_or(most_tried, |room| room.count.min(most_tried));
            let mut binder = Binder::default();
            let (nodes, obstacle) = self.place(count.wanted..count.wanted + tried, &mut binder, trial)?;
            binder.undo(trial);
            (nodes.len(), obstacle)
        };
        (count.room_for_more, count.next) = match quota.filter(|room| room.count <= more) {
            Some(room) => (room.count, Obstacle::refusal(room.refusal)),
            None => (more, obstacle.unwrap_or_default()),
        };
        count.room_is_at_least = !count.next.is_known();
        Ok(())
    }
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
        let wanted = vec![
            workload("Deployment", "web", 2, json!(1.5)),
            workload("DaemonSet", "agent", 1, json!("1")),
            workload("StatefulSet", "db", 3, json!("3100m")),
        ];
        let counts =
            workloads(&mut Inputs { workloads: wanted, ..Inputs::default() }, 100, &mut world).unwrap();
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
    fn dividing_gives_the_room_that_placing_one_by_one_does() {
        let few_pods = json!({"status": {"allocatable": {"pods": "3"}}});
        let cordoned = json!({"spec": {"unschedulable": true}});
        let nominated = json!({"status": {"nominatedNodeName": "a"}});
        let cluster = [
            node("a", json!({})),
            node("b", few_pods),
            node("c", cordoned),
            pod("x", "1.3", "a", json!({})),
            pod("y", "0.5", "", nominated),
        ];
        for cpu in ["0", "1m", "300m", "1", "2.2", "4", "5"] {
            let workload = workload("Deployment", "web", 0, json!(cpu));
            let placer = Placer { workload: &workload, profile: Profile::default() };
            let mut world = world(&cluster);
            let (placed, _) =
                placer.place(0..1000, &mut Binder::default(), &mut world.state.trial()).unwrap();
            assert!(room::only_requests_matter(&workload.sample, &placer.profile));
            assert_eq!(
                room::fill(&workload.sample, &placer.profile, &mut world.state.trial()),
                placed.len(),
                "{cpu}"
            );
        }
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
