//! `fit` counts what the scheduler then binds.

use anyhow::ensure;
use podpath_e2e::cluster::{self, Spec, Stage};
use podpath_e2e::scheduling::{self, create_all, node, pod};
use podpath_e2e::wait::eventually;
use podpath_kit::json::items;
use podpath_kit::object::Kind;
use serde_json::json;

use crate::{json, run};

const WORKLOADS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/plugin/workloads.yaml");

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
            assert!(code == 0 && text.contains("default/old → "), "{text}");
            Ok(())
        },
    );
}
