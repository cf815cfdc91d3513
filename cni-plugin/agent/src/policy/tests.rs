//! The index and the compiler. What the rules do to packets is tested on a real kernel.

use std::sync::Arc;

use podpath_client::watch::Event;
use podpath_cni::policy_gate::Owner;
use podpath_objects::uid::Uid;
use serde_json::{Value, json};

use super::compile::{Compiler, Setting};
use super::index::{Index, PodLink};
use super::layout::Layout;
use super::objects::Policy;
use crate::family::IpFamily;

fn uid(number: u64) -> Uid {
    Uid::from_u128(number.into())
}

fn index() -> Index {
    let mut index = Index::new("here");
    let namespace = json!({"metadata": {"name": "x", "uid": uid(0)}});
    index.take_in_namespaces(vec![Event::Applied(serde_json::from_value(namespace).unwrap())]);
    index
}

/// Its number is its UID, its version and its label.
fn pod(number: u64, node: &str, address: &str) -> Value {
    let labels = json!({"n": number.to_string()});
    let metadata = json!({"namespace": "x", "uid": uid(number), "resourceVersion": number.to_string(), "labels": labels});
    json!({"metadata": metadata, "spec": {"nodeName": node}, "status": {"podIPs": [{"ip": address}]}})
}

fn apply(index: &mut Index, pod: Value) {
    index.take_in_pods(vec![Event::Applied(serde_json::from_value(pod).unwrap())]);
}

fn link(index: &mut Index, namespace: &str, pod: Uid) {
    let owner = Owner { namespace: namespace.to_owned(), pod, addresses: vec![[10, 0, 0, 1].into()] };
    index.add_link(
        "veth1".to_owned(),
        PodLink { index: 1, bridge: Some(2), is_sealed: true, locked_to: None, owner },
    );
}

fn holders(index: &mut Index) -> Vec<String> {
    index.take_changes();
    index
        .holders()
        .map(|(address, holder)| format!("{address} {}", holder.pod.labels.get("n").unwrap()))
        .collect()
}

#[test]
fn an_address_has_one_holder_whatever_old_statuses_say() {
    let mut index = index();
    apply(&mut index, pod(1, "there", "10.0.0.1"));
    apply(&mut index, pod(2, "there", "10.0.0.1"));
    assert_eq!(holders(&mut index), ["10.0.0.1 2"]);

    let mut relabelled = pod(1, "there", "10.0.0.1");
    relabelled["metadata"]["resourceVersion"] = json!("9");
    relabelled["metadata"]["labels"]["more"] = json!("");
    apply(&mut index, relabelled);
    assert_eq!(holders(&mut index), ["10.0.0.1 2"]);

    link(&mut index, "x", uid(3));
    assert!(holders(&mut index).is_empty() && !index.knows_pod_on("veth1"));
    apply(&mut index, pod(3, "here", ""));
    assert_eq!(holders(&mut index), ["10.0.0.1 3"]);
    assert!(index.knows_pod_on("veth1"));
}

#[test]
fn a_static_pod_is_known_by_its_mirror_in_its_own_namespace_only() {
    let mut mirror = pod(1, "here", "");
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "0123abcd"});
    for (namespace, is_known) in [("x", true), ("y", false)] {
        let mut index = index();
        apply(&mut index, mirror.clone());
        link(&mut index, namespace, "0123abcd".into());
        assert_eq!(index.knows_pod_on("veth1"), is_known);
    }
}

fn layout(index: &Index, spec: Value) -> Arc<Layout> {
    let policy: Policy =
        serde_json::from_value(json!({"metadata": {"namespace": "x"}, "spec": spec})).unwrap();
    let setting = Setting { families: vec![IpFamily::V4], beside_services: None, has_bridge_rules: true };
    Compiler::new(setting).compile([policy].iter(), &index.locals()).layout
}

#[test]
fn only_policies_of_this_nodes_pods_cost_rules() {
    let spec = json!({"policyTypes": ["Ingress"], "ingress": [{"from": [{"podSelector": {}}, {"podSelector": {}}]}]});
    for (node, groups) in [("here", 1), ("there", 0)] {
        let mut index = index();
        apply(&mut index, pod(1, node, "10.0.0.1"));
        assert_eq!(layout(&index, spec.clone()).groups.len(), groups);
    }
}

#[test]
fn what_is_not_understood_allows_nothing() {
    let mut index = index();
    apply(&mut index, pod(1, "here", "10.0.0.1"));
    for (rule, allows) in [
        (json!({}), true),
        (json!({"from": [{"serviceAccountSelector": {}}]}), false),
        (json!({"from": [{"ipBlock": {"cidr": "10.0.0.0/8", "except": ["nonsense"]}}]}), false),
        (json!({"ports": [{"protocol": "ICMP"}]}), false),
    ] {
        let layout = layout(&index, json!({"policyTypes": ["Ingress"], "ingress": [rule]}));
        assert_eq!(layout.listed_sets["ingress_ip"].elements.len(), 1);
        assert_eq!(layout.chains.keys().any(|name| name.starts_with("policy_")), allows, "{rule}");
    }
}

#[test]
fn a_pod_that_the_apiserver_has_lost_is_shut_in_only_where_its_namespace_has_a_policy() {
    let spec = json!({"podSelector": {"matchLabels": {"a": "b"}}, "policyTypes": ["Egress"], "egress": [{}]});
    for (namespace, isolated) in [("x", 1), ("y", 0)] {
        let mut index = index();
        link(&mut index, namespace, uid(1));
        let layout = layout(&index, spec.clone());
        assert_eq!(layout.listed_sets["egress_ip"].elements.len(), isolated);
        assert!(!layout.chains.keys().any(|name| name.starts_with("policy_")));
    }
}
