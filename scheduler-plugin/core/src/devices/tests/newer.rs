//! What is on by default from Kubernetes 1.36 and 1.37.

use serde_json::{Value, json};

use super::{allocate, ask, cluster, given};
use crate::fixtures::devices::*;
use crate::fixtures::*;

#[test]
fn a_tainted_device_goes_only_to_a_request_that_tolerates_it() {
    #[rustfmt::skip]
    let cases = [
        ("NoSchedule", json!([]), false), ("NoExecute", json!([]), false), ("None", json!([]), true),
        ("NoSchedule", json!([{"key": "sick", "value": "very"}]), true),
        ("NoSchedule", json!([{"key": "sick", "value": "a bit"}]), false),
        ("NoExecute", json!([{"operator": "Exists", "effect": "NoSchedule"}]), false),
        ("NoExecute", json!([{"operator": "Exists"}]), true),
    ];
    for (effect, tolerations, is_given) in cases {
        let taint = json!({"key": "sick", "value": "very", "effect": effect});
        let rule = object(
            "DeviceTaintRule",
            "rule",
            json!({"spec": {"deviceSelector": {"pool": "a"}, "taint": taint}}),
        );
        for objects in [vec![slice("a", [json!({"taints": [taint]})])], vec![slice("a", plain(1)), rule]] {
            let request = merged(option(1, ""), json!({"tolerations": tolerations}));
            let found = ask("p", asking([request]), &mut cluster(&["a"], objects));
            let expected =
                if is_given { "r0=a/g0" } else { "0 free, and 1 with a taint that it does not tolerate" };
            assert!(found.contains(expected), "{effect} {tolerations}: {found}");
        }
    }
}

#[test]
fn partitions_share_their_counters_whichever_slice_has_them() {
    let counters = json!([{"name": "gpu", "counters": {"memory": {"value": "8Gi"}}}]);
    let part = |size: &str| json!({"consumesCounters": [{"counterSet": "gpu", "counters": {"memory": {"value": size}}}]});
    let parts = || ["4Gi", "8Gi", "4Gi"].map(part);
    let of_two = json!({"driver": "d", "nodeName": "a", "pool": {"name": "a", "resourceSliceCount": 2}});
    let apart = object(
        "ResourceSlice",
        "counters",
        json!({"spec": merged(of_two.clone(), json!({"sharedCounters": counters}))}),
    );
    let together = slice_with("a", json!({"nodeName": "a", "sharedCounters": counters}), parts());
    for objects in [vec![together], vec![slice_with("a", of_two.clone(), parts()), apart]] {
        let mut state = cluster(&["a"], objects);
        let found = ["p", "q", "r"].map(|name| ask(name, asking([option(1, "")]), &mut state));
        assert_eq!(found[..2], ["r0=a/g0", "r0=a/g2"]);
        assert!(found[2].contains("3 matching, 0 free; held by p, q."), "{}", found[2]);
    }
    let message = ask("p", asking([option(1, "")]), &mut cluster(&["a"], [slice_with("a", of_two, parts())]));
    assert!(message.contains("the pool a of d is incomplete"), "{message}");
}

#[test]
fn a_share_is_rounded_up_as_its_policy_says_and_shares_add_up() {
    let range = json!({"default": "2Gi", "validRange": {"min": "2Gi", "max": "6Gi", "step": "2Gi"}});
    let values = json!({"default": "1Gi", "validValues": ["1Gi", "5Gi"]});
    #[rustfmt::skip]
    let cases = [
        // policy, asked, consumed, how many such shares 10 GiB have
        (Value::Null, Some("3Gi"), "3Gi", 3), (Value::Null, None, "10Gi", 1), (Value::Null, Some("11Gi"), "", 0),
        (range.clone(), None, "2Gi", 5), (range.clone(), Some("1"), "2Gi", 5), (range.clone(), Some("3Gi"), "4Gi", 2),
        (range, Some("7Gi"), "", 0), (values.clone(), Some("2Gi"), "5Gi", 2), (values, Some("6Gi"), "", 0),
    ];
    for (policy, asked, consumed, count) in cases {
        let device = json!({"allowMultipleAllocations": true, "capacity": {"m": {"value": "10Gi", "requestPolicy": policy}}});
        let mut state = cluster(&["a"], [slice("a", [device])]);
        let requests = asked.map_or(json!({}), |asked| json!({"m": asked}));
        let mut shares = Vec::new();
        for name in (0..6).map(|index| format!("p{index}")) {
            state.apply(claim(
                &name,
                asking([merged(option(1, ""), json!({"capacity": {"requests": requests}}))]),
            ));
            for allocation in allocate(&pod(&name, using(&[&name])), &mut state).unwrap_or_default() {
                shares.extend(
                    allocation.devices.results[0].consumed_capacity.values().map(ToString::to_string),
                );
            }
        }
        assert_eq!(shares, vec![consumed; count], "{asked:?}");
    }
}

#[test]
fn a_device_that_is_ready_goes_before_one_with_binding_conditions() {
    let mut state = cluster(&["a"], [slice("a", [json!({"bindingConditions": ["attached"]}), json!({})])]);
    assert_eq!(["p", "q"].map(|name| ask(name, asking([option(1, "")]), &mut state)), ["r0=a/g1", "r0=a/g0"]);
}

#[test]
fn an_extended_resource_takes_devices_only_where_the_node_does_not_list_it() {
    let gpus = object("DeviceClass", "gpus", json!({"spec": {"extendedResourceName": "example.com/gpu"}}));
    let mut state = cluster(&["a"], [slice("a", plain(3)), gpus]);
    let container = |count: &str| json!({"resources": {"requests": {"cpu": "1m", "example.com/gpu": count}}});
    let wanting = |name| pod(name, json!({"spec": {"containers": [container("1"), {}, container("1")]}}));
    assert_eq!(given(&wanting("p"), &mut state), "container-0-request-1=a/g0 container-2-request-1=a/g1");
    let message = given(&wanting("q"), &mut state);
    assert!(message.contains("of the extended resources needs 1 device of class gpus"), "{message}");
    state.apply(node("b", json!({"status": {"allocatable": {"example.com/gpu": "2"}}})));
    assert_eq!(given(&wanting("q"), &mut state), "");
}

#[test]
fn a_device_with_a_field_that_is_not_built_is_passed_over_and_named() {
    let grouped = json!([{"counterSet": "gpu", "compatibilityGroups": ["mig"]}]);
    for (device, field) in [
        (json!({"consumesCounters": grouped}), "compatibilityGroups"),
        (json!({"nodeAllocatableResources": {"cpu": {}}}), "nodeAllocatableResources"),
    ] {
        let message = ask("p", asking([option(1, "")]), &mut cluster(&["a"], [slice("a", [device])]));
        assert!(message.contains(&format!("the device g0 has {field}, which rust-scheduler")), "{message}");
    }
}

#[test]
fn a_list_rules_a_device_out_only_for_those_who_read_it() {
    let listed = || {
        cluster(
            &["a"],
            [slice("a", [json!({"attributes": {"roots": {"ints": [1, 2]}, "numa": {"int": 0}}})])],
        )
    };
    let matching = merged(asking([option(1, "")]), json!({"constraints": [{"matchAttribute": "d/roots"}]}));
    for (devices, expected) in [
        (asking([option(1, "device.attributes['d'].numa == 0")]), "r0=a/g0"),
        (asking([option(1, "!has(device.attributes['d'].roots)")]), "the device g0 has a list as d/roots"),
        (matching, "d/roots (a list, which cannot be compared)"),
    ] {
        let found = ask("p", devices, &mut listed());
        assert!(found.contains(expected), "{found}");
    }
}

#[test]
fn a_domain_is_in_the_attributes_only_of_devices_that_have_it() {
    for (selector, expected) in
        [("'x.io' in device.attributes", "r0=a/g1"), ("!('x.io' in device.attributes)", "r0=a/g0")]
    {
        let mut state = cluster(&["a"], [slice("a", [json!({}), with_int("x.io/speed", 1)])]);
        assert_eq!(ask("p", asking([option(1, selector)]), &mut state), expected);
    }
}

#[test]
fn pools_are_tried_by_name_once_they_are_whole_and_their_node_can_use_them() {
    let pool = |name, spec| slice_with(name, merged(json!({"nodeName": "a"}), spec), plain(1));
    for (first, expected) in [
        (json!({}), "r0=x/g0"),
        (json!({"pool": {"resourceSliceCount": 2}}), "r0=y/g0"),
        (json!({"skipNodeOperations": ["*"]}), "r0=y/g0"),
    ] {
        let mut state = cluster(&["a"], [pool("y", json!({})), pool("x", first)]);
        assert_eq!(ask("p", asking([option(1, "")]), &mut state), expected);
    }
}
