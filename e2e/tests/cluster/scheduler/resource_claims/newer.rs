//! What is on by default from Kubernetes 1.36, and takes more than an allocation. The differential test has the rest.

use anyhow::{Result, ensure};
use podpath_e2e::cluster::Cluster;
use podpath_e2e::devices::{CLAIM, CLASS};
use podpath_e2e::wait::eventually;
use podpath_objects::json::text;
use serde_json::{Value, json};

use super::alike;
use crate::scheduler::scene::Scene;

pub(super) async fn a_pod_waits_for_binding_conditions(cluster: &Cluster) -> Result<()> {
    let device = json!({"bindsToNode": true, "bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]});
    let scene = Scene::with_devices(cluster, "attaching", 1, &[device]).await?;
    let report = async |condition: &str| {
        let condition = json!({"type": condition, "status": "True", "reason": "Test", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let device = json!({"driver": scene.driver(), "pool": scene.node(0), "device": "gpu-0", "conditions": [condition]});
        scene.patch(CLAIM.path(scene.name, "p") + "/status", json!({"status": {"devices": [device]}})).await
    };
    scene.ask("p", 1, json!({})).await?;
    let event = scene.event("p", "BindingConditionsPending").await?;
    ensure!(text(&event["note"]).contains("the condition Attached on device gpu-0"), "{event}");

    // A failure is not told while this write is on its way, if the next try succeeds.
    eventually("its wait is announced", async || {
        ensure!(scene.pod("p").await?["status"]["nominatedNodeName"].is_string());
        Ok(())
    })
    .await?;
    report("Broken").await?;
    scene.told("p", "device gpu-0 of ResourceClaim p has the condition Broken").await?;
    eventually("the claim is allocated anew", async || {
        let status = scene.claim("p").await?["status"].take();
        ensure!(
            status["devices"].is_null() && status["allocation"]["allocationTimestamp"].is_string(),
            "{status}"
        );
        Ok(())
    })
    .await?;
    assert_eq!(scene.pod("p").await?["spec"]["nodeName"], Value::Null);
    report("Attached").await?;
    scene.bound("p").await.map(drop)
}

pub(super) async fn devices_serve_an_extended_resource(cluster: &Cluster) -> Result<()> {
    let scene = Scene::with_devices(cluster, "extended", 1, &alike(3)).await?;
    let container = json!({"name": "main", "image": "a", "resources": {"limits": {"example.com/gpu": "2"}}});
    let fields = json!({"spec": {"containers": [container]}});
    scene.add("first", "1", fields.clone()).await?;
    scene.told("first", "Insufficient example.com/gpu").await?;
    scene
        .patch(CLASS.path("", &scene.driver()), json!({"spec": {"extendedResourceName": "example.com/gpu"}}))
        .await?;
    scene.bound("first").await?;
    let status = scene.pod("first").await?["status"]["extendedResourceClaimStatus"].take();
    let claim = scene.claim(text(&status["resourceClaimName"])).await?;
    let request = &claim["spec"]["devices"]["requests"][0]["name"];
    let mapping = json!({"containerName": "main", "resourceName": "example.com/gpu", "requestName": request});
    assert_eq!(status["requestMappings"], json!([mapping]));
    assert_eq!(scene.given().await?.len(), 2);

    scene.add("second", "1", fields).await?;
    scene.told("second", "3 matching, 1 free; held by first.").await?;
    scene.add_node(1, json!({"status": {"allocatable": {"example.com/gpu": "2"}}})).await?;
    assert_eq!(scene.bound("second").await?, scene.node(1));
    scene.remove("first").await?;
    scene.until_no_claim_is_left().await?;

    // A claim that was made for a node, and then is of no use, must not keep its pod from every other.
    let container = json!({"name": "main", "image": "a", "resources": {"limits": {"example.com/gpu": "1"}}});
    let gated = json!({"spec": {"containers": [container], "schedulingGates": [{"name": "wait"}]}});
    let pod = scene.add("third", "1", gated).await?;
    let mut metadata = json!({"name": "third-extended-resources-old"});
    for key in ["annotations", "finalizers", "ownerReferences"] {
        metadata[key] = claim["metadata"][key].clone();
    }
    metadata["ownerReferences"][0]["name"] = json!("third");
    metadata["ownerReferences"][0]["uid"] = pod["metadata"]["uid"].clone();
    let mut spec = claim["spec"].clone();
    spec["devices"]["requests"][0]["name"] = json!("of-another-node");
    cluster.create(CLAIM, scene.name, &json!({"metadata": metadata, "spec": spec})).await?;
    scene
        .patch(
            podpath_objects::object::Kind::POD.path(scene.name, "third"),
            json!({"spec": {"schedulingGates": null}}),
        )
        .await?;
    assert_eq!(scene.bound("third").await?, scene.node(0));
    Ok(())
}
