//! What Kubernetes 1.34 has without gates, and what we add to it.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use podpath_e2e::cluster::Cluster;
use podpath_e2e::devices::{self, CLAIM};
use podpath_e2e::scheduling::create_all;
use podpath_objects::json::items;
use podpath_objects::object::Kind;
use serde_json::json;

use super::{alike, high};
use crate::scheduler::scene::Scene;

pub(super) async fn claims_from_a_template_are_packed_and_freed(cluster: &Cluster) -> Result<()> {
    let scene = Scene::with_devices(cluster, "packed", 4, &alike(4)).await?;
    let names: Vec<_> = (0..8).map(|index| format!("p{index}")).collect();
    let pods = names.iter().map(|name| scene.pod_object(name, "500m", devices::using_template("one")));
    create_all(cluster, Kind::POD, scene.name, pods).await?;
    assert_eq!(BTreeSet::from_iter(scene.until_bound(8).await?).len(), 2);
    assert_eq!(BTreeSet::from_iter(scene.given().await?).len(), 8);

    scene.ask("large", 5, json!({})).await?;
    let told = scene
        .told("large", "4 cannot allocate all claims. The request \"gpu\" of claim \"gpus\" needs 5")
        .await?;
    ensure!(told["reason"] == "Unschedulable" && told.to_string().contains("4 matching, 4 free"), "{told}");
    for name in names.iter().map(String::as_str).chain(["large"]) {
        scene.remove(name).await?;
    }
    scene.delete(CLAIM.path(scene.name, "large")).await?;
    scene.until_no_claim_is_left().await
}

pub(super) async fn pods_share_a_claim(cluster: &Cluster) -> Result<()> {
    let scene = Scene::with_devices(cluster, "shared", 2, &alike(1)).await?;
    let pods = (0..64).map(|index| scene.pod_object(&format!("p{index}"), "10m", devices::using("shared")));
    create_all(cluster, Kind::POD, scene.name, pods).await?;
    cluster.create(CLAIM, scene.name, &devices::claim("shared", scene.asking(1))).await?;
    assert_eq!(BTreeSet::from_iter(scene.until_bound(64).await?).len(), 1);
    assert_eq!(items(&scene.claim("shared").await?["status"]["reservedFor"]).count(), 64);
    let events = cluster.list(Kind::EVENT, scene.name).await?;
    ensure!(!events.iter().any(|event| event.to_string().contains("PreBind")), "a write was lost");
    Ok(())
}

pub(super) async fn a_pod_preempts_for_a_device(cluster: &Cluster) -> Result<()> {
    let scene = Scene::with_devices(cluster, "preempting", 1, &alike(2)).await?;
    scene.ask("low", 1, json!({})).await?;
    scene.bound("low").await?;
    scene.ask("high", 2, high()).await?;
    scene.until_evicted("low").await?;
    scene.told("high", "2 matching, 1 free; held by low.").await?;
    scene.ask("small", 1, json!({})).await?;
    scene.told("small", "2 matching, 0 free; held by high, low.").await?;
    scene.remove("low").await?;
    scene.bound("high").await?;
    assert_eq!(scene.given().await?, ["preempting-0/gpu-0", "preempting-0/gpu-1"]);
    Ok(())
}

/// As a crash before the Binding leaves it, on a node that has since gone.
pub(super) async fn a_stale_allocation_is_cleared(cluster: &Cluster) -> Result<()> {
    let scene = Scene::with_devices(cluster, "stale", 1, &alike(1)).await?;
    let pod = scene.ask("p", 1, json!({"spec": {"schedulingGates": [{"name": "wait"}]}})).await?;
    let result = json!({"request": "gpu", "driver": scene.driver(), "pool": "gone", "device": "gpu-0"});
    let gone = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gone"]}]});
    let status = json!({
        "allocation": {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [gone]}},
        "reservedFor": [{"resource": "pods", "name": "p", "uid": pod["metadata"]["uid"]}],
    });
    scene.patch(CLAIM.path(scene.name, "p") + "/status", json!({"status": status})).await?;
    scene.patch(Kind::POD.path(scene.name, "p"), json!({"spec": {"schedulingGates": null}})).await?;
    scene.bound("p").await?;
    assert_eq!(scene.given().await?, ["stale-0/gpu-0"]);
    Ok(())
}
