use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use podpath_client::api::{Client, Error, Request};
use podpath_client::lease::{LeaseArgs, lead};
use podpath_daemon::Daemon;
use podpath_e2e::cluster::{self, Spec, Stage};
use podpath_e2e::proxy::Fault;
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;

use crate::libs::ROOMY;

/// The client that each term's work was handed, in order, with the number of its candidate.
type Terms = RefCell<Vec<(usize, Client)>>;

fn timings(lease_seconds: u64) -> LeaseArgs {
    LeaseArgs {
        leader_elect: true,
        leader_elect_resource_namespace: "default".to_owned(),
        leader_elect_lease_duration: Duration::from_secs(lease_seconds),
        leader_elect_renew_deadline: Duration::from_secs(lease_seconds - 1),
        leader_elect_retry_period: Duration::from_millis(100),
    }
}

/// Takes part in the election. Each term begins by checking that every earlier one can no longer send.
async fn candidate(
    number: usize,
    args: &LeaseArgs,
    client: &Client,
    daemon: &Daemon,
    terms: &Terms,
) -> Result<()> {
    lead(args, "test", client, daemon, async |client| {
        let earlier = terms.borrow().clone();
        terms.borrow_mut().push((number, client));
        for (other, client) in earlier {
            let reply = client.send(&Request::get("/version".to_owned())).await;
            ensure!(matches!(reply, Err(Error::NotLeader)), "{number} leads while {other} still sends");
        }
        std::future::pending().await
    })
    .await
}

async fn leader_of_term(terms: &Terms, term: usize) -> Result<usize> {
    eventually("a term begins", async || {
        terms.borrow().get(term).map(|(number, _)| *number).context("none has")
    })
    .await
}

#[test]
fn of_many_candidates_one_leads_and_a_shutdown_hands_over() {
    cluster::test(Spec::default(), async |cluster| {
        // The Lease outlasts the test's patience, so only a release can hand it on.
        let args = timings(3600);
        let terms = Terms::default();
        let daemons = [(); 5].map(|()| Daemon::default());
        let candidates = daemons
            .iter()
            .enumerate()
            .map(|(number, daemon)| candidate(number, &args, cluster.client(), daemon, &terms));
        let retire_each_in_turn = async {
            for term in 0..daemons.len() {
                daemons[leader_of_term(&terms, term).await?].shutdown.cancel();
            }
            Ok(())
        };
        tokio::try_join!(try_join_all(candidates), retire_each_in_turn)?;
        assert_eq!(cluster.get(&Kind::LEASE.path("default", "test")).await?["spec"]["leaseTransitions"], 4);
        Ok(())
    });
}

#[test]
fn a_leader_that_is_cut_off_stops_before_another_starts_and_can_lead_again() {
    cluster::test(Spec::default(), async |cluster| {
        let cut = Arc::new(AtomicBool::new(false));
        let is_cut = cut.clone();
        let proxy = cluster.proxy(move |request| {
            if is_cut.load(Ordering::SeqCst) && request.uri.path().contains("leases") {
                Fault::Hang
            } else {
                Fault::None
            }
        })?;
        let args = timings(5);
        let terms = Terms::default();
        let daemons = [Daemon::default(), Daemon::default()];
        let proxied = proxy.client(ROOMY)?;
        let second = async {
            leader_of_term(&terms, 0).await?;
            cut.store(true, Ordering::SeqCst);
            candidate(1, &args, cluster.client(), &daemons[1], &terms).await
        };
        let script = async {
            assert_eq!(leader_of_term(&terms, 1).await?, 1);
            cut.store(false, Ordering::SeqCst);
            daemons[1].shutdown.cancel();
            assert_eq!(leader_of_term(&terms, 2).await?, 0);
            daemons[0].shutdown.cancel();
            Ok(())
        };
        tokio::try_join!(candidate(0, &args, &proxied, &daemons[0], &terms), second, script).map(drop)
    });
}

#[test]
fn a_leader_whose_term_lapsed_leaves_its_writes_time_to_land_before_it_leads_again() {
    cluster::test(Spec::default(), async |cluster| {
        let cut = Arc::new(AtomicBool::new(false));
        let is_cut = cut.clone();
        let proxy = cluster.proxy(move |_| {
            if is_cut.load(Ordering::SeqCst) {
                Fault::Reject(http::StatusCode::BAD_GATEWAY)
            } else {
                Fault::None
            }
        })?;
        let args = LeaseArgs { leader_elect_renew_deadline: Duration::from_secs(4), ..timings(7) };
        let daemon = Daemon::default();
        let terms = Terms::default();
        let proxied = proxy.client(ROOMY)?;
        let script = async {
            leader_of_term(&terms, 0).await?;
            let first = terms.borrow()[0].1.clone();
            let mut last_running = Instant::now();
            cut.store(true, Ordering::SeqCst);
            eventually("the term is over", async || {
                let now = Instant::now();
                let is_over =
                    matches!(first.send(&Request::get("/version".into())).await, Err(Error::NotLeader));
                last_running = if is_over { last_running } else { now };
                is_over.then_some(()).context("it runs")
            })
            .await?;
            cut.store(false, Ordering::SeqCst);
            leader_of_term(&terms, 1).await?;
            assert!(last_running.elapsed() >= Duration::from_secs(3), "{:?}", last_running.elapsed());
            daemon.shutdown.cancel();
            Ok(())
        };
        tokio::try_join!(candidate(0, &args, &proxied, &daemon, &terms), script).map(drop)
    });
}

#[test]
fn sigterm_releases_the_lease() {
    cluster::test(Spec::apiserver_with([Stage::Scheduler]), async |cluster| {
        let holder = async || {
            anyhow::Ok(cluster.get(&Kind::LEASE.path("kube-system", "rust-scheduler")).await?["spec"]["holderIdentity"].take())
        };
        assert!(holder().await?.as_str().is_some_and(|holder| holder.starts_with("control-plane_")));
        cluster.stop_stage(Stage::Scheduler)?;
        assert_eq!(holder().await?, "");
        Ok(())
    });
}
