//! Leaving no pod outside its ReplicaSet once nothing moves pods any more.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::api::DeleteParams;
use podpath_client::api::Request;
use podpath_client::moving::pods_that_are_moving;
use podpath_objects::object::Kind;
use tokio::time::{Instant, sleep};

use crate::release::{Release, delete};

/// A pod's grace period, and a little more. One on a node that is down stays for longer, but no longer acts.
const STOPS_WITHIN: Duration = Duration::from_secs(40);
const PASSES: usize = 10;
const PAUSE: Duration = Duration::from_millis(500);

/// Helm would take its rights away before it has undone its moves. `stage` is that of the pods which it runs in.
pub(crate) async fn stop_mover(stage: &str, release: &Release) -> Result<()> {
    delete(&release.api::<StatefulSet>(), &format!("podpath-{stage}"), DeleteParams::background()).await?;
    let deadline = Instant::now() + STOPS_WITHIN;
    while !release.pods_of(stage).await?.is_empty() && Instant::now() < deadline {
        sleep(PAUSE).await;
    }
    Ok(())
}

pub(crate) async fn undo(release: &Release) -> Result<()> {
    for _ in 0..PASSES {
        let pods = pods_that_are_moving(&release.client).await.context("cannot list pods")?;
        if pods.is_empty() {
            return Ok(());
        }
        for (metadata, moving) in pods {
            let pod = metadata.reference(Kind::POD);
            match release
                .client
                .send(&Request::strategic_patch(pod.path(), &moving.returning(&metadata)))
                .await
            {
                Ok(_) => tracing::info!(%pod, "it was moving, and is back in its ReplicaSet"),
                Err(error) if error.is_overtaken() || error.is_ambiguous() => {}
                Err(error) => return Err(error).context(format!("cannot give {pod} back to its ReplicaSet")),
            }
        }
        sleep(PAUSE).await;
    }
    bail!("pods are still being moved; run the same command again once no drain is under way")
}
