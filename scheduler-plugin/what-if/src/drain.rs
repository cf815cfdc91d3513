//! Where the pods of some nodes would go without those nodes.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::{Context, Result};
use podpath_scheduler_core::model::Pod;
use podpath_scheduler_core::state::Trial;
use serde::Serialize;

use crate::blockers::Obstacle;
use crate::{Profiles, belongs_to_its_node, node_name};

#[derive(Serialize)]
pub struct Move {
    pub pod: String,
    pub from: String,
    pub to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Obstacle>,
    #[serde(skip)]
    pub model: Arc<Pod>,
}

/// Takes the nodes away, and places their pods elsewhere, the most important and the largest first.
pub fn without_nodes(names: &[String], profiles: &Profiles, trial: &mut Trial) -> Result<Vec<Move>> {
    let mut evicted = Vec::new();
    for name in names {
        let host =
            trial.host_named(&name.as_str().into()).with_context(|| format!("there is no node {name:?}"))?;
        let pods = trial.remove_node(host.id).into_iter();
        evicted
            .extend(pods.filter(|pod| !belongs_to_its_node(pod) && !pod.terminating).map(|pod| (pod, name)));
    }
    evicted.sort_by_key(|(pod, _)| {
        let size = &pod.spec.requests.actual;
        (Reverse((pod.spec.priority, size.cpu, size.memory)), pod.reference().to_string())
    });
    let place = |(pod, from): (Arc<Pod>, &String)| {
        let pod = Arc::new(Pod { node_name: None, ..Pod::clone(&pod) });
        let profile = profiles.of(&pod);
        let node = profile.decide(&pod, trial).ok().map(|placement| placement.node);
        let obstacle = node.is_none().then(|| Obstacle::to(&pod, &profile, trial));
        node.into_iter().for_each(|node| trial.reserve(pod.clone(), node));
        let to = node.map(|node| node_name(trial, node));
        Move { pod: pod.reference().to_string(), from: from.clone(), to, obstacle, model: pod }
    };
    Ok(evicted.into_iter().map(place).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ClusterCopy;
    use crate::fixtures::{copy_of, node, pod};

    #[test]
    fn a_nodes_pods_move_largest_first_and_its_own_stay_behind() {
        let pods =
            [("small", "1"), ("big", "4"), ("etcd-a", "1")].map(|(name, cpu)| pod(name, cpu, "a", json!({})));
        let mut copy = copy_of(&[&[node("a", json!({})), node("b", json!({}))][..], &pods].concat());
        let moves = without_nodes(&["a".into()], &copy.profiles, &mut copy.state.trial()).unwrap();
        let found: Vec<_> = moves.iter().map(|it| (&*it.pod, it.to.as_deref())).collect();
        assert_eq!(found, [("shop/big", Some("b")), ("shop/small", None)]);
    }

    #[test]
    fn a_drain_is_undone_and_the_same_question_gets_the_same_answer() {
        let nodes = (0..20).map(|index| node(&format!("n{index}"), json!({})));
        let pods = (0..8).map(|index| pod(&format!("p{index}"), "400m", "n0", json!({})));
        let cluster = Vec::from_iter(nodes.chain(pods));
        let ask = |copy: &mut ClusterCopy| {
            let moves = without_nodes(&["n0".into()], &copy.profiles, &mut copy.state.trial()).unwrap();
            Vec::from_iter(moves.into_iter().map(|it| it.to.unwrap()))
        };
        let mut copy = copy_of(&cluster);
        let first = ask(&mut copy);
        assert_eq!(first.len(), 8);
        assert_eq!(ask(&mut copy_of(&cluster)), first);

        let host = copy.state.host_named(&"n0".into()).unwrap();
        assert_eq!((copy.state.node_count(), host.pods.len(), host.requested.cpu), (20, 8, 3200));
        copy.state.seed(1);
        assert_eq!(ask(&mut copy), first);
        copy.state.seed(2);
        assert_ne!(ask(&mut copy), first);
    }
}
