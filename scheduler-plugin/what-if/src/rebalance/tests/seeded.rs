//! Clusters that were spread and then halved. Their plans are carried out by a scheduler with other draws.

use std::sync::Arc;

use fastrand::Rng;
use podpath_objects::json::merged;
use podpath_scheduler_core::Profile;
use podpath_scheduler_core::model::{HOSTNAME_LABEL, ZONE_LABEL};
use serde::Deserialize;
use serde_json::json;

use super::{apart, cluster, deployment, replica, spread, zoned};
use crate::ClusterCopy;
use crate::drain::cordoned;
use crate::rebalance::{Facts, Move, drift, free};

const NODE_CPU: i64 = 16_000;

/// Nodes in the zone `c` take pods only if `is_whole`.
fn halved(nodes: usize, is_whole: bool, random: &mut Rng) -> (Facts, ClusterCopy) {
    let size = json!({"status": {"allocatable": {"cpu": "16", "memory": "64Gi"}}});
    let all: Vec<_> =
        (0..nodes).map(|it| zoned(&format!("{}{it}", ["a", "b", "c"][it % 3]), size.clone())).collect();
    let up = |node: &&serde_json::Value| is_whole || node["metadata"]["labels"][ZONE_LABEL] != "c";
    let (_, mut full) = cluster(&Vec::from_iter(all.iter().filter(up).cloned()));
    let (mut objects, profile) = (all, Profile::default());
    let mut left = full.state.node_count() as i64 * NODE_CPU * 3 / 4;
    for number in 0.. {
        let app = format!("app{number}");
        let cpu = random.choice([100, 250, 250, 500, 500, 1000, 1000, 2000, 4000]).unwrap();
        let replicas = 2 * random.i64(1..=6);
        left -= cpu * replicas;
        if left < 0 {
            break;
        }
        let rule = match random.u8(..5) {
            0 => json!({"topologySpreadConstraints": [spread(&app, ZONE_LABEL, "DoNotSchedule")]}),
            1 => apart(&app, HOSTNAME_LABEL),
            _ => json!({}),
        };
        let requests = json!({"cpu": format!("{cpu}m"), "memory": format!("{}Mi", cpu * random.i64(1..=4))});
        let spec = merged(rule, json!({"containers": [{"name": "a", "resources": {"requests": requests}}]}));
        objects.extend(deployment(&app, json!({})));
        for number in 0..replicas {
            let mut manifest = replica(&format!("{app}-{number}"), "0", "", json!({"spec": spec}));
            let pod = Deserialize::deserialize(&manifest).unwrap();
            let Ok(placement) = profile.decide(&pod, &mut full.state) else { continue };
            let name = full.state.host(placement.node).node.metadata.name.clone();
            full.state.place(Arc::new(pod), &name);
            manifest["spec"]["nodeName"] = (*name).into();
            objects.extend((number < replicas / 2).then_some(manifest));
        }
    }
    cluster(&objects)
}

/// False if a pod finds no node.
fn carry_out(nodes: &[String], moves: &[Move], seed: u64, copy: &mut ClusterCopy) -> bool {
    copy.state.seed(seed);
    let mut trial = copy.state.trial();
    for name in nodes {
        let node = cordoned(&trial.host_named(&name.as_str().into()).unwrap().node);
        trial.set_node(node);
    }
    for step in moves {
        let pod = trial.placed_pod(step.uid).unwrap().clone();
        trial.take(step.uid);
        let Ok(placement) = copy.profiles.of(&pod).decide(&pod.unbound(), &mut trial) else { return false };
        trial.add(pod, placement.node);
    }
    trial.keep();
    true
}

fn needed(headroom: u8, copy: &ClusterCopy) -> usize {
    let requested: i64 = copy.state.placed_pods().map(|(pod, _)| pod.spec.requests.actual.cpu).sum();
    (requested as usize * 100).div_ceil(NODE_CPU as usize * usize::from(100 - headroom))
}

#[test]
fn a_plan_frees_all_that_the_headroom_allows_and_holds_with_other_draws() {
    for seed in 0..4 {
        let (facts, mut copy) = halved(24, true, &mut Rng::with_seed(seed));
        let plan = free::plan(10, &facts, &mut copy);
        assert_eq!(plan.kept.len(), needed(10, &copy), "{seed}: {:?}", plan.kept);
        assert!(carry_out(&plan.nodes, &plan.moves, seed, &mut copy), "{seed}");
        assert!(copy.state.placed_pods().all(|(_, host)| !host.node.unschedulable), "{seed}");
        assert_eq!(free::plan(10, &facts, &mut copy).nodes, [""; 0], "{seed}");
    }
}

#[test]
fn after_a_zones_outage_one_plan_mends_all() {
    for seed in 0..8 {
        let (facts, mut copy) = halved(24, false, &mut Rng::with_seed(seed));
        let plan = drift::plan(&facts, &mut copy);
        assert!(!plan.moves.is_empty() && carry_out(&[], &plan.moves, seed, &mut copy), "{seed}");
        assert_eq!(drift::plan(&facts, &mut copy).drifts.len(), 0, "{seed}");
    }
}
