//! What the conformance checks leave out, beside a controller manager that collects garbage and counts quota.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use podpath_e2e::cluster::{self, Spec, Stage};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::controllers::mirror::{Fields, View};
use crate::controllers::reports::*;
use crate::controllers::scenarios::{alone, scenarios};
use crate::controllers::space::{BROKEN, Space, WEB, pod, workload};

#[test]
fn rollouts_behave_as_under_stock_and_the_reported_faults_are_mended() {
    cluster::test(Spec::apiserver_with([Stage::Controllers]), async |cluster| {
        let others = "--controllers=garbage-collector-controller,resourcequota-controller";
        cluster.start_controller_manager(&[others, "--kube-api-qps=500", "--kube-api-burst=500"])?;
        scenarios!(
            cluster,
            kubectl_drives_a_rollout,
            the_legacy_rollback_annotation_works,
            the_deadline_passes_and_progress_clears_it,
            availability_waits_for_min_ready_seconds,
            a_taken_name_raises_the_collision_count,
            any_template_field_reaches_the_pods_and_rolls_out,
            foreground_deletion_takes_everything,
            orphans_are_left_alone_and_adopted_again,
            a_refused_template_costs_one_request_a_try,
            a_refused_set_is_reported,
            nothing_is_reported_in_a_terminating_namespace,
            a_pod_with_a_time_past_the_calendar_counts_as_any_other,
            scale_down_keeps_the_spread,
            a_webhook_that_edits_sets_does_not_multiply_them,
            pods_that_fail_at_once_are_retried_with_back_off,
            a_set_of_the_right_size_does_not_block_rollouts,
            recreate_goes_on_when_the_last_old_pod_ends,
            quota_is_tried_again_when_an_old_pod_goes,
            scaling_up_from_zero_keeps_the_conditions_of_stock,
        )
    });
}

#[test]
fn with_the_flag_terminating_pods_count_as_surge() {
    alone(Spec::default(), async |space| {
        space.cluster.start_stage_with(Stage::Controllers, &["--surge-counts-terminating=true"]).await?;
        terminating_pods_can_count_as_surge(space).await
    });
}

async fn kubectl_drives_a_rollout(space: &Space<'_>) -> Result<()> {
    space.deploy("v1", 2, json!({})).await?;
    space.kubectl("annotate deployment web kubernetes.io/change-cause=first").await?;
    space.complete().await?;
    space.kubectl("rollout pause deployment web").await?;
    space.set_image("v2").await?;
    space.kubectl("scale deployment web --replicas=3").await?;
    space.rests_at(&[("v1", 3)]).await?;
    assert_eq!(
        (space.made(), space.look(|view| view.progress().to_owned())),
        ((1, 3), "DeploymentPaused".into())
    );

    for (command, image) in [("resume", "v2"), ("undo", "v1"), ("restart", "v1")] {
        let before = space.pods(|_| true);
        space.kubectl(&format!("rollout {command} deployment web")).await?;
        let is_new = |pod: &Value| pod.image() == image && !before.iter().any(|old| old == pod.name());
        let rollout = space.run_until(command, |view| view.is_complete() && view.pods().all(is_new));
        tokio::try_join!(rollout, space.kubectl("rollout status deployment web --timeout=120s"))?;
    }
    let history = space.kubectl("rollout history deployment web").await?;
    assert_eq!(
        history.split_whitespace().skip(3).collect::<Vec<_>>(),
        ["2", "first", "3", "first", "4", "first"]
    );
    assert!(space.look(|view| view.sets().any(|set| set.annotation("revision-history") == "1")));
    for (reason, words, source) in [
        ("ScalingReplicaSet", " from 0 to 2", "deployment-controller"),
        ("SuccessfulCreate", "Created pod: web-", "replicaset-controller"),
        ("SuccessfulDelete", "Deleted pod: web-", "replicaset-controller"),
    ] {
        assert_eq!(space.event(reason, words).await?["source"]["component"], source);
    }
    Ok(())
}

async fn the_legacy_rollback_annotation_works(space: &Space<'_>) -> Result<()> {
    space.deploy("v1", 1, json!({})).await?;
    space.complete().await?;
    space.edit(json!({"template": {"spec": {"hostname": "only-in-v2"}}})).await?;
    space.complete().await?;
    space.kubectl("annotate deployment web deprecated.deployment.rollback.to=0").await?;
    space
        .run_until("it is back", |view| view.is_complete() && view.deployment().annotation("revision") == "3")
        .await?;
    assert_eq!(space.made(), (2, 3));
    space.event("DeploymentRollback", "to revision 1").await.map(drop)
}

async fn the_deadline_passes_and_progress_clears_it(space: &Space<'_>) -> Result<()> {
    space.deploy("v1", 1, json!({"progressDeadlineSeconds": 1})).await?;
    space.until("it times out", |view| view.progress() == "ProgressDeadlineExceeded").await?;
    let complaint = space.kubectl("rollout status deployment web").await.err().map(|error| error.to_string());
    assert!(complaint.is_some_and(|text| text.contains("exceeded its progress deadline")));
    space.complete().await
}

async fn availability_waits_for_min_ready_seconds(space: &Space<'_>) -> Result<()> {
    space.deploy("v1", 1, json!({"minReadySeconds": 500})).await?;
    space.rests_at(&[("v1", 1)]).await?;
    assert_eq!(space.look(|view| view.deployment().number("/status/availableReplicas")), 0);
    space.edit(json!({"minReadySeconds": 4})).await?;
    space.complete().await?;
    let since = space.look(|view| {
        view.pods().map(|pod| pod.condition("Ready").text("/lastTransitionTime")).collect::<String>()
    });
    assert!(Timestamp::now().duration_since(since.parse()?).as_secs() >= 4);
    assert_eq!(space.made(), (1, 1));
    Ok(())
}

async fn a_taken_name_raises_the_collision_count(space: &Space<'_>) -> Result<()> {
    space.deploy("v1", 1, json!({})).await?;
    space.complete().await?;
    let name = || space.look(|view| view.set("v1").name().to_owned());
    let is_replaced = |view: &View, count| {
        view.deployment()["status"]["collisionCount"] == count && view.set("v1").controller() == WEB
    };
    // First by one of its own sets, then by a set that it no longer selects.
    space.patch(Kind::REPLICA_SET, &name(), json!({"spec": {"template": pod("edited")}})).await?;
    space.run_until("there is another set", |view| is_replaced(view, 1) && view.is_complete()).await?;
    let stray = json!({"metadata": {"labels": {"app": "stray"}}, "spec": {"template": pod("stray")}});
    space.patch(Kind::REPLICA_SET, &name(), stray).await?;
    space.until("there is a third set", |view| is_replaced(view, 2)).await?;
    assert_eq!((space.made().0, space.look(|view| view.set("stray").controller().is_empty())), (3, true));
    Ok(())
}

/// The controllers have no type for a pod's spec, so this field is as unknown to them as a future one.
async fn any_template_field_reaches_the_pods_and_rolls_out(space: &Space<'_>) -> Result<()> {
    let with = |domain| json!({"template": {"spec": {"dnsConfig": {"searches": [domain]}}}});
    space.deploy("v1", 1, with("a.example")).await?;
    for domain in ["a.example", "b.example"] {
        space.edit(with(domain)).await?;
        space.complete().await?;
        assert_eq!(space.pods(|pod| pod["spec"]["dnsConfig"]["searches"][0] == domain).len(), 1);
    }
    assert_eq!(space.made(), (2, 2));
    Ok(())
}

async fn foreground_deletion_takes_everything(space: &Space<'_>) -> Result<()> {
    space.deploy("v1", 3, json!({})).await?;
    space.complete().await?;
    space.kubectl("delete deployment web --cascade=foreground").await?;
    space.until("nothing is left", |view| view.describe().is_empty()).await?;
    // As in stock, one watch may show a pod going before the other shows that its set is, and the pod is replaced.
    let (sets, pods) = space.made();
    assert!(sets == 1 && (3..=6).contains(&pods), "{sets} sets and {pods} pods were made");
    Ok(())
}

async fn orphans_are_left_alone_and_adopted_again(space: &Space<'_>) -> Result<()> {
    space.deploy("v1", 3, json!({})).await?;
    space.complete().await?;
    let pods = space.pods(|_| true);
    for kind in ["deployment", "replicaset"] {
        space.kubectl(&format!("delete {kind} --all --cascade=orphan")).await?;
    }
    space
        .until("only orphans are left", |view| {
            view.pods().filter(|it| it.controller().is_empty()).count() == 3
        })
        .await?;
    space.deploy("v1", 3, json!({})).await?;
    space.complete().await?;
    assert_eq!((space.pods(|_| true), space.made()), (pods, (2, 3)));
    Ok(())
}

async fn a_refused_template_costs_one_request_a_try(space: &Space<'_>) -> Result<()> {
    space.deploy("v1", 50, json!({"template": {"spec": {"serviceAccountName": "later"}}})).await?;
    let failure = |view: &View| view.deployment().condition("ReplicaFailure").clone();
    space.until("the failure is shown", |view| failure(view)["reason"] == "FailedCreate").await?;
    assert!(space.look(failure).text("/message").contains("serviceaccount \"later\" not found"));
    space.event("FailedCreate", "Error creating: ").await?;
    let log = || space.cluster.sandbox().log(Stage::Controllers.program());
    let tries = || anyhow::Ok(log()?.matches(&format!("{}/web-", space.name)).count() as i64);
    let events = space.cluster.list(Kind::EVENT, &space.name).await?;
    let refusals: i64 =
        events.iter().filter(|it| it["reason"] == "FailedCreate").map(|it| it.number("/count")).sum();
    assert!(refusals <= tries()? + 1, "{refusals} pods were refused");

    space.edit(json!({"replicas": 2})).await?;
    space.kubectl("create serviceaccount later").await?;
    space.run_until("the failure is gone", |view| view.is_complete() && failure(view).is_null()).await
}

async fn a_refused_set_is_reported(space: &Space<'_>) -> Result<()> {
    limit(space, json!({"count/replicasets.apps": "0"})).await?;
    space.deploy("v1", 1, json!({})).await?;
    space.until("the failure is shown", |view| view.progress() == "ReplicaSetCreateError").await?;
    space.event("ReplicaSetCreateError", "exceeded quota").await?;
    space.kubectl("delete resourcequota limit").await?;
    space.complete().await
}

/// Sets a quota, and waits until it is in force.
pub(crate) async fn limit(space: &Space<'_>, hard: Value) -> Result<()> {
    let kind = Kind::RESOURCE_QUOTA;
    space.create(kind, json!({"metadata": {"name": "limit"}, "spec": {"hard": hard}})).await?;
    eventually("the quota is counted", async || {
        ensure!(space.cluster.get(&space.path(kind, "limit")).await?["status"]["used"].is_object());
        Ok(())
    })
    .await
}

async fn nothing_is_reported_in_a_terminating_namespace(space: &Space<'_>) -> Result<()> {
    space.deploy("v1", 1, json!({})).await?;
    space.complete().await?;
    space.kubectl(&format!("delete namespace {} --wait=false", space.name)).await?;
    eventually("the namespace refuses pods", async || {
        ensure!(space.kubectl("run a --image=a --dry-run=server").await.is_err());
        Ok(())
    })
    .await?;
    space.edit(json!({"replicas": 2})).await?;
    space.until("the set has tried", |view| view.set("v1")["status"]["observedGeneration"] == 2).await?;
    assert!(space.look(|view| view.set("v1").condition("ReplicaFailure").is_null()));
    Ok(())
}

async fn a_pod_with_a_time_past_the_calendar_counts_as_any_other(space: &Space<'_>) -> Result<()> {
    space.create(Kind::REPLICA_SET, workload(WEB, BROKEN, 1, json!({}))).await?;
    space.rests_at(&[(BROKEN, 1)]).await?;
    let pod = &space.pods(|_| true)[0];
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "9999-12-31T23:59:59Z"});
    space.set_status(pod, json!({"conditions": [ready]})).await?;
    space.until("it counts as ready", |view| view.set(BROKEN)["status"]["readyReplicas"] == 1).await?;
    space.set_status(pod, json!({"phase": "Failed"})).await?;
    space.until("it is replaced", |view| view.pods_made == 2 && view.is_consistent()).await
}
