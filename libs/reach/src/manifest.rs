//! A policy from a file. One that the apiserver would refuse, or read otherwise than it was meant, is an error.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::networking::v1::{NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::Selector;
use podpath_rules::cidr;
use podpath_schema::{Shape, check_selectors};
use serde_json::Value;

/// One that names no namespace is in `namespace`.
pub fn read_policy(mut object: Value, namespace: &str) -> Result<NetworkPolicy> {
    check_selectors(&object)?;
    podpath_objects::json::drop_nulls(&mut object);
    // Older clusters exported one.
    object.as_object_mut().map(|fields| fields.remove("status"));
    Shape::built_in(&object).check(&object)?;
    let mut policy: NetworkPolicy = serde_json::from_value(object)?;
    ensure!(policy.metadata.name.is_some(), "it has no metadata.name");
    policy.metadata.namespace =
        policy.metadata.namespace.filter(|named| !named.is_empty()).or(Some(namespace.to_owned()));
    let spec = policy.spec.get_or_insert_default();
    spec.pod_selector.iter().try_for_each(check_selector)?;
    for kind in spec.policy_types.iter().flatten() {
        ensure!(
            kind == "Ingress" || kind == "Egress",
            "the policy type {kind:?} is neither Ingress nor Egress"
        );
    }
    let ingress = spec.ingress.iter().flatten().map(|rule| (&rule.from, &rule.ports));
    let egress = spec.egress.iter().flatten().map(|rule| (&rule.to, &rule.ports));
    for (peers, ports) in ingress.chain(egress) {
        peers.iter().flatten().try_for_each(check_peer)?;
        ports.iter().flatten().try_for_each(check_port)?;
    }
    Ok(policy)
}

fn check_selector(selector: &LabelSelector) -> Result<()> {
    Ok(Selector::try_from(selector.clone()).map(drop)?)
}

fn check_peer(peer: &NetworkPolicyPeer) -> Result<()> {
    let selectors: Vec<_> = peer.pod_selector.iter().chain(&peer.namespace_selector).collect();
    ensure!(selectors.is_empty() == peer.ip_block.is_some(), "a peer needs either an ipBlock or selectors");
    if let Some(block) = &peer.ip_block {
        let parse = |text: &str| cidr::parse(text).with_context(|| format!("{text:?} is not a CIDR"));
        let range = parse(&block.cidr)?;
        for text in block.except.iter().flatten() {
            let hole = parse(text)?;
            ensure!(range.contains(&hole) && range != hole, "{text} is not a part of {}", block.cidr);
        }
    }
    selectors.into_iter().try_for_each(check_selector)
}

fn check_port(port: &NetworkPolicyPort) -> Result<()> {
    let protocol = port.protocol.as_deref().unwrap_or("TCP");
    ensure!(["TCP", "UDP", "SCTP"].contains(&protocol), "the protocol {protocol:?} is not TCP, UDP or SCTP");
    match (&port.port, port.end_port) {
        (Some(IntOrString::Int(first)), last) => {
            let last = last.unwrap_or(*first);
            ensure!(
                1 <= *first && *first <= last && last <= 65_535,
                "{first} to {last} is not a range of ports"
            );
        }
        (_, Some(_)) => bail!("endPort needs a port by number"),
        (Some(IntOrString::String(name)), None) => {
            ensure!(name.contains(|c: char| c.is_ascii_lowercase()), "{name:?} is not a port's name");
        }
        (None, None) => {}
    }
    Ok(())
}
