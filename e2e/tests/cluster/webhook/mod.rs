//! The webhook, called by a real apiserver.

mod authorizer;
mod bad_requests;
mod built_in;
mod cel;
mod certificates;
mod check_cluster;
mod loading;
mod pod_security;
mod policies;
mod random_pods;
mod registration;
mod relabelling;
mod schemas;

use std::path::Path;

use anyhow::{Result, ensure};
use podpath_e2e::admission::{Answer, dry_run};
use podpath_e2e::cluster::{Cluster, Spec, chart};
use podpath_e2e::wait::eventually;
use podpath_objects::json::{items, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

const CONFIG_MAP: Kind = Kind::CONFIG_MAP;

fn with_mutating_policies() -> Spec {
    let flags = [
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ];
    Spec { apiserver_flags: flags.map(String::from).into(), ..Spec::default() }
}

/// A policy and its binding, for every operation on `resource` in any group.
fn policy(name: &str, resource: &str, action: &str, expression: &str) -> [Value; 2] {
    let rule =
        json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": [resource]});
    let object = |kind: &str, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let spec =
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
    let binding = json!({"policyName": name, "validationActions": [action]});
    [object("ValidatingAdmissionPolicy", spec), object("ValidatingAdmissionPolicyBinding", binding)]
}

fn as_file(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect()
}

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

/// Gives the webhook the rights that the chart gives it for the policies in `file`, and waits until they hold.
async fn grant_rights_for(cluster: &Cluster, file: &Path) -> Result<()> {
    let flag = format!("--set-file=webhook.policies.all\\.json={}", file.display());
    let objects = podpath_manifests::objects(chart::template(cluster.tools(), "helm", &[&flag])?.as_bytes())?;
    let is_the_role =
        |object: &&Value| object["kind"] == "ClusterRole" && object["metadata"]["name"] == "podpath-webhook";
    let role = objects.iter().find(is_the_role).unwrap();
    cluster.apply(&role.to_string()).await?;
    let rule = items(&role["rules"]).last().unwrap();
    let [verb, resource, name] = ["verbs", "resources", "resourceNames"].map(|list| text(&rule[list][0]));
    let account = "system:serviceaccount:podpath-system:podpath-webhook";
    let question =
        format!("auth can-i {verb} {} -A --as={account}", format!("{resource}/{name}").trim_end_matches('/'));
    eventually("the last right holds", async || cluster.kubectl_line(&question).await.map(drop)).await
}
