//! The chart's alerts and dashboard, under promtool and a real Prometheus.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use podpath_e2e::cluster::chart::{checkout, template};
use podpath_e2e::cluster::{self, Cluster, Shadow, Spec, Stage};
use podpath_e2e::network_lab::POLICY;
use podpath_e2e::scheduling;
use podpath_e2e::tools::Tools;
use podpath_e2e::wait::eventually;
use podpath_objects::json::{items, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

const PORT: u16 = 9090;
const RELAY_PORT: u16 = 9130;
const NODE: &str = "172.30.0.11";

fn rendered(tools: &Tools, name: &str, flag: &str) -> Result<Value> {
    let flags = ["--show-only=templates/monitoring.yaml", &format!("--set={name}.enabled=true,{flag}")];
    podpath_manifests::objects(template(tools, "helm", &flags)?.as_bytes())?
        .pop()
        .context("nothing is rendered")
}

#[test]
fn each_alert_fires_for_its_fault_alone_and_has_a_runbook_entry() -> Result<()> {
    let tools = Tools::ensure()?;
    let rules = &rendered(&tools, "prometheusRule", "prometheusRule.labels.team=a")?["spec"];
    let cases = include_str!("alerts.test.yaml");
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("alerts.yaml"), rules.to_string())?;
    std::fs::write(folder.path().join("cases.yaml"), cases)?;
    let [loader, promtool @ ..] = tools.debian_program("usr/bin/promtool");
    for arguments in [["check", "rules", "alerts.yaml"], ["test", "rules", "cases.yaml"]] {
        let output = Command::new(&loader).args(&promtool).args(arguments).current_dir(&folder).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8([output.stdout, output.stderr].concat())?);
    }
    let manual = std::fs::read_to_string(checkout().join("docs/monitoring.md"))?;
    for rule in items(&rules["groups"][0]["rules"]) {
        let name = text(&rule["alert"]);
        assert!(cases.contains(name) && manual.contains(&format!("\n### {name}\n")), "{name}");
        assert_eq!(rule["annotations"]["runbook"], format!("docs/monitoring.md#{}", name.to_lowercase()));
    }
    Ok(())
}

/// Its targets have the label that the chart's PodMonitor gives.
async fn start_prometheus(cluster: &Cluster) -> Result<()> {
    let target = |stage: &str, host: &str, port: u16| json!({"targets": [format!("{host}:{port}")], "labels": {"podpath_dev_stage": stage}});
    let mut targets = vec![target("spans", NODE, RELAY_PORT)];
    for stage in Stage::ALL {
        let host = if matches!(stage, Stage::Shim | Stage::Cni) { NODE } else { "127.0.0.1" };
        targets.push(target(&format!("{stage:?}").to_lowercase(), host, stage.admin_port()));
    }
    targets.extend(Shadow::BOTH.map(|shadow| target(shadow.label(), "127.0.0.1", shadow.admin_port())));
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["alerts.yaml"],
        "scrape_configs": [{"job_name": "podpath", "static_configs": targets}],
    });
    let rules = rendered(cluster.tools(), "prometheusRule", "prometheusRule.for=2s")?;
    std::fs::write(cluster.file("alerts.yaml"), rules["spec"].to_string())?;
    std::fs::write(cluster.file("prometheus.yaml"), config.to_string())?;
    let flags = [
        format!("--config.file={}", cluster.file("prometheus.yaml").display()),
        format!("--storage.tsdb.path={}", cluster.file("prometheus").display()),
        format!("--web.listen-address=127.0.0.1:{PORT}"),
    ];
    let command =
        [&cluster.tools().debian_program("usr/bin/prometheus")[..], &flags.map(Into::into)].concat();
    cluster.sandbox().start(cluster.control(), "prometheus", &command)?;
    until_results(cluster, "up == 1", |results| results.len() == targets.len()).await
}

async fn until_results(cluster: &Cluster, query: &str, are_right: impl Fn(&[&Value]) -> bool) -> Result<()> {
    let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
    eventually(query, async || {
        let reply: Value = serde_json::from_str(
            &cluster.control().http_get(PORT, &format!("/api/v1/query?query={escaped}"))?,
        )?;
        let results: Vec<_> = items(&reply["data"]["result"]).collect();
        ensure!(are_right(&results), "{reply}");
        Ok(())
    })
    .await
}

#[test]
fn every_panel_has_data_and_a_stage_that_stops_fires_its_alert() {
    cluster::test(Spec { nodes: 1, spans: true, ..Spec::full() }, async |cluster| {
        let relay = ["podpath-spans", &format!("--admin-address=0.0.0.0:{RELAY_PORT}")];
        cluster.sandbox().start(&cluster.nodes()[0], "podpath-spans", &relay)?;
        cluster.start_shadows(&[]).await?;
        cluster.create_namespace("shop", json!({"podpath.dev/scheduler": "rust-scheduler"})).await?;
        cluster.create(POLICY, "shop", &json!({"metadata": {"name": "closed"}, "spec": {}})).await?;
        scheduling::create_gpu_quota(cluster, "shop", 1, 1).await?;
        cluster.create(Kind::POD, "shop", &scheduling::gpu_pod("waiting", 2, json!({}))).await?;
        let gpus = json!({"status": {"capacity": {scheduling::GPU: "1"}}}).to_string();
        cluster.kubectl(&["patch", "node/node1", "--subresource=status", "-p", &gpus]).await?;
        start_prometheus(cluster).await?;
        cluster.kubectl_line("create deployment nginx -n shop --image=nginx").await?;
        until_results(cluster, "sum by (step) (podpath_pod_start_duration_seconds_count) > 0", |steps| {
            steps.len() == 7
        })
        .await?;

        let dashboard = rendered(cluster.tools(), "dashboard", "dashboard.labels.team=a")?;
        let dashboard: Value = serde_json::from_str(text(&dashboard["data"]["podpath.json"]))?;
        let queries: Vec<_> =
            items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"])).collect();
        assert!(!queries.is_empty());
        for query in queries {
            let query = text(&query["expr"]).replace("$__rate_interval", "5m");
            let has_numbers =
                |results: &[&Value]| !results.is_empty() && results.iter().all(|it| it["value"][1] != "NaN");
            until_results(cluster, &query, has_numbers).await?;
        }

        let firing = "ALERTS{alertstate=\"firing\"}";
        until_results(cluster, firing, |alerts| alerts.is_empty()).await?;
        cluster.stop_stage(Stage::Scheduler)?;
        until_results(cluster, firing, |alerts| {
            matches!(alerts, [alert] if alert["metric"]["alertname"] == "PodpathStageDown" && alert["metric"]["podpath_dev_stage"] == "scheduler")
        })
        .await
    });
}
