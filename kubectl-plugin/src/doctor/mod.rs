//! `doctor`: which stages are ours, whether they are well, and the mend for each fault.

mod control_plane;
mod facts;
mod gather;
mod health;
mod metrics;
mod moves;
mod nodes;
mod pods;
mod policies;
mod scheduler;
mod shadows;
#[cfg(test)]
mod tests;
mod webhook_call;

use anyhow::Result;
use serde::Serialize;

use self::facts::Facts;
pub(crate) use self::gather::is_led;
use self::health::StageHealth;
use crate::cluster::Cluster;
use crate::output::Report;
use crate::page::Page;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Checkup {
    not_judged: Vec<String>,
    stages: Vec<StageHealth>,
}

pub(crate) async fn run(cluster: &Cluster) -> Result<Checkup> {
    Ok(Checkup::of(&Facts::gather(cluster).await?))
}

impl Checkup {
    fn of(facts: &Facts) -> Self {
        let mut stages = vec![
            control_plane::webhook(facts),
            control_plane::controllers(facts),
            scheduler::check(facts),
            nodes::shim(facts),
            nodes::cni(facts),
        ];
        stages.extend(control_plane::pull_ahead(facts));
        stages.extend(moves::check(facts));
        stages.extend(shadows::check(facts));
        Self { not_judged: stages.iter().filter_map(StageHealth::not_judged).collect(), stages }
    }
}

impl Report for Checkup {
    fn is_well(&self) -> bool {
        self.stages.iter().all(|stage| stage.faults.is_empty())
    }

    fn not_judged(&self) -> Vec<String> {
        self.not_judged.clone()
    }

    fn write(&self, page: &mut Page) {
        let width = self.stages.iter().map(|stage| stage.stage.len()).max().unwrap_or_default() + 1;
        for stage in &self.stages {
            stage.write(page, width);
        }
    }
}
