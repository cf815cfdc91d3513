//! Gangs through crashes, refusals and missing rights.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use http::request::Parts;
use http::{Method, StatusCode};
use podpath_client::api::Request;
use podpath_e2e::cluster::{Cluster, Stage};
use podpath_e2e::proxy::{Fault, Proxy};
use podpath_e2e::scheduling::{self, POD_GROUP_LABEL, merged};
use podpath_e2e::wait::eventually;
use podpath_objects::json::items;
use podpath_objects::object::Kind;
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::PodGroup;
use serde_json::{Value, json};

use super::contention::{class, contending, evicted, gang, group_shows};
use super::scene::Scene;

/// Starts the scheduler behind a proxy, which does `fault` to the chosen requests until the flag is lowered.
async fn behind(
    cluster: &Cluster,
    fault: Fault,
    is_chosen: fn(&Parts) -> bool,
) -> Result<(Proxy, Arc<AtomicBool>)> {
    let is_on = Arc::new(AtomicBool::new(true));
    let flag = is_on.clone();
    let proxy =
        cluster.proxy(
            move |request| {
                if flag.load(Ordering::SeqCst) && is_chosen(request) { fault } else { Fault::None }
            },
        )?;
    cluster
        .start_stage_with(Stage::Scheduler, &["--leader-elect=false", &cluster.kubeconfig_flag(&proxy)?])
        .await?;
    Ok((proxy, is_on))
}

async fn restart(cluster: &Cluster) -> Result<()> {
    cluster.sandbox().kill(Stage::Scheduler.program())?;
    cluster.start_stage_with(Stage::Scheduler, &["--leader-elect=false"]).await
}

async fn until_evicted(scene: &Scene<'_>, count: usize) -> Result<()> {
    eventually(&format!("{count} pods of {} are evicted", scene.name), async || {
        let names = evicted(scene).await?;
        ensure!(names.len() == count, "{names:?} are");
        Ok(())
    })
    .await
}

async fn running_gang<'a>(cluster: &'a Cluster, name: &'static str) -> Result<Scene<'a>> {
    let scene = Scene::new(cluster, name, 4).await?;
    gang(&scene, "job", 4, json!({})).await?;
    group_shows(&scene, "job", "phase", "Scheduling").await?;
    Ok(scene)
}

#[test]
fn an_eviction_is_finished_after_a_crash_or_a_refusal() {
    contending(async |cluster| {
        let deletes_one =
            |request: &Parts| request.method == Method::DELETE && request.uri.path().ends_with("job-3");
        for (name, fault) in [("crash", Fault::Hang), ("refusal", Fault::Reject(StatusCode::FORBIDDEN))] {
            let (_proxy, is_on) = behind(cluster, fault, deletes_one).await?;
            let scene = running_gang(cluster, name).await?;
            scene.add("urgent", "4", merged(class("high"), json!({"spec": {"nodeSelector": {scheduling::HOSTNAME: scene.bound("job-0").await?}}}))).await?;
            until_evicted(&scene, 3).await?;
            scene.remove("job-0").await?;
            scene.bound("urgent").await?;
            if name == "crash" {
                restart(cluster).await?;
            }
            is_on.store(false, Ordering::SeqCst);
            until_evicted(&scene, 3).await?;
        }

        // What cannot be read counts on the safe side.
        restart(cluster).await?;
        let scene = running_gang(cluster, "blind").await?;
        let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/rust-scheduler".to_owned();
        let rules: Value = items(&cluster.get(&role).await?["rules"])
            .filter(|rule| rule["resources"] != json!(["podgroups"]))
            .cloned()
            .collect();
        cluster.client().send(&Request::merge_patch(role, &json!({"rules": rules}))).await?;
        restart(cluster).await?;
        scene.add("urgent", "4", class("high")).await?;
        scene.told("urgent", "No preemption victims").await?;
        until_evicted(&scene, 0).await
    });
}

#[test]
fn a_gang_is_bound_whole_or_lets_go() {
    contending(async |cluster| {
        let scene = Scene::new(cluster, "volume", 3).await?;
        let class = json!({"metadata": {"name": "late"}, "provisioner": "example.com/csi", "volumeBindingMode": "WaitForFirstConsumer"});
        cluster.create(Kind::STORAGE_CLASS, "", &class).await?;
        let spec = json!({"storageClassName": "late", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        cluster
            .create(
                Kind::PERSISTENT_VOLUME_CLAIM,
                scene.name,
                &json!({"metadata": {"name": "data"}, "spec": spec}),
            )
            .await?;
        scheduling::create_pod_group(cluster, scene.name, "job", 3).await?;
        let mounts =
            json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}});
        for (name, fields) in [("a", json!({})), ("b", json!({})), ("slow", mounts)] {
            scene
                .add(name, "4", merged(fields, json!({"metadata": {"labels": {POD_GROUP_LABEL: "job"}}})))
                .await?;
        }
        eventually("all are nominated", async || {
            let pods = cluster.list(Kind::POD, scene.name).await?;
            ensure!(pods.iter().all(|pod| pod["status"]["nominatedNodeName"].is_string()));
            Ok(())
        })
        .await?;
        assert_eq!(scene.bindings().await?, [] as [String; 0]);

        let (_proxy, _) =
            behind(cluster, Fault::Hang, |request| request.uri.path().ends_with("job-2/binding")).await?;
        let scene = Scene::new(cluster, "cut-off", 3).await?;
        gang(&scene, "job", 3, json!({})).await?;
        let taken = [scene.bound("job-0").await?, scene.bound("job-1").await?];
        cluster.sandbox().kill(Stage::Scheduler.program())?;
        scene
            .patch(PodGroup::KIND.path(scene.name, "job"), json!({"spec": {"scheduleTimeoutSeconds": 1}}))
            .await?;
        let free = (0..3).map(|index| scene.node(index)).find(|node| !taken.contains(node));
        scene.add("rival", "4", json!({"spec": {"nodeName": free, "schedulerName": "other"}})).await?;
        cluster.start_stage_with(Stage::Scheduler, &["--leader-elect=false"]).await?;
        until_evicted(&scene, 2).await?;
        let event = scene.event("job-0", "GangIncomplete").await?;
        assert_eq!(event["note"], r#"Evicted, since only 2 of the 3 pods of PodGroup "job" could be bound"#);
        Ok(())
    });
}
