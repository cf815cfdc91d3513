//! Waiting for the node stages.

use anyhow::{Result, bail};
use podpath_kit::api::Request;
use podpath_kit::object::Kind;
use serde_json::Value;

use crate::{DAEMON_SET, POLL, Release, items, name, ready_status};

pub async fn run(daemon_sets: &[String], release: &Release) -> Result<()> {
    for set in daemon_sets {
        let mut told = String::new();
        loop {
            let set = release.ask(&Request::get(DAEMON_SET.path(&release.namespace, set))).await?;
            let pods = release.ask(&Request::get(Kind::POD.collection(&release.namespace))).await?;
            let nodes =
                release.ask(&Request::get(Kind::NODE.collection("")).query("resourceVersion", "0")).await?;
            let Some(missing) = missing(&set, &pods["items"], &nodes["items"])? else { break };
            if missing != told {
                tracing::info!(daemon_set = name(&set), "{missing}");
            }
            told = missing;
            tokio::time::sleep(POLL * 2).await;
        }
    }
    Ok(())
}

/// What there is still to wait for. An error if a pod of the present template has failed to install.
fn missing(set: &Value, pods: &Value, nodes: &Value) -> Result<Option<String>> {
    let is_its = |pod: &&Value| pod["metadata"]["ownerReferences"][0]["uid"] == set["metadata"]["uid"];
    let generation = &set["metadata"]["annotations"]["deprecated.daemonset.template.generation"];
    for pod in items(pods)
        .filter(is_its)
        .filter(|pod| pod["metadata"]["labels"]["pod-template-generation"] == *generation)
    {
        let init = &pod["status"]["initContainerStatuses"][0];
        let ended = [&init["state"]["terminated"], &init["lastState"]["terminated"]]
            .into_iter()
            .find(|run| run.is_object());
        if let Some(run) = ended.filter(|run| run["exitCode"] == 1) {
            bail!(
                "{} failed on {}: {}",
                name(pod),
                pod["spec"]["nodeName"],
                run["message"].as_str().unwrap_or_default().trim()
            );
        }
    }
    let count = |field: &str| set["status"][field].as_i64().unwrap_or(0);
    let (wanted, done) =
        (count("desiredNumberScheduled"), count("updatedNumberScheduled").min(count("numberReady")));
    if Some(count("observedGeneration")) < set["metadata"]["generation"].as_i64() || done < wanted {
        return Ok(Some(format!("{done} of {wanted} nodes are done")));
    }
    let has_pod = |node: &&Value| items(pods).filter(is_its).any(|pod| pod["spec"]["nodeName"] == name(node));
    let unready = items(nodes).filter(|node| ready_status(node) != "True").find(has_pod);
    Ok(unready.map(|node| format!("{} is not ready", name(node))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_failure_of_the_present_template_ends_the_wait_early() {
        let (failed, fine) =
            (json!({"terminated": {"exitCode": 1, "message": "no"}}), json!({"terminated": {"exitCode": 0}}));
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
            let found = missing(&set, &pods, &nodes).map_err(|error| error.to_string());
            assert_eq!(found.as_ref().map(Option::as_deref).map_err(String::as_str), expected);
        }
    }
}
