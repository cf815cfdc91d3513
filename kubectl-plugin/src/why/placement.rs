//! Where one pod fits, what keeps it off each node, and what would let it in.

use anyhow::Result;
use podpath_objects::json::items;
use podpath_objects::text::{count, some_of};
use podpath_scheduler_core::model::Pod;
use podpath_scheduler_core::{Ranking, State};
use podpath_what_if::blockers::{self, Blocker};
use podpath_what_if::remedies::{self, Remedy};
use podpath_what_if::{ClusterCopy, is_stocks, node_name};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::gang::{self, Gang, Members};
use crate::page::{Page, Style};
use crate::placement::write_blockers;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Placement {
    pod: String,
    /// Where it is placed.
    pub node: Option<String>,
    nodes: usize,
    feasible_nodes: usize,
    /// What holds it up, other than the nodes.
    waits_for: Vec<String>,
    blockers: Vec<Blocker>,
    remedies: Vec<Remedy>,
    /// Of the feasible nodes, the best first.
    scores: Vec<Score>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gang: Option<Gang>,
}

#[derive(Serialize)]
struct Score {
    node: String,
    total: i64,
    plugins: std::collections::BTreeMap<&'static str, i64>,
}

pub(super) fn explain(
    manifest: &Value,
    members: Option<Members>,
    mut copy: ClusterCopy,
) -> Result<Placement> {
    let mut pod = Pod::deserialize(manifest)?;
    let profile = copy.profiles.of(&pod);
    let state = &mut copy.state;
    let gang = members.and_then(|members| gang::explain(&pod, members, &profile, state));
    state.unplace(pod.metadata.uid);
    let mut why = Placement {
        pod: pod.reference().to_string(),
        node: pod.node_name.take().map(|node| node.to_string()),
        nodes: state.node_count(),
        gang,
        ..Placement::default()
    };
    let feasible;
    (why.blockers, feasible) = blockers::find(&pod, &profile, state).unwrap_or_else(|rejection| {
        why.waits_for.push(format!("No node is tried, since {rejection}."));
        Default::default()
    });
    why.feasible_nodes = feasible.len();
    why.scores = scores(&profile.rank(&pod, state, feasible), state);
    if why.node.is_some() {
        return Ok(why);
    }
    why.waits_for.extend(other_causes(manifest, &pod, why.feasible_nodes > 0));
    if pod.spec.has_resource_claims && !copy.knows_devices {
        why.waits_for.push(
            "Its resource claims are not checked here, since the cluster's devices cannot be listed.".into(),
        );
    }
    if let Err(diagnosis) = profile.decide(&pod, state) {
        why.remedies = remedies::find(manifest, &pod, &profile, &mut copy);
        let state = &mut copy.state;
        let lacks_devices = why.blockers.iter().any(|blocker| blocker.plugin == blockers::DEVICES);
        let stays_put = (lacks_devices && is_stocks(&pod)) || why.gang.as_ref().is_some_and(Gang::is_held_up);
        if !stays_put
            && let Ok(way) = profile.preempt(&pod, state, &diagnosis)
            && !way.victims.is_empty()
        {
            let victims: Vec<_> = way.victims.iter().map(|victim| victim.reference().to_string()).collect();
            let node = node_name(state, way.node);
            let victims = some_of(&victims, 5);
            why.waits_for.push(format!("Its scheduler can make room on {node} by preempting {victims}."));
        }
    }
    Ok(why)
}

fn other_causes(manifest: &Value, pod: &Pod, fits: bool) -> Vec<String> {
    let gates: Vec<_> =
        items(&manifest["spec"]["schedulingGates"]).filter_map(|gate| gate["name"].as_str()).collect();
    let scheduler = &pod.spec.scheduler_name;
    let verdict = match &pod.unscheduled {
        _ if pod.terminating => Some("It is being deleted.".to_owned()),
        _ if pod.gated => {
            Some(format!("No scheduler looks at it until these gates are removed: {}.", gates.join(", ")))
        }
        None => {
            Some(format!("The scheduler {scheduler:?} has said nothing of it. Is that scheduler running?"))
        }
        Some(condition) => {
            fits.then(|| format!("The scheduler {scheduler:?} last said: {}", condition.message))
        }
    };
    verdict.into_iter().collect()
}

fn scores(ranking: &Ranking, state: &State) -> Vec<Score> {
    let score = |(index, node): (usize, &_)| Score {
        node: node_name(state, *node),
        total: ranking.totals[index],
        plugins: ranking.scores.iter().map(|(plugin, points)| (*plugin, points[index])).collect(),
    };
    let mut scores: Vec<_> = ranking.nodes.iter().enumerate().map(score).collect();
    scores.sort_by_key(|score| -score.total);
    scores
}

impl Placement {
    fn write_scores(&self, limit: usize, page: &mut Page) {
        page.heading("Scores, as the cluster stands now");
        let shown = self
            .scores
            .iter()
            .enumerate()
            .filter(|(rank, score)| *rank < limit || Some(&score.node) == self.node.as_ref());
        for (rank, Score { node, total, plugins }) in shown {
            let style = if Some(node) == self.node.as_ref() { Style::Green } else { Style::Plain };
            let parts: Vec<_> = plugins.iter().map(|(plugin, points)| format!("{plugin} {points}")).collect();
            page.say(2, style, &format!("{}. {node}: {total}", rank + 1));
            page.say(5, Style::Dim, &parts.join(", "));
        }
    }

    /// It has no node, and every node has something against it, or its gang cannot be placed.
    pub(super) fn fits_nowhere(&self) -> bool {
        let has_no_node = self.feasible_nodes == 0 && !self.blockers.is_empty();
        self.node.is_none() && (has_no_node || self.gang.as_ref().is_some_and(Gang::is_held_up))
    }

    pub(super) fn write(&self, limit: usize, page: &mut Page) {
        let fits = format!("fits on {} of {}", self.feasible_nodes, count(self.nodes, "node"));
        match &self.node {
            Some(node) => page.say(0, Style::Green, &format!("{} is on {node}. It {fits}.", self.pod)),
            None => page.say(0, Style::Red, &format!("{} has no node. It {fits}.", self.pod)),
        }
        self.waits_for.iter().for_each(|cause| page.say(0, Style::Plain, cause));
        if let Some(gang) = &self.gang {
            gang.write(limit, page);
        }
        if self.scores.len() > 1 {
            self.write_scores(limit, page);
        }
        if !self.blockers.is_empty() {
            page.heading("What keeps it off nodes");
            write_blockers(&self.blockers, limit, page);
        }
        if !self.remedies.is_empty() {
            page.heading("The smallest changes that make it fit; any one is enough");
        }
        for (number, Remedy { node, changes, commands, .. }) in (1..).zip(&self.remedies) {
            page.say(2, Style::Plain, &format!("{number}. {} → {node}", changes.join(", and ")));
            commands.iter().for_each(|words| page.kubectl(5, &words.join(" ")));
        }
    }
}

#[cfg(test)]
mod tests {
    use podpath_objects::json::merged;
    use serde_json::json;

    use super::*;
    use crate::fixtures::{copy_of, node, owned_by, pod};

    fn remedies(wanted: &Value, cluster: &[Value]) -> Vec<String> {
        let why = explain(wanted, None, copy_of(cluster)).unwrap();
        why.remedies
            .iter()
            .map(|remedy| format!("{} → {}", remedy.changes.join(" + "), remedy.node))
            .collect()
    }

    #[test]
    fn every_blocker_is_listed_with_its_numbers_and_pods() {
        let tainted =
            json!({"spec": {"unschedulable": true, "taints": [{"key": "gpu", "effect": "NoSchedule"}]}});
        let cluster = [
            node("a", json!({})),
            node("b", tainted),
            pod("x", "2.6", "a", json!({})),
            pod("y", "3", "b", json!({})),
        ];
        let mut page = Page::new(None, false);
        explain(&pod("web", "2", "", json!({})), None, copy_of(&cluster)).unwrap().write(6, &mut page);
        let expected = "\
shop/web has no node. It fits on 0 of 2 nodes.
The scheduler \"\" has said nothing of it. Is that scheduler running?

What keeps it off nodes
  needs 2 CPU: 2 nodes
    a: 1.4 free of 4; in the way: shop/x (2.6)
    b: 1 free of 4; in the way: shop/y (3)
  the node is cordoned: 1 node
    b
  does not tolerate the taint gpu:NoSchedule: 1 node
    b

The smallest changes that make it fit; any one is enough
  1. lower the pod's CPU request from 2 to 1.4 → a
  2. delete the pod shop/x, which is then lost for good → a
     kubectl delete pod -n shop x
";
        assert_eq!(page.text, expected);
    }

    #[test]
    fn the_smallest_pod_that_frees_enough_is_named_and_never_a_more_important_one() {
        let important = json!({"spec": {"priority": 9}});
        let [big, enough, small] = [("big", "1.9"), ("enough", "1"), ("small", "0.1")]
            .map(|(name, cpu)| pod(name, cpu, "a", json!({})));
        let cluster = [node("a", json!({})), big, enough, small, pod("vital", "1", "a", important)];
        assert_eq!(
            remedies(&pod("web", "0.9", "", json!({})), &cluster),
            ["delete the pod shop/enough, which is then lost for good → a"]
        );
        assert_eq!(
            remedies(&pod("web", "3.5", "", json!({})), &cluster).len(),
            1,
            "only with a lower request too"
        );
        assert!(!remedies(&pod("web", "3.5", "", json!({})), &cluster)[0].contains("vital"));
    }

    #[test]
    fn a_node_is_never_labelled_with_what_it_is_not() {
        let selecting = |key: &str| pod("web", "1", "", json!({"spec": {"nodeSelector": {key: "x"}}}));
        let cluster = [node("a", json!({}))];
        assert_eq!(
            remedies(&selecting("disk"), &cluster),
            ["drop disk from the pod's nodeSelector → a", "label a with disk=x → a"]
        );
        assert_eq!(
            remedies(&selecting("kubernetes.io/arch"), &cluster),
            ["drop kubernetes.io/arch from the pod's nodeSelector → a"]
        );
    }

    #[test]
    fn a_pod_is_deleted_only_where_that_does_no_harm() {
        let running = |owner: Value| merged(owner, json!({"status": {"phase": "Running"}}));
        let other = running(owned_by("ReplicaSet", "other"));
        let member =
            merged(other.clone(), json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}}));
        let set = |name: &str| {
            merged(
                owned_by("Deployment", "web"),
                json!({"kind": "ReplicaSet", "metadata": {"name": name, "uid": name}, "spec": {}}),
            )
        };
        let budget = json!({"kind": "PodDisruptionBudget", "metadata": {"namespace": "shop"}, "spec": {"selector": {}}});
        let spare = node("b", json!({"status": {"allocatable": {"cpu": "3"}}}));
        let wanted = pod("web", "4", "", owned_by("ReplicaSet", "new"));
        let small = [node("a", json!({})), spare.clone(), pod("x", "2", "a", other.clone()), wanted.clone()];
        let found = remedies(&wanted, &small);
        assert!(found.iter().all(|it| !it.contains("delete")), "its replacement may come back: {found:?}");
        for (fields, more, expected) in [
            (other.clone(), vec![spare.clone()], Some("whose replacement fits elsewhere")),
            (other.clone(), vec![], None),
            (other, vec![spare.clone(), budget], None),
            (member, vec![spare.clone()], None),
            (running(owned_by("ReplicaSet", "old")), vec![spare.clone(), set("old"), set("new")], None),
            (running(owned_by("Job", "once")), vec![spare], Some("whose work is then lost")),
            (json!({}), vec![], Some("lost for good")),
        ] {
            let cluster =
                [vec![node("a", json!({})), pod("x", "3", "a", fields), wanted.clone()], more].concat();
            let found = remedies(&wanted, &cluster);
            let deletion = found.iter().find(|remedy| remedy.contains("delete"));
            assert!(found[0].starts_with("lower the pod's"), "{found:?}");
            assert_eq!(deletion.is_some(), expected.is_some(), "{expected:?}: {found:?}");
            assert!(deletion.zip(expected).is_none_or(|(remedy, words)| remedy.contains(words)), "{found:?}");
        }
    }

    #[test]
    fn with_a_zone_down_the_spread_is_mended_and_no_replica_is_deleted() {
        let rule = json!({"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}});
        let replica =
            merged(owned_by("ReplicaSet", "web"), json!({"spec": {"topologySpreadConstraints": [rule]}}));
        let down =
            json!({"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}});
        let wanted = pod("web-2", "1", "", replica.clone());
        let cluster =
            [node("a", json!({})), node("b", down), pod("web-1", "1", "a", replica), wanted.clone()];
        let found = remedies(&wanted, &cluster);
        assert_eq!(found[0], "give the pod's spread constraints nodeTaintsPolicy: Honor → a");
        assert!(!found.concat().contains("delete"), "{found:?}");
    }

    #[test]
    fn a_placed_pod_is_scored_without_itself() {
        let placed = pod("web", "3", "a", json!({}));
        let cluster =
            [node("a", json!({})), node("b", json!({})), pod("x", "1", "b", json!({})), placed.clone()];
        let why = explain(&placed, None, copy_of(&cluster)).unwrap();
        assert_eq!(why.scores.iter().map(|score| &*score.node).collect::<Vec<_>>(), ["a", "b"]);
        assert!(why.node.is_some() && why.scores[0].total > why.scores[1].total && why.blockers.is_empty());
    }
}
