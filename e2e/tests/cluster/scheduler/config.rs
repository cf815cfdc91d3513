//! `--config`.

use std::collections::HashSet;

use anyhow::ensure;
use podpath_e2e::cluster::{self, Stage};
use podpath_e2e::scheduling::{self, STOCK};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use podpath_scheduler_core::Settings;
use podpath_scheduler_core::config::Config;
use serde_json::json;

use crate::scheduler::scene::Scene;

const TWO_PROFILES: &str = "
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {qps: 200, burst: 2}
leaderElection: {resourceName: packer, resourceNamespace: default}
profiles:
  - schedulerName: rust-scheduler
  - schedulerName: packer
    pluginConfig:
      - name: NodeResourcesFit
        args: {scoringStrategy: {type: MostAllocated, resources: [{name: cpu}]}}
    plugins:
      score: {disabled: [{name: NodeResourcesBalancedAllocation}]}
";

#[test]
fn a_configuration_is_followed() {
    cluster::test(scheduling::spec(), async |cluster| {
        let file = cluster.file("config.yaml");
        let stage = Stage::Scheduler;
        let config = format!("--config={}", file.display());
        let admin = format!("--kubeconfig={}", cluster.kubeconfig_for("admin")?.display());
        std::fs::write(&file, TWO_PROFILES)?;
        cluster.start_stage_with(stage, &[&config, &admin]).await?;
        cluster.get(&Kind::LEASE.path("default", "packer")).await?;
        for (profile, nodes_used) in [("packer", 1), ("rust-scheduler", 3)] {
            let scene = Scene::new(cluster, profile, 3).await?;
            for name in ["a", "b", "c"] {
                scene.add(name, "1", json!({"spec": {"schedulerName": profile}})).await?;
                assert_eq!(scene.event(name, "Scheduled").await?["reportingController"], profile);
            }
            assert_eq!(HashSet::<String>::from_iter(scene.bindings().await?).len(), nodes_used);
        }
        Ok(())
    });
}

#[test]
fn stocks_own_configuration_is_read_but_takes_over_nothing_unasked() {
    cluster::test(scheduling::spec(), async |cluster| {
        let file = cluster.file("config.yaml");
        let stage = Stage::Scheduler;
        let config = format!("--config={}", file.display());
        let admin = format!("--kubeconfig={}", cluster.kubeconfig_for("admin")?.display());
        // Stock writes its whole default configuration out, and exits.
        cluster.start_stock_scheduler(&[&format!("--write-config-to={}", file.display())])?;
        eventually("stock has exited", async || {
            ensure!(cluster.sandbox().exit_status(STOCK)?.is_some());
            Ok(())
        })
        .await?;
        assert_eq!(
            Config::load(&file)?.profiles,
            [Settings { name: "default-scheduler".into(), ..Settings::default() }]
        );
        let refusal = std::process::Command::new(podpath_e2e::host::binary(stage.program())?)
            .args([&config, &admin])
            .output()?;
        assert!(
            !refusal.status.success()
                && String::from_utf8(refusal.stderr)?.contains("--replace-default-scheduler")
        );
        cluster.start_stage_with(stage, &[&config, &admin, "--replace-default-scheduler"]).await?;
        let scene = Scene::new(cluster, "replaced", 1).await?;
        scene.add("a", "1", json!({"spec": {"schedulerName": null}})).await?;
        scene.bound("a").await.map(drop)
    });
}
