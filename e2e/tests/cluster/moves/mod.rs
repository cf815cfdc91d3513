//! Moves: the new pod first.

mod cases;
mod shop;

use anyhow::{Result, ensure};
use futures::FutureExt;
use futures::future::try_join_all;
use nix::sys::signal::Signal;
use podpath_e2e::cluster::{self, Cluster, MOVE, Shadow, Stage, metric};
use podpath_e2e::drain::{self, Fleet};
use podpath_e2e::scheduling;
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::json;

use self::shop::Shop;

const NO_LEASE: &str = "--leader-elect=false";

#[test]
fn a_drain_of_20_deployments_loses_no_request_where_stock_loses_some() {
    cluster::test_alone(drain::spec(), async |cluster| {
        let fleet = Fleet::deploy(cluster, 20).await?;
        fleet.add_budgets().await?;
        let port = cluster.start_beside_stock(&["move"], &[]).await?;
        let moved = fleet.drain("node1", "node2").await?;
        ensure!(moved.failures.is_empty(), "{moved:?}");

        let deployments = cluster.list(Kind::DEPLOYMENT, "default").await?;
        assert!(deployments.iter().all(|it| it["metadata"]["generation"] == 1));
        assert_eq!(cluster.list(Kind::REPLICA_SET, "default").await?.len(), 20);
        let metrics = cluster.control().http_get(port, "/metrics")?;
        assert_eq!(metric(&metrics, "podpath_moves_total", &["moved"]), 20.0);
        assert_eq!(metric(&metrics, "podpath_moves_in_progress", &[]), 0.0);

        let stock = fleet.drain_as_stock("node2", "node1").await?;
        eprintln!("stock lost {} in {:.1} s; with moves: {moved:?}", stock.failures.len(), stock.seconds);
        ensure!(!stock.failures.is_empty(), "stock lost none of {} requests", stock.requests);
        Ok(())
    });
}

async fn every_case_ends_right(cluster: &Cluster) -> Result<()> {
    cluster.start_beside_stock(&["move"], &["--move-deadline=10m", NO_LEASE]).await?;
    let cases = [
        cases::an_eviction_waits_until_the_replacement_is_listed(cluster).boxed_local(),
        cases::what_cannot_move_is_evicted_at_once(cluster).boxed_local(),
        cases::pods_take_turns_within_max_surge(cluster).boxed_local(),
        cases::budgets_count_both_pods_and_have_the_last_word(cluster).boxed_local(),
        cases::an_eviction_goes_on_when_the_replacement_is_refused(cluster).boxed_local(),
        cases::the_annotation_moves_a_pod_or_says_why_not(cluster).boxed_local(),
        cases::a_rollout_takes_the_room_back(cluster).boxed_local(),
        cases::a_move_is_called_off(cluster).boxed_local(),
    ];
    try_join_all(cases).await.map(drop)
}

#[test]
fn beside_stocks_controllers_every_case_ends_right_and_the_shadow_agrees() {
    cluster::test(scheduling::spec(), async |cluster| {
        shop::start_manager(cluster, ",deployment-controller,replicaset-controller")?;
        cluster.start_shadows(&["--shadow-patience=2s"]).await?;
        every_case_ends_right(cluster).await?;

        let killed = Shop::moving(cluster, "killed").await?;
        let stopped = Shop::moving(cluster, "stopped").await?;
        cluster.sandbox().signal(MOVE, Signal::SIGKILL)?;
        let open = Shop::open(cluster, "open", json!({})).await?;
        assert_eq!(open.evict(&open.first, json!({})).await?, 201, "it fails open");

        killed.make_ready().await?;
        cluster.start_beside_stock(&["move"], &[NO_LEASE]).await?;
        killed.until_moved().await?;

        assert_eq!(stopped.evict(&stopped.first, json!({})).await?, 429);
        assert!(cluster.sandbox().terminate(MOVE)?.success());
        stopped.until_put_back().await?;
        assert_eq!(cluster.list(Kind::VALIDATING_WEBHOOK_CONFIGURATION, "").await?.len(), 0);

        cluster.start_beside_stock(&["move"], &["--move-deadline=2s", NO_LEASE]).await?;
        assert_eq!(stopped.evict(&stopped.first, json!({})).await?, 429);
        stopped.until_told("MoveFailed", "by the deadline").await?;
        stopped.until_moved().await?;

        eventually("the shadow has compared", async || {
            ensure!(cluster.comparisons(Shadow::Controllers, "same")? > 0.0);
            Ok(())
        })
        .await?;
        assert_eq!(cluster.comparisons(Shadow::Controllers, "different")?, 0.0);
        Ok(())
    });
}

#[test]
fn beside_our_controllers_every_case_ends_right() {
    cluster::test(scheduling::spec(), async |cluster| {
        shop::start_manager(cluster, "")?;
        cluster.start_stage(Stage::Controllers).await?;
        every_case_ends_right(cluster).await
    });
}
