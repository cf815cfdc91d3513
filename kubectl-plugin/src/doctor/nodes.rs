//! The checks of the stages that live on nodes.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{Node, Pod};
use podpath_objects::names::{CNI_LABEL, SHIM_LABEL, STAGE_LABEL};
use podpath_objects::object::Kind;
use podpath_objects::span::Span;
use podpath_objects::text::{count, some_of};
use serde_json::value::RawValue;

use super::facts::{Facts, Known, known};
use super::health::{Owner, StageHealth};
use super::pods::begin;
use super::policies;
use crate::cluster::Cluster;
use crate::objects::{Conditions, Object, PodExt, text};

pub(super) fn shim(facts: &Facts) -> StageHealth {
    let asked = facts.kubelets.as_deref().unwrap_or_default();
    let on_shim = asked.iter().filter(|kubelet| kubelet.is_on_shim).count();
    let detail = format!("under kubelet on {on_shim} of the {} asked", count(asked.len(), "node"));
    // Few may ask a kubelet, and where no release has installed the shim, that is only context.
    let is_unreleased = facts.pods.is_ok()
        && facts.nodes.as_ref().is_ok_and(|nodes| nodes.iter().all(|node| node.label(SHIM_LABEL).is_none()));
    let evidence = match &facts.kubelets {
        Err(error) if !is_unreleased => Err(error.clone()),
        _ => Ok((on_shim > 0).then_some(detail)),
    };
    let mut health = begin("shim", facts, evidence);
    if let Err(error) = &facts.kubelets
        && health.owner == Owner::Stock
    {
        health.notes.push(format!("A shim that was installed by hand would not be seen: {error}"));
    }

    let left = left_behind(facts, "shim", SHIM_LABEL);
    if !left.is_empty() {
        health.owner = Owner::Podpath;
        health.fault(
            format!("A release has left the shim on {}, and nothing upgrades it.", some_of(&left, 3)),
            "An upgrade or uninstall of podpath takes it off. With no release, run podpath-cri-shim uninstall on each, and \
             take the label podpath.dev/shim off it.",
            Vec::new(),
        );
    }
    if health.is_ours() {
        check_kubelets(&mut health, facts, &left);
    }
    let down =
        ailing(facts, &["container runtime is down", "PLEG is not healthy", "stopped posting node status"]);
    if !down.is_empty() {
        let fault = format!("kubelet or its runtime is down on {}.", some_of(&down, 3));
        let mend = "On the node, see which service has failed. podpath-cri-shim uninstall puts kubelet back on containerd.";
        health.fault(fault, mend, vec!["systemctl status kubelet containerd podpath-cri-shim".to_owned()]);
    }
    health
}

fn check_kubelets(health: &mut StageHealth, facts: &Facts, left: &[&str]) {
    let Some(kubelets) = health.check("which runtime each kubelet uses", &facts.kubelets) else { return };
    let pods = facts.pods_of("shim");
    let mut bypassed = Vec::new();
    let mut unmanaged = Vec::new();
    for kubelet in kubelets {
        match pods.iter().find(|pod| pod.node_name() == kubelet.node) {
            Some(pod) if pod.has_arrived() && !kubelet.is_on_shim => bypassed.push(*pod),
            None if kubelet.is_on_shim && !left.contains(&kubelet.node.as_str()) => {
                unmanaged.push(&kubelet.node)
            }
            _ => {}
        }
    }
    if let Some(first) = bypassed.first() {
        let nodes: Vec<&str> = bypassed.iter().map(|pod| pod.node_name()).collect();
        health.fault(
            format!("kubelet does not use the shim on {}.", some_of(&nodes, 3)),
            "Delete the shim's pod there. The next one installs it again, and restarts kubelet.",
            vec![facts.kubectl(&["delete", "pod", "-n", &facts.namespace, first.name()])],
        );
    }
    if !unmanaged.is_empty() && facts.pods.is_ok() {
        let nodes = some_of(&unmanaged, 3);
        health.notes.push(format!(
            "No release looks after it on {nodes}. There, podpath-cri-shim uninstall removes it."
        ));
    }
    let ready = facts.nodes.iter().flatten().filter(|node| node.holding("Ready").is_some()).count();
    if ready > kubelets.len() {
        health.unchecked.push(format!("the kubelets of {}", count(ready - kubelets.len(), "more node")));
    }
}

pub(super) fn cni(facts: &Facts) -> StageHealth {
    // Spans outlast the network that left them.
    let is_left = facts.stranded_pods.as_ref().is_some_and(|pods| pods.as_ref().is_ok_and(Vec::is_empty));
    let detail = (facts.has_cni_spans && !is_left).then(|| "has given pods their addresses".to_owned());
    let evidence = facts.pods.as_ref().map_err(String::clone).map(|_| detail);
    let mut health = begin("cni", facts, evidence);
    health.check("its nodes", &facts.nodes);

    let left = left_behind(facts, "cni", CNI_LABEL);
    if !left.is_empty() {
        health.owner = Owner::Podpath;
        health.fault(
            format!("A release has left 00-podpath.conflist on {}, and nothing keeps their routes.", some_of(&left, 3)),
            "Turn cni.enabled on again. Or install another network, and go node by node: drain it, delete that file, and take \
             off the label podpath.dev/cni.",
            Vec::new(),
        );
    }
    let stranded =
        facts.stranded_pods.as_ref().and_then(|pods| health.check("which pods are still on it", pods));
    if let Some(pods) = stranded.filter(|pods| !pods.is_empty() && left.is_empty()) {
        health.fault(
            format!("No agent runs, and these pods are still on podpath's network: {}.", some_of(pods, 3)),
            "Replace them, so that the network which is there now wires them. It neither knows their addresses nor enforces policies on them.",
            Vec::new(),
        );
    }
    if !facts.agents.not_taken_over.is_empty() {
        let fault = format!(
            "Another network is on {}, and the agent does not replace one unasked.",
            some_of(&facts.agents.not_taken_over, 3)
        );
        health.fault(
            fault,
            "Upgrade with cni.takeOver=true to replace it, or with cni.enabled=false to keep it.",
            Vec::new(),
        );
    }
    if health.is_ours() {
        policies::check(&mut health, facts);
        check_availability(&mut health, facts);
    }
    let unplugged = ailing(facts, &["NetworkPluginNotReady"]);
    if !unplugged.is_empty() {
        let fault = format!("There is no pod network on {}.", some_of(&unplugged, 3));
        if facts.pods_of("cni").is_empty() {
            health.fault(fault, "Install a network plugin.", Vec::new());
        } else {
            health.fault(fault, "Read the agent's log.", vec![facts.logs("cni")]);
        }
    }
    health
}

/// Calico sets this condition when it stops, and the agent may not write to nodes.
fn check_availability(health: &mut StageHealth, facts: &Facts) {
    let ready_agents = facts.pods_of("cni").into_iter().filter(|agent| agent.is_ready());
    let served: HashSet<_> = ready_agents.map(PodExt::node_name).collect();
    let unavailable =
        facts.nodes.iter().flatten().filter(|node| node.holding("NetworkUnavailable").is_some());
    let nodes: Vec<_> = unavailable.map(Object::name).filter(|node| served.contains(node)).collect();
    let Some(first) = nodes.first() else { return };
    let patch = r#"{"status":{"conditions":[{"type":"NetworkUnavailable","status":"False"}]}}"#;
    health.fault(
        format!(
            "The condition NetworkUnavailable keeps new pods off {}, where the agent is ready.",
            some_of(&nodes, 3)
        ),
        "If an earlier network has left it, clear it on each.",
        vec![facts.kubectl(&["patch", "node", first, "--subresource=status", "-p", patch])],
    );
}

/// None unless a release runs without the agent, and the plugin has left `spans` of its ADDs.
pub(super) async fn stranded_pods(
    cluster: &Cluster,
    own: &[Pod],
    spans: &[Span],
) -> Option<Known<Vec<String>>> {
    let has_release = own.iter().any(|pod| pod.label("app.kubernetes.io/name") == Some("podpath"));
    if !has_release || spans.is_empty() || own.iter().any(|pod| pod.label(STAGE_LABEL) == Some("cni")) {
        return None;
    }
    let mut given = HashSet::new();
    for span in spans {
        let addresses = span.attributes.get("addresses").into_iter().flat_map(|list| list.split(','));
        given.extend(addresses.map(|address| (span.subject.uid.as_str(), address)));
    }
    let mut stranded = Vec::new();
    let take = |json: &RawValue| {
        let pod: Pod = serde_json::from_str(json.get())?;
        let address = pod.status.as_ref().map_or("", |status| text(&status.pod_ip));
        if given.contains(&(text(&pod.metadata.uid), address)) {
            stranded.push(pod.full_name());
        }
        Ok(())
    };
    let listed = cluster.client.each(Kind::POD, "", &[("fieldSelector", "status.phase=Running")], take).await;
    Some(known(listed).map(|_| stranded))
}

/// The nodes that have the label, and no pod of the stage.
fn left_behind<'a>(facts: &'a Facts, stage: &str, label: &str) -> Vec<&'a str> {
    let Ok(pods) = &facts.pods else { return Vec::new() };
    let of_stage = pods.iter().filter(|pod| pod.label(STAGE_LABEL) == Some(stage));
    let with_a_pod: HashSet<&str> = of_stage.map(PodExt::node_name).collect();
    let labelled = facts.nodes.iter().flatten().filter(|node| node.label(label).is_some());
    labelled.map(Object::name).filter(|name| !with_a_pod.contains(name)).collect()
}

/// The nodes that are not ready, and say so with one of these words.
fn ailing<'a>(facts: &'a Facts, words: &[&str]) -> Vec<&'a str> {
    let complains = |node: &&Node| {
        let ready = node.condition("Ready").filter(|ready| ready.status != "True");
        ready.is_some_and(|ready| words.iter().any(|words| text(&ready.message).contains(words)))
    };
    facts.nodes.iter().flatten().filter(complains).map(|node| node.name()).collect()
}
