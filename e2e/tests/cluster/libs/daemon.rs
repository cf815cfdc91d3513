use anyhow::ensure;
use podpath_e2e::cluster::{self, Spec, Stage, metric};
use podpath_e2e::wait::eventually;
use serde_json::Value;

#[test]
fn the_admin_port_and_json_logs_tell_the_state() {
    cluster::test(Spec::default(), async |cluster| {
        let stage = Stage::Scheduler;
        let control = cluster.control();
        cluster.start_stage_with(stage, &["--log-format=json"]).await?;
        let metrics = control.http_get(stage.admin_port(), "/metrics")?;
        assert_eq!(metric(&metrics, "podpath_leader", &[]), 1.0);
        assert!(
            metric(&metrics, "podpath_apiserver_requests_total", &["method=\"GET\"", "code=\"200\""]) >= 2.0
        );
        let log = cluster.sandbox().log(stage.program())?;
        let lines = log.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
        assert!(lines.iter().any(|line| line["message"] == "leading" && line["level"] == "INFO"), "{log}");

        // A user with no right to the Lease: alive, but not ready, and it says why.
        let kubeconfig = cluster.kubeconfig_for(Stage::Webhook.program())?;
        let flags = ["--admin-address=127.0.0.1:9200".into(), "--kubeconfig".into(), kubeconfig];
        let command = [&[podpath_e2e::host::binary(stage.program())?], &flags[..]].concat();
        cluster.sandbox().start(control, "denied", &command)?;
        eventually("it logs the refusal", async || {
            ensure!(cluster.sandbox().log("denied")?.contains("is forbidden"));
            Ok(())
        })
        .await?;
        assert_eq!(control.http_get(9200, "/healthz")?, "ok\n");
        assert!(control.http_get(9200, "/readyz").unwrap_err().to_string().contains("cannot use the Lease"));
        Ok(())
    });
}
