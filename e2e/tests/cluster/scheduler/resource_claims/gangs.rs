//! Gangs that need devices.

use anyhow::{Result, ensure};
use podpath_e2e::cluster::Cluster;
use podpath_e2e::devices::{self, CLAIM};
use podpath_e2e::scheduling::{self, POD_GROUP_LABEL, merged};
use podpath_e2e::wait::eventually;
use podpath_objects::json::text;
use podpath_objects::object::Kind;
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::PodGroup;
use serde_json::{Value, json};

use super::{alike, high};
use crate::scheduler::scene::Scene;

fn member() -> Value {
    json!({"metadata": {"labels": {POD_GROUP_LABEL: "g"}}})
}

pub(super) async fn a_gang_takes_its_devices_in_one_rack_or_none(cluster: &Cluster) -> Result<()> {
    let scene = Scene::with_devices(cluster, "racks", 0, &[]).await?;
    let add_node = async |index, rack: &str| {
        scene.add_devices(index, &alike(2)).await?;
        scene.add_node(index, json!({"metadata": {"labels": {"rack": rack}}})).await
    };
    for (index, rack) in ["a", "a", "b", "b"].into_iter().enumerate() {
        add_node(index, rack).await?;
    }
    scheduling::create_pod_group(cluster, scene.name, "g", 3).await?;
    let in_one_rack =
        json!({"metadata": {"annotations": {"kueue.x-k8s.io/podset-required-topology": "rack"}}});
    for name in ["x", "y", "z"] {
        scene.ask(name, 2, merged(member(), in_one_rack.clone())).await?;
    }
    scene.told("x", "2 of 3 fit").await?;
    for claim in cluster.list(CLAIM, scene.name).await? {
        ensure!(claim["metadata"]["finalizers"].is_null() && claim["status"] == json!({}), "{claim}");
    }
    add_node(4, "b").await?;
    let mut nodes = scene.until_bound(3).await?;
    nodes.sort();
    assert_eq!(nodes, [2, 3, 4].map(|index| scene.node(index)));

    let node = scene.bound("z").await?;
    scene.ask("replacement", 2, merged(member(), in_one_rack)).await?;
    scene.told("replacement", "2 node(s) were outside the gang's topology domain").await?;
    scene.remove("z").await?;
    assert_eq!(scene.bound("replacement").await?, node);
    Ok(())
}

pub(super) async fn a_gang_is_preempted_whole(cluster: &Cluster) -> Result<()> {
    let scene = Scene::with_devices(cluster, "whole", 2, &alike(1)).await?;
    scheduling::create_pod_group(cluster, scene.name, "g", 2).await?;
    for name in ["x", "y"] {
        scene.ask(name, 1, member()).await?;
    }
    scene.until_bound(2).await?;
    scene.ask("high", 1, high()).await?;
    for name in ["x", "y"] {
        scene.until_evicted(name).await?;
        scene.remove(name).await?;
    }
    scene.bound("high").await.map(drop)
}

/// Five completions, three at a time, of which one fails for good. The last pods are fewer than the minimum.
pub(super) async fn a_job_runs_to_its_end(cluster: &Cluster) -> Result<()> {
    let scene = Scene::with_devices(cluster, "job", 1, &alike(3)).await?;
    scheduling::create_pod_group(cluster, scene.name, "g", 3).await?;
    let fields =
        merged(merged(member(), devices::using_template("one")), json!({"spec": {"restartPolicy": "Never"}}));
    let template = scene.pod_object("", "10m", fields);
    let spec = json!({"completionMode": "Indexed", "completions": 5, "parallelism": 3, "backoffLimitPerIndex": 0, "template": template});
    let job = json!({"metadata": {"name": "train"}, "spec": spec});
    cluster.create(Kind::JOB, scene.name, &job).await?;
    eventually("the PodGroup has ended", async || {
        for pod in cluster.list(Kind::POD, scene.name).await? {
            let name = text(&pod["metadata"]["name"]);
            if pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] == "Pending" {
                let phase = if name.starts_with("train-0") { "Failed" } else { "Succeeded" };
                scene
                    .patch(Kind::POD.path(scene.name, name) + "/status", json!({"status": {"phase": phase}}))
                    .await?;
            }
        }
        let status = cluster.get(&PodGroup::KIND.path(scene.name, "g")).await?["status"].take();
        ensure!(
            status["phase"] == "Finished" && status["succeeded"] == 4 && status["failed"] == 1,
            "{status}"
        );
        Ok(())
    })
    .await?;
    scene.until_no_claim_is_left().await
}
