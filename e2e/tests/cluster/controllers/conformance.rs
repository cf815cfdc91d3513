//! What upstream's conformance tests of Deployments and ReplicaSets check. The one that needs pods to
//! answer requests is in `nodes`.

use anyhow::Result;
use http::Method;
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Spec, Stage};
use podpath_objects::json::merged;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::controllers::mirror::{Fields, View};
use crate::controllers::scenarios::scenarios;
use crate::controllers::space::{BROKEN, Space, WEB, lingering, pod, rolling, workload};

#[test]
fn the_conformance_checks_hold() {
    cluster::test(Spec::apiserver_with([Stage::Controllers]), async |cluster| {
        scenarios!(
            cluster,
            rolling_update_replaces_an_adopted_set,
            recreate_never_mixes_old_and_new_pods,
            old_sets_are_deleted,
            rollover,
            proportional_scaling,
            deployment_scale_subresource,
            deployment_lifecycle,
            deployment_status_endpoint,
            pods_are_adopted_and_released,
            replica_set_scale_subresource,
            replica_set_replace_and_patch,
            replica_sets_are_listed_and_deleted_together,
            replica_set_status_endpoint,
        )
    });
}

async fn bare_set(space: &Space<'_>, replicas: i64) -> Result<()> {
    space.create(Kind::REPLICA_SET, workload(WEB, "old", replicas, json!({}))).await?;
    space.rests_at(&[("old", replicas)]).await
}

async fn rolling_update_replaces_an_adopted_set(space: &Space<'_>) -> Result<()> {
    bare_set(space, 1).await?;
    let annotations = json!({"deployment.kubernetes.io/revision": "3546343826724305832"});
    space.patch(Kind::REPLICA_SET, WEB, json!({"metadata": {"annotations": annotations}})).await?;
    space.deploy("new", 1, json!({})).await?;
    space.complete().await?;
    space.look(|view| {
        assert_eq!(
            [view.deployment(), view.set("new")].map(|it| it.annotation("revision")),
            ["3546343826724305833"; 2]
        );
        assert_eq!((view.set("old").controller(), view.set("old").number("/spec/replicas")), (WEB, 0));
    });
    Ok(())
}

async fn recreate_never_mixes_old_and_new_pods(space: &Space<'_>) -> Result<()> {
    space.deploy("old", 2, lingering(json!({"strategy": {"type": "Recreate"}}))).await?;
    space.complete().await?;
    space.set_image("new").await?;
    space.rests_at(&[("old", 0)]).await?;
    for pod in space.pods(|_| true) {
        assert_eq!(space.made(), (1, 2));
        space.remove_pod(&pod).await?;
    }
    space.complete().await?;
    assert!(space.take_moments().iter().all(|moment| moment.live_images <= 1));
    Ok(())
}

async fn old_sets_are_deleted(space: &Space<'_>) -> Result<()> {
    bare_set(space, 1).await?;
    space.deploy("new", 1, json!({"revisionHistoryLimit": 0})).await?;
    space
        .run_until("only the new set is left", |view| view.is_complete() && view.set("old").is_null())
        .await?;
    assert_eq!(space.made(), (2, 2));
    Ok(())
}

async fn rollover(space: &Space<'_>) -> Result<()> {
    bare_set(space, 1).await?;
    space.take_moments();
    let mut spec = rolling(1, 0);
    spec = merged(spec, json!({"minReadySeconds": 2}));
    space.deploy(BROKEN, 1, spec).await?;
    space.rests_at(&[("old", 1), (BROKEN, 1)]).await?;
    space.set_image("new").await?;
    space.complete().await?;
    space.rests_at(&[("old", 0), (BROKEN, 0), ("new", 1)]).await?;
    space.kept_within(1, 2)
}

async fn proportional_scaling(space: &Space<'_>) -> Result<()> {
    space.deploy("old", 10, rolling(3, 2)).await?;
    space.complete().await?;
    space.set_image(BROKEN).await?;
    space.rests_at(&[("old", 8), (BROKEN, 5)]).await?;
    space.edit(json!({"replicas": 30})).await?;
    space.rests_at(&[("old", 20), (BROKEN, 13)]).await
}

async fn scale_subresource(space: &Space<'_>, kind: Kind) -> Result<()> {
    space.create(kind, workload(WEB, "old", 1, json!({}))).await?;
    space.rests_at(&[("old", 1)]).await?;
    let path = space.path(kind, "web/scale");
    assert_eq!(space.cluster.get(&path).await?["status"]["replicas"], 1);
    space
        .write(kind, Request::put(path, &json!({"metadata": {"name": WEB}, "spec": {"replicas": 2}})))
        .await?;
    space.rests_at(&[("old", 2)]).await?;
    space.patch(kind, "web/scale", json!({"spec": {"replicas": 4}})).await?;
    space.rests_at(&[("old", 4)]).await
}

async fn deployment_scale_subresource(space: &Space<'_>) -> Result<()> {
    scale_subresource(space, Kind::DEPLOYMENT).await
}

async fn replica_set_scale_subresource(space: &Space<'_>) -> Result<()> {
    scale_subresource(space, Kind::REPLICA_SET).await
}

async fn deployment_lifecycle(space: &Space<'_>) -> Result<()> {
    space.deploy("old", 2, json!({})).await?;
    space.complete().await?;
    space.edit(json!({"replicas": 1, "template": pod("patched")})).await?;
    space.complete().await?;
    let replacement = workload(WEB, "replaced", 2, json!({}));
    space.write(Kind::DEPLOYMENT, Request::put(space.path(Kind::DEPLOYMENT, WEB), &replacement)).await?;
    space.complete().await?;
    let wrong = json!({"status": {"readyReplicas": 0, "availableReplicas": 0}});
    space.patch(Kind::DEPLOYMENT, "web/status", wrong).await?;
    space.until("the counts are right again", View::is_complete).await?;
    assert_eq!(space.pods(|pod| pod.image() == "replaced").len(), 2);
    space.delete(Kind::DEPLOYMENT, WEB, json!({})).await?;
    space.until("it is gone", |view| view.deployment().is_null()).await
}

/// Another writer's condition outlives our next write of the status.
async fn status_endpoint(space: &Space<'_>, kind: Kind, object: fn(&View) -> &Value) -> Result<()> {
    space.create(kind, workload(WEB, "old", 1, json!({}))).await?;
    space.rests_at(&[("old", 1)]).await?;
    let condition =
        json!({"type": "StatusPatched", "status": "True", "reason": "E2E", "message": "from a test"});
    space.patch(kind, "web/status", json!({"status": {"conditions": [condition]}})).await?;
    let stored = space.look(|view| object(view).condition("StatusPatched").clone());
    space.patch(kind, WEB, json!({"spec": {"replicas": 2}})).await?;
    space.rests_at(&[("old", 2)]).await?;
    assert_eq!(stored["reason"], "E2E");
    space.look(|view| assert_eq!(*object(view).condition("StatusPatched"), stored));
    Ok(())
}

async fn deployment_status_endpoint(space: &Space<'_>) -> Result<()> {
    status_endpoint(space, Kind::DEPLOYMENT, View::deployment).await
}

async fn replica_set_status_endpoint(space: &Space<'_>) -> Result<()> {
    status_endpoint(space, Kind::REPLICA_SET, |view| view.set("old")).await
}

async fn pods_are_adopted_and_released(space: &Space<'_>) -> Result<()> {
    let mut orphan = pod("old");
    orphan["metadata"]["name"] = "orphan".into();
    space.create(Kind::POD, orphan).await?;
    bare_set(space, 1).await?;
    assert_eq!(space.pods(|pod| pod.controller() == WEB), ["orphan"]);
    space.patch(Kind::POD, "orphan", json!({"metadata": {"labels": {"app": "other"}}})).await?;
    space.until("it is replaced", |view| view.pods().count() == 2).await?;
    assert_eq!(space.pods(|pod| pod.controller().is_empty()), ["orphan"]);
    Ok(())
}

async fn replica_set_replace_and_patch(space: &Space<'_>) -> Result<()> {
    bare_set(space, 1).await?;
    let replacement = workload(WEB, "old", 2, json!({}));
    space.write(Kind::REPLICA_SET, Request::put(space.path(Kind::REPLICA_SET, WEB), &replacement)).await?;
    space.rests_at(&[("old", 2)]).await?;
    space.patch(Kind::REPLICA_SET, WEB, json!({"spec": {"replicas": 3, "template": pod("new")}})).await?;
    space
        .run_until("three are available", |view| view.set("new")["status"]["availableReplicas"] == 3)
        .await?;
    assert_eq!(space.pods(|pod| pod.image() == "old").len(), 2);
    Ok(())
}

async fn replica_sets_are_listed_and_deleted_together(space: &Space<'_>) -> Result<()> {
    bare_set(space, 3).await?;
    let selected = Kind::REPLICA_SET.collection(&space.name) + "?labelSelector=app%3Dweb";
    assert_eq!(space.cluster.get(&selected).await?["items"][0]["status"]["readyReplicas"], 3);
    space.cluster.client().send(&Request::new(Method::DELETE, selected, "")).await?;
    space.until("it is gone", |view| view.sets().count() == 0).await?;
    assert_eq!(space.made(), (1, 3));
    Ok(())
}
