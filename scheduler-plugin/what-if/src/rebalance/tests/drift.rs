use podpath_objects::json::merged;
use podpath_scheduler_core::model::{HOSTNAME_LABEL, ZONE_LABEL};
use serde_json::{Value, json};

use super::{cluster, deployment, replica, spread, zoned};
use crate::rebalance::drift::{self, Plan, Rule};

/// Each node with as many pods of `web`.
fn plan(nodes: &[(&str, usize)], fields: &Value, more: &[Value]) -> Plan {
    let mut objects = deployment("web", json!({})).to_vec();
    for (node, pods) in nodes {
        objects.push(zoned(node, json!({})));
        objects.extend(
            (0..*pods).map(|number| replica(&format!("web-{node}-{number}"), "100m", node, fields.clone())),
        );
    }
    let (facts, mut copy) = cluster(&[&objects, more].concat());
    drift::plan(&facts, &mut copy)
}

fn spreading(keys: &[&str], when: &str) -> Value {
    json!({"spec": {"topologySpreadConstraints": Value::from_iter(keys.iter().map(|key| spread("web", key, when)))}})
}

fn routes(plan: &Plan) -> Vec<String> {
    plan.moves.iter().map(|it| format!("{}>{}", it.from, it.to)).collect()
}

#[test]
fn spread_is_mended_by_the_fewest_moves() {
    for when in ["DoNotSchedule", "ScheduleAnyway"] {
        for (pods, fewest) in
            [([2, 2, 2], 0), ([3, 2, 2], 0), ([3, 3, 0], 2), ([5, 5, 0], 3), ([9, 0, 0], 6), ([4, 2, 1], 1)]
        {
            let nodes: Vec<_> = ["a1", "b1", "c1"].into_iter().zip(pods).collect();
            let plan = plan(&nodes, &spreading(&[ZONE_LABEL], when), &[]);
            assert_eq!(
                (plan.moves.len(), plan.drifts.len()),
                (fewest, fewest.min(1)),
                "{when} {pods:?}: {plan:?}"
            );
            assert!(plan.drifts.iter().all(|drift| drift.obstacle.is_none()), "{when} {pods:?}: {plan:?}");
        }
    }
}

#[test]
fn one_move_mends_two_constraints_where_it_can() {
    let nodes = [("a1", 1), ("a2", 2), ("b1", 0), ("b2", 1)];
    let plan = plan(&nodes, &spreading(&[ZONE_LABEL, HOSTNAME_LABEL], "ScheduleAnyway"), &[]);
    assert_eq!((routes(&plan), plan.drifts.len()), (vec!["a2>b1".to_owned()], 2));
}

#[test]
fn a_zone_that_takes_no_pod_is_no_drift_and_a_full_one_is_told() {
    let nodes = [("a1", 3), ("b1", 3)];
    let fields = spreading(&[ZONE_LABEL], "DoNotSchedule");
    let down =
        json!({"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}});
    for closed in [down, json!({"spec": {"unschedulable": true}})] {
        assert!(plan(&nodes, &fields, &[zoned("c1", closed)]).drifts.is_empty());
    }
    let plan = plan(&nodes, &fields, &[zoned("c1", json!({})), replica("big-1", "3.9", "c1", json!({}))]);
    let rule = Rule::Spread { topology_key: ZONE_LABEL.into(), max_skew: 1, skew: 3, skew_after: 2 };
    assert_eq!((plan.moves.len(), &plan.drifts[0].rule), (1, &rule));
    assert!(plan.drifts[0].obstacle.as_ref().unwrap().contains("Insufficient cpu"), "{plan:?}");
}

#[test]
fn a_pod_that_must_not_move_is_named() {
    let kept = json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}});
    let plan = plan(&[("a1", 2), ("b1", 0)], &merged(spreading(&[ZONE_LABEL], "DoNotSchedule"), kept), &[]);
    assert!(
        plan.moves.is_empty() && plan.drifts[0].obstacle.as_ref().unwrap().contains("do-not-disrupt"),
        "{plan:?}"
    );
}

#[test]
fn a_pod_moves_only_for_a_preference_that_is_not_met_and_then_would_be() {
    const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
    let prefers = |kind: &str, term: Value| json!({"spec": {"affinity": {kind: {PREFERRED: [merged(json!({"weight": 50}), term)]}}}});
    let zone = |name: &str| {
        prefers(
            "nodeAffinity",
            json!({"preference": {"matchExpressions": [{"key": ZONE_LABEL, "operator": "In", "values": [name]}]}}),
        )
    };
    let pods = |kind: &str, app: &str| {
        prefers(
            kind,
            json!({"podAffinityTerm": {"topologyKey": ZONE_LABEL, "labelSelector": {"matchLabels": {"app": app}}}}),
        )
    };
    let cache = |name, node| replica(name, "100m", node, json!({}));
    let term = json!({"topologyKey": HOSTNAME_LABEL, "labelSelector": {"matchLabels": {"app": "web"}}});
    let follower = json!({"spec": {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}});
    for (fields, on_a, more, expected) in [
        (zone("b"), 2, vec![], 2),
        (zone("a"), 2, vec![], 0),
        (zone("b"), 2, vec![replica("big-1", "4", "b1", json!({}))], 0),
        (zone("b"), 1, vec![replica("helper-1", "0", "a1", follower)], 0),
        (pods("podAntiAffinity", "web"), 1, vec![], 0),
        (pods("podAntiAffinity", "web"), 3, vec![], 1),
        (pods("podAffinity", "cache"), 1, vec![cache("cache-1", "b1")], 1),
        (
            pods("podAffinity", "cache"),
            1,
            vec![cache("cache-1", "a1"), cache("cache-2", "b1"), cache("cache-3", "b1")],
            0,
        ),
    ] {
        let plan = plan(&[("a1", on_a), ("b1", 0)], &fields, &more);
        assert_eq!(routes(&plan), vec!["a1>b1"; expected], "{fields} {more:?}");
        assert_eq!(plan.drifts.len(), expected.min(1));
    }
}
