//! Draining the node of the Service that has traffic, with moves on.

use anyhow::{Context, Result, ensure};
use podpath_objects::json::text;
use podpath_objects::object::Kind;
use serde_json::Value;

use super::Soak;
use super::traffic::SERVED;
use crate::wait::eventually;

/// After an outage of the apiserver, stock's watches may each lag by a minute.
const MOVE_FLAGS: [&str; 2] = ["--move-deadline=5m", "--leader-elect=false"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mover {
    Lives,
    /// Once the pod has left its ReplicaSet. The webhook then fails open, so only a budget holds the drain.
    IsKilled,
}

impl Soak<'_> {
    pub(super) async fn start_mover(&self) -> Result<()> {
        self.cluster.start_beside_stock(&["move"], &MOVE_FLAGS).await.map(drop)
    }

    pub(super) async fn drain_served(&self, mover: Mover) -> Result<()> {
        let kubectl = async |line: &str| self.cluster.kubectl_line(&format!("-n {SERVED} {line}")).await;
        let old = self.until_one_pod_serves().await?;
        let node = text(&old["spec"]["nodeName"]);
        let is_killed = mover == Mover::IsKilled;
        if is_killed {
            kubectl(&format!("create pdb {SERVED} --selector=app={SERVED} --min-available=1")).await?;
        }
        // Other namespaces have bare pods, and pods that may not surge.
        let drain = format!("drain {node} --pod-selector=app={SERVED} --timeout=5m");
        let killing = async {
            if is_killed {
                eventually("the pod has left its ReplicaSet", async || {
                    ensure!(
                        kubectl("get pods -l pod-template-hash -o name")
                            .await?
                            .lines()
                            .any(|name| { !name.ends_with(text(&old["metadata"]["name"])) })
                    );
                    Ok(())
                })
                .await?;
                self.start_mover().await?;
            }
            Ok(())
        };
        tokio::try_join!(kubectl(&drain), killing)?;
        kubectl(&format!("uncordon {node}")).await?;
        kubectl("delete pdb --all").await?;
        let new = self.until_one_pod_serves().await?;
        ensure!(new["metadata"]["uid"] != old["metadata"]["uid"], "the drain left the pod where it was");
        Ok(())
    }

    async fn until_one_pod_serves(&self) -> Result<Value> {
        eventually("the Service has one pod, in a ReplicaSet", async || {
            let mut pods = self.cluster.list(Kind::POD, SERVED).await?;
            let only = pods.pop().filter(|pod| pod["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet");
            only.filter(|_| pods.is_empty()).context("it has not")
        })
        .await
    }
}
