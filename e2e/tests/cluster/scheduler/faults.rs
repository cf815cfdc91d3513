//! No node is overcommitted, whatever becomes of bindings, watches and the process.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use http::StatusCode;
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster, Stage};
use podpath_e2e::proxy::{Fault, Proxy};
use podpath_e2e::scheduling::{self, create_all};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::json;

use crate::scheduler::scene::Scene;

/// Starts the scheduler behind a proxy. `rule` is given what follows `/pods/` in each such request's path.
async fn start_behind(
    cluster: &Cluster,
    rule: impl Fn(&str) -> Fault + Send + Sync + 'static,
) -> Result<Proxy> {
    let proxy = cluster.proxy(move |request| {
        request.uri.path().split_once("/pods/").map_or(Fault::None, |(_, rest)| rule(rest))
    })?;
    let flags = [&cluster.kubeconfig_flag(&proxy)?, "--kube-api-timeout=2s"];
    cluster.start_stage_with(Stage::Scheduler, &flags).await?;
    Ok(proxy)
}

fn only(path: &'static str, fault: Fault) -> impl Fn(&str) -> Fault {
    move |rest| if rest == path { fault } else { Fault::None }
}

#[test]
fn a_refused_binding_gives_its_room_back() {
    cluster::test(scheduling::spec(), async |cluster| {
        let _proxy =
            start_behind(cluster, only("refused/binding", Fault::Reject(StatusCode::FORBIDDEN))).await?;
        let scene = Scene::new(cluster, "refused", 1).await?;
        scene.add("refused", "4", json!({})).await?;
        assert_eq!(scene.told("refused", "running Bind plugin").await?["reason"], "SchedulerError");
        scene.add("next", "4", json!({})).await?;
        scene.bound("next").await.map(drop)
    });
}

#[test]
fn an_unanswered_binding_that_held_keeps_its_room() {
    cluster::test(scheduling::spec(), async |cluster| {
        let _proxy = start_behind(cluster, only("unanswered/binding", Fault::DropReply)).await?;
        let scene = Scene::new(cluster, "unanswered", 1).await?;
        scene.add("unanswered", "4", json!({})).await?;
        scene.event("unanswered", "Scheduled").await?;
        scene.add("next", "4", json!({})).await?;
        scene.told("next", "Insufficient cpu").await.map(drop)
    });
}

/// Another writer changes the pod many times while each Binding is on its way.
#[test]
fn a_pod_that_keeps_changing_is_bound() {
    cluster::test(scheduling::spec(), async |cluster| {
        let _proxy =
            start_behind(cluster, only("restless/binding", Fault::Delay(Duration::from_millis(300)))).await?;
        let scene = Scene::new(cluster, "restless", 1).await?;
        scene.add("restless", "4", json!({})).await?;
        let meddle = async {
            for round in 0u64.. {
                let patch = json!({"metadata": {"annotations": {"round": round.to_string()}}});
                scene.patch(Kind::POD.path(scene.name, "restless"), patch).await?;
            }
            Ok(())
        };
        tokio::select! {
            outcome = meddle => outcome,
            node = scene.bound("restless") => node.map(drop),
        }
    });
}

#[test]
fn a_binding_holds_its_room_until_its_fate_is_known() {
    cluster::test(scheduling::spec(), async |cluster| {
        let cut_off = Arc::new(AtomicBool::new(true));
        let hung = Arc::new(AtomicUsize::new(0));
        let is_cut_off = cut_off.clone();
        let hangs = hung.clone();
        let rule = move |path: &str| match path {
            "slow/binding" => {
                hangs.fetch_add(1, Ordering::SeqCst);
                Fault::Hang
            }
            "slow" | "slow/status" if is_cut_off.load(Ordering::SeqCst) => {
                Fault::Reject(StatusCode::BAD_GATEWAY)
            }
            _ => Fault::None,
        };
        let _proxy = start_behind(cluster, rule).await?;
        let scene = Scene::new(cluster, "slow", 1).await?;
        let slow = scene.add("slow", "4", json!({})).await?;
        eventually("the binding has timed out", async || {
            ensure!(
                hung.load(Ordering::SeqCst) > 0
                    && cluster.sandbox().log(Stage::Scheduler.program())?.contains("no reply")
            );
            Ok(())
        })
        .await?;
        scene.delete(Kind::NODE.path("", &scene.node(0))).await?;
        scene.add_node(0, json!({})).await?;
        scene.add("next", "4", json!({})).await?;
        scene.told("next", "Insufficient cpu").await?;
        cut_off.store(false, Ordering::SeqCst);
        scene.bound("next").await?;

        // The binding that hung arrives at last.
        let [uid, version] = ["uid", "resourceVersion"].map(|field| &slow["metadata"][field]);
        let late = json!({"metadata": {"name": "slow", "uid": uid, "resourceVersion": version}, "target": {"name": scene.node(0)}});
        let reply = cluster
            .client()
            .send(&Request::post(Kind::POD.path(scene.name, "slow") + "/binding", &late))
            .await;
        assert!(reply.is_err_and(|error| error.is_conflict()));
        Ok(())
    });
}

#[test]
fn a_404_from_a_proxy_does_not_mean_that_the_pod_is_gone() {
    cluster::test(scheduling::spec(), async |cluster| {
        let left = Mutex::new(0..2);
        let rule = move |_: &str| {
            left.lock().unwrap().next().map_or(Fault::None, |_| Fault::Reject(StatusCode::NOT_FOUND))
        };
        let _proxy = start_behind(cluster, rule).await?;
        let scene = Scene::new(cluster, "lost", 1).await?;
        scene.add("lost", "4", json!({})).await?;
        scene.event("lost", "FailedScheduling").await?;
        scene.bound("lost").await.map(drop)
    });
}

#[test]
fn a_storm_of_faults_fills_every_node_exactly() {
    const NODES: usize = 10;
    cluster::test(scheduling::spec(), async |cluster| {
        let rng = Mutex::new(fastrand::Rng::with_seed(1));
        let lose_watch = Arc::new(AtomicBool::new(false));
        let is_lost = lose_watch.clone();
        let proxy = cluster.proxy(move |request| {
            let watches_pods = request.uri.path() == "/api/v1/pods"
                && request.uri.query().is_some_and(|query| query.contains("watch"));
            match rng.lock().unwrap().u8(..10) {
                _ if watches_pods && is_lost.swap(false, Ordering::SeqCst) => Fault::Reject(StatusCode::GONE),
                _ if !request.uri.path().ends_with("/binding") => Fault::None,
                0 => Fault::DropReply,
                1 => Fault::Reject(StatusCode::INTERNAL_SERVER_ERROR),
                2 => Fault::Delay(Duration::from_millis(1200)),
                _ => Fault::None,
            }
        })?;
        let kubeconfig = cluster.kubeconfig_flag(&proxy)?;
        let lease = [
            "--leader-elect-lease-duration=4s",
            "--leader-elect-renew-deadline=3s",
            "--leader-elect-retry-period=200ms",
        ];
        let flags = [&[&kubeconfig, "--kube-api-timeout=1s"][..], &lease].concat();
        let scene = Scene::new(cluster, "storm", NODES).await?;
        let pods = |range: std::ops::Range<usize>| {
            range.map(|index| scene.pod_object(&format!("p{index}"), "1", json!({})))
        };
        let reach = async |bound: usize| {
            eventually("enough pods are bound", async || {
                let mut load = HashMap::<_, usize>::new();
                scene.bindings().await?.into_iter().for_each(|node| *load.entry(node).or_default() += 1);
                assert!(load.values().all(|pods| *pods <= 4), "{load:?}");
                ensure!(load.values().sum::<usize>() >= bound, "{load:?}");
                Ok(())
            })
            .await
        };
        create_all(cluster, Kind::POD, scene.name, pods(0..6 * NODES)).await?;
        cluster.start_stage_with(Stage::Scheduler, &flags).await?;
        reach(2 * NODES).await?;

        // A crash with bindings in flight, a new leader whose first watch fails, and pods that come back by name.
        cluster.sandbox().kill(Stage::Scheduler.program())?;
        lose_watch.store(true, Ordering::SeqCst);
        cluster.start_stage_with(Stage::Scheduler, &flags).await?;
        reach(4 * NODES).await?;
        for index in 0..3 * NODES {
            scene.remove(&format!("p{index}")).await?;
        }
        create_all(cluster, Kind::POD, scene.name, pods(0..3 * NODES)).await?;
        reach(4 * NODES).await?;
        scene.add("last", "1", json!({})).await?;
        scene.told("last", "Insufficient cpu").await?;
        assert!(cluster.sandbox().log(Stage::Scheduler.program())?.contains("listing again"));
        reach(4 * NODES).await
    });
}
