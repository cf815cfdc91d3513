//! What Kubernetes 1.35 and later add, and what cannot be read at all.

use serde_json::{Value, json};

use super::feasible;
use crate::fixtures::*;

const NONE: &str = "0/2 nodes are available:";

#[test]
fn a_pod_goes_only_where_its_features_are_declared() {
    let restart = |action: &str| json!([{"restartPolicyRules": [{"action": action}]}]);
    let mounts = json!([{"volumeMounts": [{"bindMountOptions": ["noexec"]}]}]);
    #[rustfmt::skip]
    let cases = [
        ("RestartAllContainersOnContainerExits", json!({"initContainers": restart("RestartAllContainers")}), "a"),
        ("RestartAllContainersOnContainerExits", json!({"containers": restart("Restart")}), "a b"),
        ("UserNamespacesHostNetworkSupport", json!({"hostNetwork": true, "hostUsers": false}), "a"),
        ("UserNamespacesHostNetworkSupport", json!({"hostUsers": false}), "a b"),
        ("VolumeBindMountOptions", json!({"containers": mounts}), "a"),
        ("Another", json!({"containers": mounts}), "0/2 nodes are available: 2 node(s) didn't match Pod's required features."),
    ];
    for (feature, spec, expected) in cases {
        let declaring = node("a", json!({"status": {"declaredFeatures": ["Later", feature]}}));
        let mut state = state([declaring, node("b", json!({}))]);
        assert_eq!(feasible(&pod("new", json!({"spec": spec})), &mut state), expected, "{spec}");
    }
}

#[test]
fn tolerations_compare_integers() {
    #[rustfmt::skip]
    let cases = [
        ("950", "Gt", "900", true), ("900", "Gt", "900", false), ("1000", "Lt", "900", false), ("0", "Lt", "1", true),
        ("5", "Gt", "-5", true), ("high", "Gt", "1", false), ("0950", "Gt", "900", false), ("1", "Near", "1", false),
    ];
    for (taint, operator, value, tolerates) in cases {
        let taints = json!([{"key": "sla", "value": taint, "effect": "NoSchedule"}]);
        let mut state = state([node("a", json!({"spec": {"taints": taints}}))]);
        let pod = pod(
            "new",
            json!({"spec": {"tolerations": [{"key": "sla", "operator": operator, "value": value}]}}),
        );
        assert_eq!(feasible(&pod, &mut state) == "a", tolerates, "{taint} {operator} {value}");
    }
}

fn bound_to(volume: Value) -> crate::State {
    let claim = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": "v"}});
    state([object("PersistentVolumeClaim", "data", claim), object("PersistentVolume", "v", volume)])
}

#[test]
fn a_driver_may_keep_pods_off_the_nodes_that_lack_it() {
    let mut state = bound_to(json!({"spec": {"csi": {"driver": "disks", "volumeHandle": "h"}}}));
    let pod = pod("new", claiming("data"));
    let driver = |prevents: bool| {
        object("CSIDriver", "disks", json!({"spec": {"preventPodSchedulingIfMissing": prevents}}))
    };
    for name in ["a", "b"] {
        state.apply(node(name, json!({})));
    }
    state.apply(driver(true));
    assert_eq!(
        feasible(&pod, &mut state),
        format!("{NONE} 2 disks CSI driver is not installed on the node.")
    );
    state.apply(object(
        "CSINode",
        "a",
        json!({"metadata": {"uid": "csi"}, "spec": {"drivers": [{"name": "disks"}]}}),
    ));
    assert_eq!(feasible(&pod, &mut state), "a");
    state.apply(driver(false));
    assert_eq!(feasible(&pod, &mut state), "a b");
}

#[test]
fn an_in_tree_volume_goes_by_its_drivers_zone_label_where_it_is_migrated() {
    let affinity = json!({"required": among("failure-domain.beta.kubernetes.io/zone", "z1")});
    let mut state =
        bound_to(json!({"spec": {"awsElasticBlockStore": {"volumeID": "h"}, "nodeAffinity": affinity}}));
    for (name, zone, plugins) in
        [("a", "z1", "x,kubernetes.io/aws-ebs"), ("b", "z2", "kubernetes.io/aws-ebs"), ("c", "z1", "")]
    {
        state.apply(node(name, labelled(json!({"topology.ebs.csi.aws.com/zone": zone}))));
        let metadata = json!({"uid": format!("csi-{name}"), "annotations": {"storage.alpha.kubernetes.io/migrated-plugins": plugins}});
        state.apply(object("CSINode", name, json!({"metadata": metadata, "spec": {}})));
    }
    assert_eq!(feasible(&pod("new", claiming("data")), &mut state), "a");
}

#[test]
fn what_is_not_built_is_refused_by_name() {
    let in_both = merged(
        labelled(json!({"scheduling.x-k8s.io/pod-group": "g"})),
        json!({"spec": {"schedulingGroup": {"podGroupName": "g"}}}),
    );
    for (fields, expected) in [
        (json!({"spec": {"schedulingGroup": {}}}), "spec.schedulingGroup without podGroupName"),
        (json!({"spec": {"workloadRef": {"name": "g"}}}), "spec.workloadRef"),
        (in_both, "each name a gang"),
    ] {
        let message = feasible(&pod("new", fields), &mut state([node("a", json!({}))]));
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_pod_that_cannot_be_read_whole_still_takes_its_room() {
    let full = "0/1 nodes are available: 1 Insufficient cpu.";
    let term = json!({"matchExpressions": [{"key": "a", "operator": "Resembles"}]});
    let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let requests = json!({"requests": {"cpu": "3"}});
    #[rustfmt::skip]
    let cases = [
        (json!({"status": {"startTime": "9999-12-31T23:59:59Z"}}), ["a", full]),
        (json!({"spec": {"affinity": affinity, "tolerations": [{"effect": "Novel"}]}}), ["a", full]),
        (json!({"spec": {"containers": [{"resources": requests, "ports": [{"hostPort": "http"}]}]}}), ["a", full]),
        // With no telling how large it is, it fills the node.
        (json!({"spec": {"overhead": {"cpu": "plenty"}}}), ["0/1 nodes are available: 1 Too many pods.", "0/1 nodes are available: 1 Insufficient cpu, 1 Too many pods."]),
    ];
    for (fields, expected) in cases {
        let mut state = state([node("a", json!({}))]);
        state.apply(object(
            "Pod",
            "old",
            merged(merged(cpus(3), json!({"spec": {"nodeName": "a"}})), fields.clone()),
        ));
        assert_eq!([1, 2].map(|count| feasible(&pod("new", cpus(count)), &mut state)), expected, "{fields}");
    }
}
