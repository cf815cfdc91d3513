//! What kube-scheduler loses when each of its Bindings is reviewed by ours.

use anyhow::{Result, ensure};
use podpath_objects::object::Kind;
use serde_json::json;

use super::shape::{NODES, Shape};
use super::{PODS, Side, alternate, fill, measure, rows};
use crate::bench::{NO_LEASE, Row};
use crate::cluster::{Cluster, Stage};
use crate::host::write_private;
use crate::scheduling::pod;
use crate::wait::eventually;

pub(crate) async fn run(runs: usize) -> Result<Vec<Row>> {
    let [beside, alone] = alternate(runs, async |is_reviewed| {
        let cluster = fill(Shape::Plain).await?;
        if is_reviewed {
            start_arbiter(&cluster).await?;
        }
        let sample = measure(&cluster, Side::Stock, PODS).await?;
        if is_reviewed {
            let allowed =
                cluster.metric_of(Stage::Scheduler, "podpath_scheduler_reviews_total", &["allowed"])?;
            ensure!(allowed >= PODS as f64, "only {allowed} Bindings were reviewed");
        }
        Ok(sample)
    })
    .await?;
    let work = format!("kube-scheduler binds {PODS} pods on {NODES} nodes beside ours");
    let wall = rows(&work, &beside, &alone, [Some(1.15), None, None]).into_iter().take(1);
    Ok(wall.map(|row| row.against("without ours")).collect())
}

/// Stock has our usual name here, so ours takes another.
async fn start_arbiter(cluster: &Cluster) -> Result<()> {
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": "second"}],
    });
    let path = cluster.file("second.json");
    write_private(&path, config.to_string())?;
    cluster.start_stage_with(Stage::Scheduler, &[NO_LEASE, &format!("--config={}", path.display())]).await?;
    let ours = pod("ours", "1m", json!({"spec": {"schedulerName": "second"}}));
    cluster.create(Kind::POD, "default", &ours).await?;
    eventually("the apiserver calls the arbiter", async || {
        ensure!(cluster.metric_of(Stage::Scheduler, "podpath_scheduler_arbiter_called", &[])? == 1.0);
        Ok(())
    })
    .await
}
