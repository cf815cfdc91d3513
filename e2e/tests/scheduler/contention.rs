//! Preemption and gangs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use http::StatusCode;
use podpath_e2e::cluster::{self, Cluster, Stage};
use podpath_e2e::proxy::Fault;
use podpath_e2e::scheduling::{self, POD_GROUP_LABEL, PRIORITY_CLASS, create_all, merged};
use podpath_e2e::wait::eventually;
use podpath_kit::object::Kind;
use podpath_kit::watch::Watched;
use rust_scheduler::core::model::PodGroup;
use serde_json::{Value, json};

use crate::scene::{Scene, condition};

fn class(name: &str) -> Value {
    json!({"spec": {"priorityClassName": name}})
}

async fn resident(scene: &Scene<'_>, name: &str, node: usize, fields: Value) -> Result<Value> {
    scene.add(name, "4", merged(json!({"spec": {"nodeName": scene.node(node)}}), fields)).await
}

async fn evicted(scene: &Scene<'_>) -> Result<Vec<Value>> {
    let pods = scene.cluster.list(Kind::POD, scene.name).await?.into_iter();
    Ok(pods
        .filter(|pod| pod["metadata"]["deletionTimestamp"].is_string())
        .map(|pod| pod["metadata"]["name"].clone())
        .collect())
}

/// Members that take a whole node each.
async fn gang(scene: &Scene<'_>, name: &str, size: usize, fields: Value) -> Result<()> {
    scheduling::create_pod_group(scene.cluster, scene.name, name, size).await?;
    let fields = merged(fields, json!({"metadata": {"labels": {POD_GROUP_LABEL: name}}}));
    let members = (0..size).map(|index| scene.pod_object(&format!("{name}-{index}"), "4", fields.clone()));
    create_all(scene.cluster, Kind::POD, scene.name, members).await
}

async fn group_shows(scene: &Scene<'_>, name: &str, field: &str, text: &str) -> Result<()> {
    eventually(&format!("the group's {field} is {text}"), async || {
        let status = scene.cluster.get(&PodGroup::KIND.path(scene.name, name)).await?["status"].take();
        ensure!(status[field].as_str().is_some_and(|shown| shown.starts_with(text)), "{status}");
        Ok(())
    })
    .await
}

#[test]
fn pods_and_gangs_contend_for_nodes() {
    cluster::test(scheduling::spec(), async |cluster| {
        let classes = [("high", "PreemptLowerPriority"), ("meek", "Never")];
        let classes = classes.map(
            |(name, policy)| json!({"metadata": {"name": name}, "value": 9, "preemptionPolicy": policy}),
        );
        create_all(cluster, PRIORITY_CLASS, "", classes).await?;
        cluster.start_stage_with(Stage::Scheduler, &["--leader-elect=false"]).await?;
        tokio::try_join!(preemption(cluster), without_the_crd(cluster))?;
        scheduling::install_pod_groups(cluster).await?;
        tokio::try_join!(too_large(cluster), rivals(cluster), preempting_gangs(cluster))?;
        crash_in_mid_gang(cluster).await
    });
}

async fn preemption(cluster: &Cluster) -> Result<()> {
    let scene = Scene::new(cluster, "preempt", 1).await?;
    resident(&scene, "victim", 0, json!({})).await?;
    scene.add("meek", "4", class("meek")).await?;
    scene.told("meek", "not eligible due to preemptionPolicy=Never").await?;
    scene.remove("meek").await?;
    scene.add("oversized", "5", class("high")).await?;
    scene.told("oversized", "Preemption is not helpful").await?;
    assert_eq!(evicted(&scene).await?, [] as [Value; 0]);

    let uid = scene.add("urgent", "4", class("high")).await?["metadata"]["uid"].take();
    let note = format!("Preempted by pod {} on node preempt-0", uid.as_str().unwrap_or_default());
    assert_eq!(scene.event("victim", "Preempted").await?["note"], note);
    let target = condition(&scene.pod("victim").await?, "DisruptionTarget");
    assert_eq!((&target["status"], &target["reason"]), (&json!("True"), &json!("PreemptionByScheduler")));
    assert_eq!(target["message"], "rust-scheduler: preempting to accommodate a higher priority pod");
    assert_eq!(scene.pod("urgent").await?["status"]["nominatedNodeName"], "preempt-0");

    // The nomination goes stale with its node, and the pod starts over when the node returns.
    scene.delete(Kind::NODE.path("", "preempt-0")).await?;
    let nominated = async |node: Value| {
        eventually(&format!("the nominated node is {node}"), async || {
            ensure!(scene.pod("urgent").await?["status"]["nominatedNodeName"] == node);
            Ok(())
        })
        .await
    };
    nominated(Value::Null).await?;
    scene.add_node(0, json!({})).await?;
    nominated(json!("preempt-0")).await?;
    scene.add("sneak", "4", json!({})).await?;
    scene.remove("victim").await?;
    scene.bound("urgent").await.map(drop)
}

async fn without_the_crd(cluster: &Cluster) -> Result<()> {
    let scene = Scene::new(cluster, "early", 1).await?;
    scene.add("member", "1", json!({"metadata": {"labels": {POD_GROUP_LABEL: "job"}}})).await?;
    scene.told("member", "PodGroup \"job\" does not exist").await.map(drop)
}

async fn too_large(cluster: &Cluster) -> Result<()> {
    let scene = Scene::new(cluster, "large", 6).await?;
    gang(&scene, "job", 8, json!({})).await?;
    scene.told("job-0", "6 of 8 fit").await?;
    group_shows(&scene, "job", "message", "6 of 8 fit").await?;
    scene.event("job", "FailedScheduling").await?;
    assert_eq!(scene.bindings().await?, [] as [String; 0]);
    tokio::try_join!(scene.add_node(6, json!({})), scene.add_node(7, json!({})))?;
    group_shows(&scene, "job", "phase", "Scheduling").await?;
    assert_eq!(scene.bindings().await?.len(), 8);
    Ok(())
}

async fn rivals(cluster: &Cluster) -> Result<()> {
    let scene = Scene::new(cluster, "rivals", 5).await?;
    tokio::try_join!(gang(&scene, "a", 4, json!({})), gang(&scene, "b", 4, json!({})))?;
    let (first, second) = tokio::select! {
        told = scene.told("a-0", "1 of 4 fit") => told.map(|_| ("b", "a"))?,
        told = scene.told("b-0", "1 of 4 fit") => told.map(|_| ("a", "b"))?,
    };
    group_shows(&scene, first, "phase", "Scheduling").await?;
    assert_eq!(scene.bindings().await?.len(), 4);
    for index in 0..4 {
        scene.remove(&format!("{first}-{index}")).await?;
    }
    group_shows(&scene, second, "phase", "Scheduling").await
}

async fn preempting_gangs(cluster: &Cluster) -> Result<()> {
    let scene = Scene::new(cluster, "pushy", 3).await?;
    for (name, node, fields) in [("low-0", 0, json!({})), ("low-1", 1, json!({})), ("peer", 2, class("high"))]
    {
        resident(&scene, name, node, fields).await?;
    }
    gang(&scene, "three", 3, class("high")).await?;
    scene.told("three-0", "0 of 3 fit").await?;
    assert_eq!(evicted(&scene).await?, [] as [Value; 0]);
    gang(&scene, "two", 2, class("high")).await?;
    for victim in ["low-0", "low-1"] {
        scene.event(victim, "Preempted").await?;
        scene.remove(victim).await?;
    }
    group_shows(&scene, "two", "phase", "Scheduling").await
}

async fn crash_in_mid_gang(cluster: &Cluster) -> Result<()> {
    let is_down = Arc::new(AtomicBool::new(true));
    let refuses = is_down.clone();
    let proxy = cluster.proxy(move |request| {
        match request.uri.path().ends_with("job-1/binding") && refuses.load(Ordering::SeqCst) {
            true => Fault::Reject(StatusCode::FORBIDDEN),
            false => Fault::None,
        }
    })?;
    let flags = ["--leader-elect=false", &cluster.kubeconfig_flag(&proxy)?];
    cluster.start_stage_with(Stage::Scheduler, &flags).await?;
    let scene = Scene::new(cluster, "crash", 2).await?;
    gang(&scene, "job", 2, json!({})).await?;
    scene.told("job-1", "running Bind plugin").await?;
    scene.add("rival", "4", json!({})).await?;
    scene.told("rival", "Insufficient cpu").await?;
    cluster.sandbox().kill(Stage::Scheduler.program())?;
    scene.add("greater-rival", "4", class("meek")).await?;
    is_down.store(false, Ordering::SeqCst);
    cluster.start_stage_with(Stage::Scheduler, &flags).await?;
    group_shows(&scene, "job", "phase", "Scheduling").await
}
