//! Rollouts keep their bounds, and make no pod twice, whatever happens between us and the apiserver.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use anyhow::{Result, ensure};
use http::request::Parts;
use http::{Method, StatusCode};
use podpath_e2e::cluster::{self, Cluster, Spec, Stage, metric};
use podpath_e2e::proxy::{Fault, Proxy};
use podpath_e2e::wait::eventually;
use podpath_kit::api::Request;
use podpath_kit::object::Kind;
use serde_json::json;

use crate::mirror::View;
use crate::scenarios;
use crate::space::{Space, rolling};

#[test]
fn faults_break_no_bound_and_make_no_pod_twice() {
    cluster::test(Spec::default(), async |cluster| {
        scenarios!(cluster, killed_after_every_write)?;
        scenarios!(cluster, replies_are_lost_and_a_create_lands_late)?;
        scenarios!(cluster, the_pod_watch_lags_and_then_relists)
    });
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

/// kubernetes/kubernetes#129795
async fn the_pod_watch_lags_and_then_relists(space: &Space<'_>) -> Result<()> {
    let cluster = space.cluster;
    let lags = Arc::new(AtomicBool::new(true));
    let lagging = lags.clone();
    let proxy = cluster.proxy(move |request| {
        let is_watch = request.uri.query().is_some_and(|query| query.contains("watch=true"));
        match (is_watch && request.uri.path() == Kind::POD.collection(""), lagging.load(SeqCst)) {
            (false, _) => Fault::None,
            (true, true) => Fault::Hang,
            (true, false) => Fault::Reject(StatusCode::GONE),
        }
    })?;
    start_behind(cluster, &proxy).await?;
    space.deploy("v1", 4, rolling(1, 1)).await?;
    space.until("the pods are made", |view| view.pods_made >= 4).await?;
    // This wakes the set while its pods are still unseen.
    space.edit(json!({"minReadySeconds": 1})).await?;
    space.until("the set has changed", |view| view.set("v1")["spec"]["minReadySeconds"] == 1).await?;
    let timeouts =
        || cluster.metric_of(Stage::Controllers, "podpath_apiserver_requests_total", &["code=\"timeout\""]);
    let before = timeouts()?;
    eventually("the watch has lagged some more", async || {
        ensure!(
            timeouts()? > before
                && cluster.metric_of(Stage::Controllers, "podpath_controllers_awaiting_watch", &[])? == 1.0
        );
        Ok(())
    })
    .await?;
    space.edit(json!({"minReadySeconds": 0})).await?;
    lags.store(false, SeqCst);
    roll(space, async || space.complete().await).await
}
