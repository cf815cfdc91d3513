//! Rollouts keep their bounds, and make no pod twice, whatever happens between us and the apiserver.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use anyhow::{Result, ensure};
use http::Method;
use http::request::Parts;
use podpath_client::api::Request;
use podpath_e2e::cluster::{Cluster, Spec, Stage, metric};
use podpath_e2e::proxy::{Fault, Proxy};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::json;

use crate::controllers::mirror::{Fields, View};
use crate::controllers::scenarios::alone;
use crate::controllers::space::{BROKEN, Space, WEB, rolling, workload};

#[test]
fn being_killed_after_every_write_breaks_no_bound() {
    alone(Spec::default(), killed_after_every_write);
}

#[test]
fn lost_replies_and_a_late_create_make_no_pod_twice() {
    alone(Spec::default(), replies_are_lost_and_a_create_lands_late);
}

async fn start_behind(cluster: &Cluster, proxy: &Proxy) -> Result<()> {
    let flags = [&cluster.kubeconfig_flag(proxy)?, "--leader-elect=false", "--kube-api-timeout=2s"];
    cluster.start_stage_with(Stage::Controllers, &flags).await
}

fn is_write(request: &Parts) -> bool {
    request.method != Method::GET && !request.uri.path().contains("/events")
}

/// Four pods go from v1 to v2, with one to spare either way.
async fn roll(space: &Space<'_>, complete: impl AsyncFn() -> Result<()>) -> Result<()> {
    complete().await?;
    space.take_moments();
    space.set_image("v2").await?;
    complete().await?;
    assert_eq!(space.made(), (2, 8));
    space.kept_within(3, 5)
}

async fn killed_after_every_write(space: &Space<'_>) -> Result<()> {
    let cluster = space.cluster;
    let has_written = Arc::new(AtomicBool::new(false));
    let deaths = AtomicUsize::new(0);
    let written = has_written.clone();
    let proxy = cluster.proxy(move |request| match is_write(request) {
        false => Fault::None,
        true if written.swap(true, SeqCst) => Fault::Hang,
        true => Fault::DropReply,
    })?;
    start_behind(cluster, &proxy).await?;
    space.deploy("v1", 4, rolling(1, 1)).await?;
    let step = async || {
        // The lost reply shows that the one write of this life has landed.
        while cluster.metric_of(
            Stage::Controllers,
            "podpath_apiserver_requests_total",
            &["code=\"error\""],
        )? > 0.0
        {
            cluster.sandbox().kill(Stage::Controllers.program())?;
            deaths.fetch_add(1, SeqCst);
            // Gives the proxy a turn to see the last requests of the dead process, which must not pass.
            cluster.client().send(&Request::get("/readyz".into())).await?;
            has_written.store(false, SeqCst);
            start_behind(cluster, &proxy).await?;
        }
        space.make_one_ready().await?;
        ensure!(space.look(View::is_complete), "{}", space.look(View::describe));
        Ok(())
    };
    roll(space, async || eventually("the rollout is complete", &step).await).await?;
    assert!(deaths.load(SeqCst) >= 30, "{deaths:?}");
    Ok(())
}

async fn replies_are_lost_and_a_create_lands_late(space: &Space<'_>) -> Result<()> {
    let cluster = space.cluster;
    let writes = AtomicUsize::new(0);
    let creates = AtomicUsize::new(0);
    let proxy = cluster.proxy(move |request| {
        let is_create = request.method == Method::POST && request.uri.path().ends_with("/pods");
        match is_write(request) {
            _ if is_create && creates.fetch_add(1, SeqCst) == 0 => Fault::Delay(Duration::from_secs(4)),
            true if !is_create && writes.fetch_add(1, SeqCst).is_multiple_of(2) => Fault::DropReply,
            true if is_create && creates.load(SeqCst) > 5 => Fault::DropReply,
            _ => Fault::None,
        }
    })?;
    let refused_as_twins = async || {
        let text = cluster.client().send(&Request::get("/metrics".into())).await?;
        let labels = ["code=\"409\"", "resource=\"pods\"", "verb=\"POST\""];
        anyhow::Ok(metric(&String::from_utf8_lossy(&text), "apiserver_request_total", &labels))
    };
    let before = refused_as_twins().await?;
    start_behind(cluster, &proxy).await?;
    space.deploy("v1", 4, rolling(1, 1)).await?;
    eventually("the late create has met the pod of its name", async || {
        ensure!(refused_as_twins().await? > before);
        Ok(())
    })
    .await?;
    roll(space, async || space.complete().await).await
}

/// Starts the controllers with a watch of `kind` that shows nothing after each list.
async fn start_with_dead_watch(cluster: &Cluster, kind: Kind) -> Result<Proxy> {
    let proxy = cluster.proxy(move |request| {
        let is_watch = request.uri.query().is_some_and(|query| query.contains("watch=true"));
        if is_watch && request.uri.path() == kind.collection("") { Fault::Hang } else { Fault::None }
    })?;
    start_behind(cluster, &proxy).await?;
    Ok(proxy)
}

/// kubernetes/kubernetes#129795
#[test]
fn a_watch_that_shows_nothing_makes_no_extra_pod_and_no_endless_wait() {
    alone(Spec::default(), async |space| {
        let _proxy = start_with_dead_watch(space.cluster, Kind::POD).await?;
        space.deploy(BROKEN, 4, json!({})).await?;
        space.until("the pods are made", |view| view.pods_made >= 4).await?;
        // This wakes the set while its pods are still unseen.
        space.edit(json!({"minReadySeconds": 1})).await?;
        space.rests_at(&[(BROKEN, 4)]).await?;
        space.edit(json!({"replicas": 1})).await?;
        space.rests_at(&[(BROKEN, 1)]).await?;
        assert_eq!(space.made(), (1, 4));
        assert!(space.cluster.sandbox().log(Stage::Controllers.program())?.contains("so listing again"));
        Ok(())
    });
}

/// What `kubectl delete --cascade=orphan` and the garbage collector do between them.
async fn orphan(space: &Space<'_>, owner: Kind, kind: Kind, children: &[String]) -> Result<()> {
    for child in children {
        space.patch(kind, child, json!({"metadata": {"ownerReferences": null}})).await?;
    }
    let path = space.path(owner, WEB);
    let no_finalizers = json!({"metadata": {"finalizers": null}});
    space.write(owner, Request::merge_patch(path, &no_finalizers)).await.map(drop)
}

#[test]
fn a_set_that_is_seen_before_its_orphans_makes_no_pod() {
    alone(Spec::apiserver_with([Stage::Controllers]), async |space| {
        let set = workload(WEB, BROKEN, 3, json!({}));
        space.create(Kind::REPLICA_SET, set.clone()).await?;
        space.rests_at(&[(BROKEN, 3)]).await?;
        space.delete(Kind::REPLICA_SET, WEB, json!({"propagationPolicy": "Orphan"})).await?;
        let _proxy = start_with_dead_watch(space.cluster, Kind::POD).await?;
        orphan(space, Kind::REPLICA_SET, Kind::POD, &space.pods(|_| true)).await?;
        space.create(Kind::REPLICA_SET, set).await?;
        space.rests_at(&[(BROKEN, 3)]).await?;
        assert_eq!(space.made(), (2, 3));
        Ok(())
    });
}

#[test]
fn a_deployment_that_is_seen_before_its_orphans_keeps_its_surge() {
    alone(Spec::apiserver_with([Stage::Controllers]), async |space| {
        space.deploy("v1", 3, json!({})).await?;
        space.complete().await?;
        space.delete(Kind::DEPLOYMENT, WEB, json!({"propagationPolicy": "Orphan"})).await?;
        let _proxy = start_with_dead_watch(space.cluster, Kind::REPLICA_SET).await?;
        let old = space.look(|view| view.set("v1").name().to_owned());
        orphan(space, Kind::DEPLOYMENT, Kind::REPLICA_SET, &[old]).await?;
        space.deploy("v2", 3, rolling(1, 0)).await?;
        space.until("there is a new set", |view| view.sets_made == 2).await?;
        let new = space.look(|view| view.set("v2").clone());
        assert_eq!((new.number("/spec/replicas"), new.annotation("revision")), (1, "2"));
        Ok(())
    });
}
