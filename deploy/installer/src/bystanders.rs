//! A kubelet that restarts calls each probed pod NotReady until its probes pass again. If the next node began meanwhile, a
//! Service with a pod on each would have no endpoint.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use podpath_client::api::Error;
use podpath_client::watch::{Mirror, Scope};
use tokio::time::{Instant, timeout_at};

use crate::objects::{has_ended, is_ready, is_terminating};
use crate::release::Release;

/// kubelet's report that a pod is not ready may still be on its way.
const STEADY: Duration = Duration::from_secs(2);

/// The pods that were ready on a node before it was touched.
pub(crate) struct Bystanders {
    node: String,
    pods: Mirror<Pod>,
    were_ready: HashSet<String>,
}

impl Bystanders {
    pub(crate) async fn on(node: &str, release: &Release) -> Result<Self, Error> {
        let scope = Scope { fields: Some(format!("spec.nodeName={node}")), ..Scope::default() };
        let pods = Mirror::<Pod>::start(&release.client, Api::all, scope).await?;
        let ready = pods.objects().into_iter().filter(|pod| is_ready(pod));
        let were_ready = ready.filter_map(|pod| pod.uid()).collect();
        Ok(Self { node: node.to_owned(), pods, were_ready })
    }

    pub(crate) async fn until_ready_again(self) -> Result<(), Error> {
        let mut pods = self.pods;
        let mut logged = Vec::new();
        let mut steady_at = Instant::now() + STEADY;
        loop {
            let unready = still_unready(&pods.objects(), &self.were_ready);
            if unready.is_empty() {
                let Ok(changed) = timeout_at(steady_at, pods.changed()).await else { return Ok(()) };
                changed?;
                continue;
            }
            if unready != logged {
                tracing::info!(
                    node = self.node,
                    pods = unready.join(", "),
                    "waiting until they are ready again"
                );
                logged = unready;
            }
            pods.changed().await?;
            steady_at = Instant::now() + STEADY;
        }
    }
}

fn still_unready(pods: &[Arc<Pod>], were_ready: &HashSet<String>) -> Vec<String> {
    let mut names = Vec::new();
    for pod in pods {
        let was_ready = pod.uid().is_some_and(|uid| were_ready.contains(&uid));
        if was_ready && !is_ready(pod) && !is_terminating(pod) && !has_ended(pod) {
            names.push(format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any()));
        }
    }
    names.sort();
    names
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_pod_that_was_ready_and_still_runs_is_waited_for() {
        let were_ready = HashSet::from(["old".to_owned()]);
        for (uid, ready, phase, deleted, is_waited_for) in [
            ("old", "False", "Running", None, true),
            ("old", "True", "Running", None, false),
            ("new", "False", "Running", None, false),
            ("old", "False", "Succeeded", None, false),
            ("old", "False", "Running", Some("2026-01-01T00:00:00Z"), false),
        ] {
            let metadata = json!({"namespace": "a", "name": "b", "uid": uid, "deletionTimestamp": deleted});
            let status = json!({"phase": phase, "conditions": [{"type": "Ready", "status": ready}]});
            let pod = serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap();
            let unready = still_unready(&[Arc::new(pod)], &were_ready);
            assert_eq!(unready == ["a/b"], is_waited_for, "{uid} {ready} {phase} {deleted:?}");
        }
    }
}
