use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::join_all;
use http::StatusCode;
use podpath_e2e::cluster::{self, Cluster, Spec};
use podpath_e2e::proxy::{Fault, Proxy};
use podpath_kit::api::{Error, Limits, Request};
use serde_json::json;

use crate::{CONFIG_MAP, ROOMY};

type Arrivals = Arc<Mutex<Vec<Instant>>>;

/// A proxy that applies `faults` in turn and then passes everything, and the times that requests arrived.
fn scripted(cluster: &Cluster, faults: Vec<Fault>) -> Result<(Proxy, Arrivals)> {
    let arrivals = Arrivals::default();
    let seen = arrivals.clone();
    let proxy = cluster.proxy(move |_| {
        let mut seen = seen.lock().expect("no holder panics");
        seen.push(Instant::now());
        faults.get(seen.len() - 1).copied().unwrap_or(Fault::None)
    })?;
    Ok((proxy, arrivals))
}

fn create(name: &str) -> Request {
    Request::post(CONFIG_MAP.collection("default"), &json!({"metadata": {"name": name}}))
}

#[test]
fn only_a_429_is_repeated_and_not_before_its_time() {
    cluster::test(Spec::default(), async |cluster| {
        let (proxy, arrivals) = scripted(cluster, vec![Fault::Reject(StatusCode::TOO_MANY_REQUESTS)])?;
        proxy.client(ROOMY)?.send(&create("throttled")).await?;
        let arrivals = arrivals.lock().unwrap().clone();
        assert!(arrivals.len() == 2 && arrivals[1] - arrivals[0] >= Duration::from_secs(1));

        for fault in [Fault::Reject(StatusCode::GATEWAY_TIMEOUT), Fault::DropReply] {
            let (proxy, arrivals) = scripted(cluster, vec![fault])?;
            assert!(proxy.client(ROOMY)?.send(&create("once")).await.unwrap_err().is_ambiguous());
            assert_eq!(arrivals.lock().unwrap().len(), 1);
        }
        assert!(cluster.client().send(&create("once")).await.unwrap_err().is_already_exists());
        Ok(())
    });
}

#[test]
fn requests_have_a_deadline_and_wait_their_turn() {
    cluster::test(Spec::default(), async |cluster| {
        let limits = Limits { concurrency: 2, deadline: Duration::from_millis(500) };
        let (proxy, arrivals) = scripted(cluster, vec![Fault::Hang; 4])?;
        let (client, request, start) = (proxy.client(limits)?, create("never"), Instant::now());
        let replies = join_all((0..4).map(|_| client.send(&request))).await;
        assert!(replies.iter().all(|reply| matches!(reply, Err(Error::Timeout(_)))));
        assert!(
            arrivals.lock().unwrap().iter().filter(|arrival| **arrival < start + limits.deadline).count()
                <= 2
        );
        assert!(start.elapsed() >= 2 * limits.deadline);
        Ok(())
    });
}
