//! A drain on real kubelets and under traffic, as stock does it and with moves.

use anyhow::Result;

use super::Row;
use crate::cluster::Cluster;
use crate::drain::{self, Drained, Fleet};

const WORK: &str = "Moves: a drain of 20 Deployments of one replica";

pub(super) async fn run(runs: usize) -> Result<Vec<Row>> {
    let (mut ours, mut stock) = (Vec::new(), Vec::new());
    for _ in 0..runs {
        let cluster = Cluster::start(drain::spec()).await?;
        let fleet = Fleet::deploy(&cluster, 20).await?;
        fleet.add_budgets().await?;
        cluster.start_beside_stock(&["move"], &[]).await?;
        ours.push(fleet.drain("node1", "node2").await?);
        stock.push(fleet.drain_as_stock("node2", "node1").await?);
    }
    let sides = [&ours[..], &stock[..]];
    let excess = |(ours, stock): (&Drained, &Drained)| ours.seconds - stock.seconds - ours.start_seconds;
    Ok(vec![
        Row::new(WORK, "requests lost", Some(0.0)).reading(sides, |it| it.failures.len() as f64),
        Row::new(WORK, "wall, s", None).reading(sides, |it| it.seconds),
        Row {
            ours: ours.iter().zip(&stock).map(excess).collect(),
            ..Row::new(WORK, "beyond stock's time and one pod's start, s", Some(10.0))
        },
    ])
}
