//! No device is given twice and no claim leaks, whatever becomes of the writes and the process.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::{Method, StatusCode};
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster, Stage};
use podpath_e2e::devices::{self, CLAIM};
use podpath_e2e::proxy::Fault;
use podpath_e2e::scheduling::{self, create_all};
use podpath_e2e::wait::eventually;
use podpath_objects::json::{items, text};
use podpath_objects::object::Kind;
use serde_json::json;

use super::{alike, start_claim_controller};
use crate::scheduler::scene::Scene;

const NO_LEASE: &str = "--leader-elect=false";

#[test]
fn no_device_is_given_twice_and_no_claim_leaks() {
    cluster::test(devices::spec(), async |cluster| {
        start_claim_controller(cluster)?;
        killed_after_each_write(cluster).await?;
        without_the_rights_only_pods_with_claims_are_refused(cluster).await?;
        a_write_that_is_late_does_no_harm(cluster).await?;
        a_storm_fills_every_device_exactly(cluster).await
    });
}

/// A claim takes three writes, and that of an extended resource four. In each round one more gets through, and
/// then the scheduler is killed. Of the round's two pods one stays, and the other is deleted.
async fn killed_after_each_write(cluster: &Cluster) -> Result<()> {
    let scene = Scene::with_devices(cluster, "killed", 1, &alike(2)).await?;
    let resource = format!("deviceclass.resource.kubernetes.io/{}", scene.driver());
    let container = json!({"name": "main", "image": "a", "resources": {"limits": {resource: "1"}}});
    let kinds = [(devices::using_template("one"), 3), (json!({"spec": {"containers": [container]}}), 4)];
    for (fields, writes) in kinds {
        for allowed in 1..writes {
            let seen = Arc::new(AtomicUsize::new(0));
            let counted = seen.clone();
            let turn = Arc::new(Mutex::new([0, 0]));
            let proxy = cluster.proxy(move |request| {
                let path = request.uri.path();
                if request.method == Method::GET || path.ends_with("/events") {
                    return Fault::None;
                }
                // The first two creates name no pod in their path.
                let mut turns = turn.lock().unwrap();
                let is_second = path.contains("/goes") || (!path.contains("/stays") && turns[0] > 0);
                turns[usize::from(is_second)] += 1;
                if turns[usize::from(is_second)] <= allowed {
                    return Fault::None;
                }
                counted.fetch_add(1, Ordering::SeqCst);
                Fault::Hang
            })?;
            for name in ["stays", "goes"] {
                scene.add(name, "10m", fields.clone()).await?;
            }
            eventually("the claims are made", async || {
                let pods = cluster.list(Kind::POD, scene.name).await?;
                let has_claims = |pod: &serde_json::Value| {
                    pod["spec"]["resourceClaims"].is_null()
                        || pod["status"]["resourceClaimStatuses"].is_array()
                };
                ensure!(pods.iter().all(has_claims));
                Ok(())
            })
            .await?;
            cluster
                .start_stage_with(Stage::Scheduler, &[&cluster.kubeconfig_flag(&proxy)?, NO_LEASE])
                .await?;
            eventually("both pods have had their writes", async || {
                ensure!(seen.load(Ordering::SeqCst) >= 2);
                Ok(())
            })
            .await?;
            cluster.sandbox().kill(Stage::Scheduler.program())?;
            scene.remove("goes").await?;
            scene.add("next", "10m", fields.clone()).await?;
            cluster.start_stage_with(Stage::Scheduler, &[NO_LEASE]).await?;
            scene.until_bound(2).await?;
            assert_eq!(
                scene.given().await?,
                ["killed-0/gpu-0", "killed-0/gpu-1"],
                "after {allowed} of {writes}"
            );
            cluster.sandbox().kill(Stage::Scheduler.program())?;
            for name in ["stays", "next"] {
                scene.remove(name).await?;
            }
            scene.until_no_claim_is_left().await?;
        }
    }
    Ok(())
}

async fn a_write_that_is_late_does_no_harm(cluster: &Cluster) -> Result<()> {
    let is_cut_off = Arc::new(AtomicBool::new(true));
    let cut_off = is_cut_off.clone();
    let has_hung = Arc::new(AtomicBool::new(false));
    let hung = has_hung.clone();
    let proxy = cluster.proxy(move |request| match request.uri.path().split_once("/resourceclaims/") {
        Some((_, "slow/status")) => {
            hung.store(true, Ordering::SeqCst);
            Fault::Hang
        }
        Some((_, "slow")) if hung.load(Ordering::SeqCst) && cut_off.load(Ordering::SeqCst) => {
            Fault::Reject(StatusCode::BAD_GATEWAY)
        }
        _ => Fault::None,
    })?;
    let flags = [&cluster.kubeconfig_flag(&proxy)?, NO_LEASE, "--kube-api-timeout=1s"];
    cluster.start_stage_with(Stage::Scheduler, &flags).await?;
    let scene = Scene::with_devices(cluster, "late", 1, &alike(1)).await?;
    scene.ask("slow", 1, json!({})).await?;
    eventually("the write has timed out", async || {
        ensure!(cluster.sandbox().log(Stage::Scheduler.program())?.contains("cannot write a ResourceClaim"));
        Ok(())
    })
    .await?;
    let version = scene.claim("slow").await?["metadata"]["resourceVersion"].take();
    scene.remove("slow").await?;
    scene.ask("next", 1, json!({})).await?;
    scene.told("next", "1 matching, 0 free").await?;
    is_cut_off.store(false, Ordering::SeqCst);
    scene.bound("next").await?;

    // The write that hung arrives at last.
    let status = json!({"allocation": scene.claim("next").await?["status"]["allocation"]});
    let late = json!({"metadata": {"resourceVersion": version}, "status": status});
    let reply =
        cluster.client().send(&Request::merge_patch(CLAIM.path(scene.name, "slow") + "/status", &late)).await;
    assert!(reply.is_err_and(|error| error.is_conflict()));
    Ok(())
}

async fn a_storm_fills_every_device_exactly(cluster: &Cluster) -> Result<()> {
    const DEVICES: usize = 24;
    let rng = Mutex::new(fastrand::Rng::with_seed(1));
    let proxy = cluster.proxy(move |request| {
        let path = request.uri.path();
        match rng.lock().unwrap().u8(..12) {
            _ if !path.contains("/resourceclaims/") && !path.ends_with("/binding") => Fault::None,
            0 => Fault::DropReply,
            1 => Fault::Reject(StatusCode::INTERNAL_SERVER_ERROR),
            2 => Fault::Delay(Duration::from_millis(1200)),
            _ => Fault::None,
        }
    })?;
    let flags = [&cluster.kubeconfig_flag(&proxy)?, NO_LEASE, "--kube-api-timeout=1s"];
    let scene = Scene::with_devices(cluster, "storm", 3, &alike(DEVICES / 3)).await?;
    let pods = (0..DEVICES + 8)
        .map(|index| scene.pod_object(&format!("p{index}"), "10m", devices::using_template("one")));
    create_all(cluster, Kind::POD, scene.name, pods).await?;
    cluster.start_stage_with(Stage::Scheduler, &flags).await?;
    eventually("every device is in use", async || {
        let bound = scene.bindings().await?.len();
        let given = scene.given().await?;
        assert_eq!(BTreeSet::from_iter(&given).len(), given.len(), "{given:?}");
        ensure!(bound == DEVICES && given.len() == DEVICES, "{bound} pods have {} devices", given.len());
        Ok(())
    })
    .await
}

/// With the rights that the chart gave before it knew of claims.
async fn without_the_rights_only_pods_with_claims_are_refused(cluster: &Cluster) -> Result<()> {
    let kind = Kind::new("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles");
    let roles = cluster.list(kind, "").await?;
    let role = roles.iter().find(|it| text(&it["metadata"]["name"]).contains(Stage::Scheduler.program()));
    let role = role.context("the scheduler has no ClusterRole")?;
    let path = kind.path("", text(&role["metadata"]["name"]));
    let older =
        Vec::from_iter(items(&role["rules"]).filter(|rule| rule["apiGroups"][0] != "resource.k8s.io"));
    let scene = Scene::with_devices(cluster, "rights", 1, &alike(1)).await?;
    scene.patch(path.clone(), json!({"rules": older})).await?;
    scene.ask("claiming", 1, json!({})).await?;
    scene.add("plain", "1", json!({})).await?;
    cluster.start_stage_with(Stage::Scheduler, &[NO_LEASE]).await?;
    let told = scene.told("claiming", "cannot list deviceclasses, resourceclaims, resourceslices").await?;
    assert_eq!(told["reason"], "SchedulerError");
    scene.bound("plain").await?;
    scene.patch(path, json!({"rules": role["rules"]})).await?;
    scene.bound("claiming").await?;
    cluster.sandbox().kill(Stage::Scheduler.program())
}

#[test]
fn a_cluster_without_the_api_works_as_before() {
    let mut spec = scheduling::spec();
    let flags =
        ["--feature-gates=DynamicResourceAllocation=false", "--runtime-config=resource.k8s.io/v1=false"];
    spec.apiserver_flags.extend(flags.map(String::from));
    cluster::test(spec, async |cluster| {
        assert!(cluster.list(CLAIM, "").await.is_err());
        cluster.start_stage(Stage::Scheduler).await?;
        let scene = Scene::new(cluster, "absent", 1).await?;
        scene.add("plain", "1", json!({})).await?;
        scene.bound("plain").await.map(drop)
    });
}
