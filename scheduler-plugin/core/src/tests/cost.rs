//! How the work of an attempt grows. It is counted in steps, so no clock is needed.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::model::{HOSTNAME_LABEL, Object, Pod};
use crate::state::STEPS;
use crate::{Eviction, Profile, State};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// Each node holds one pod of no priority, which takes `cpu_count` of its 4 CPUs.
fn cluster(nodes: usize, cpu_count: u32) -> State {
    let host = |index| {
        let name = format!("n{index}");
        [node(&name, json!({})), placed(&format!("old{index}"), &name, cpus(cpu_count))]
    };
    state((0..nodes).flat_map(host))
}

fn steps(state: &mut State, work: impl FnOnce(&Profile, &mut State)) -> usize {
    state.as_attempt(|state| work(&Profile::default(), state));
    assert!(state.steps_spent() < STEPS);
    state.steps_spent()
}

fn attempt(pod: &Pod, state: &mut State) -> usize {
    steps(state, |profile, state| {
        if let Err(diagnosis) = profile.decide(pod, state) {
            drop(profile.preempt(pod, state, &diagnosis));
        }
    })
}

/// Four times the input may cost four times as much, with some slack, and not sixteen.
#[track_caller]
fn assert_linear(what: &str, size: usize, cost: impl Fn(usize) -> usize) {
    let small = cost(size);
    let large = cost(4 * size);
    assert!(large <= 5 * small, "{what}: {small} steps, and then {large}");
}

fn many(count: usize, item: impl Fn(usize) -> Value) -> Value {
    (0..count).map(item).collect()
}

fn terms(kind: &str, count: usize, key: impl Fn(usize) -> String) -> Value {
    let selector =
        |index| json!({"matchExpressions": [{"key": format!("k{index}"), "operator": "DoesNotExist"}]});
    let term = |index| json!({"topologyKey": key(index), "labelSelector": selector(index)});
    json!({"spec": {"affinity": {kind: {REQUIRED: many(count, term)}}}})
}

fn constraints(count: usize, when: &str) -> Value {
    let selector = json!({"matchLabels": {"a": "b"}});
    let rule = |index| json!({"maxSkew": 1, "topologyKey": format!("k{index}"), "whenUnsatisfiable": when, "labelSelector": selector});
    json!({"spec": {"topologySpreadConstraints": many(count, rule)}})
}

#[test]
fn a_pods_cost_is_linear_in_its_rules() {
    type Shape = fn(usize) -> Value;
    #[rustfmt::skip]
    let shapes: [(&str, Shape); 7] = [
        ("resources", greedy),
        ("affinity by one key", |count| terms("podAffinity", count, |_| HOSTNAME_LABEL.into())),
        ("affinity by many keys", |count| terms("podAffinity", count, |index| format!("k{index}"))),
        ("anti-affinity", |count| terms("podAntiAffinity", count, |_| HOSTNAME_LABEL.into())),
        ("hard spread", |count| constraints(count, "DoNotSchedule")),
        ("soft spread", |count| constraints(count, "ScheduleAnyway")),
        ("host ports", |count| json!({"spec": {"containers": [{"ports": many(count, |port| json!({"hostPort": port + 1}))}]}})),
    ];
    for (what, shape) in shapes {
        let pod = |count| pod("new", merged(shape(count), json!({"spec": {"priority": 1}})));
        assert_linear(what, 100, |count| attempt(&pod(count), &mut cluster(20, 1)));
    }
}

#[test]
fn a_preemptor_with_a_waiting_claim_is_linear_in_local_volumes() {
    assert_linear("volumes", 25, |nodes| {
        let mut state = cluster(nodes, 4);
        let class = json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
        state.apply(object("StorageClass", "local", class));
        state.apply(object("PersistentVolumeClaim", "data", json!({"spec": {"storageClassName": "local"}})));
        for index in 0..nodes {
            let affinity = json!({"required": among(HOSTNAME_LABEL, &format!("n{index}"))});
            let spec = json!({"storageClassName": "local", "nodeAffinity": affinity});
            let fields = json!({"spec": spec, "status": {"phase": "Available"}});
            state.apply(object("PersistentVolume", &format!("v{index}"), fields));
        }
        let pod = pod("new", merged(ranked(1, 4), claiming("data")));
        steps(&mut state, |profile, state| {
            let diagnosis = profile.decide(&pod, state).unwrap_err();
            assert_eq!(profile.preempt(&pod, state, &diagnosis).unwrap().victims.len(), 1);
        })
    });
}

#[test]
fn the_same_labels_in_other_namespaces_cost_a_pod_nothing() {
    let replica = |namespace: usize| {
        let place = json!({"metadata": {"namespace": format!("ns{namespace}"), "labels": {"app": "web"}}});
        merged(requiring("podAntiAffinity", "web"), place)
    };
    let [few, many] = [10, 300].map(|namespaces| {
        let mut state = cluster(3, 0);
        for namespace in 0..namespaces {
            state.apply(placed(&format!("web{namespace}"), "n0", replica(namespace)));
        }
        attempt(&pod("new", replica(5)), &mut state)
    });
    assert!(many < few * 11 / 10, "{few} steps, and then {many}");
}

fn gang(size: usize, fields: impl Fn(usize) -> Value) -> Vec<Arc<Pod>> {
    let member = |index| {
        let own = merged(labelled(json!({"scheduling.x-k8s.io/pod-group": "g"})), fields(index));
        Arc::new(pod(&format!("g{index}"), own))
    };
    (0..size).map(member).collect()
}

fn indexed(index: usize) -> Value {
    labelled(json!({"index": index.to_string()}))
}

#[test]
fn members_that_differ_in_what_no_rule_reads_cost_what_equal_ones_do() {
    let apart = || merged(requiring("podAntiAffinity", "job"), labelled(json!({"app": "job"})));
    let cost = |fields: &dyn Fn(usize) -> Value| {
        let mut state = cluster(200, 1);
        let members = gang(400, fields);
        for index in 0..members.len() {
            let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": "v"}});
            state.apply(object("PersistentVolumeClaim", &format!("c{index}"), bound));
        }
        state.apply(object("PersistentVolume", "v", json!({})));
        steps(&mut state, |profile, state| {
            assert_eq!(profile.place_gang(&members, 400, Eviction::Never, state).placements.len(), 200)
        })
    };
    #[rustfmt::skip]
    let pairs = [
        (cost(&|_| cpus(3)), cost(&|index| merged(cpus(3), indexed(index)))),
        (cost(&|_| apart()), cost(&|index| merged(apart(), indexed(index)))),
        (cost(&|_| merged(cpus(3), claiming("c0"))), cost(&|index| merged(cpus(3), claiming(&format!("c{index}"))))),
    ];
    for (equal, differing) in pairs {
        assert!(differing < equal * 3 / 2, "{equal} steps for equal members, and {differing}");
    }
}

#[test]
fn a_member_that_a_rule_tells_from_the_others_gets_its_own_try() {
    let mut state = state([node("a", json!({})), placed("hermit", "a", requiring("podAntiAffinity", "web"))]);
    let members = gang(2, |index| labelled(json!({"app": if index == 0 { "web" } else { "db" }})));
    let placements = Profile::default().place_gang(&members, 1, Eviction::Never, &mut state).placements;
    assert_eq!(&*placements[0].0.metadata.name, "g1");
}

#[test]
fn a_preempting_gang_is_linear_and_evicts_no_more_than_it_must() {
    assert_linear("members", 100, |size| {
        let members = gang(size, |index| merged(ranked(1, 2), indexed(index)));
        steps(&mut cluster(size, 4), |profile, state| {
            let placements = profile.place_gang(&members, size, Eviction::IfNeeded, state).placements;
            let victims: usize = placements.iter().map(|(_, placement)| placement.victims.len()).sum();
            assert_eq!((placements.len(), victims), (size, size / 2));
        })
    });
}

#[test]
fn a_preempting_gang_keeps_to_disruption_budgets_while_it_can() {
    let mut state = cluster(600, 4);
    let guarded = json!({"spec": {"selector": {"matchLabels": {"app": "guarded"}}}});
    state.apply(object("PodDisruptionBudget", "pdb", guarded));
    for index in 0..250 {
        let fields = merged(cpus(4), labelled(json!({"app": "guarded"})));
        state.apply(placed(&format!("old{index}"), &format!("n{index}"), fields));
    }
    let placements = Profile::default()
        .place_gang(&gang(400, |_| ranked(1, 4)), 400, Eviction::IfNeeded, &mut state)
        .placements;
    assert_eq!(placements.iter().map(|(_, placement)| placement.violations).sum::<usize>(), 50);
}

#[test]
fn wherever_the_budget_ends_the_answer_is_right_or_says_so() {
    let objects = || -> [Object; 5] {
        let web = || merged(cpus(2), labelled(json!({"app": "web"})));
        [
            node("a", json!({})),
            node("b", json!({})),
            placed("x", "a", web()),
            placed("y", "a", cpus(2)),
            placed("z", "b", ranked(9, 4)),
        ]
    };
    let rules = merged(requiring("podAntiAffinity", "web"), spreading("db", HOSTNAME_LABEL));
    let pod = pod(
        "new",
        merged(ranked(5, 0), merged(rules, json!({"spec": {"nodeSelector": {HOSTNAME_LABEL: "a"}}}))),
    );
    let profile = Profile::default();
    let needed = attempt(&pod, &mut state(objects()));
    for budget in (0..needed).step_by(7).chain([needed]) {
        let mut state = state(objects());
        state.begin_attempt(budget);
        let diagnosis = profile.decide(&pod, &mut state).unwrap_err();
        if diagnosis.is_over_budget() {
            assert!(budget < needed);
            continue;
        }
        match profile.preempt(&pod, &mut state, &diagnosis) {
            Ok(found) => assert_eq!(Vec::from_iter(found.victims.iter().map(|it| &*it.metadata.name)), ["x"]),
            Err(why) => assert!(budget < needed && why.to_string().contains("gave up"), "{budget}: {why}"),
        }
    }
}
