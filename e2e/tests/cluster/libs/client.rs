use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use http::StatusCode;
use podpath_client::api::{Error, Limits, Request};
use podpath_e2e::cluster::{self, Cluster, Spec};
use podpath_e2e::proxy::{Fault, Proxy};
use podpath_e2e::scheduling::{create_pod_group, install_pod_groups};
use podpath_objects::json::{items, text};
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::PodGroup;
use serde_json::{Value, json};

use crate::libs::{CONFIG_MAP, ROOMY};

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
        let client = proxy.client(limits)?;
        let request = create("never");
        let start = Instant::now();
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

#[test]
fn pages_come_whole_and_in_order_and_an_error_keeps_its_place() {
    cluster::test(Spec::default(), async |cluster| {
        install_pod_groups(cluster).await?;
        let names: Vec<_> = (10..70).map(|number| format!("n{number}")).collect();
        for name in &names {
            cluster.client().send(&create(name)).await?;
            create_pod_group(cluster, "default", name, 1).await?;
        }
        // Custom resources name their next page only after their items.
        for (kind, size) in
            [(CONFIG_MAP, "1"), (CONFIG_MAP, "25"), (PodGroup::KIND, "1"), (PodGroup::KIND, "25")]
        {
            let list = Request::get(kind.collection("default")).query("limit", size);
            let (proxy, _) =
                scripted(cluster, vec![Fault::None, Fault::Reject(StatusCode::TOO_MANY_REQUESTS)])?;
            let mut found = Vec::new();
            for page in
                proxy.client(ROOMY)?.pages(list.clone(), String::new()).try_collect::<Vec<_>>().await?
            {
                let page: Value = serde_json::from_slice(&page)?;
                found.extend(items(&page["items"]).map(|item| text(&item["metadata"]["name"]).to_owned()));
            }
            assert_eq!(found, names, "{} in pages of {size}", kind.plural);

            let (proxy, _) = scripted(cluster, vec![Fault::None, Fault::None, Fault::DropReply])?;
            let pages = proxy.client(ROOMY)?.pages(list, String::new());
            assert_eq!(pages.map(|page| page.is_ok()).collect::<Vec<_>>().await, [true, true, false]);
        }
        Ok(())
    });
}
