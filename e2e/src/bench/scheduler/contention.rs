//! The scheduler when pods compete: preemption, gangs, and pods that will never fit.

use anyhow::{Result, ensure};
use podpath_objects::object::Kind;
use serde_json::json;

use super::shape::{NODES, Shape};
use super::{PODS, Side, alternate, measure, rows, with_nodes};
use crate::bench::{NO_LEASE, Row};
use crate::cluster::{Cluster, Stage};
use crate::scheduling::{self, POD_GROUP_LABEL, PRIORITY_CLASS, create_all, merged, pod};
use crate::wait::eventually;

const FULL_NODES: usize = 1000;
const PREEMPTORS: usize = 500;
const GANG: usize = 1000;
const HOPELESS: usize = 1000;

/// Each node holds four pods of 900m, and each preemptor asks for 3 CPUs, and so evicts three.
pub(crate) async fn preemption(runs: usize) -> Result<Vec<Row>> {
    let [ours, stock] = alternate(runs, async |is_ours| {
        let cluster = with_nodes(FULL_NODES).await?;
        cluster.create(PRIORITY_CLASS, "", &json!({"metadata": {"name": "high"}, "value": 10})).await?;
        // With no grace period, a victim is gone as soon as it is deleted.
        let on =
            |node| json!({"spec": {"nodeName": format!("node-{node}"), "terminationGracePeriodSeconds": 0}});
        let low =
            (0..4 * FULL_NODES).map(|index| pod(&format!("low-{index}"), "900m", on(index % FULL_NODES)));
        let high = (0..PREEMPTORS)
            .map(|index| pod(&format!("high-{index}"), "3", json!({"spec": {"priorityClassName": "high"}})));
        create_all(&cluster, Kind::POD, "default", low.chain(high)).await?;
        // Events: each preemptor's failure and binding, and its three victims'.
        let sample =
            measure(&cluster, if is_ours { Side::Ours } else { Side::Stock }, 5 * PREEMPTORS).await?;
        let left = cluster.list(Kind::POD, "default").await?.len();
        ensure!(!is_ours || left == 4 * FULL_NODES - 2 * PREEMPTORS, "{left} pods are left");
        Ok(sample)
    })
    .await?;
    Ok(rows(
        &format!("{PREEMPTORS} preemptors on {FULL_NODES} full nodes"),
        &ours,
        &stock,
        [Some(0.6), None, None],
    ))
}

pub(crate) async fn gang(runs: usize) -> Result<Vec<Row>> {
    let [gang, plain] = alternate(runs, async |is_gang| {
        let cluster = with_nodes(NODES).await?;
        scheduling::install_pod_groups(&cluster).await?;
        scheduling::create_pod_group(&cluster, "default", "job", GANG).await?;
        let labels = json!({"metadata": {"labels": if is_gang { json!({POD_GROUP_LABEL: "job"}) } else { json!({}) }}});
        create_all(&cluster, Kind::POD, "default", (0..GANG).map(|index| merged(Shape::Plain.pod("job", index), labels.clone()))).await?;
        measure(&cluster, Side::Ours, GANG).await
    })
    .await?;
    let rows = rows(&format!("a gang of {GANG} on {NODES} nodes"), &gang, &plain, [Some(1.3), None, None]);
    Ok(rows.into_iter().take(1).map(|row| row.against("ours on plain pods")).collect())
}

/// From a cold start, so every hopeless pod is tried once. No two are alike, and all have been told already.
pub(crate) async fn hopeless(runs: usize) -> Result<Vec<Row>> {
    let [beside, alone] = alternate(runs, async |with_hopeless| {
        let cluster = with_nodes(NODES).await?;
        if with_hopeless {
            park_hopeless(&cluster).await?;
        }
        create_all(&cluster, Kind::POD, "default", (0..PODS).map(|index| Shape::Plain.pod("web", index)))
            .await?;
        measure(&cluster, Side::Ours, PODS).await
    })
    .await?;
    let work = format!("{PODS} plain pods behind {} that never fit", 2 * HOPELESS);
    Ok(rows(&work, &beside, &alone, [None; 3]).into_iter().map(|row| row.against("ours alone")).collect())
}

async fn park_hopeless(cluster: &Cluster) -> Result<()> {
    const NAMESPACE: &str = "hopeless";
    cluster.create_namespace(NAMESPACE, json!({})).await?;
    let hermit = |zone| {
        pod(
            &format!("hermit-{zone}"),
            "0",
            json!({"metadata": {"labels": {"app": "hermit"}}, "spec": {"nodeName": format!("node-{zone}")}}),
        )
    };
    let term = json!({"topologyKey": scheduling::ZONE, "labelSelector": {"matchLabels": {"app": "hermit"}}});
    let shy = json!({"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}});
    let large =
        (0..HOPELESS).map(|index| pod(&format!("large-{index}"), &(9 + index).to_string(), json!({})));
    let shy = (0..HOPELESS).map(|index| pod(&format!("shy-{index}"), &format!("{index}m"), shy.clone()));
    create_all(cluster, Kind::POD, NAMESPACE, (0..3).map(hermit).chain(large).chain(shy)).await?;
    cluster.start_stage_with(Stage::Scheduler, &[NO_LEASE]).await?;
    eventually("all are told", async || {
        ensure!(
            cluster.metric_of(Stage::Scheduler, "podpath_events_total", &["written"])?
                >= 2.0 * HOPELESS as f64
        );
        Ok(())
    })
    .await?;
    cluster.stop_stage(Stage::Scheduler)
}
