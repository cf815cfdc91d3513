//! The registration follows the policies, and cannot lock the cluster.

use std::path::Path;

use anyhow::{Result, ensure};
use podpath_client::api::Request;
use podpath_e2e::admission::{MUTATING, VALIDATING};
use podpath_e2e::cluster::{self, Cluster, Spec, Stage, metric};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::webhook::{CONFIG_MAP, as_file, pod, try_create, until_pod, workload};

fn policy(name: &str, resource: &str, action: &str, expression: &str) -> String {
    as_file(&crate::webhook::policy(name, resource, action, expression))
}

/// Changes a folder as kubelet changes a mounted ConfigMap.
fn mount(folder: &Path, version: &str, policies: &str) -> Result<()> {
    std::fs::create_dir_all(folder.join(version))?;
    std::fs::write(folder.join(version).join("policies.json"), policies)?;
    std::os::unix::fs::symlink(version, folder.join("..data_tmp"))?;
    std::fs::rename(folder.join("..data_tmp"), folder.join("..data"))?;
    if !folder.join("policies.json").exists() {
        std::os::unix::fs::symlink("..data/policies.json", folder.join("policies.json"))?;
    }
    Ok(())
}

async fn until_gauge(cluster: &Cluster, name: &str, wanted: f64) -> Result<()> {
    eventually(&format!("{name} is {wanted}"), async || {
        ensure!(
            metric(&cluster.control().http_get(Stage::Webhook.admin_port(), "/metrics")?, name, &[])
                == wanted
        );
        Ok(())
    })
    .await
}

#[test]
fn it_follows_reloads_and_a_webhook_that_is_down_blocks_only_what_it_must() {
    cluster::test(Spec::default(), async |cluster| {
        let folder = cluster.file("policies");
        let plain = pod(json!({}));
        let flag = format!("--policies={}", folder.display());
        let settings = json!({"metadata": {"name": "settings"}});
        let start = async || cluster.start_stage_with(Stage::Webhook, &[&flag, "--sync-period=200ms"]).await;
        mount(
            &folder,
            "..1",
            &(policy("advice", "pods", "Warn", "false") + &policy("rule", "configmaps", "Deny", "true")),
        )?;
        cluster.create_namespace("podpath-system", json!({"podpath.dev/enforce": "restricted"})).await?;
        cluster
            .create_namespace(
                "advised",
                json!({"podpath.dev/warn": "restricted", "podpath.dev/scheduler": "rust-scheduler"}),
            )
            .await?;
        cluster.create_namespace("strict", json!({"podpath.dev/enforce": "baseline"})).await?;
        start().await?;
        until_pod(cluster, "advised", &plain, |answer| answer.warnings.len() == 2).await?;

        cluster.stop_stage(Stage::Webhook)?;
        assert_eq!(try_create(cluster, CONFIG_MAP, "default", &settings).await?.code, 500);
        assert_eq!(try_create(cluster, Kind::POD, "strict", &plain).await?.code, 500);
        assert_eq!(try_create(cluster, Kind::DEPLOYMENT, "strict", &workload(&plain)).await?.code, 201);
        assert_eq!(
            try_create(cluster, Kind::POD, "advised", &plain).await?.object["spec"]["schedulerName"],
            "default-scheduler"
        );
        start().await?;

        // An edit is undone, and after that nothing is written.
        let path = VALIDATING.path("", "podpath");
        let registered = cluster.get(&path).await?["webhooks"].take();
        cluster
            .client()
            .send(&Request::merge_patch(path.clone(), &json!({"webhooks": [registered[0]]})))
            .await?;
        eventually("the edit is undone", async || {
            ensure!(cluster.get(&path).await?["webhooks"] == registered);
            Ok(())
        })
        .await?;

        mount(&folder, "..2", &policy("advice", "pods", "Warn", "object.metadata.name.startWith('a')"))?;
        until_gauge(cluster, "podpath_admission_policies_stale", 1.0).await?;
        let log = cluster.sandbox().log(Stage::Webhook.program())?;
        assert!(log.contains("policies/policies.json") && log.contains("startWith"), "{log}");
        assert_eq!(try_create(cluster, Kind::POD, "default", &plain).await?.warnings.len(), 1);
        let metrics = cluster.control().http_get(Stage::Webhook.admin_port(), "/metrics")?;
        assert_eq!(metric(&metrics, "podpath_apiserver_requests_total", &["PUT", "200"]), 1.0);

        mount(&folder, "..3", &policy("everything", "*/*", "Deny", "false"))?;
        until_pod(cluster, "default", &plain, |answer| answer.code == 422).await?;
        until_gauge(cluster, "podpath_admission_policies_stale", 0.0).await?;

        // Deleting a configuration is final.
        cluster.kubectl(&["delete", MUTATING.plural, "podpath"]).await?;
        until_gauge(cluster, "podpath_admission_registered", 0.0).await?;
        assert_eq!(cluster.list(MUTATING, "").await?, [] as [Value; 0]);

        cluster.stop_stage(Stage::Webhook)?;
        assert_eq!(try_create(cluster, Kind::LEASE, "default", &settings).await?.code, 201);
        assert_eq!(try_create(cluster, Kind::NODE, "", &settings).await?.code, 201);
        assert_eq!(try_create(cluster, CONFIG_MAP, "kube-system", &settings).await?.code, 201);
        assert_eq!(try_create(cluster, Kind::POD, "podpath-system", &plain).await?.code, 201);
        assert_eq!(try_create(cluster, CONFIG_MAP, "default", &settings).await?.code, 500);
        let review = Kind::new("authentication.k8s.io/v1", "TokenReview", "tokenreviews");
        cluster.create(review, "", &json!({"spec": {"token": "none"}})).await?;
        cluster.kubectl(&["auth", "can-i", "get", "pods"]).await?;
        Ok(())
    });
}

#[test]
fn thousands_of_bindings_register_and_a_set_that_cannot_leaves_the_last_good_one() {
    cluster::test(Spec::default(), async |cluster| {
        let [rule, binding] = crate::webhook::policy("teams", "configmaps", "Deny", "false");
        let for_team = |team: usize| {
            let mut binding = binding.clone();
            binding["metadata"]["name"] = format!("team-{team}").into();
            binding["spec"]["matchResources"] =
                json!({"namespaceSelector": {"matchLabels": {"team": team.to_string()}}});
            binding
        };
        let many: Vec<_> = (0..2600).map(for_team).chain([rule]).collect();
        // etcd stores no object as large as this one's registration.
        let [mut huge, binding] = crate::webhook::policy("huge", "secrets", "Deny", "false");
        let resources: Value = (0..2000).map(|number| format!("{}{number}", "r".repeat(2000))).collect();
        huge["spec"]["matchConstraints"]["resourceRules"][0]["resources"] = resources;
        let huge = as_file(&[huge, binding]);

        cluster.create_namespace("last", json!({"team": "2599", "podpath.dev/enforce": "baseline"})).await?;
        let folder = cluster.file("policies");
        let flag = format!("--policies={}", folder.display());
        let settings = json!({"metadata": {"name": "settings"}});
        let on_host = pod(json!({"hostPID": true}));

        // With no good set to go back to, Pod Security is registered alone.
        mount(&folder, "..1", &huge)?;
        cluster.start_stage_with(Stage::Webhook, &[&flag]).await?;
        assert_eq!(try_create(cluster, Kind::POD, "last", &on_host).await?.code, 403);
        until_gauge(cluster, "podpath_admission_registered", 0.0).await?;

        mount(&folder, "..2", &as_file(&many))?;
        eventually("the last binding is enforced", async || {
            ensure!(try_create(cluster, CONFIG_MAP, "last", &settings).await?.code == 422);
            Ok(())
        })
        .await?;
        assert_eq!(try_create(cluster, CONFIG_MAP, "default", &settings).await?.code, 201);

        mount(&folder, "..3", &huge)?;
        until_gauge(cluster, "podpath_admission_policies_stale", 1.0).await?;
        until_gauge(cluster, "podpath_admission_policy_bindings", 2600.0).await?;
        assert_eq!(try_create(cluster, CONFIG_MAP, "last", &settings).await?.code, 422);
        assert_eq!(try_create(cluster, Kind::POD, "last", &on_host).await?.code, 403);
        Ok(())
    });
}

#[test]
fn it_leaves_the_selectors_of_aks_alone_and_undoes_any_other() {
    cluster::test(Spec::default(), async |cluster| {
        cluster.start_stage_with(Stage::Webhook, &["--sync-period=200ms"]).await?;
        until_gauge(cluster, "podpath_admission_registered", 1.0).await?;
        let path = VALIDATING.path("", "podpath");
        let add = |webhooks: &mut Value, expression: Value| {
            for webhook in webhooks.as_array_mut().unwrap() {
                webhook["namespaceSelector"]["matchExpressions"]
                    .as_array_mut()
                    .unwrap()
                    .push(expression.clone());
            }
        };
        let mut on_aks = cluster.get(&path).await?["webhooks"].take();
        add(&mut on_aks, json!({"key": "control-plane", "operator": "NotIn", "values": ["true"]}));
        add(
            &mut on_aks,
            json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}),
        );

        // Once the edit beside them is undone, the webhook has seen them.
        let mut edited = on_aks.clone();
        edited[0]["timeoutSeconds"] = 29.into();
        cluster.client().send(&Request::merge_patch(path.clone(), &json!({"webhooks": edited}))).await?;
        eventually("only the edit is undone", async || {
            ensure!(cluster.get(&path).await?["webhooks"] == on_aks);
            Ok(())
        })
        .await?;

        let mut turned_off = on_aks;
        add(&mut turned_off, json!({"key": "control-plane", "operator": "In", "values": ["never"]}));
        cluster.client().send(&Request::merge_patch(path.clone(), &json!({"webhooks": turned_off}))).await?;
        eventually("the selector that turns it off is gone", async || {
            ensure!(!cluster.get(&path).await?["webhooks"].to_string().contains("never"));
            Ok(())
        })
        .await
    });
}
