//! The webhook, called by a real apiserver.

mod bad_requests;
mod built_in;
mod certificates;
mod pod_security;
mod policies;
mod random_pods;
mod registration;

use anyhow::{Result, ensure};
use podpath_e2e::admission::{Answer, dry_run};
use podpath_e2e::cluster::Cluster;
use podpath_e2e::wait::eventually;
use podpath_kit::object::Kind;
use serde_json::{Value, json};

/// A pod of one container, with `spec`'s fields.
fn pod(mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "main", "image": "image"}]);
    json!({"metadata": {"name": "pod"}, "spec": spec})
}

/// A Deployment or a ReplicaSet of `pod`.
fn workload(pod: &Value) -> Value {
    let mut template = pod.clone();
    template["metadata"]["labels"] = json!({"app": "a"});
    json!({"metadata": {"name": "workload"}, "spec": {"selector": {"matchLabels": {"app": "a"}}, "template": template}})
}

async fn try_create(cluster: &Cluster, kind: Kind, namespace: &str, object: &Value) -> Result<Answer> {
    dry_run(cluster, http::Method::POST, &kind.collection(namespace), object).await
}

/// Tries `pod` until the answer is as `wanted`: the apiserver learns of labels and webhooks a moment late.
async fn until_pod(
    cluster: &Cluster,
    namespace: &str,
    pod: &Value,
    wanted: impl Fn(&Answer) -> bool,
) -> Result<Answer> {
    eventually("the answer is as wanted", async || {
        let answer = try_create(cluster, Kind::POD, namespace, pod).await?;
        ensure!(wanted(&answer), "{answer:?}");
        Ok(answer)
    })
    .await
}
