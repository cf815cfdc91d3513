//! The rules of allocation. Agreement with kube-scheduler at large is the differential test's to show.

mod exhaustive;
mod hard;
mod newer;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::config::Config;
use crate::fixtures::devices::*;
use crate::fixtures::*;
use crate::model::{Allocation, Object, Pod};
use crate::state::NodeId;
use crate::{Profile, State};

fn assume_devices(state: &mut State, pod: &Pod, node: NodeId) -> bool {
    let Some(edits) = state.claims_for(pod, node) else { return false };
    edits.into_iter().for_each(|(key, record)| drop(state.devices.replace_claim(&key, Some(record))));
    true
}

fn cluster(nodes: &[&str], objects: impl IntoIterator<Item = Object>) -> State {
    let mut state = state(nodes.iter().map(|name| node(name, json!({}))));
    for object in objects.into_iter().chain([class()]) {
        state.apply(object);
    }
    state
}

/// Places the pod, and hands back what its claims are given; or its message.
fn allocate(pod: &Pod, state: &mut State) -> Result<Vec<Arc<Allocation>>, String> {
    let node = Profile::default().decide(pod, state).map_err(|why| why.to_string())?.node;
    assert!(assume_devices(state, pod, node));
    Ok(state.devices.claims_of(pod).filter_map(|record| record.allocation().cloned()).collect())
}

/// As `request=pool/device`, or the message.
fn given(pod: &Pod, state: &mut State) -> String {
    let describe = |allocations: Vec<Arc<Allocation>>| {
        let results = allocations.iter().flat_map(|allocation| &allocation.devices.results);
        Vec::from_iter(results.map(|it| format!("{}={}/{}", it.request, it.pool, it.device))).join(" ")
    };
    allocate(pod, state).map_or_else(|why| why, describe)
}

/// For a new pod of this name, with a claim of its own.
fn ask(name: &str, devices: Value, state: &mut State) -> String {
    state.apply(claim(name, devices));
    given(&pod(name, using(&[name])), state)
}

fn all() -> Value {
    json!({"deviceClassName": "any", "allocationMode": "All"})
}

#[test]
fn each_kind_of_request_gets_the_right_devices_or_says_what_is_short() {
    let numa = |value| format!("device.attributes['d'].numa == {value}");
    let aligned = |requests| merged(requests, json!({"constraints": [{"matchAttribute": "d/numa"}]}));
    let apart = |requests| merged(requests, json!({"constraints": [{"distinctAttribute": "d/numa"}]}));
    let admin = |option| merged(option, json!({"adminAccess": true}));
    #[rustfmt::skip]
    let cases = [
        ("a held device is passed over", asking([option(2, "")]), "r0=a/g1 r0=a/g2"),
        ("a selector", asking([option(1, &numa(1))]), "r0=a/g2"),
        ("cel.bind", asking([option(1, "cel.bind(it, device.attributes['d'], it.numa == 1)")]), "r0=a/g2"),
        ("an unknown domain is empty", asking([option(1, "!has(device.attributes['x'].y)")]), "r0=a/g1"),
        ("an early request makes way", asking([option(1, ""), option(1, &numa(0))]), "r0=a/g2 r1=a/g1"),
        ("matchAttribute", aligned(asking([option(1, ""), option(1, "")])), "r0=a/g2 r1=a/g3"),
        ("distinctAttribute", apart(asking([option(2, "")])), "r0=a/g1 r0=a/g2"),
        ("firstAvailable", asking([json!([option(5, ""), option(1, &numa(1))])]), "r0/o1=a/g2"),
        ("All", asking([merged(option(0, "device.attributes['d'].?numa.orValue(9) == 1"), all())]), "r0=a/g2 r0=a/g3"),
        ("admin access sees held devices", asking([admin(option(2, ""))]), "r0=a/g0 r0=a/g1"),
        ("too many", asking([option(5, "")]), "1 cannot allocate all claims. The request \"r0\" of claim \"p\" needs 5 devices of class any; the closest node, a, has 5 matching, 4 free; held by old."),
        ("All needs every match free", asking([all()]), "needs all matching devices of class any; the closest node, a, has 5 matching, 4 free"),
        ("All needs a match", asking([merged(option(0, "false"), all())]), "0 matching, 0 free."),
        ("a device without the attribute is out", aligned(asking([option(3, "")])), "4 free, and too few have the same d/numa"),
        ("requests compete", asking([option(3, ""), option(2, "")]), "\"r1\" of claim \"p\" needs 2 devices of class any; the closest node, a, has 5 matching, 4 free, and the pod's earlier requests leave too few"),
        ("an unknown name is an error", asking([option(1, &numa(7))]), "and the device g4 makes a selector fail: no such key: numa"),
        ("no class", asking([json!({"deviceClassName": "none"})]), "request r0: device class none does not exist"),
        ("a mode of the future", asking([json!({"allocationMode": "Some"})]), "rust-scheduler cannot allocate ResourceClaim \"p-claim\", which has an allocationMode"),
        ("a selector of the future", asking([option(1, "device.shine()")]), "rust-scheduler cannot compile a selector of request r0"),
    ];
    for (rule, devices, expected) in cases {
        let listed = [0, 0, 1, 1].map(|value| with_int("numa", value)).into_iter().chain(plain(1));
        let mut state = cluster(&["a"], [slice("a", listed), held("old", "a", &[0], &["old"])]);
        let found = ask("p", devices, &mut state);
        assert!(
            found == expected || (!expected.starts_with("r0") && found.contains(expected)),
            "{rule}: {found}"
        );
    }
}

#[test]
fn a_pod_needs_its_claims_to_exist_and_to_be_its_own() {
    let from_template = |status: Value| {
        let claims = json!([{"name": "gpu", "resourceClaimTemplateName": "t"}]);
        json!({"spec": {"resourceClaims": claims}, "status": {"resourceClaimStatuses": status}})
    };
    let crowd: Vec<_> = (0..256).map(|index| format!("user{index}")).collect();
    let crowd: Vec<_> = crowd.iter().map(String::as_str).collect();
    #[rustfmt::skip]
    let cases = [
        (using(&["absent"]), "waiting for ResourceClaim \"ns/absent-claim\", which does not exist"),
        (from_template(json!([])), "waiting for ResourceClaim \"gpu\" to be made"),
        (from_template(json!([{"name": "gpu", "resourceClaimName": "free-claim"}])), "(pod is not owner)"),
        (using(&["leaving"]), "resourceclaim \"leaving-claim\" is being deleted"),
        (using(&["full"]), "is in use by 256 pods"),
        (using(&["shared"]), "r0=b/g0"),
        (using(&["free", "free"]), "r0=a/g1 r0=a/g1"),
        (using(&["shared", "free"]), "1 cannot allocate all claims, 1 resourceclaim not available on the node."),
    ];
    for (fields, expected) in cases {
        let leaving = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
        let claims = [
            claim("free", asking([option(1, "")])),
            object("ResourceClaim", "leaving-claim", leaving),
            held("full", "a", &[0], &crowd),
            held("shared", "b", &[0], &["other"]),
        ];
        let mut state =
            cluster(&["a", "b"], claims.into_iter().chain([slice("a", plain(2)), slice("b", plain(1))]));
        let found = given(&pod("p", fields), &mut state);
        assert!(found.contains(expected), "{found}");
    }
}

#[test]
fn a_pool_that_spans_nodes_gives_each_device_once_and_only_of_its_newest_generation() {
    let spec = json!({"nodeSelector": among("kubernetes.io/hostname", "b"), "pool": {"generation": 2}});
    let old = json!({"driver": "d", "allNodes": true, "pool": {"name": "rack", "generation": 1, "resourceSliceCount": 1}, "devices": [{"name": "x"}]});
    let pools = [slice_with("rack", spec, plain(1)), object("ResourceSlice", "old", json!({"spec": old}))];
    let mut state = cluster(&["a", "b"], pools);
    state.apply(claim("p", asking([option(1, "")])));
    let allocation = allocate(&pod("p", using(&["p"])), &mut state).unwrap().remove(0);
    assert_eq!(
        allocation.node_selector.as_ref().unwrap().values_of("kubernetes.io/hostname").unwrap(),
        [Box::<str>::from("b")]
    );
    assert!(ask("q", asking([option(1, "")]), &mut state).contains("1 matching, 0 free; held by p."));
    state.delete(uid("slice-rack"));
    assert_eq!(ask("q", asking([option(1, "")]), &mut state), "r0=rack/x");
}

#[test]
fn a_bad_pool_fails_its_own_node_and_no_other() {
    let incomplete = slice_with("a", json!({"nodeName": "a", "pool": {"resourceSliceCount": 2}}), plain(1));
    let has_one = "device.attributes['d'].n == 1";
    let cases = [
        (
            slice("a", vec![json!({"name": "twin"}); 2]),
            option(1, ""),
            "the pool a of d lists the device twin twice",
        ),
        (incomplete, all(), "the pool a of d is incomplete"),
        (slice("a", plain(1)), option(1, has_one), "the device g0 makes a selector fail"),
    ];
    for (bad, request, expected) in cases {
        let mut state = cluster(&["a", "b"], [bad, slice("b", [with_int("n", 1)])]);
        assert_eq!(ask("p", asking([request.clone()]), &mut state), "r0=b/g0");
        state.delete(uid("b"));
        let message = ask("q", asking([request]), &mut state);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_message_names_no_pod_of_another_namespace() {
    let mut state = cluster(&["a"], [slice("a", plain(1)), held("old", "a", &[0], &["secret"])]);
    let elsewhere = json!({"metadata": {"namespace": "other"}});
    let devices = json!({"spec": {"devices": asking([option(1, "")])}});
    state.apply(object("ResourceClaim", "p-claim", merged(devices, elsewhere.clone())));
    let message = given(&pod("p", merged(using(&["p"]), elsewhere)), &mut state);
    assert!(message.ends_with("held by 1 in other namespaces."), "{message}");
}

#[test]
fn small_claims_are_packed_unless_the_profile_says_otherwise() {
    let nodes_used = |config: &str, pods: usize| {
        let header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n";
        let profile = Profile::from(Config::parse(&format!("{header}{config}")).unwrap().profiles.remove(0));
        let names: Vec<_> = (0..500).map(|index| format!("n{index}")).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let mut state = cluster(&names, names.iter().map(|name| slice(name, plain(8))));
        // Its pods are spread by default, and an empty node has the most CPU left.
        state.apply(object("Service", "web", json!({"spec": {"selector": {"app": "web"}}})));
        let size = json!({"spec": {"containers": [{"resources": {"requests": {"cpu": "500m"}}}]}});
        let mut used = BTreeSet::new();
        for name in (0..pods).map(|index| format!("p{index}")) {
            state.apply(claim(&name, asking([option(1, "")])));
            let fields = merged(merged(using(&[&name]), size.clone()), labelled(json!({"app": "web"})));
            let pod = Arc::new(pod(&name, fields));
            let node = profile.decide(&pod, &mut state).unwrap().node;
            assert!(assume_devices(&mut state, &pod, node));
            state.place(pod, &state.host(node).node.metadata.name.clone());
            used.insert(node);
        }
        used.len()
    };
    assert_eq!(nodes_used("", 2000), 250);
    assert_eq!(nodes_used("profiles: [{plugins: {score: {disabled: [{name: DevicePacking}]}}}]", 16), 16);
}

#[test]
fn an_earlier_option_and_the_pods_own_wishes_count_for_more_than_packing() {
    let objects = || [slice("a", plain(2)), slice("b", plain(2)), held("old", "a", &[0], &["old"])];
    let options = asking([json!([option(2, ""), option(1, "")])]);
    assert_eq!(ask("p", options, &mut cluster(&["a", "b"], objects())), "r0/o0=b/g0 r0/o0=b/g1");

    let mut state = cluster(&["a", "b"], objects().into_iter().chain([claim("p", asking([option(1, "")]))]));
    let wish =
        json!([{"weight": 1, "preference": among("kubernetes.io/hostname", "b")["nodeSelectorTerms"][0]}]);
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": wish}});
    assert_eq!(
        given(&pod("p", merged(using(&["p"]), json!({"spec": {"affinity": affinity}}))), &mut state),
        "r0=b/g0"
    );
}

#[test]
fn a_profile_without_the_plugin_refuses_what_needs_it() {
    let mut settings = crate::Settings::default();
    settings.filters.retain(|name| *name != "DynamicResources");
    let mut state = cluster(&["a"], [slice("a", plain(1)), claim("p", asking([option(1, "")]))]);
    let extended = json!({"spec": {"containers": [{"resources": {"requests": {"deviceclass.resource.kubernetes.io/any": "1"}}}]}});
    for fields in [using(&["p"]), extended] {
        let diagnosis = Profile::from(settings.clone()).decide(&pod("p", fields), &mut state).unwrap_err();
        assert!(
            diagnosis.is_our_limit() && diagnosis.to_string().contains("DynamicResources"),
            "{diagnosis}"
        );
    }
}
