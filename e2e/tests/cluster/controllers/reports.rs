//! Faults that users have reported against the stock controllers. The lagging watch is in `faults`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use podpath_client::api::Request;
use podpath_e2e::cluster::Stage;
use podpath_e2e::wait::eventually;
use podpath_objects::json::merged;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::controllers::mirror::{Fields, View};
use crate::controllers::rollouts::limit;
use crate::controllers::space::{BROKEN, Space, WEB, lingering, rolling};
use crate::controllers::webhook::edit_replica_sets;

/// kubernetes/kubernetes#124149. Zone `a` has one node, so ranking by node alone would empty it.
pub(crate) async fn scale_down_keeps_the_spread(space: &Space<'_>) -> Result<()> {
    let nodes = ["a1", "a1", "a1", "b1", "b2", "b3", "c1", "c2", "c3"];
    for node in BTreeSet::from(nodes) {
        let metadata = json!({"name": node, "labels": {"zone": node[..1]}});
        space.cluster.create(Kind::NODE, "", &json!({"metadata": metadata})).await?;
    }
    let selector = json!({"matchLabels": {"app": WEB}});
    let constraint = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    space.deploy("v1", 9, json!({"template": {"spec": {"topologySpreadConstraints": [constraint]}}})).await?;
    space.until("there are nine pods", |view| view.pods().count() == 9).await?;
    for (pod, node) in space.pods(|_| true).iter().zip(nodes) {
        let binding = json!({"metadata": {"name": pod}, "target": {"name": node}});
        space
            .cluster
            .client()
            .send(&Request::post(space.path(Kind::POD, pod) + "/binding", &binding))
            .await?;
    }
    space.complete().await?;
    space.edit(json!({"replicas": 3})).await?;
    space.complete().await?;
    let in_zone =
        |zone| space.pods(|pod| pod.is_active() && pod.text("/spec/nodeName").starts_with(zone)).len();
    assert_eq!(['a', 'b', 'c'].map(in_zone), [1, 1, 1]);
    Ok(())
}

/// kubernetes/kubernetes#58032. The webhook arrives after the first set, and edits on every write.
pub(crate) async fn a_webhook_that_edits_sets_does_not_multiply_them(space: &Space<'_>) -> Result<()> {
    space.deploy("v1", 1, json!({})).await?;
    space.complete().await?;
    let _webhook = edit_replica_sets(space).await?;
    for (replicas, image, sets) in [(3, "v1", 1), (3, "v2", 2), (2, "v2", 2)] {
        space.edit(json!({"replicas": replicas})).await?;
        space.set_image(image).await?;
        space.complete().await?;
        assert_eq!(space.made().0, sets);
    }
    space.event("ReplicaSetTemplateChanged", "Admission changed the pod template").await.map(drop)
}

/// kubernetes/kubernetes#72593
pub(crate) async fn pods_that_fail_at_once_are_retried_with_back_off(space: &Space<'_>) -> Result<()> {
    space.deploy("v1", 1, json!({})).await?;
    let mut made_at = Vec::new();
    for _ in 0..4 {
        let next = async || space.look(|view| view.active().next().cloned()).context("there is none");
        let pod = eventually("a pod is made", next).await?;
        made_at.push(pod.text("/metadata/creationTimestamp").parse::<Timestamp>()?.as_second());
        if made_at.len() < 4 {
            space.set_status(pod.name(), json!({"phase": "Failed", "reason": "OutOfcpu"})).await?;
        }
    }
    assert!(made_at.windows(2).zip([1, 2, 4]).all(|(pair, least)| pair[1] - pair[0] >= least), "{made_at:?}");
    space.complete().await
}

/// kubernetes/kubernetes#138840
pub(crate) async fn a_set_of_the_right_size_does_not_block_rollouts(space: &Space<'_>) -> Result<()> {
    space.deploy("v1", 2, json!({})).await?;
    space.complete().await?;
    let stale = json!({"metadata": {"annotations": {"deployment.kubernetes.io/desired-replicas": "3"}}});
    space.patch(Kind::REPLICA_SET, &space.look(|view| view.set("v1").name().to_owned()), stale).await?;
    space.set_image("v2").await?;
    space.rests_at(&[("v1", 0), ("v2", 2)]).await
}

/// kubernetes/kubernetes#128798. Without a progress deadline no timer could come to the rescue.
pub(crate) async fn recreate_goes_on_when_the_last_old_pod_ends(space: &Space<'_>) -> Result<()> {
    let spec = json!({"strategy": {"type": "Recreate"}, "progressDeadlineSeconds": i32::MAX});
    space.deploy("v1", 2, lingering(spec)).await?;
    space.rests_at(&[("v1", 2)]).await?;
    let pods = space.pods(|_| true);
    space.set_image("v2").await?;
    space.rests_at(&[("v1", 0)]).await?;
    space.remove_pod(&pods[0]).await?;
    space.set_status(&pods[1], json!({"phase": "Failed"})).await?;
    space.rests_at(&[("v2", 2)]).await
}

/// kubernetes/kubernetes#107920
pub(crate) async fn terminating_pods_can_count_as_surge(space: &Space<'_>) -> Result<()> {
    space.deploy("v1", 4, lingering(rolling(1, 1))).await?;
    space.complete().await?;
    space.set_image("v2").await?;
    for gone in 0..4 {
        space.rests_at(&[("v2", gone + 1)]).await?;
        let terminating = async || space.pods(|pod| !pod.is_active()).pop().context("there is none");
        space.remove_pod(&eventually("a pod terminates", terminating).await?).await?;
    }
    space.complete().await?;
    assert_eq!(space.take_moments().iter().map(|moment| moment.live).max(), Some(5));
    Ok(())
}

/// kubernetes/kubernetes#98656
pub(crate) async fn quota_is_tried_again_when_an_old_pod_goes(space: &Space<'_>) -> Result<()> {
    let mut spec = lingering(rolling(0, 1));
    spec = merged(spec, json!({"template": {"spec": {"terminationGracePeriodSeconds": 3600}}}));
    limit(space, json!({"pods": "1"})).await?;
    space.deploy("v1", 1, spec).await?;
    space.complete().await?;
    space.set_image("v2").await?;
    eventually("the new set has backed off", async || {
        let log = space.cluster.sandbox().log(Stage::Controllers.program())?;
        ensure!(log.matches(&format!("{}/web-", space.name)).count() >= 10);
        Ok(())
    })
    .await?;
    space.remove_pod(&space.pods(|_| true)[0]).await?;
    space.complete().await
}

/// kubernetes/kubernetes#106697. Tools parse these conditions, so they stay as stock has them.
pub(crate) async fn scaling_up_from_zero_keeps_the_conditions_of_stock(space: &Space<'_>) -> Result<()> {
    space.deploy(BROKEN, 0, json!({"progressDeadlineSeconds": 1})).await?;
    space.complete().await?;
    let progress = |view: &View| -> Value { view.deployment().condition("Progressing").clone() };
    let before = space.look(progress);
    space.edit(json!({"replicas": 1})).await?;
    space.rests_at(&[(BROKEN, 1)]).await?;
    assert_eq!(space.look(progress), before);
    assert_eq!(space.look(|view| view.deployment().condition("Available")["status"].clone()), "False");
    Ok(())
}
