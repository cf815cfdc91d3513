//! The two programs that a benchmark of the scheduler or the controllers compares.

use anyhow::Result;
use serde_json::json;

use crate::cluster::{Cluster, ONLY_STOCK_CONTROLLERS, Stage};
use crate::scheduling;

pub(super) const NO_LEASE: &str = "--leader-elect=false";

#[derive(Clone, Copy)]
pub(super) enum Side {
    Ours,
    Stock,
}

impl Side {
    /// Starts it with no Lease and no rate limit, and returns its daemon's label.
    pub(super) async fn start(self, stage: Stage, cluster: &Cluster) -> Result<&'static str> {
        match (self, stage) {
            (Self::Ours, _) => cluster.start_stage_with(stage, &[NO_LEASE]).await.map(|()| stage.program()),
            (Self::Stock, Stage::Scheduler) => {
                scheduling::start_stock(cluster, json!({}), &[]).map(|()| scheduling::STOCK)
            }
            (Self::Stock, _) => cluster
                .start_controller_manager(&[&ONLY_STOCK_CONTROLLERS[..], &[NO_LEASE]].concat())
                .map(|()| "kube-controller-manager"),
        }
    }
}
