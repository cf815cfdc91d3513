//! Rules of the core. Agreement with kube-scheduler at large is the differential test's to show.

mod cost;
mod newer;
mod schema;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::fixtures::*;
use super::model::{Object, Pod};
use super::{Profile, State};

/// Each feasible node with its total, or the message.
fn outcome(pod: &Pod, state: &mut State) -> Result<BTreeMap<String, i64>, String> {
    let ranking = Profile::default().decide(pod, state).map_err(|why| why.to_string())?.ranking;
    Ok(ranking
        .nodes
        .iter()
        .map(|node| state.host(*node).node.metadata.name.to_string())
        .zip(ranking.totals)
        .collect())
}

fn feasible(pod: &Pod, state: &mut State) -> String {
    outcome(pod, state).map_or_else(|why| why, |nodes| nodes.into_keys().collect::<Vec<_>>().join(" "))
}

#[test]
fn each_rule_keeps_a_pod_off_the_right_nodes() {
    let port =
        |address: &str| json!({"spec": {"containers": [{"ports": [{"hostPort": 80, "hostIP": address}]}]}});
    let web = || labelled(json!({"app": "web"}));
    let leaving = merged(web(), json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    let elsewhere = merged(web(), json!({"metadata": {"namespace": "other"}}));
    let shunning_namespaces = |values: Value| {
        let mut pod = requiring("podAntiAffinity", "web");
        pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]["namespaceSelector"] =
            json!({"matchExpressions": [{"key": "team", "operator": "NotIn", "values": values}]});
        pod
    };
    let host = "kubernetes.io/hostname";
    let mut spread_over_all = spreading("web", host);
    spread_over_all["spec"]["topologySpreadConstraints"][0]["labelSelector"] = json!({});
    #[rustfmt::skip]
    let cases = [
        ("a full node", cpus(4), cpus(1), "b"),
        ("no request fits an overfull node", cpus(5), json!({}), "a b"),
        ("a port on every address", port("0.0.0.0"), port("10.0.0.1"), "b"),
        ("a port on another address", port("10.0.0.2"), port("10.0.0.1"), "a b"),
        ("affinity", web(), requiring("podAffinity", "web"), "a"),
        ("the first of a group", json!({}), merged(web(), requiring("podAffinity", "web")), "a b"),
        ("anti-affinity counts a terminating pod", leaving.clone(), requiring("podAntiAffinity", "web"), "b"),
        ("anti-affinity works both ways", requiring("podAntiAffinity", "web"), web(), "b"),
        ("a namespace that is selected", elsewhere.clone(), shunning_namespaces(json!(["red"])), "b"),
        ("a namespace that is left out", elsewhere, shunning_namespaces(json!(["blue"])), "a b"),
        ("spread", web(), spreading("web", host), "b"),
        ("spread ignores a terminating pod", leaving, spreading("web", host), "a b"),
        ("an empty selector counts every pod", json!({}), spread_over_all, "b"),
        ("a node name", json!({}), json!({"spec": {"nodeName": "b"}}), "b"),
        ("nothing fits", cpus(1), cpus(5), "0/2 nodes are available: 2 Insufficient cpu."),
    ];
    for (rule, on_a, incoming, expected) in cases {
        let other = object("Namespace", "other", labelled(json!({"team": "blue"})));
        let mut state = state([other, node("a", json!({})), node("b", json!({})), placed("old", "a", on_a)]);
        assert_eq!(feasible(&pod("new", incoming), &mut state), expected, "{rule}");
    }
}

#[test]
fn every_failure_of_a_node_can_be_had() {
    let taints =
        json!([{"key": "x", "effect": "NoSchedule"}, {"key": "y", "value": "1", "effect": "NoExecute"}]);
    let mut state = state([node("a", json!({"spec": {"taints": taints}})), placed("old", "a", cpus(3))]);
    let pod = pod("new", cpus(2));
    let nodes = state.nodes();
    let failures = Profile::default().failures(&pod, &mut state, &nodes).unwrap().remove(0);
    let worded: Vec<_> =
        failures.iter().map(|(plugin, failure)| format!("{plugin}: {}", failure.reason)).collect();
    let taint = "TaintToleration: node(s) had untolerated taint(s)";
    assert_eq!(worded, [taint, taint, "NodeResourcesFit: Insufficient cpu"]);
    assert!(matches!(
        failures[2].1.reason,
        crate::reason::Reason::Insufficient { needed: 2000, free: 1000, .. }
    ));
}

#[test]
fn replicas_without_requests_spread_on_any_machine_even_before_their_replica_set_is_seen() {
    let owner = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true}]);
    let replica = json!({"metadata": {"labels": {"app": "web"}, "ownerReferences": owner}});
    for (cpu, is_seen) in [("1", true), ("512", true), ("512", false)] {
        let size = json!({"status": {"allocatable": {"cpu": cpu, "memory": format!("{cpu}Gi")}}});
        let mut state =
            state([node("a", size.clone()), node("b", size), placed("first", "a", replica.clone())]);
        if is_seen {
            state.apply(object(
                "ReplicaSet",
                "web",
                json!({"spec": {"selector": {"matchLabels": {"app": "web"}}}}),
            ));
        }
        let totals = outcome(&pod("second", replica.clone()), &mut state).unwrap();
        assert!(totals["b"] > totals["a"] + 50, "{totals:?}");
    }
}

#[test]
fn a_large_cluster_is_sampled_as_stock_does_and_in_turn() {
    let sizes = [99, 500, 1000, 5000, 20_000].map(|nodes| Profile::default().sample_size(nodes));
    assert_eq!(sizes, [99, 230, 420, 500, 1000]);
    let mut state = state((0..500).map(|index| node(&format!("n{index}"), json!({}))));
    let mut seen = BTreeMap::new();
    for _ in 0..3 {
        let sample = outcome(&pod("p", json!({})), &mut state).unwrap();
        assert!((230..262).contains(&sample.len()));
        seen.extend(sample);
    }
    assert_eq!(seen.len(), 500);
}

fn random_pod(rng: &mut fastrand::Rng) -> Value {
    let app = ["a", "b"][rng.usize(..2)];
    let other = ["a", "b"][rng.usize(..2)];
    let mut rule = match rng.u8(..5) {
        0 => requiring("podAffinity", other),
        1 => requiring("podAntiAffinity", other),
        2 => spreading(other, "zone"),
        3 => merged(spreading(other, "zone"), json!({"spec": {"nodeSelector": {"disk": "x"}}})),
        _ => cpus(rng.u32(..2)),
    };
    if let Some(term) =
        rule.pointer_mut("/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/0")
    {
        *term = merged(
            term.take(),
            json!({"topologyKey": "zone", "namespaceSelector": {"matchLabels": {"team": "x"}}}),
        );
    }
    let deleted = (rng.u8(..5) == 0).then_some("2026-01-01T00:00:00Z");
    merged(rule, json!({"metadata": {"labels": {"app": app}, "deletionTimestamp": deleted}}))
}

#[test]
fn indexes_kept_up_to_date_equal_indexes_built_afresh() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut live = State::default();
        let mut objects = BTreeMap::<String, Box<dyn Fn() -> Object>>::new();
        for step in 0..150 {
            let host = format!("n{}", rng.u8(..5));
            let name = format!("p{}", rng.u8(..12));
            let value = ["x", "y", "z"][rng.usize(..3)];
            let fields = random_pod(&mut rng);
            let labels = labelled(if rng.u8(..5) == 0 {
                json!({})
            } else {
                json!({"zone": value, "disk": if rng.bool() { "x" } else { "y" }})
            });
            let (key, make): (_, Box<dyn Fn() -> Object>) = match rng.u8(..8) {
                0..=1 => (host.clone(), Box::new(move || node(&host, labels.clone()))),
                2 => (
                    "ns".into(),
                    Box::new(move || object("Namespace", "ns", labelled(json!({"team": value})))),
                ),
                _ => (name.clone(), Box::new(move || placed(&name, &host, fields.clone()))),
            };
            if rng.u8(..4) == 0 {
                live.delete(uid(&key));
                objects.remove(&key);
            } else {
                live.apply(make());
                objects.insert(key, make);
            }
            if rng.u8(..10) == 0 {
                live.sweep();
            }
            let probe = pod("probe", random_pod(&mut rng));
            if let Some(&first) = live.nodes().first() {
                let mut trial = live.trial();
                trial.add(Arc::new(pod("ghost", random_pod(&mut rng))), first);
                trial.take(uid("p1"));
                drop(outcome(&probe, &mut trial));
            }
            let mut fresh = state(objects.values().map(|make| make()));
            assert_eq!(outcome(&probe, &mut live), outcome(&probe, &mut fresh), "seed {seed}, step {step}");
        }
    }
}

#[test]
fn preemption_does_the_least_harm() {
    let guarded =
        |priority, cpu_count| merged(ranked(priority, cpu_count), labelled(json!({"app": "guarded"})));
    let since =
        |year: u32| merged(ranked(1, 4), json!({"status": {"startTime": format!("{year}-01-01T00:00:00Z")}}));
    #[rustfmt::skip]
    let cases = [
        ("only as many as needed", vec![ranked(1, 2), ranked(2, 2)], vec![ranked(99, 4)], 2, "a0"),
        ("the lower top priority", vec![ranked(1, 2), ranked(2, 2)], vec![ranked(3, 4)], 4, "a1 a0"),
        ("the fewer victims", vec![ranked(1, 2), ranked(2, 2)], vec![ranked(2, 4)], 4, "b0"),
        ("the later start", vec![since(2020)], vec![since(2021)], 4, "b0"),
        ("a budget before priority", vec![guarded(1, 4)], vec![ranked(5, 4)], 4, "b0"),
        ("a guarded pod is spared first", vec![ranked(8, 2), guarded(1, 2)], vec![guarded(5, 4)], 2, "a0"),
        ("the top victim counts, guarded or not", vec![ranked(8, 2), guarded(1, 2)], vec![guarded(5, 4)], 4, "b0"),
        ("nobody, if it would not help", vec![ranked(1, 2), ranked(10, 2)], vec![ranked(10, 4)], 4, ""),
    ];
    for (rule, on_a, on_b, needed, expected) in cases {
        let budget = object(
            "PodDisruptionBudget",
            "pdb",
            json!({"spec": {"selector": {"matchLabels": {"app": "guarded"}}}}),
        );
        let mut state = state([budget, node("a", json!({})), node("b", json!({}))]);
        for (host, pods) in [("a", on_a), ("b", on_b)] {
            for (index, fields) in pods.into_iter().enumerate() {
                state.apply(placed(&format!("{host}{index}"), host, fields));
            }
        }
        let profile = Profile::default();
        let pod = pod("new", ranked(10, needed));
        let diagnosis = profile.decide(&pod, &mut state).unwrap_err();
        let victims =
            profile.preempt(&pod, &mut state, &diagnosis).map(|found| found.victims).unwrap_or_default();
        let names: Vec<_> = victims.iter().map(|victim| &*victim.metadata.name).collect();
        assert_eq!(names.join(" "), expected, "{rule}");
    }
}
