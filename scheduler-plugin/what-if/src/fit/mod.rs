//! How many replicas of some workloads would fit, found by placing them one after another.

mod devices;
mod inputs;
mod room;
mod storage;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use podpath_objects::object::Kind;
use podpath_rules::quota::Quotas;
use podpath_scheduler_core::state::{NodeId, Trial};
use podpath_scheduler_core::{Profile, State};
use serde::Serialize;

pub use self::inputs::Inputs;
use self::storage::Binder;
pub use self::workload::MAX_PODS;
use self::workload::Workload;
use crate::blockers::{self, Obstacle};
use crate::{Profiles, node_name};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Count {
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

/// Places the workloads in their order, but DaemonSets first, since those have no choice of node. Where further
/// replicas must be placed one by one, at most `most_tried` are.
pub fn workloads(
    inputs: &mut Inputs,
    most_tried: usize,
    profiles: &Profiles,
    trial: &mut Trial,
) -> Result<Vec<Count>> {
    let Inputs { workloads, quotas, binder } = inputs;
    workloads.sort_by_key(|workload| workload.kind != Kind::DAEMON_SET);
    let placers: Vec<_> = workloads
        .iter()
        .map(|workload| Placer { workload, profile: profiles.of(&workload.sample) })
        .collect();

    let running: Vec<_> = trial.nodes().iter().flat_map(|node| trial.host(*node).pods.clone()).collect();
    let mut counts = Vec::new();
    for workload in &*workloads {
        let replaces =
            running.iter().filter(|pod| workload.has(pod)).map(|pod| trial.take(pod.metadata.uid)).count();
        let name = format!("{}/{}", workload.kind.name.to_lowercase(), workload.name);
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
        let placed = if placer.workload.kind == Kind::DAEMON_SET {
            placer.place_on_each_node(count, quotas, binder, trial)?
        } else {
            placer.place_replicas(count, quotas, binder, trial)?
        };
        count.fit = placed.len();
        placed.into_iter().for_each(|node| *count.nodes.entry(node_name(trial, node)).or_default() += 1);
    }
    for (placer, count) in placers.iter().zip(&mut counts) {
        if count.fit == count.wanted && placer.workload.kind != Kind::DAEMON_SET {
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
            if let Err(refusal) = quotas.admit(&self.workload.namespace, &self.workload.usage(ordinal, state))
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
                count.next = Obstacle::refusal(rejection.to_string());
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
        let quota = quotas.headroom(&workload.namespace, &workload.usage(count.wanted, trial));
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
    use podpath_rules::classes::Classes;
    use podpath_rules::limit_range::LimitRanges;
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{copy_of, node, pod};

    fn workload(kind: &str, name: &str, replicas: usize, cpu: Value) -> Workload {
        let spec = json!({"containers": [{"name": "a", "resources": {"limits": {"cpu": cpu}}}]});
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
        let spec =
            json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
        let object = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        Workload::read(&object, "shop", &LimitRanges::default(), &Classes::default()).unwrap().unwrap()
    }

    #[test]
    fn daemons_go_first_and_a_workload_stands_in_for_its_running_pods() {
        let tainted = json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}});
        let running = pod("web-1a-2b", "4", "a", json!({"metadata": {"labels": {"app": "web"}}}));
        let mut copy = copy_of(&[node("a", json!({})), node("b", json!({})), node("c", tainted), running]);
        let wanted = vec![
            workload("Deployment", "web", 2, json!(1.5)),
            workload("DaemonSet", "agent", 1, json!("1")),
            workload("StatefulSet", "db", 3, json!("3100m")),
        ];
        let counts = workloads(
            &mut Inputs { workloads: wanted, ..Inputs::default() },
            100,
            &copy.profiles,
            &mut copy.state.trial(),
        )
        .unwrap();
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
            let mut copy = copy_of(&cluster);
            let (placed, _) = placer.place(0..1000, &mut Binder::default(), &mut copy.state.trial()).unwrap();
            assert!(room::only_requests_matter(&workload.sample, &placer.profile));
            assert_eq!(
                room::fill(&workload.sample, &placer.profile, &mut copy.state.trial()),
                placed.len(),
                "{cpu}"
            );
        }
    }
}
