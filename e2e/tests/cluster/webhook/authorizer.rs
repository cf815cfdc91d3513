//! `authorizer` answers in the webhook as in the apiserver, once the chart gives the right.

use anyhow::{Result, ensure};
use podpath_e2e::cluster::{self, Cluster, Spec, Stage};
use podpath_e2e::wait::eventually;
use serde_json::json;

use crate::webhook::{as_file, grant_rights_for, policy};

const CHECKS: [&str; 9] = [
    "authorizer.requestResource.check('create').allowed()",
    "authorizer.requestResource.check('delete').allowed()",
    "authorizer.group('').resource('pods').subresource('log').namespace('default').name('a').check('get').allowed()",
    "authorizer.group('').resource('pods').subresource('log').namespace('default').name('b').check('get').allowed()",
    "authorizer.group('').resource('secrets').namespace('default').labelSelector('a=b').check('list').allowed()",
    "authorizer.group('apps').resource('deployments').check('get').errored()",
    "authorizer.path('/healthz').check('get').allowed() && !authorizer.path('/metrics').check('get').allowed()",
    "authorizer.serviceAccount('default', 'reader').group('').resource('secrets').namespace('default').check('list').allowed()",
    // The third check costs more than one expression may.
    "['/a', '/b', '/c'].all(path, !authorizer.path(path).check('get').errored())",
];

/// Each check is a validation that warns, for the ConfigMaps labelled with `side`.
fn policies(side: &str) -> String {
    let [mut policy, mut binding] = policy("checks", "configmaps", "Warn", "");
    policy["spec"]["validations"] = CHECKS.iter().map(|check| json!({"expression": check})).collect();
    binding["spec"]["matchResources"] = json!({"objectSelector": {"matchLabels": {"side": side}}});
    as_file(&[policy, binding])
}

async fn warnings(cluster: &Cluster, side: &str, user: &[&str]) -> Result<String> {
    let file = cluster.file(&format!("{side}.json"));
    let object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "labels": {"side": side}}});
    std::fs::write(&file, object.to_string())?;
    let mut kubectl = cluster.tool("kubectl");
    let output = kubectl
        .args(["create", "--dry-run=server", "--validate=false"])
        .args(user)
        .arg("-f")
        .arg(file)
        .output()
        .await?;
    let printed = String::from_utf8(output.stderr)?;
    ensure!(output.status.success(), "{printed}");
    Ok(printed)
}

#[test]
fn checks_are_answered_as_in_the_apiserver_and_remembered() {
    cluster::test(Spec::default(), async |cluster| {
        for line in [
            "create role writer --verb=create --resource=configmaps",
            "create role logs --verb=get --resource=pods/log --resource-name=a",
            "create role secrets --verb=list --resource=secrets",
            "create rolebinding writer --role=writer --group=system:authenticated",
            "create rolebinding logs --role=logs --user=dev",
            "create rolebinding secrets --role=secrets --group=ops --serviceaccount=default:reader",
        ] {
            cluster.kubectl_line(line).await?;
        }
        cluster.apply(&policies("stock")).await?;
        let file = cluster.file("policies.json");
        std::fs::write(&file, policies("ours"))?;
        let flag = format!("--policies={}", file.display());
        let refusal = format!("{:#}", cluster.start_stage_with(Stage::Webhook, &[&flag]).await.unwrap_err());
        assert!(refusal.contains("set the chart's webhook.authorizer"), "{refusal}");

        grant_rights_for(cluster, &file).await?;
        cluster.start_stage_with(Stage::Webhook, &[&flag]).await?;
        eventually("both are in force", async || {
            ensure!(!warnings(cluster, "ours", &[]).await?.is_empty());
            ensure!(!warnings(cluster, "stock", &[]).await?.is_empty());
            Ok(())
        })
        .await?;

        let mut answers = Vec::new();
        for user in [&[][..], &["--as=dev"], &["--as=other", "--as-group=ops"]] {
            let stock = warnings(cluster, "stock", user).await?;
            assert_eq!(warnings(cluster, "ours", user).await?, stock, "{user:?}");
            assert!(!answers.contains(&stock), "{user:?} is told the same as another");
            answers.push(stock);
        }

        // Of many reviews in a row, only those that find an answer expired ask again.
        let asked = || cluster.metric_of(Stage::Webhook, "podpath_apiserver_requests_total", &["POST"]);
        eventually("a review asks nothing", async || {
            let before = asked()?;
            warnings(cluster, "ours", &["--as=dev"]).await?;
            ensure!(before > 0.0 && asked()? == before);
            Ok(())
        })
        .await
    });
}
