//! What pods are told, and when they are tried again.

use anyhow::ensure;
use podpath_e2e::cluster::{self, Stage};
use podpath_e2e::scheduling::{self, HOSTNAME, STOCK, create_all};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::scheduler::scene::{Scene, condition, with_scheduler};

#[test]
fn conditions_and_events_read_as_stocks() {
    cluster::test(scheduling::spec(), async |cluster| {
        let scene = Scene::new(cluster, "told", 1).await?;
        let observe = async || {
            scene.add("fits", "1", json!({})).await?;
            scene.add("huge", "9", json!({})).await?;
            let mut condition = scene.told("huge", "Insufficient cpu").await?;
            ensure!(condition["lastTransitionTime"].take().is_string());
            let mut seen = vec![condition];
            for (pod, reason) in [("fits", "Scheduled"), ("huge", "FailedScheduling")] {
                let event = scene.event(pod, reason).await?;
                seen.extend(
                    ["type", "action", "note", "reportingController"].map(|field| event[field].clone()),
                );
                scene.remove(pod).await?;
            }
            Ok(seen)
        };
        scheduling::start_stock(cluster, json!({}), &[])?;
        let stock = observe().await?;
        cluster.sandbox().kill(STOCK)?;
        scene.delete(Kind::EVENT.collection(scene.name)).await?;
        cluster.start_stage(Stage::Scheduler).await?;
        assert_eq!(observe().await?, stock);
        Ok(())
    });
}

#[test]
fn only_ours_are_bound_and_all_are_counted() {
    with_scheduler(async |cluster| {
        let scene = Scene::new(cluster, "shared", 1).await?;
        scene
            .add("resident", "3", json!({"spec": {"schedulerName": "other", "nodeName": scene.node(0)}}))
            .await?;
        scene.add("foreign", "1", json!({"spec": {"schedulerName": "other"}})).await?;
        scene.add("gated", "1", json!({"spec": {"schedulingGates": [{"name": "wait"}]}})).await?;
        scene.add("ours", "2", json!({})).await?;
        scene.told("ours", "1 Insufficient cpu").await?;
        scene
            .patch(
                Kind::POD.path(scene.name, "resident") + "/status",
                json!({"status": {"phase": "Succeeded"}}),
            )
            .await?;
        scene.bound("ours").await?;
        assert_eq!(condition(&scene.pod("foreign").await?, "PodScheduled"), Value::Null);
        assert_eq!(condition(&scene.pod("gated").await?, "PodScheduled")["reason"], "SchedulingGated");
        scene.patch(Kind::POD.path(scene.name, "gated"), json!({"spec": {"schedulingGates": null}})).await?;
        scene.bound("gated").await.map(drop)
    });
}

/// Patience is shorter than the five minutes after which every pod is looked at anyway.
#[test]
fn each_blocker_is_watched() {
    with_scheduler(async |cluster| {
        let scene = Scene::new(cluster, "woken", 1).await?;
        let term = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME});
        let rule = |kind: &str| json!({"spec": {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}});
        scene.add("hermit", "1", rule("podAntiAffinity")).await?;
        scene.bound("hermit").await?;
        scene.add("web", "1", json!({"metadata": {"labels": {"app": "web"}}})).await?;
        scene.add("friend", "1", rule("podAffinity")).await?;
        scene.add("large", "6", json!({})).await?;
        scene.told("web", "existing pods anti-affinity").await?;
        scene.told("friend", "pod affinity rules").await?;
        scene.told("large", "Insufficient cpu").await?;
        scene.remove("hermit").await?;
        scene.bound("friend").await?;
        scene.add_node(1, json!({"status": {"allocatable": {"cpu": "8"}}})).await?;
        assert_eq!(scene.bound("large").await?, scene.node(1));
        Ok(())
    });
}

#[test]
fn hopeless_pods_cost_nothing() {
    with_scheduler(async |cluster| {
        let scene = Scene::new(cluster, "hopeless", 2).await?;
        let hopeless = (0..1000)
            .map(|index| scene.pod_object(&format!("huge-{index}"), &(9 + index).to_string(), json!({})));
        create_all(cluster, Kind::POD, scene.name, hopeless).await?;
        eventually("all are told", async || {
            let pods = cluster.list(Kind::POD, scene.name).await?;
            ensure!(pods.iter().all(|pod| condition(pod, "PodScheduled")["reason"] == "Unschedulable"));
            Ok(())
        })
        .await?;
        // Not even a new leader has anything to tell them.
        cluster.start_stage_with(Stage::Scheduler, &["--leader-elect=false"]).await?;
        for round in 0..20 {
            let name = format!("passing-{round}");
            scene.add(&name, "1", json!({})).await?;
            scene.bound(&name).await?;
            scene.remove(&name).await?;
        }
        // Nor is a node that they cannot use, though it is large enough.
        let foreign =
            json!({"metadata": {"labels": {"scene": "another"}}, "status": {"allocatable": {"cpu": "2000"}}});
        scene.add_node(2, foreign).await?;
        scene.add("last", "1", json!({"spec": {"nodeSelector": {"scene": "another"}}})).await?;
        scene.bound("last").await?;
        // The last pod may be seen before its node, and be told so.
        let attempts =
            cluster.metric_of(Stage::Scheduler, "podpath_scheduler_attempts_total", &["unschedulable"])?;
        let patches = cluster.metric_of(Stage::Scheduler, "podpath_apiserver_requests_total", &["PATCH"])?;
        // One patch is the arbiter's registration.
        assert!(
            attempts <= 1001.0 && patches - 1.0 <= attempts - 1000.0,
            "{attempts} attempts, {patches} patches"
        );
        Ok(())
    });
}

#[test]
fn a_pod_that_started_at_the_end_of_time_takes_its_room() {
    cluster::test(scheduling::spec(), async |cluster| {
        let scene = Scene::new(cluster, "late", 1).await?;
        scene.add("old", "3", json!({"spec": {"nodeName": scene.node(0)}})).await?;
        let status = json!({"status": {"startTime": "9999-12-31T23:59:59Z"}});
        scene.patch(Kind::POD.path(scene.name, "old") + "/status", status).await?;
        cluster.start_stage(Stage::Scheduler).await?;
        scene.add("new", "2", json!({})).await?;
        scene.told("new", "Insufficient cpu").await.map(drop)
    });
}

/// In a debug build the attempt takes seconds, which is what lets this see it under way.
#[test]
fn a_pod_past_the_budget_holds_up_neither_the_admin_port_nor_the_next_pod() {
    cluster::test(scheduling::spec(), async |cluster| {
        let nodes = (0..1500).map(|index| scheduling::node(&format!("n{index}"), json!({})));
        create_all(cluster, Kind::NODE, "", nodes).await?;
        let amounts: Value = (0..5000).map(|index| (format!("example.com/r{index}"), "1")).collect();
        let container = json!({"name": "main", "image": "a", "resources": {"limits": amounts}});
        let heavy = scheduling::pod("heavy", "1", json!({"spec": {"containers": [container]}}));
        cluster.start_stage(Stage::Scheduler).await?;
        let scene = Scene { cluster, name: "default" };
        cluster.create(Kind::POD, scene.name, &heavy).await?;
        cluster.create(Kind::POD, scene.name, &scheduling::pod("plain", "1", json!({}))).await?;
        let attempts =
            || cluster.metric_of(Stage::Scheduler, "podpath_scheduler_attempts_total", &["unschedulable"]);
        let mut answers = 0;
        eventually("the attempt is over", async || {
            answers += 1;
            ensure!(attempts()? > 0.0);
            Ok(())
        })
        .await?;
        assert!(answers > 5, "the admin port answered only {answers} times meanwhile");
        assert_eq!(scene.told("heavy", "gave up after").await?["reason"], "SchedulerError");
        scene.bound("plain").await.map(drop)
    });
}
