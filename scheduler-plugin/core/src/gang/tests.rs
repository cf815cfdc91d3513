//! A gang is placed whenever any way to place it exists.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Eviction;
use crate::fixtures::devices::*;
use crate::fixtures::*;
use crate::model::{Object, Pod};
use crate::{Profile, State};

const GPU: &str = "example.com/gpu";
const HOST: &str = "kubernetes.io/hostname";

fn sized(name: &str, rack: &str, cpu: usize, gpus: usize) -> Object {
    let allocatable = json!({"cpu": cpu.to_string(), GPU: gpus.to_string()});
    node(name, json!({"metadata": {"labels": {"rack": rack}}, "status": {"allocatable": allocatable}}))
}

fn requesting(cpu: usize, gpus: usize) -> Value {
    json!({"spec": {"containers": [{"resources": {"requests": {"cpu": cpu.to_string(), GPU: gpus.to_string()}}}]}})
}

fn term(affinity: &str, selector: Value, key: &str) -> Value {
    let term = json!({"labelSelector": selector, "topologyKey": key});
    json!({"spec": {"affinity": {affinity: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}})
}

fn app(name: &str) -> Value {
    json!({"matchLabels": {"app": name}})
}

fn member(name: &str, app: &str, fields: Value) -> Arc<Pod> {
    let labels = labelled(json!({"scheduling.x-k8s.io/pod-group": "g", "app": app, "index": name}));
    Arc::new(pod(name, merged(fields, labels)))
}

/// Carries the placements out in their order, and sees that each holds.
fn fits(members: &[Arc<Pod>], wanted: usize, state: &mut State) -> bool {
    let profile = Profile::default();
    let found = profile.place_gang(members, wanted, Eviction::Never, state);
    let mut trial = state.trial();
    for (pod, placement) in &found.placements {
        assert!(
            profile.obstacle(pod, &mut trial, placement.node).is_none()
                && trial.host_of(pod.metadata.uid).is_none()
        );
        trial.reserve(pod.clone(), placement.node);
    }
    found.placements.len() >= wanted
}

/// Every member on every node, in every order.
fn any_way_fits(profile: &Profile, members: &[Arc<Pod>], wanted: usize, state: &mut State) -> bool {
    wanted == 0
        || (0..members.len()).any(|index| {
            let mut rest = members.to_vec();
            let next = rest.remove(index);
            let nodes = state.nodes().to_vec();
            profile.feasible(&next, state, nodes).into_iter().any(|node| {
                let mut trial = state.trial();
                trial.reserve(next.clone(), node);
                any_way_fits(profile, &rest, wanted - 1, &mut trial)
            })
        })
}

fn random_rule(rng: &mut fastrand::Rng, own: &str) -> Value {
    let other = app(["a", "b"][rng.usize(..2)]);
    match rng.u8(..9) {
        0 | 1 => term("podAffinity", other, "rack"),
        2 => term("podAntiAffinity", other, ["rack", HOST][rng.usize(..2)]),
        3 => spreading(own, "rack"),
        4 | 5 => {
            let set = ["x", "y"][rng.usize(..2)];
            json!({"metadata": {"annotations": {"kueue.x-k8s.io/podset-required-topology": "rack", "kueue.x-k8s.io/podset-group-name": set}}})
        }
        _ => json!({}),
    }
}

#[test]
fn a_gang_is_placed_just_when_a_search_of_every_possibility_places_it() {
    let mut fitting = 0;
    for seed in 0..600 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut state = state([class()]);
        state.seed(seed);
        for index in 0..rng.usize(2..=4) {
            let name = format!("n{index}");
            state.apply(sized(&name, ["r", "s"][rng.usize(..2)], rng.usize(3..=8), rng.usize(..=2)));
            state.apply(slice(
                &name,
                Vec::from_iter((0..rng.usize(..=3)).map(|_| with_int("model", rng.usize(..2)))),
            ));
        }
        let mut members = Vec::new();
        for sort in ["a", "b", "c"].into_iter().take(rng.usize(1..=3)) {
            let fields = merged(
                requesting(rng.usize(1..=5), usize::from(rng.u8(..3) == 0)),
                random_rule(&mut rng, sort),
            );
            let selector = [None, None, Some(""), Some("device.attributes['d'].model == 1")][rng.usize(..4)];
            let is_shared = rng.u8(..4) == 0;
            for index in 0..rng.usize(1..=2).min(4 - members.len()) {
                let name = format!("{sort}{index}");
                let mut fields = fields.clone();
                if let Some(selector) = selector {
                    let owner = if is_shared { sort } else { &name };
                    state.apply(claim(owner, asking([option(1, selector)])));
                    fields = merged(fields, using(&[owner]));
                }
                members.push(member(&name, sort, fields));
            }
        }
        let wanted = (members.len() - usize::from(rng.u8(..4) == 0)).max(1);
        let expected = any_way_fits(&Profile::default(), &members, wanted, &mut state);
        assert_eq!(fits(&members, wanted, &mut state), expected, "seed {seed}");
        fitting += usize::from(expected);
    }
    assert!((150..450).contains(&fitting), "{fitting}");
}

#[test]
fn the_one_rack_that_is_large_enough_is_found_among_many() {
    for is_by_claim in [false, true] {
        let mut state = state([class(), claim("link", asking([option(1, "")]))]);
        for rack in 0..100 {
            let name = format!("r{rack}");
            // The nodes of the small racks score higher.
            let (nodes, cpu) = if rack == 57 { (9, 6) } else { (8, 8) };
            (0..nodes).for_each(|index| _ = state.apply(sized(&format!("{name}-{index}"), &name, cpu, 0)));
            state.apply(slice_with(&name, json!({"nodeSelector": among("rack", &name)}), plain(1)));
        }
        let tie = if is_by_claim { using(&["link"]) } else { term("podAffinity", app("a"), "rack") };
        let members = Vec::from_iter(
            (0..9).map(|index| member(&format!("m{index}"), "a", merged(cpus(5), tie.clone()))),
        );
        assert!(fits(&members, 9, &mut state), "by claim: {is_by_claim}");
    }
}

#[test]
fn a_leader_leaves_the_gpus_to_the_worker() {
    let mut state = state([sized("gpu", "r", 18, 8), sized("cpu", "r", 17, 0)]);
    assert!(fits(&[member("leader", "a", cpus(16)), member("worker", "b", requesting(4, 8))], 2, &mut state));
}

#[test]
fn like_members_look_at_a_useless_node_once() {
    const NODES: usize = 4000;
    const MEMBERS: usize = 1000;
    let mut state = state([class()]);
    for index in 0..NODES {
        let name = format!("n{index}");
        state.apply(node(&name, json!({})));
        state.apply(slice(&name, vec![with_int("model", usize::from(index % 4 == 0)); 8]));
    }
    let mut members = Vec::new();
    for name in (0..MEMBERS).map(|index| format!("m{index}")) {
        state.apply(claim(&name, asking([option(8, "device.attributes['d'].model == 1")])));
        members.push(member(&name, "a", using(&[&name])));
    }
    let found = Profile::default().place_gang(&members, MEMBERS, Eviction::Never, &mut state);
    assert_eq!(found.placements.len(), MEMBERS);
    assert!(state.steps_spent() < crate::state::STEPS / 2, "{}", state.steps_spent());
}

#[test]
fn the_terms_of_many_tenants_are_paid_for_once_a_member_and_not_once_a_node() {
    let alone = |tenant: &str| {
        let others = json!([{"key": "app", "operator": "Exists"}, {"key": "app", "operator": "NotIn", "values": [tenant]}]);
        merged(
            labelled(json!({"app": tenant})),
            term("podAntiAffinity", json!({"matchExpressions": others}), HOST),
        )
    };
    let mut state = state((0..3000).map(|index| node(&format!("n{index}"), json!({}))));
    (0..2900).for_each(|index| {
        _ = state.apply(placed(&format!("p{index}"), &format!("n{index}"), alone(&format!("t{index}"))))
    });
    let members = Vec::from_iter(
        (0..32).map(|index| member(&format!("m{index}"), "ours", merged(cpus(4), alone("ours")))),
    );
    assert!(fits(&members, 32, &mut state));
}
