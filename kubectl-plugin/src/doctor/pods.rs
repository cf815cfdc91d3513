//! What every stage is checked for: its pods in the chart, and its Lease.

use k8s_openapi::api::core::v1::{Node, Pod};
use podpath_objects::names::STAGE_LABEL;
use podpath_objects::text::{count, some_of};
use podpath_rules::node::takes;

use super::facts::{Facts, Known, Leader};
use super::health::{Owner, StageHealth};
use crate::objects::{Conditions, Object, PodExt};

/// `evidence` says how the stage shows itself to be ours, if it does. Having pods is enough too.
pub(super) fn begin(stage: &'static str, facts: &Facts, evidence: Known<Option<String>>) -> StageHealth {
    let pods = facts.pods_of(stage);
    let unready: Vec<&str> = pods.iter().filter(|pod| !pod.has_arrived()).map(|pod| pod.name()).collect();
    let mut health = match evidence {
        Ok(Some(detail)) => StageHealth::new(stage, Owner::Podpath, detail),
        _ if !pods.is_empty() => {
            let ready = pods.len() - unready.len();
            StageHealth::new(stage, Owner::Podpath, format!("{ready} of {} ready", count(pods.len(), "pod")))
        }
        Ok(None) => StageHealth::new(stage, Owner::Stock, String::new()),
        Err(error) => StageHealth::new(stage, Owner::Unknown, error),
    };
    health.check("its pods", &facts.pods);
    if let Some(first) = unready.first() {
        let why = facts.kubectl(&["podpath", "why", "-n", &facts.namespace, first]);
        health.fault(format!("Not ready: {}.", some_of(&unready, 3)), "See why.", vec![why]);
    }
    health
}

pub(super) fn led(stage: &'static str, facts: &Facts, leader: &Known<Leader>) -> StageHealth {
    let evidence = leader.clone().map(|leader| match leader {
        Leader::Live(holder) => Some(format!("led by {holder}")),
        Leader::Absent | Leader::Gone => None,
    });
    let mut health = begin(stage, facts, evidence);
    if health.is_ours() {
        match health.check("its Lease", leader) {
            Some(Leader::Gone) => {
                health.fault("No replica holds the Lease.", "Read its log.", vec![facts.logs(stage)])
            }
            Some(Leader::Absent) => {
                health.unchecked.push("whether it works: it has no Lease of the usual name".to_owned())
            }
            Some(Leader::Live(_)) | None => {}
        }
    }
    health
}

/// Replicas that share a node are a fault only while another node would take one.
pub(super) fn check_spread(health: &mut StageHealth, facts: &Facts) {
    let pods = facts.pods_of(health.stage);
    let [first, .., last] = pods[..] else { return };
    let shared = first.node_name();
    if shared.is_empty() || pods.iter().any(|pod| pod.node_name() != shared) {
        return;
    }
    let fault = format!("Every replica is on {shared}, so the stage stops with that node.");
    let Some(nodes) = health.check("whether its replicas could be apart", &facts.nodes) else { return };
    if !nodes.iter().any(|node| node.name() != shared && would_take(node, last)) {
        health.notes.push(format!("{fault} No other node would take one."));
        return;
    }
    // Deleting one of two is harmless only while the other serves.
    let mut commands = Vec::new();
    if pods.iter().all(|pod| pod.has_arrived()) {
        commands.push(facts.kubectl(&["delete", "pod", "-n", &facts.namespace, last.name()]));
    }
    health.fault(fault, "Delete one while the others are ready, and it starts on another node.", commands);
}

fn would_take(node: &Node, pod: &Pod) -> bool {
    node.holding("Ready").is_some() && pod.spec.as_ref().is_some_and(|spec| takes(node, spec))
}

impl Facts {
    pub(super) fn pods_of(&self, stage: &str) -> Vec<&Pod> {
        let pods = self.pods.iter().flatten();
        pods.filter(|pod| pod.label(STAGE_LABEL) == Some(stage) && !pod.is_terminating()).collect()
    }

    /// A command for the cluster that was looked at, which need not be the current context's.
    pub(super) fn kubectl(&self, words: &[&str]) -> String {
        let flags = self.kubectl_flags.iter().map(String::as_str);
        // Only a NUL cannot be quoted, and neither an argument nor a name has one.
        shlex::try_join(["kubectl"].into_iter().chain(words.iter().copied()).chain(flags)).unwrap_or_default()
    }

    pub(super) fn logs(&self, stage: &str) -> String {
        self.kubectl(&[
            "logs",
            "-n",
            &self.namespace,
            "-l",
            &format!("{STAGE_LABEL}={stage}"),
            "--tail",
            "100",
        ])
    }
}
