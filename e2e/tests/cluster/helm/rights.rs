//! Each account tries what it must be able to do, and what it must not.

use anyhow::{Result, ensure};
use podpath_e2e::cluster::chart::{NAMESPACE, checkout, template};
use podpath_e2e::cluster::{self, Cluster, Spec};
use podpath_e2e::host;
use podpath_e2e::wait::eventually;
use podpath_objects::json::{merged, text};
use podpath_objects::object::Kind;
use podpath_scheduler_core::model::EXTENDED_ANNOTATION;
use serde_json::{Value, json};

const CRD: &str = "podgroups.scheduling.x-k8s.io";
const SCENE: &str = "---
{apiVersion: v1, kind: Node, metadata: {name: own, labels: {zone: a}}}
---
{apiVersion: v1, kind: Node, metadata: {name: other}}
---
{apiVersion: v1, kind: Pod, metadata: {name: running, namespace: default}, spec: {nodeName: own, containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: routed, namespace: default}, spec: {schedulerName: rust-scheduler, containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: Secret, type: helm.sh/release.v1,
 metadata: {name: live, namespace: podpath-system, labels: {name: podpath, status: deployed}}}
---
{apiVersion: v1, kind: Secret, type: helm.sh/release.v1,
 metadata: {name: refused, namespace: podpath-system, labels: {name: podpath, status: pending-upgrade}}}";

/// An account, a method, a path, a body, and whether the request is allowed.
type Attempt = (&'static str, &'static str, String, Value, bool);

fn attempts() -> Vec<Attempt> {
    let label = |key: &str, value: Value| json!({"metadata": {"labels": {key: value}}});
    let node = |name| Kind::NODE.path("", name);
    let named = |name| json!({"metadata": {"name": name}});
    let pod = |labels| json!({"metadata": {"name": "a", "labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let leases = || Kind::LEASE.collection(NAMESPACE);
    let registration = |client: Value, resource: &str| {
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]});
        json!({"name": "a.podpath.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": client, "rules": [rule]})
    };
    let service = |name| json!({"service": {"namespace": NAMESPACE, "name": name}});
    let mut attempts = Vec::new();
    for account in ["podpath-prepare", "podpath-ready", "podpath-remove", "podpath-cri-shim"] {
        attempts.extend([
            (account, "PATCH", node("own"), label("podpath.dev/shim", json!("installed")), true),
            (
                account,
                "PATCH",
                node("other"),
                label("podpath.dev/shim", json!("installed")),
                account != "podpath-cri-shim",
            ),
            (
                account,
                "PATCH",
                node("own"),
                label("podpath.dev/cni", json!("installed")),
                account != "podpath-cri-shim",
            ),
            (account, "PATCH", node("own"), label("zone", json!("b")), false),
            (account, "PATCH", node("own"), label("zone", Value::Null), false),
            (account, "PATCH", node("own"), label("new", json!("b")), false),
            (account, "PATCH", node("own"), json!({"spec": {"unschedulable": true}}), false),
            (account, "PATCH", node("own"), json!({"metadata": {"annotations": {"a": "b"}}}), false),
            (account, "POST", Kind::POD.collection(NAMESPACE), pod(json!({})), false),
            (account, "DELETE", Kind::POD.path("default", "running"), Value::Null, false),
            (account, "GET", Kind::SECRET.path(NAMESPACE, "live"), Value::Null, false),
            (
                account,
                "DELETE",
                Kind::SECRET.collection(NAMESPACE) + "?labelSelector=status%3Ddeployed",
                Value::Null,
                false,
            ),
        ]);
    }
    for kind in [Kind::VALIDATING_WEBHOOK_CONFIGURATION, Kind::MUTATING_WEBHOOK_CONFIGURATION] {
        for (client, resource, is_allowed) in [
            (service("podpath-webhook"), "pods", true),
            (service("podpath-webhook"), "configmaps", true),
            (service("podpath-webhook"), "secrets", false),
            (service("podpath-webhook"), "*", false),
            (service("another"), "pods", false),
            (json!({"url": "https://webhook.example"}), "pods", false),
        ] {
            let body = json!({"metadata": {"name": "podpath"}, "webhooks": [registration(client, resource)]});
            attempts.push(("podpath-webhook", "PUT", kind.path("", "podpath"), body, is_allowed));
        }
    }
    let arbiter = Kind::VALIDATING_WEBHOOK_CONFIGURATION.path("", "rust-scheduler");
    for (client, resource, failure_policy, seconds, is_allowed) in [
        (service("rust-scheduler-1"), "pods/binding", "Ignore", 2, true),
        (service("rust-scheduler-1"), "pods/binding", "Fail", 2, false),
        (service("rust-scheduler-1"), "pods/binding", "Ignore", 30, false),
        (service("rust-scheduler-1"), "secrets", "Ignore", 2, false),
        (service("another"), "pods/binding", "Ignore", 2, false),
        (json!({"url": "https://webhook.example"}), "pods/binding", "Ignore", 2, false),
    ] {
        let limits = json!({"failurePolicy": failure_policy, "timeoutSeconds": seconds});
        let body = json!({"webhooks": [merged(registration(client, resource), limits)]});
        attempts.push(("rust-scheduler", "PATCH", arbiter.clone(), body, is_allowed));
    }
    let claim = |annotations| json!({"metadata": {"name": "a", "annotations": annotations}, "spec": {}});
    let claims = || Kind::RESOURCE_CLAIM.collection("default");
    let crd = Kind::CUSTOM_RESOURCE_DEFINITION.path("", CRD);
    attempts.extend([
        ("rust-scheduler", "DELETE", arbiter, Value::Null, false),
        (
            "rust-scheduler",
            "PATCH",
            Kind::VALIDATING_WEBHOOK_CONFIGURATION.path("", "podpath"),
            json!({}),
            false,
        ),
        ("rust-scheduler", "POST", claims(), claim(json!({EXTENDED_ANNOTATION: "true"})), true),
        ("rust-scheduler", "POST", claims(), claim(json!({})), false),
        ("rust-scheduler", "PATCH", crd.clone(), json!({}), true),
        ("rust-scheduler", "PATCH", crd, json!({"spec": {"names": {"categories": ["all"]}}}), false),
    ]);
    let deployment = |name, replicas| {
        let mut deployment = json!(podpath_client::stock_probe::deployment());
        deployment["metadata"]["name"] = json!(name);
        deployment["spec"]["replicas"] = json!(replicas);
        (Kind::DEPLOYMENT.collection(NAMESPACE), deployment)
    };
    for account in ["podpath-controllers", "podpath-remove"] {
        for (name, replicas, is_allowed) in
            [("podpath-stock-probe", 0, true), ("podpath-stock-probe", 1, false), ("another", 0, false)]
        {
            let (path, body) = deployment(name, replicas);
            attempts.push((account, "POST", path, body, is_allowed));
        }
    }
    for (account, lease) in [
        ("podpath-controllers", "podpath-controllers"),
        ("podpath-prompt-readiness", "podpath-prompt-readiness"),
        ("podpath-pull-ahead", "podpath-pull-ahead"),
        ("podpath-cri-shim", "podpath-shim-turn"),
        ("rust-scheduler", "rust-scheduler"),
    ] {
        attempts.push((account, "POST", leases(), named(lease), true));
        attempts.push((account, "POST", leases(), named("another"), false));
    }
    // Moves share pull-ahead's account here.
    for account in ["podpath-pull-ahead", "podpath-remove"] {
        let leaving =
            json!({"annotations": {"podpath.dev/moving": "{}"}, "labels": {"pod-template-hash": "a"}});
        for (patch, is_allowed) in [
            (json!({"metadata": leaving}), true),
            (label("pod-template-hash", json!("a")), false),
            (
                json!({"metadata": {"annotations": {"podpath.dev/moving": "{}"}, "labels": {"app": "a"}}}),
                false,
            ),
            (json!({"metadata": {"annotations": {"a": "b"}}}), false),
            (json!({"spec": {"activeDeadlineSeconds": 1}}), false),
        ] {
            attempts.push((account, "PATCH", Kind::POD.path("default", "running"), patch, is_allowed));
        }
    }
    let pods = || Kind::POD.collection("default");
    let running = || Kind::POD.path("default", "running");
    let annotation = |key: &str| json!({"metadata": {"annotations": {key: "1"}}});
    attempts.extend([
        (
            "podpath-prepare",
            "DELETE",
            Kind::SECRET.collection(NAMESPACE) + "?labelSelector=status%3Dpending-upgrade",
            Value::Null,
            true,
        ),
        ("podpath-ready", "DELETE", Kind::POD.path("default", "routed"), Value::Null, true),
        ("podpath-pull-ahead", "POST", pods(), pod(json!({"podpath.dev/pull-ahead-for": "a"})), true),
        ("podpath-pull-ahead", "POST", pods(), pod(json!({})), false),
        ("podpath-pull-ahead", "DELETE", Kind::POD.path("default", "running"), Value::Null, false),
        ("podpath-pull-ahead", "PATCH", running(), annotation("podpath.dev/readiness-prompts"), false),
        ("podpath-prompt-readiness", "PATCH", running(), annotation("podpath.dev/readiness-prompts"), true),
        ("podpath-prompt-readiness", "PATCH", running(), annotation("other"), false),
        ("podpath-prompt-readiness", "PATCH", running(), label("other", json!("a")), false),
        (
            "podpath-prompt-readiness",
            "PATCH",
            running(),
            json!({"spec": {"activeDeadlineSeconds": 1}}),
            false,
        ),
        ("podpath-prompt-readiness", "POST", pods(), pod(json!({"podpath.dev/pull-ahead-for": "a"})), false),
        ("podpath-webhook", "GET", Kind::CONFIG_MAP.collection(""), Value::Null, false),
    ]);
    attempts
}

/// The status of a dry run, as the account's pod on the node `own` would get it.
async fn status_of(cluster: &Cluster, (account, method, path, body, _): &Attempt) -> Result<u16> {
    let mut body = body.clone();
    match *method {
        "PUT" => body["metadata"] = cluster.get(path).await?["metadata"].take(),
        "DELETE" => body = json!({"dryRun": ["All"]}),
        _ => {}
    }
    let separator = if path.contains('?') { '&' } else { '?' };
    let request = http::Request::builder()
        .method(*method)
        .uri(format!("{path}{separator}dryRun=All"))
        .header("Impersonate-User", format!("system:serviceaccount:{NAMESPACE}:{account}"))
        .header("Impersonate-Extra-authentication.kubernetes.io%2Fnode-name", "own")
        .header(
            "Content-Type",
            if *method == "PATCH" { "application/merge-patch+json" } else { "application/json" },
        )
        .body(body.to_string().into_bytes().into())?;
    Ok(cluster.kube().send(request).await?.status().as_u16())
}

#[test]
fn each_account_can_do_only_what_its_stage_does() {
    cluster::test(Spec::default(), async |cluster| {
        let policy = json!({
            "kind": "ValidatingAdmissionPolicy",
            "spec": {"matchConstraints": {"resourceRules": [{"resources": ["configmaps"]}]}},
        });
        let policies = format!("--set-json=webhook.policies={}", json!({"a.json": policy.to_string()}));
        let rendered = template(
            cluster.tools(),
            "helm",
            &["--values=values-kind.yaml", "--set=pullAhead.enabled=true,move.enabled=true", &policies],
        )?;
        let mut objects = podpath_manifests::objects(rendered.as_bytes())?;
        // It has an account of its own only while pull-ahead is off.
        let alone = template(cluster.tools(), "helm", &["--set=promptReadiness.enabled=true"])?;
        let alone = podpath_manifests::objects(alone.as_bytes())?.into_iter();
        objects.extend(alone.filter(|object| object["metadata"]["name"] == "podpath-prompt-readiness"));
        objects.retain(|object| {
            ["Role", "Admission", "WebhookConfiguration"]
                .iter()
                .any(|word| text(&object["kind"]).contains(word))
        });
        cluster.apply(&objects.iter().map(Value::to_string).collect::<String>()).await?;
        cluster.apply(SCENE).await?;
        the_right_to_one_crd_is_enough(cluster).await?;
        // The apiserver takes up a policy a moment after it is written.
        eventually("each attempt ends as it should", async || {
            let mut wrong = Vec::new();
            for attempt in attempts() {
                let status = status_of(cluster, &attempt).await?;
                if !if attempt.4 { status < 300 } else { status == 403 } {
                    wrong.push(format!("{status}: {attempt:?}"));
                }
            }
            ensure!(wrong.is_empty(), "{wrong:#?}");
            Ok(())
        })
        .await
    });
}

async fn the_right_to_one_crd_is_enough(cluster: &Cluster) -> Result<()> {
    let installer = host::binary("podpath-installer")?.display().to_string();
    let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig_for("rust-scheduler")?.display());
    let create =
        |definition: &str| cluster.control().run(&[&installer, &kubeconfig, "create-crd", definition]);
    let ours = std::fs::read_to_string(checkout().join("charts/podpath/files/podgroup-crd.json"))?;
    eventually("the CRD is made", async || create(&ours)).await?;
    assert!(create(&ours.replace("scheduling.x-k8s.io", "another.example")).is_err());

    create(&ours.replace("\"kind\": \"PodGroup\"", "\"kind\": \"PodGroup\", \"categories\": [\"new\"]"))?;
    let stored = cluster.get(&Kind::CUSTOM_RESOURCE_DEFINITION.path("", CRD)).await?;
    assert_eq!(stored["spec"]["names"]["categories"], Value::Null);
    Ok(())
}
