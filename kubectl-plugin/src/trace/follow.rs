//! `--follow`: a watch of our own, which also times what a stock stage does.

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use http_body_util::BodyExt;
use jiff::Timestamp;
use podpath_kit::api::Request;
use podpath_kit::object::Kind;
use serde::Deserialize;

use super::gather::{Milestone, Sightings};
use crate::cluster::Cluster;
use crate::objects::Pod;

#[derive(Deserialize)]
struct Change {
    object: Pod,
}

/// Notes when each pod that `query` chooses reaches each milestone. What happens while the watch is broken keeps
/// its coarser time.
pub async fn watch(cluster: &Cluster, query: (&str, &str), sightings: &RefCell<Sightings>) -> Infallible {
    loop {
        let _ = watch_once(cluster, query, sightings).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn watch_once(
    cluster: &Cluster,
    (key, value): (&str, &str),
    sightings: &RefCell<Sightings>,
) -> Result<()> {
    let request = Request::get(Kind::POD.collection(&cluster.namespace)).query(key, value);
    let list: serde_json::Value = cluster.client.fetch(&request).await?;
    // Milestones that were reached before we looked get a time that agrees with nothing.
    for pod in Vec::<Pod>::deserialize(&list["items"])? {
        note(&pod, Timestamp::UNIX_EPOCH, sightings);
    }
    let from = list["metadata"]["resourceVersion"].as_str().unwrap_or_default();
    let mut body =
        cluster.client.stream(&request.query("watch", "true").query("resourceVersion", from)).await?;
    let mut pending = Vec::new();
    while let Some(frame) = body.frame().await {
        pending.extend(frame?.into_data().unwrap_or_default());
        while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
            let line: Vec<_> = pending.drain(..=end).collect();
            note(&serde_json::from_slice::<Change>(&line)?.object, Timestamp::now(), sightings);
        }
    }
    Ok(())
}

fn note(pod: &Pod, time: Timestamp, sightings: &RefCell<Sightings>) {
    let reached = [
        (Milestone::Made, true),
        (Milestone::Bound, !pod.spec.node_name.is_empty()),
        (Milestone::Ready, pod.is_ready()),
    ];
    for (milestone, _) in reached.into_iter().filter(|(_, is_reached)| *is_reached) {
        sightings.borrow_mut().entry((pod.metadata.uid, milestone)).or_insert(time);
    }
}
