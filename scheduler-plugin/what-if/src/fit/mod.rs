//! How many replicas of some workloads would fit, found by placing them one after another.

mod devices;
mod gangs;
mod inputs;
mod manifests;
mod placer;
mod room;
mod sources;
mod storage;
mod workload;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use podpath_scheduler_core::model::{Key, Resources};
use podpath_scheduler_core::state::Trial;
use serde::Serialize;

pub use self::inputs::Inputs;
use self::placer::Placer;
use self::storage::Binder;
pub use self::workload::MAX_PODS;
use crate::blockers::Obstacle;
use crate::{Owners, Profiles};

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
    /// The most that an autoscaler in the files may ask for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_replicas: Option<usize>,
    pub nodes: BTreeMap<String, usize>,
    /// A DaemonSet wants one pod on each node.
    #[serde(skip)]
    pub is_for_each_node: bool,
    /// What stops the next.
    pub next: Obstacle,
}

/// Places the workloads in their order, but DaemonSets first, since those have no choice of node. Where further
/// replicas must be placed one by one, at most `most_tried` are.
pub fn workloads(
    inputs: &mut Inputs,
    most_tried: usize,
    owners: &Owners,
    profiles: &Profiles,
    trial: &mut Trial,
) -> Result<Vec<Count>> {
    let Inputs { workloads, quotas, binder, least_free, .. } = inputs;
    // The same inputs may be asked about again.
    let quotas = &mut quotas.clone();
    workloads.sort_by_key(|workload| !workload.is_daemon_set());
    let running: Vec<_> = trial.nodes().iter().flat_map(|node| trial.host(*node).pods.clone()).collect();
    let mut placers = Vec::new();
    for workload in &*workloads {
        let mut placer = Placer::new(workload, profiles.of(&workload.sample));
        let replaced = running.iter().filter(|pod| workload.has(pod, owners));
        placer.count.replaces = replaced.map(|pod| trial.take(pod.metadata.uid)).count();
        placers.push(placer);
    }
    for placer in &mut placers {
        if placer.workload.is_daemon_set() {
            placer.place_on_each_node(quotas, binder, trial)?;
        } else {
            let (admitted, refusal) = placer.admit(placer.count.wanted, quotas, trial);
            placer.waiting = (0..admitted).collect();
            placer.count.next = refusal.unwrap_or_default();
        }
    }
    // One workload's pods may need those of a later one to be there first.
    while place_in_turn(&mut placers, least_free, binder, trial)? {}
    for placer in &mut placers {
        placer.explain(quotas, most_tried, binder, trial)?;
    }
    Ok(placers.into_iter().map(|placer| placer.count).collect())
}

/// Says whether any pod got a node.
fn place_in_turn(
    placers: &mut [Placer],
    least_free: &HashMap<Key, Resources>,
    binder: &mut Binder,
    trial: &mut Trial,
) -> Result<bool> {
    let waiting = |placers: &[Placer]| placers.iter().map(|placer| placer.waiting.len()).sum::<usize>();
    let before = waiting(placers);
    let mut tried = BTreeSet::new();
    for index in 0..placers.len() {
        if let Some(gang) = gangs::of(placers[index].workload).filter(|_| !placers[index].waiting.is_empty())
            && tried.insert(format!("{}/{}", &*gang.0, &*gang.1))
        {
            start_gang(&gang, placers, least_free.get(&gang), binder, trial)?;
        }
        let placer = &mut placers[index];
        if placer.gang_obstacle.is_none() {
            let nodes = placer.place(placer.waiting.iter().copied(), binder, trial)?;
            for node in nodes {
                placer.waiting.pop_first();
                placer.add(node, trial);
            }
        }
    }
    Ok(waiting(placers) < before)
}

fn start_gang(
    gang: &Key,
    placers: &mut [Placer],
    least_free: Option<&Resources>,
    binder: &mut Binder,
    trial: &mut Trial,
) -> Result<()> {
    let mut placers: Vec<_> =
        placers.iter_mut().filter(|it| gangs::of(it.workload).as_ref() == Some(gang)).collect();
    let mut members = Vec::new();
    let mut origins = HashMap::new();
    for (index, placer) in placers.iter().enumerate() {
        for ordinal in &placer.waiting {
            let pod = placer.workload.replica(*ordinal, binder, trial)?;
            origins.insert(pod.metadata.uid, (index, *ordinal));
            members.push(pod);
        }
    }
    let outcome = gangs::start(gang, &members, least_free, &placers[0].profile, trial);
    placers.iter_mut().for_each(|placer| placer.gang_obstacle = outcome.as_ref().err().cloned());
    for (pod, node) in outcome.unwrap_or_default() {
        let (index, ordinal) = origins[&pod.metadata.uid];
        placers[index].waiting.remove(&ordinal);
        placers[index].add(node, trial);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use podpath_objects::json::merged;
    use podpath_scheduler_core::Profile;
    use serde_json::{Value, json};

    use super::*;
    use crate::fit::workload::{Admission, Workload};
    use crate::fixtures::{copy_of, node, owned_by, pod};

    fn workload(kind: &str, name: &str, replicas: usize, cpu: Value) -> Workload {
        let spec = json!({"containers": [{"name": "a", "resources": {"limits": {"cpu": cpu}}}]});
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
        let spec =
            json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
        let object = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "namespace": "shop"}, "spec": spec});
        Workload::read(&object, Admission::default()).unwrap().unwrap()
    }

    #[test]
    fn daemons_go_first_and_a_workload_stands_in_for_its_running_pods() {
        let tainted = json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}});
        let running = pod("web-1a-2b", "4", "a", owned_by("ReplicaSet", "web-1a"));
        let set = merged(
            owned_by("Deployment", "web"),
            json!({"kind": "ReplicaSet", "metadata": {"uid": "web-1a"}, "spec": {}}),
        );
        let lookalike =
            merged(owned_by("ReplicaSet", "web-canary"), json!({"metadata": {"labels": {"app": "web"}}}));
        let canary = pod("web-canary-1", "0", "a", lookalike);
        let mut copy =
            copy_of(&[node("a", json!({})), node("b", json!({})), node("c", tainted), running, set, canary]);
        let wanted = vec![
            workload("Deployment", "web", 2, json!(1.5)),
            workload("DaemonSet", "agent", 1, json!("1")),
            workload("StatefulSet", "db", 3, json!("3100m")),
        ];
        let counts = workloads(
            &mut Inputs { workloads: wanted, ..Inputs::default() },
            100,
            &copy.owners,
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
            let placer = Placer::new(&workload, Profile::default());
            let mut copy = copy_of(&cluster);
            let placed = placer.place(0..1000, &mut Binder::default(), &mut copy.state.trial()).unwrap();
            assert!(room::only_requests_matter(&workload.sample, &placer.profile));
            assert_eq!(
                room::fill(&workload.sample, &placer.profile, &mut copy.state.trial()),
                placed.len(),
                "{cpu}"
            );
        }
    }
}
