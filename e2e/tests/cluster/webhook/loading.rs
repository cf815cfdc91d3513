//! A set of policies is enforced as the apiserver would, or is not loaded.

use anyhow::{Result, ensure};
use podpath_e2e::cluster::{self, Spec, Stage};
use podpath_e2e::host::{self, write_private};
use podpath_e2e::wait::eventually;
use serde_json::{Value, json};

use crate::webhook::{as_file, grant_rights_for, pod, policy, until_pod};

#[test]
fn a_policy_for_what_the_webhook_never_sees_does_not_load() -> Result<()> {
    let for_namespace = |name| {
        let mut objects = policy("a", "pods", "Deny", "false");
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
        objects[1]["spec"]["matchResources"] = json!({"namespaceSelector": selector});
        objects
    };
    for (objects, complaint) in [
        (policy("a", "nodes", "Deny", "false"), Some("matches nodes")),
        (policy("a", "leases", "Warn", "false"), Some("matches leases")),
        (for_namespace("kube-system"), Some("selects kube-system")),
        (for_namespace("excluded"), Some("selects excluded")),
        (for_namespace("shop"), None),
        (policy("a", "*", "Deny", "false"), None),
    ] {
        let file = tempfile::NamedTempFile::with_suffix(".json")?;
        std::fs::write(&file, as_file(&objects))?;
        let mut load = std::process::Command::new(host::binary("podpath-webhook")?);
        let output = load.arg("load").arg(file.path()).arg("excluded").output()?;
        assert_eq!(output.status.success(), complaint.is_none(), "{output:?}");
        assert!(String::from_utf8(output.stderr)?.contains(complaint.unwrap_or_default()));
    }
    Ok(())
}

/// Denies the pods that have the name which their namespace's param bans.
fn banning() -> [Value; 2] {
    let [mut policy, mut binding] =
        policy("banned", "pods", "Deny", "object.metadata.name != params.data.name");
    policy["spec"]["paramKind"] = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    binding["spec"]["paramRef"] = json!({"name": "banned", "parameterNotFoundAction": "Allow"});
    [policy, binding]
}

#[test]
fn params_follow_the_cluster_and_a_replica_that_restarts_has_the_last_good_set() {
    cluster::test(Spec::default(), async |cluster| {
        let file = cluster.file("policies.json");
        let flags = [
            &format!("--policies={}", file.display()),
            "--last-good=podpath-system/podpath-last-good-policies",
        ];
        let start = async || cluster.start_stage_with(Stage::Webhook, &flags).await;
        let until_code = async |namespace, code| {
            until_pod(cluster, namespace, &pod(json!({})), |answer| answer.code == code).await
        };
        let ban = async |name: &str| {
            let metadata = json!({"name": "banned", "namespace": "default"});
            cluster.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"name": name}}).to_string()).await
        };
        cluster.add_from_chart("ConfigMap").await?;
        cluster.create_namespace("other", json!({})).await?;
        ban("pod").await?;
        write_private(&file, as_file(&banning()))?;
        let refusal = format!("{:#}", start().await.unwrap_err());
        assert!(refusal.contains("may not list configmaps"), "{refusal}");

        let try_with = |rule: Value| {
            let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig_for("podpath-webhook")?.display());
            let [program, file] =
                [&host::binary("podpath-webhook")?, &file].map(|path| path.display().to_string());
            cluster.control().run(&[&program, "load", &kubeconfig, &format!("--param-rules=[{rule}]"), &file])
        };
        let rule = |name| json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [name], "verbs": ["list", "watch"]});
        try_with(rule("banned"))?;
        assert!(try_with(rule("another")).unwrap_err().to_string().contains("may not list configmaps"));
        write_private(&file, as_file(&banning()).replace("ConfigMap", "Absent"))?;
        assert!(try_with(rule("banned")).unwrap_err().to_string().contains("does not serve that kind"));
        write_private(&file, as_file(&banning()))?;

        grant_rights_for(cluster, &file).await?;
        start().await?;
        until_code("default", 422).await?;
        until_code("other", 201).await?;
        ban("another").await?;
        until_code("default", 201).await?;
        eventually("the set is stored", async || {
            ensure!(
                cluster
                    .kubectl_line("get -n podpath-system configmap/podpath-last-good-policies -o yaml")
                    .await?
                    .contains("banned")
            );
            Ok(())
        })
        .await?;

        write_private(&file, as_file(&banning()).replace("validations", "validatoins"))?;
        start().await?;
        assert_eq!(cluster.metric_of(Stage::Webhook, "podpath_admission_policies_stale", &[])?, 1.0);
        ban("pod").await?;
        until_code("default", 422).await?;
        cluster.kubectl_line("delete configmap banned").await?;
        until_code("default", 201).await.map(drop)
    });
}
