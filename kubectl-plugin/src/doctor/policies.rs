//! Whether our network enforces the cluster's NetworkPolicies. An agent that does not is not ready. Its admin port is
//! on its node's loopback, so its log tells why.

use std::collections::HashSet;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use podpath_client::api::Request;
use podpath_objects::names::{STAGE_LABEL, enforcement};
use podpath_objects::object::Kind;
use podpath_objects::text::some_of;

use super::facts::{AgentLogs, Complaint, Facts};
use super::health::StageHealth;
use crate::cluster::Cluster;
use crate::objects::{Object, PodExt};

const LOGS_READ: usize = 50;

/// That an agent is not ready is a fault by itself, so a log that cannot be read only leaves out the cause.
pub(super) async fn read_agents(cluster: &Cluster, pods: &[Pod]) -> AgentLogs {
    let unready = pods.iter().filter(|pod| pod.label(STAGE_LABEL) == Some("cni") && !pod.is_ready());
    let read = async |agent: &Pod| {
        let path = Kind::POD.path(&cluster.podpath_namespace, agent.name()) + "/log";
        let request = Request::get(path).accept("*/*").query("tailLines", "1000");
        Some((agent.node_name().to_owned(), cluster.client.send(&request).await.ok()?))
    };
    let mut found = AgentLogs::default();
    for (node, log) in join_all(unready.take(LOGS_READ).map(read)).await.into_iter().flatten() {
        let log = String::from_utf8_lossy(&log);
        if log.contains("--take-over") {
            found.not_taken_over.push(node.clone());
        }
        found.complaints.extend(complaint(&log).map(|reason| Complaint { node, reason }));
    }
    found
}

fn complaint(log: &str) -> Option<String> {
    let (state, line) = log.lines().rev().find_map(|line| Some((field(line, "enforcement")?, line)))?;
    (state == enforcement::AT_FAULT).then(|| field(line, "reason").unwrap_or_default())
}

/// A field of a line in either of the log's formats, both of which quote a text as JSON does.
fn field(line: &str, name: &str) -> Option<String> {
    let (_, value) = line.split_once(&format!(" {name}=")).or(line.split_once(&format!("\"{name}\":")))?;
    serde_json::Deserializer::from_str(value).into_iter().next()?.ok()
}

/// The chart always gives the flag, so an agent without it is of a release that has no enforcement.
fn is_told_to_enforce(agent: &Pod) -> bool {
    let mut arguments = agent.app_containers().iter().flat_map(|container| container.args.iter().flatten());
    arguments.any(|argument| argument == "--network-policy=true")
}

pub(super) fn check(health: &mut StageHealth, facts: &Facts) {
    let others = health.check("whether there are policies of other kinds", &facts.other_policies);
    if let Some(others) = others.filter(|others| !others.is_empty()) {
        let fault = format!("podpath's network does not enforce these: {}.", some_of(others, 3));
        health.fault(
            fault,
            "Write them as NetworkPolicies and delete them, or use the network that they are for.",
            Vec::new(),
        );
    }
    if let Some(first) = facts.agents.complaints.first() {
        let nodes: Vec<_> = facts.agents.complaints.iter().map(|complaint| &complaint.node).collect();
        let fault =
            format!("NetworkPolicy is not enforced in full on {}: {}.", some_of(&nodes, 3), first.reason);
        health.fault(fault, "Read the agent's log.", vec![facts.logs("cni")]);
    }
    let without = nodes_without_agent(facts);
    if !without.is_empty() {
        health.notes.push(format!("No agent runs on {}.", some_of(&without, 3)));
    }

    let policies = health.check("whether there are NetworkPolicies", &facts.network_policies);
    let Some(policies) = policies.filter(|policies| !policies.is_empty()) else { return };
    let agents = facts.pods_of("cni");
    if agents.is_empty() {
        health.unchecked.push("whether NetworkPolicies are enforced: no agent runs as a pod".to_owned());
        return;
    }
    if !without.is_empty() {
        let fault = format!(
            "On {}, podpath does not enforce the NetworkPolicy {}.",
            some_of(&without, 3),
            some_of(policies, 3)
        );
        health.fault(
            fault,
            "Let the agent onto every node with cni.nodeSelector, unless another network enforces there.",
            Vec::new(),
        );
    }
    let off: Vec<_> =
        agents.iter().filter(|agent| !is_told_to_enforce(agent)).map(|agent| agent.node_name()).collect();
    if !off.is_empty() {
        let fault =
            format!("On {}, nothing enforces the NetworkPolicy {}.", some_of(&off, 3), some_of(policies, 3));
        health.fault(fault, "Upgrade with cni.networkPolicy=true.", Vec::new());
    }
}

/// Where some nodes have one.
fn nodes_without_agent(facts: &Facts) -> Vec<&str> {
    let covered: HashSet<_> = facts.pods_of("cni").into_iter().map(PodExt::node_name).collect();
    let nodes = facts.nodes.iter().flatten().map(Object::name);
    nodes.filter(|node| !covered.is_empty() && !covered.contains(node)).collect()
}

#[cfg(test)]
mod tests {
    use super::complaint;

    #[test]
    fn the_last_word_on_enforcement_counts() {
        let fault = r#"2026-01-01T00:00:00Z  WARN NetworkPolicy is not enforced in full enforcement="at-fault" reason="load \"x\" now""#;
        let right = r#"{"message":"NetworkPolicy is not enforced in full","enforcement":"at-fault","reason":"forbidden"}"#;
        for (log, expected) in [
            (format!("{fault}\nINFO installed"), Some("load \"x\" now")),
            (format!("{fault}\n{right}"), Some("forbidden")),
            (format!("{right}\nWARN NetworkPolicy is enforced in full again enforcement=\"whole\""), None),
        ] {
            assert_eq!(complaint(&log).as_deref(), expected, "{log}");
        }
    }
}
