//! Preemption and gangs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::{Method, StatusCode};
use podpath_e2e::cluster::{self, Cluster, Stage};
use podpath_e2e::proxy::Fault;
use podpath_e2e::scheduling::{self, POD_GROUP_LABEL, PRIORITY_CLASS, create_all, merged};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::PodGroup;
use serde_json::{Value, json};

use crate::scheduler::scene::{Scene, condition, with_scheduler};

pub(super) fn class(name: &str) -> Value {
    json!({"spec": {"priorityClassName": name}})
}

async fn resident(scene: &Scene<'_>, name: &str, node: usize, fields: Value) -> Result<Value> {
    scene.add(name, "4", merged(json!({"spec": {"nodeName": scene.node(node)}}), fields)).await
}

pub(super) async fn evicted(scene: &Scene<'_>) -> Result<Vec<Value>> {
    let pods = scene.cluster.list(Kind::POD, scene.name).await?.into_iter();
    Ok(pods
        .filter(|pod| pod["metadata"]["deletionTimestamp"].is_string())
        .map(|pod| pod["metadata"]["name"].clone())
        .collect())
}

/// Members that take a whole node each.
pub(super) async fn gang(scene: &Scene<'_>, name: &str, size: usize, fields: Value) -> Result<()> {
    scheduling::create_pod_group(scene.cluster, scene.name, name, size).await?;
    let fields = merged(fields, json!({"metadata": {"labels": {POD_GROUP_LABEL: name}}}));
    let members = (0..size).map(|index| scene.pod_object(&format!("{name}-{index}"), "4", fields.clone()));
    create_all(scene.cluster, Kind::POD, scene.name, members).await
}

pub(super) async fn group_shows(scene: &Scene<'_>, name: &str, field: &str, text: &str) -> Result<()> {
    eventually(&format!("the group's {field} is {text}"), async || {
        let status = scene.cluster.get(&PodGroup::KIND.path(scene.name, name)).await?["status"].take();
        ensure!(status[field].as_str().is_some_and(|shown| shown.contains(text)), "{status}");
        Ok(())
    })
    .await
}

/// Runs one scenario, with the priority classes `high` and `meek`, and with PodGroups.
#[track_caller]
pub(super) fn contending(body: impl AsyncFnOnce(&Cluster) -> Result<()>) {
    cluster::test(scheduling::spec(), async |cluster| {
        let classes = [("high", "PreemptLowerPriority"), ("meek", "Never")];
        let classes = classes.map(
            |(name, policy)| json!({"metadata": {"name": name}, "value": 9, "preemptionPolicy": policy}),
        );
        create_all(cluster, PRIORITY_CLASS, "", classes).await?;
        scheduling::install_pod_groups(cluster).await?;
        cluster.start_stage_with(Stage::Scheduler, &["--leader-elect=false"]).await?;
        body(cluster).await
    });
}

#[test]
fn a_preemptor_evicts_only_if_that_helps_and_keeps_the_room() {
    contending(async |cluster| {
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
    });
}

#[test]
fn the_crd_is_found_without_a_restart() {
    with_scheduler(async |cluster| {
        let scene = Scene::new(cluster, "early", 1).await?;
        scene.add("member", "1", json!({"metadata": {"labels": {POD_GROUP_LABEL: "job"}}})).await?;
        scene.told("member", "PodGroup \"job\" does not exist").await?;
        scheduling::install_pod_groups(cluster).await?;
        scheduling::create_pod_group(cluster, scene.name, "job", 1).await?;
        scene.bound("member").await.map(drop)
    });
}

#[test]
fn a_gang_that_is_too_large_takes_nothing_until_nodes_join() {
    contending(async |cluster| {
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
    });
}

#[test]
fn rival_gangs_take_turns() {
    contending(async |cluster| {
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
    });
}

#[test]
fn a_gang_preempts_only_if_it_then_fits() {
    contending(async |cluster| {
        let scene = Scene::new(cluster, "pushy", 3).await?;
        for (name, node, fields) in
            [("low-0", 0, json!({})), ("low-1", 1, json!({})), ("peer", 2, class("high"))]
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
    });
}

#[test]
fn the_rest_of_a_gang_go_first_after_a_crash() {
    contending(async |cluster| {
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
    });
}

#[test]
fn a_member_that_succeeded_counts_towards_the_minimum_even_after_a_restart() {
    contending(async |cluster| {
        let scene = Scene::new(cluster, "finished", 2).await?;
        gang(&scene, "job", 2, json!({})).await?;
        for (name, phase) in [("job-0", "Succeeded"), ("job-1", "Failed")] {
            scene.bound(name).await?;
            scene
                .patch(Kind::POD.path(scene.name, name) + "/status", json!({"status": {"phase": phase}}))
                .await?;
        }
        cluster.start_stage_with(Stage::Scheduler, &["--leader-elect=false"]).await?;
        scene.add("again", "4", json!({"metadata": {"labels": {POD_GROUP_LABEL: "job"}}})).await?;
        scene.bound("again").await.map(drop)
    });
}

#[test]
fn a_plain_pod_does_not_wait_for_all_of_a_gangs_bindings() {
    const SIZE: usize = 60;
    contending(async |cluster| {
        let proxy = cluster.proxy(|request| match request.uri.path() {
            path if path.contains("/job-") && path.ends_with("/binding") => {
                Fault::Delay(Duration::from_secs(2))
            }
            _ => Fault::None,
        })?;
        let flags = ["--leader-elect=false", "--kube-api-concurrency=1", &cluster.kubeconfig_flag(&proxy)?];
        cluster.start_stage_with(Stage::Scheduler, &flags).await?;
        let scene = Scene::new(cluster, "large", SIZE + 1).await?;
        gang(&scene, "job", SIZE, json!({})).await?;
        eventually("a member is bound", async || scene.bindings().await?.pop().context("none is")).await?;
        scene.add("plain", "4", json!({})).await?;
        scene.bound("plain").await?;
        assert!(scene.bindings().await?.len() < SIZE);
        Ok(())
    });
}

#[test]
fn a_victim_is_not_taken_for_gone_on_the_word_of_a_proxy() {
    contending(async |cluster| {
        let refusals = Mutex::new(vec![StatusCode::NOT_FOUND, StatusCode::CONFLICT]);
        let proxy = cluster.proxy(move |request| match request.method {
            Method::DELETE => refusals.lock().unwrap().pop().map_or(Fault::None, Fault::Reject),
            _ => Fault::None,
        })?;
        cluster
            .start_stage_with(Stage::Scheduler, &["--leader-elect=false", &cluster.kubeconfig_flag(&proxy)?])
            .await?;
        let scene = Scene::new(cluster, "denied", 1).await?;
        resident(&scene, "victim", 0, json!({})).await?;
        scene.add("urgent", "4", class("high")).await?;
        scene.event("victim", "Preempted").await?;
        assert_eq!(evicted(&scene).await?, ["victim"]);
        let log = cluster.sandbox().log(Stage::Scheduler.program())?;
        assert_eq!(log.matches("cannot preempt a pod").count(), 2, "{log}");
        Ok(())
    });
}
