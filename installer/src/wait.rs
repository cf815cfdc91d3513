//! Waiting for the node stages.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, Node, Pod};
use kube::{Api, ResourceExt};
use podpath_kit::watch::{Mirror, Scope};

use crate::release::{Release, ready_status};

pub(crate) async fn run(daemon_sets: &[String], release: &Release) -> Result<()> {
    let mut pods = release.mirror::<Pod>(Scope::default()).await?;
    let mut nodes = Mirror::<Node>::start(&release.client, Api::all, Scope::default()).await?;
    for name in daemon_sets {
        let mut sets = release.mirror::<DaemonSet>(Scope::named(name)).await?;
        let mut logged = String::new();
        loop {
            let set = sets.objects().pop().with_context(|| format!("there is no DaemonSet {name:?}"))?;
            let Some(missing) = missing(&set, &pods.objects(), &nodes.objects())? else { break };
            if missing != logged {
                tracing::info!(daemon_set = name, "{missing}");
                logged = missing;
            }
            tokio::select! {
                changed = sets.changed() => drop(changed?),
                changed = pods.changed() => drop(changed?),
                changed = nodes.changed() => drop(changed?),
            }
        }
    }
    Ok(())
}

/// What there is still to wait for. An error if a pod of the present template has failed to install.
fn missing(set: &DaemonSet, pods: &[Arc<Pod>], nodes: &[Arc<Node>]) -> Result<Option<String>> {
    let pods: Vec<&Pod> = pods.iter().map(Arc::as_ref).filter(|pod| owns(set, pod)).collect();
    for pod in pods.iter().filter(|pod| has_present_template(set, pod)) {
        if let Some(run) = failed_install(pod) {
            let message = run.message.as_deref().unwrap_or_default().trim();
            bail!("{} failed on {:?}: {message}", pod.name_any(), node_name(pod));
        }
    }

    let status = set.status.clone().unwrap_or_default();
    let wanted = status.desired_number_scheduled;
    let done = status.number_ready.min(status.updated_number_scheduled.unwrap_or(0));
    if status.observed_generation < set.metadata.generation || done < wanted {
        return Ok(Some(format!("{done} of {wanted} nodes are done")));
    }

    let with_a_pod: HashSet<&str> = pods.iter().map(|pod| node_name(pod)).collect();
    let unready = nodes.iter().filter(|node| ready_status(node) != Some("True")).map(|node| node.name_any());
    let first = unready.filter(|name| with_a_pod.contains(name.as_str())).min();
    Ok(first.map(|name| format!("{name} is not ready")))
}

fn owns(set: &DaemonSet, pod: &Pod) -> bool {
    pod.owner_references().iter().any(|owner| Some(&owner.uid) == set.metadata.uid.as_ref())
}

fn has_present_template(set: &DaemonSet, pod: &Pod) -> bool {
    let present = set.annotations().get("deprecated.daemonset.template.generation");
    pod.labels().get("pod-template-generation") == present
}

/// The latest run of the init container, if that ended with the install's own failure.
fn failed_install(pod: &Pod) -> Option<&ContainerStateTerminated> {
    let init = pod.status.as_ref()?.init_container_statuses.as_ref()?.first()?;
    let mut states = init.state.iter().chain(&init.last_state);
    let latest = states.find_map(|state| state.terminated.as_ref());
    latest.filter(|run| run.exit_code == 1)
}

fn node_name(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_failure_of_the_present_template_ends_the_wait_early() {
        let failed = json!({"terminated": {"exitCode": 1, "message": "no"}});
        let fine = json!({"terminated": {"exitCode": 0}});
        for (ready, generation, state, last, node, expected) in [
            (0, "2", json!({}), json!({}), "True", Ok(Some("0 of 1 nodes are done"))),
            (0, "1", failed.clone(), json!({}), "True", Ok(Some("0 of 1 nodes are done"))),
            (0, "2", json!({}), failed.clone(), "True", Err("p failed on \"a\": no")),
            (1, "2", fine.clone(), failed.clone(), "False", Ok(Some("a is not ready"))),
            (1, "2", fine.clone(), json!({}), "True", Ok(None)),
        ] {
            let status = json!({"observedGeneration": 2, "desiredNumberScheduled": 1, "updatedNumberScheduled": 1, "numberReady": ready});
            let annotations = json!({"deprecated.daemonset.template.generation": "2"});
            let set = json!({"metadata": {"uid": "s", "generation": 2, "annotations": annotations}, "status": status});
            let metadata = json!({"name": "p", "ownerReferences": [{"uid": "s"}], "labels": {"pod-template-generation": generation}});
            let status = json!({"initContainerStatuses": [{"state": state, "lastState": last}]});
            let pods = json!([{"metadata": metadata, "spec": {"nodeName": "a"}, "status": status}]);
            let nodes = json!([{"metadata": {"name": "a"}, "status": {"conditions": [{"type": "Ready", "status": node}]}}]);
            let set = serde_json::from_value(set).unwrap();
            let pods: Vec<_> = serde_json::from_value(pods).unwrap();
            let nodes: Vec<_> = serde_json::from_value(nodes).unwrap();
            let found = missing(&set, &pods, &nodes).map_err(|error| error.to_string());
            assert_eq!(found.as_ref().map(Option::as_deref).map_err(String::as_str), expected);
        }
    }
}
