//! Our own writes never cost us a Lease.

use std::time::Duration;

use anyhow::{Result, ensure};
use podpath_client::api::Request;
use podpath_e2e::cluster::{Cluster, Spec, Stage, metric};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::json;

use crate::controllers::scenarios::alone;
use crate::controllers::space::workload;
use crate::controllers::webhook::delay_pods;

async fn flow_control(cluster: &Cluster, name: &str, schema: &str) -> Result<f64> {
    let text = cluster.client().send(&Request::get("/metrics".into())).await?;
    let name = format!("apiserver_flowcontrol_{name}");
    Ok(metric(&String::from_utf8_lossy(&text), &name, &[&format!("flow_schema=\"{schema}\"")]))
}

#[test]
fn renewals_do_not_queue_behind_slow_pod_creates() {
    let seats = ["--max-requests-inflight=20", "--max-mutating-requests-inflight=10"];
    alone(Spec { apiserver_flags: seats.map(String::from).into(), ..Spec::default() }, async |space| {
        let cluster = space.cluster;
        cluster.add_from_chart("FlowSchema").await?;
        let _webhook = delay_pods(space, Duration::from_secs(2)).await?;
        for number in 0..20 {
            let labels = json!({"app": format!("web-{number}")});
            let spec =
                json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
            space.create(Kind::DEPLOYMENT, workload(&format!("web-{number}"), "v1", 50, spec)).await?;
        }
        cluster.start_stage(Stage::Controllers).await?;
        eventually("our writes queue in the apiserver", async || {
            ensure!(flow_control(cluster, "current_inqueue_requests", "global-default").await? >= 10.0);
            Ok(())
        })
        .await?;

        // More renewals than fit into one renew deadline.
        let renewals = async || flow_control(cluster, "dispatched_requests_total", "podpath-leases").await;
        let before = renewals().await?;
        eventually("the Lease is renewed again and again", async || {
            ensure!(renewals().await? >= before + 7.0);
            Ok(())
        })
        .await?;
        let log = cluster.sandbox().log(Stage::Controllers.program())?;
        ensure!(!log.contains("cannot renew") && !log.contains("stopped leading"), "{log}");
        ensure!(space.made().1 < 1000, "the load ended too soon");
        Ok(())
    });
}
