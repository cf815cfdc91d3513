//! How far a DaemonSet has got, on the nodes that are up.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Node, Pod};
use kube::ResourceExt;

use crate::objects::{is_ready, is_terminating, node_name, ready_condition, ready_status};

#[derive(Debug, PartialEq)]
pub(crate) enum Next {
    Finish,
    Wait(String),
    /// The pod on a node that is down counts against `maxUnavailable`, so the DaemonSet controller replaces no other.
    Replace(String),
}

/// The nodes that are not ready, and that this release will not make so.
pub(crate) fn down_nodes(nodes: &[Arc<Node>], pods: &[Arc<Pod>], brings_network: bool) -> BTreeSet<String> {
    // Installing the shim restarts kubelet.
    let installing: HashSet<&str> =
        pods.iter().filter(|pod| is_installing(pod)).map(|pod| node_name(pod)).collect();
    let is_down = |node: &Node| match ready_condition(node) {
        Some(ready) if ready.status == "True" => false,
        Some(ready) if ready.status == "False" => {
            let lacks_network = ready.message.as_ref().is_some_and(|it| it.contains("NetworkPluginNotReady"));
            let is_ours_to_mend = brings_network && lacks_network;
            !is_ours_to_mend && !installing.contains(node.name_any().as_str())
        }
        _ => true,
    };
    nodes.iter().filter(|node| is_down(node)).map(|node| node.name_any()).collect()
}

/// An error if a pod of the present template has failed to install.
pub(crate) fn next(
    set: &DaemonSet,
    pods: &[Arc<Pod>],
    nodes: &[Arc<Node>],
    down: &BTreeSet<String>,
) -> Result<Next> {
    let owned = pods.iter().map(Arc::as_ref).filter(|pod| owns(set, pod));
    let (skipped, pods): (Vec<&Pod>, Vec<&Pod>) = owned.partition(|pod| down.contains(node_name(pod)));
    for pod in pods.iter().filter(|pod| has_present_template(set, pod)) {
        if let Some(run) = failed_install(pod) {
            let message = run.message.as_deref().unwrap_or_default().trim();
            bail!("{} failed on {:?}: {message}", pod.name_any(), node_name(pod));
        }
    }

    let status = set.status.clone().unwrap_or_default();
    let is_observed = status.observed_generation >= set.metadata.generation;
    let mut wanted = i64::from(status.desired_number_scheduled);
    let mut done = i64::from(status.number_ready.min(status.updated_number_scheduled.unwrap_or(0)));
    if !skipped.is_empty() {
        // A pod that does not tolerate the node's taint is misscheduled, and not among those wanted.
        wanted -= (skipped.len() as i64 - i64::from(status.number_misscheduled)).max(0);
        let settled: Vec<&Pod> = pods.iter().copied().filter(|pod| !is_terminating(pod)).collect();
        let (present, old): (Vec<&Pod>, Vec<&Pod>) =
            settled.iter().partition(|pod| has_present_template(set, pod));
        done = present.iter().filter(|pod| is_ready(pod)).count() as i64;
        let is_at_rest = is_observed && settled.len() as i64 >= wanted && done == present.len() as i64;
        if is_at_rest && let Some(pod) = old.iter().map(|pod| pod.name_any()).min() {
            return Ok(Next::Replace(pod));
        }
    }
    if !is_observed || done < wanted {
        return Ok(Next::Wait(format!("{done} of {wanted} nodes are done")));
    }

    let with_a_pod: HashSet<&str> = pods.iter().map(|pod| node_name(pod)).collect();
    let unready = nodes.iter().filter(|node| ready_status(node) != Some("True")).map(|node| node.name_any());
    let first = unready.filter(|name| with_a_pod.contains(name.as_str())).min();
    Ok(first.map_or(Next::Finish, |name| Next::Wait(format!("{name} is not ready"))))
}

fn owns(set: &DaemonSet, pod: &Pod) -> bool {
    pod.owner_references().iter().any(|owner| Some(&owner.uid) == set.metadata.uid.as_ref())
}

fn has_present_template(set: &DaemonSet, pod: &Pod) -> bool {
    let present = set.annotations().get("deprecated.daemonset.template.generation");
    pod.labels().get("pod-template-generation") == present
}

fn init_container(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.init_container_statuses.as_ref()?.first()
}

fn is_installing(pod: &Pod) -> bool {
    init_container(pod).and_then(|init| init.state.as_ref()).is_some_and(|state| state.running.is_some())
}

/// The latest run of the init container, if that ended with the install's own failure.
fn failed_install(pod: &Pod) -> Option<&ContainerStateTerminated> {
    let init = init_container(pod)?;
    let mut states = init.state.iter().chain(&init.last_state);
    let latest = states.find_map(|state| state.terminated.as_ref());
    latest.filter(|run| run.exit_code == 1)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn set(wanted: u8, ready: u8) -> DaemonSet {
        let status = json!({
            "observedGeneration": 2, "desiredNumberScheduled": wanted, "updatedNumberScheduled": wanted, "numberReady": ready,
        });
        let annotations = json!({"deprecated.daemonset.template.generation": "2"});
        let metadata = json!({"uid": "s", "generation": 2, "annotations": annotations});
        serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap()
    }

    fn pod(node: &str, generation: &str, ready: &str, init: Value) -> Arc<Pod> {
        let labels = json!({"pod-template-generation": generation});
        let metadata =
            json!({"name": format!("on-{node}"), "ownerReferences": [{"uid": "s"}], "labels": labels});
        let status =
            json!({"initContainerStatuses": [init], "conditions": [{"type": "Ready", "status": ready}]});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"nodeName": node}, "status": status}))
            .unwrap()
    }

    fn node(name: &str, ready: &str, message: &str) -> Arc<Node> {
        let status = json!({"conditions": [{"type": "Ready", "status": ready, "message": message}]});
        serde_json::from_value(json!({"metadata": {"name": name}, "status": status})).unwrap()
    }

    fn wait(reason: &str) -> Next {
        Next::Wait(reason.to_owned())
    }

    #[test]
    fn only_a_failure_of_the_present_template_ends_the_wait_early() {
        let failed = json!({"terminated": {"exitCode": 1, "message": "no"}});
        let fine = json!({"terminated": {"exitCode": 0}});
        for (ready, generation, init, node_ready, expected) in [
            (0, "2", json!({}), "True", Ok(wait("0 of 1 nodes are done"))),
            (0, "1", json!({"state": failed}), "True", Ok(wait("0 of 1 nodes are done"))),
            (0, "2", json!({"lastState": failed}), "True", Err("on-a failed on \"a\": no".to_owned())),
            (1, "2", json!({"state": fine, "lastState": failed}), "False", Ok(wait("a is not ready"))),
            (1, "2", json!({"state": fine}), "True", Ok(Next::Finish)),
        ] {
            let pods = [pod("a", generation, "True", init)];
            let found = next(&set(1, ready), &pods, &[node("a", node_ready, "")], &BTreeSet::new());
            assert_eq!(found.map_err(|error| error.to_string()), expected);
        }
    }

    #[test]
    fn the_rollout_is_taken_past_a_node_that_is_down_one_pod_at_a_time() {
        let nodes = [node("a", "True", ""), node("b", "True", ""), node("down", "Unknown", "")];
        let down = BTreeSet::from(["down".to_owned()]);
        for (on_others, expected) in [
            (vec![("a", "1", "True"), ("b", "1", "True")], Next::Replace("on-a".to_owned())),
            (vec![("b", "1", "True")], wait("0 of 2 nodes are done")),
            (vec![("a", "2", "False"), ("b", "1", "True")], wait("0 of 2 nodes are done")),
            (vec![("a", "2", "True"), ("b", "1", "True")], Next::Replace("on-b".to_owned())),
            (vec![("a", "2", "True"), ("b", "2", "True")], Next::Finish),
        ] {
            let all = on_others.into_iter().chain([("down", "1", "False")]);
            let pods: Vec<_> =
                all.map(|(node, generation, ready)| pod(node, generation, ready, json!({}))).collect();
            assert_eq!(next(&set(3, 2), &pods, &nodes, &down).unwrap(), expected);
        }
    }

    #[test]
    fn a_node_is_down_unless_it_is_ready_or_waits_for_us() {
        let no_network = "container runtime network not ready: reason:NetworkPluginNotReady";
        let running = json!({"state": {"running": {}}});
        for (ready, message, init, brings_network, is_down) in [
            ("True", "", json!({}), false, false),
            ("Unknown", no_network, running.clone(), true, true),
            ("False", no_network, json!({}), true, false),
            ("False", no_network, json!({}), false, true),
            ("False", "container runtime is down", json!({}), true, true),
            ("False", "container runtime is down", running.clone(), true, false),
        ] {
            let down =
                down_nodes(&[node("a", ready, message)], &[pod("a", "2", "False", init)], brings_network);
            assert_eq!(down.contains("a"), is_down, "{ready} {message}");
        }
    }
}
