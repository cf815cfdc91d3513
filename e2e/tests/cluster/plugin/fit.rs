//! `fit` counts what the scheduler then binds.

mod cases;
mod differential;

use anyhow::ensure;
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Spec, Stage};
use podpath_e2e::scheduling::{self, create_all, node, pod};
use podpath_e2e::wait::eventually;
use podpath_objects::json::items;
use podpath_objects::object::Kind;
use serde_json::json;

use crate::plugin::{json, run};

const WORKLOADS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/plugin/workloads.yaml");
const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/plugin/stored.yaml");

#[test]
fn the_count_is_what_gets_bound_and_needs_only_the_right_to_read() {
    cluster::test(
        Spec { ours: [Stage::Controllers, Stage::Scheduler].into(), ..scheduling::spec() },
        async |cluster| {
            let cordoned = node("d", json!({"spec": {"unschedulable": true}}));
            create_all(
                cluster,
                Kind::NODE,
                "",
                ["a", "b", "c"].map(|name| node(name, json!({}))).into_iter().chain([cordoned]),
            )
            .await?;
            cluster
                .create(Kind::POD, "default", &pod("old", "1900m", json!({"spec": {"nodeName": "a"}})))
                .await?;
            cluster.kubectl_line("create clusterrole reader --verb=list --resource=*.*").await?;
            cluster
                .kubectl_line("create clusterrolebinding reader --clusterrole=reader --user=reader")
                .await?;

            let command = format!("fit -f {WORKLOADS} --as reader");
            let fit = eventually("the reader may read", async || json(cluster, &command).await).await?;
            let counts: Vec<_> =
                items(&fit["workloads"]).map(|it| [&it["fit"], &it["roomForMore"]]).collect();
            assert_eq!(counts, [[2, 1], [10, 0]]);
            let (code, text) = run(cluster, &command).await?;
            assert!(
                code == 1
                    && text.contains("deployment/web: 10 of 30 fit.")
                    && text.contains("needs 0.9 CPU: 3 nodes"),
                "{text}"
            );

            cluster.kubectl_line(&format!("apply -f {WORKLOADS}")).await?;
            eventually("as many are bound, and the rest are refused", async || {
                let pods = cluster.list(Kind::POD, "default").await?;
                let with = |status: &str| {
                    pods.iter().filter(|pod| pod["status"]["conditions"][0]["status"] == status).count()
                };
                ensure!(
                    (with("True"), with("False")) == (12, 20),
                    "{} bound, {} refused",
                    with("True"),
                    with("False")
                );
                Ok(())
            })
            .await?;

            let (code, text) = run(cluster, "fit --without-node b").await?;
            assert!(code == 1 && text.contains("What stops default/web-"), "{text}");
            cluster.kubectl_line("scale deployment web --replicas=0").await?;
            cluster.kubectl_line("delete pods -l app=web --force").await?;
            cluster.kubectl_line("uncordon d").await?;
            let (code, text) = run(cluster, "fit --without-node a").await?;
            assert!(code == 1 && text.contains("nothing would make again\n  default/old"), "{text}");
            Ok(())
        },
    );
}

#[test]
fn volumes_quotas_and_budgets_count_as_they_do_for_stock() {
    cluster::test(scheduling::spec(), async |cluster| {
        create_all(cluster, Kind::NODE, "", [node("a", json!({}))]).await?;
        cluster.start_controller_manager(&[
            "--controllers=*,-node-lifecycle-controller",
            "--leader-elect=false",
        ])?;
        cluster.start_stock_scheduler(&["--leader-elect=false"])?;
        cluster.create_namespace("metered", json!({})).await?;
        cluster.kubectl_line("create quota pods -n metered --hard=pods=30").await?;
        let default =
            json!({"name": "cloud", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
        let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": default, "provisioner": "disks"});
        cluster.apply(&class.to_string()).await?;

        let (code, text) = run(cluster, &format!("fit -f {STORED}")).await?;
        for words in [
            "statefulset/db: 2 of 3 fit.",
            "deployment/files: 1 of 1 fit",
            "deployment/web: 30 of 40 fit.",
            "the quota metered/pods limits pods to 30",
            "where volumes will be",
        ] {
            assert!(code == 1 && text.contains(words), "{words}: {text}");
        }

        cluster.kubectl_line(&format!("apply -f {STORED}")).await?;
        eventually("as many are bound, but for the one whose provisioner is not there", async || {
            let pods = cluster.list(Kind::POD, "").await?;
            let bound = |app: &str| {
                pods.iter()
                    .filter(|pod| pod["metadata"]["labels"]["app"] == app && pod["spec"]["nodeName"] == "a")
                    .count()
            };
            ensure!((bound("db"), bound("web")) == (2, 30), "{} and {}", bound("db"), bound("web"));
            Ok(())
        })
        .await?;
        let (_, text) = run(cluster, &format!("fit -f {STORED}")).await?;
        assert!(text.contains("deployment/web: 30 of 40 fit in place of the 30 running"), "{text}");

        let guarded = json!({"metadata": {"labels": {"app": "guarded"}}, "spec": {"nodeName": "a"}});
        cluster.create(Kind::POD, "default", &pod("guarded", "1", guarded)).await?;
        let running =
            json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        let path = Kind::POD.path("default", "guarded");
        cluster.client().send(&Request::merge_patch(format!("{path}/status"), &running)).await?;
        cluster.kubectl_line("create pdb guard --selector=app=guarded --min-available=1").await?;
        eventually("the budget has its status", async || {
            let (_, text) = run(cluster, "fit --without-node a").await?;
            let held =
                "default/guard allows no disruption, though all of its pods are healthy: default/guarded";
            ensure!(text.contains(held) && text.contains("there is no node to try"), "{text}");
            Ok(())
        })
        .await
    });
}
