//! Where the pods of some nodes would go without those nodes.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use podpath_objects::uid::Uid;
use podpath_rules::taint::CORDON;
use podpath_scheduler_core::Eviction;
use podpath_scheduler_core::model::{Effect, Identity, Node, Pod, Resources, Shared, Spec, Taint, Text};
use podpath_scheduler_core::reason::{Reason, Rule};
use podpath_scheduler_core::state::{NodeId, Trial};
use serde::Serialize;

use crate::blockers::Obstacle;
use crate::copy::gang_of;
use crate::outage::{Outage, unreachable};
use crate::{Owners, Profiles, node_name};

/// The UID of every node that was taken away starts with this.
const TAKEN_AWAY: &str = "taken away/";

#[derive(Serialize)]
pub struct Move {
    pub pod: String,
    /// None for a pod that is pending.
    pub from: Option<String>,
    pub to: Option<String>,
    /// It has no controller, so nothing would make it again.
    pub lost: bool,
    /// Why no replacement is made while its node is down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stuck: Option<&'static str>,
    /// Its node is down, so it is not evicted, and no budget has a say.
    #[serde(skip)]
    pub is_in_outage: bool,
    /// Only on the first of several pods that ask for the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Obstacle>,
    /// How many others that ask for the same find no node either.
    #[serde(skip)]
    pub alike: usize,
    #[serde(skip)]
    pub model: Arc<Pod>,
}

impl Move {
    fn of(pod: &Pod, from: Option<&String>) -> Self {
        Self {
            pod: pod.reference().to_string(),
            from: from.cloned(),
            to: None,
            lost: false,
            stuck: None,
            is_in_outage: false,
            obstacle: None,
            alike: 0,
            model: Arc::new(pod.unbound()),
        }
    }

    /// Whether it needs a node, and has none.
    pub fn is_stranded(&self) -> bool {
        self.to.is_none() && !self.lost && self.stuck.is_none()
    }
}

/// The pods that need a node, and the nodes that they come from.
#[derive(Default)]
pub struct Departures {
    pub drained: Vec<String>,
    pub outage: Outage,
    pub pending: Vec<Pod>,
}

fn uid_when_taken_away(node: &Node) -> Uid {
    format!("{TAKEN_AWAY}{}", &*node.metadata.name).as_str().into()
}

pub(crate) fn is_taken_away(node: &Node) -> bool {
    node.allocatable.pods == 0 && node.metadata.uid == uid_when_taken_away(node)
}

/// Takes the nodes away, and places their pods elsewhere, the most important and the largest first. At most
/// `most_explained` of those that find no node get an obstacle.
pub fn without_nodes(
    Departures { drained, outage, pending }: &Departures,
    most_explained: usize,
    owners: &Owners,
    profiles: &Profiles,
    trial: &mut Trial,
) -> Result<Vec<Move>> {
    let mut moves: Vec<_> = pending.iter().map(|pod| Move::of(pod, None)).collect();
    let down = outage.nodes.iter().map(|name| (name, true));
    for (name, is_in_outage) in down.chain(drained.iter().map(|name| (name, false))) {
        let (node, pods) = take_away(name, if is_in_outage { unreachable } else { cordoned }, trial)?;
        for pod in pods.iter().filter(|pod| !owners.belongs_to_its_node(pod) && !pod.terminating) {
            let stuck = is_in_outage.then(|| outage.leave_behind(pod, node, owners, trial)).flatten();
            let lost = owners.workload_of(pod).is_none();
            moves.push(Move {
                lost,
                stuck: stuck.filter(|_| !lost),
                is_in_outage,
                ..Move::of(pod, Some(name))
            });
        }
    }
    moves.sort_by_cached_key(|it| {
        let size = &it.model.spec.requests.actual;
        (Reverse((it.model.spec.priority, size.cpu, size.memory)), it.pod.clone())
    });
    // One pod may need another to be there first.
    while place(&mut moves, profiles, trial) {}
    explain(&mut moves, most_explained, profiles, trial);
    Ok(moves)
}

/// A node that is drained or down stays in the cluster, where its zone still counts for a pod's spread.
fn take_away(name: &str, change: fn(&Node) -> Node, trial: &mut Trial) -> Result<(NodeId, Vec<Arc<Pod>>)> {
    let host = trial.host_named(&name.into()).with_context(|| format!("there is no node {name:?}"))?;
    let id = host.id;
    if is_taken_away(&host.node) {
        return Ok((id, Vec::new()));
    }
    let mut node = Node { allocatable: Resources::default(), ..change(&host.node) };
    node.metadata.uid = uid_when_taken_away(&node);
    let pods = trial.remove_node(id);
    Ok((trial.set_node(node), pods))
}

/// The node as `kubectl cordon` and the node controller leave it.
pub(crate) fn cordoned(node: &Node) -> Node {
    let mut node = Node { unschedulable: true, ..node.clone() };
    node.taints.push(Taint { key: CORDON.key.into(), value: Text::default(), effect: Effect::NoSchedule });
    node
}

/// Says whether another round may place more.
fn place(moves: &mut [Move], profiles: &Profiles, trial: &mut Trial) -> bool {
    let mut gangs = HashMap::<_, Vec<usize>>::new();
    for (index, stranded) in moves.iter().enumerate().filter(|(_, it)| it.is_stranded()) {
        if let Some(gang) = gang_of(&stranded.model) {
            gangs.entry(gang).or_default().push(index);
        }
    }
    let mut refusals = Refusals::default();
    let mut has_placed = false;
    for index in 0..moves.len() {
        let pod = moves[index].model.clone();
        if let Some(members) = gang_of(&pod).and_then(|gang| gangs.remove(&gang)) {
            has_placed |= place_together(moves, &members, profiles, trial);
        }
        if !moves[index].is_stranded() || refusals.cover(&pod) {
            continue;
        }
        match profiles.of(&pod).decide(&pod, trial) {
            Ok(placement) => {
                trial.reserve(pod, placement.node);
                moves[index].to = Some(node_name(trial, placement.node));
                has_placed = true;
            }
            Err(diagnosis) => refusals.add(&pod, diagnosis.reasons.iter().map(|(reason, _)| reason)),
        }
    }
    has_placed && refusals.may_pass()
}

/// One by one, the first member could choose a rack that is too small for the rest. Says whether all got a node.
fn place_together(moves: &mut [Move], members: &[usize], profiles: &Profiles, trial: &mut Trial) -> bool {
    let pods: Vec<_> = members.iter().map(|index| moves[*index].model.clone()).collect();
    let Some(first) = pods.first() else { return false };
    let found = profiles.of(first).place_gang(&pods, pods.len(), Eviction::Never, trial);
    if found.placements.len() < pods.len() {
        return false;
    }
    let indexes: HashMap<_, _> = pods.iter().map(|pod| pod.metadata.uid).zip(members).collect();
    for (pod, placement) in found.placements {
        moves[*indexes[&pod.metadata.uid]].to = Some(node_name(trial, placement.node));
        trial.reserve(pod, placement.node);
    }
    true
}

/// The pods that found no node in one round, so that others like them are not tried on every node again.
#[derive(Default)]
struct Refusals {
    /// Of those that every node refused for what the node itself is or has free. Labels and volumes play no part in
    /// that, and a StatefulSet's pods differ by nothing else.
    demands: HashSet<Demand>,
    others: HashSet<(Shared<Spec>, Shared<Identity>)>,
}

#[derive(PartialEq, Eq, Hash)]
struct Demand(Spec);

impl Demand {
    fn of(pod: &Pod) -> Self {
        Self(Spec { owner: None, volumes: Default::default(), ..Spec::clone(&pod.spec) })
    }
}

impl Refusals {
    fn add<'a>(&mut self, pod: &Pod, reasons: impl Iterator<Item = &'a Reason>) {
        let is_the_nodes_own = |reason: &Reason| {
            matches!(
                reason,
                Reason::Insufficient { .. }
                    | Reason::Taint(_)
                    | Reason::Rule(Rule::Cordoned | Rule::NodeAffinity)
            )
        };
        let mut reasons = reasons.peekable();
        if reasons.peek().is_some() && reasons.all(is_the_nodes_own) {
            self.demands.insert(Demand::of(pod));
        } else {
            self.others.insert((pod.spec.clone(), pod.identity.clone()));
        }
    }

    fn cover(&self, pod: &Pod) -> bool {
        self.others.contains(&(pod.spec.clone(), pod.identity.clone()))
            || self.demands.contains(&Demand::of(pod))
    }

    /// Whether placing more pods could let a refused one in.
    fn may_pass(&self) -> bool {
        self.others.iter().any(|(spec, _)| !spec.terms.is_empty() || !spec.spread.is_empty())
    }
}

fn explain(moves: &mut [Move], most: usize, profiles: &Profiles, trial: &mut Trial) {
    let mut explained = HashMap::<_, &mut Move>::new();
    for stranded in moves.iter_mut().filter(|it| it.is_stranded()) {
        let pod = stranded.model.clone();
        let sort = (pod.metadata.namespace.clone(), pod.spec.clone());
        if let Some(first) = explained.get_mut(&sort) {
            first.alike += 1;
        } else if explained.len() < most {
            stranded.obstacle = Some(Obstacle::to(&pod, &profiles.of(&pod), trial));
            explained.insert(sort, stranded);
        }
    }
}

#[cfg(test)]
mod tests {
    use podpath_objects::json::merged;
    use serde_json::json;

    use super::*;
    use crate::ClusterCopy;
    use crate::fixtures::{copy_of, node, owned_by, pod};

    fn drain(name: &str, copy: &mut ClusterCopy) -> Vec<Move> {
        let departures = Departures { drained: vec![name.into()], ..Departures::default() };
        without_nodes(&departures, 6, &copy.owners, &copy.profiles, &mut copy.state.trial()).unwrap()
    }

    #[test]
    fn a_zone_that_is_taken_away_still_counts_unless_the_spread_honours_taints() {
        for (policy, fits) in [("Ignore", false), ("Honor", true)] {
            let rule = json!({"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}, "nodeTaintsPolicy": policy});
            let spread =
                merged(owned_by("ReplicaSet", "web"), json!({"spec": {"topologySpreadConstraints": [rule]}}));
            let objects = ["a", "b"]
                .map(|name| [node(name, json!({})), pod(&format!("on-{name}"), "1", name, spread.clone())]);
            let moves = drain("a", &mut copy_of(objects.as_flattened()));
            assert_eq!(moves[0].to.is_some(), fits, "{policy}");
            let blockers = moves[0].obstacle.iter().flat_map(|obstacle| &obstacle.blockers);
            assert!(blockers.flat_map(|blocker| &blocker.nodes).all(|on| on.node == "b"));
        }
    }

    #[test]
    fn a_nodes_pods_move_largest_first_and_its_own_stay_behind() {
        let pods = [
            pod("small", "1", "a", owned_by("Job", "j")),
            pod("big", "4", "a", owned_by("Job", "j")),
            pod("etcd", "1", "a", owned_by("Node", "a")),
            pod("bare", "2", "a", json!({})),
        ];
        let mut copy = copy_of(&[&[node("a", json!({})), node("b", json!({}))][..], &pods].concat());
        let moves = drain("a", &mut copy);
        let found: Vec<_> = moves.iter().map(|it| (&*it.pod, it.to.as_deref(), it.lost)).collect();
        assert_eq!(
            found,
            [("shop/big", Some("b"), false), ("shop/bare", None, true), ("shop/small", None, false)]
        );
    }

    #[test]
    fn a_gang_moves_to_a_rack_that_holds_all_of_it() {
        let metadata = json!({
            "labels": {"scheduling.x-k8s.io/pod-group": "train"},
            "annotations": {"kueue.x-k8s.io/podset-required-topology": "rack"},
        });
        let member = merged(owned_by("Job", "train"), json!({"metadata": metadata}));
        let in_rack = |name, rack: &str, cpu: &str| {
            node(
                name,
                json!({"metadata": {"labels": {"rack": rack}}, "status": {"allocatable": {"cpu": cpu}}}),
            )
        };
        let nodes =
            [in_rack("a", "1", "6"), in_rack("b", "2", "5"), in_rack("c", "3", "3"), in_rack("d", "3", "3")];
        let members = ["one", "two"].map(|name| pod(name, "3", "a", member.clone()));
        let moves = drain("a", &mut copy_of(&[&nodes[..], &members].concat()));
        let found: HashSet<_> = moves.iter().map(|it| it.to.as_deref()).collect();
        assert_eq!(found, [Some("c"), Some("d")].into());
    }

    #[test]
    fn a_drain_is_undone_and_the_same_question_gets_the_same_answer() {
        let nodes = (0..20).map(|index| node(&format!("n{index}"), json!({})));
        let pods = (0..8).map(|index| pod(&format!("p{index}"), "400m", "n0", owned_by("Job", "j")));
        let cluster = Vec::from_iter(nodes.chain(pods));
        let ask = |copy: &mut ClusterCopy| {
            let moves = drain("n0", copy);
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
