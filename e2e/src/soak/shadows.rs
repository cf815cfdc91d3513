//! The soak's workload on the stock stages, with the shadows beside them.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::workload::STOCK;
use super::{Soak, spec};
use crate::bench::Usage;
use crate::cluster::{Cluster, Shadow, Spec};
use crate::scheduling;
use crate::wait::PATIENCE;

/// As [`spec`], with every stage stock.
pub fn stock_spec() -> Spec {
    Spec {
        ours: [].into(),
        manager_flags: vec!["--controllers=*,-node-lifecycle-controller".to_owned()],
        ..spec()
    }
}

impl<'a> Soak<'a> {
    /// Returns once the workload runs and is at rest. The cluster must be of [`stock_spec`].
    pub async fn start_shadowed(cluster: &'a Cluster, seed: u64, flags: &[&str]) -> Result<Self> {
        let mut soak = Self::follow(cluster, seed)?;
        // One kube-scheduler serves all names, as the workload's pods are written for ours.
        scheduling::start_stock_with(
            cluster,
            &[json!({}), json!({"schedulerName": "default-scheduler"}), json!({"schedulerName": STOCK})],
            &[],
        )?;
        cluster.start_shadows(flags).await?;
        let random = soak.random.fork();
        soak.deploy(random).await?;
        soak.settle(PATIENCE).await?;
        Ok(soak)
    }

    /// Keeps the workload changing, with no fault, and then lets it come to rest.
    pub async fn churn(&mut self, length: Duration) -> Result<()> {
        let stirring = self.random.fork();
        tokio::select! {
            () = tokio::time::sleep(length) => {}
            never = self.roll_and_scale(stirring, false) => match never {},
            never = self.tend_paper_nodes() => match never {},
        }
        self.settle(PATIENCE).await.map(drop)
    }
}

/// `make soak SHADOWS=1`.
pub async fn run_shadows(seed: u64, length: Duration) -> Result<()> {
    let cluster = Cluster::start(stock_spec()).await?;
    let outcome = async {
        Soak::start_shadowed(&cluster, seed, &[]).await?.churn(length).await?;
        let mut different = 0.0;
        for shadow in Shadow::BOTH {
            print!(
                "{}: {:.1} MiB at the peak",
                shadow.label(),
                Usage::of(cluster.sandbox().pid(shadow.label())?)?.peak_resident_mib
            );
            for result in ["same", "race", "deliberate", "different"] {
                print!(", {} {result}", cluster.comparisons(shadow, result)?);
            }
            println!();
            different += cluster.comparisons(shadow, "different")?;
        }
        ensure!(different == 0.0, "a shadow has found a difference");
        Ok(())
    };
    outcome.await.map_err(|error| cluster.explain(error))
}
