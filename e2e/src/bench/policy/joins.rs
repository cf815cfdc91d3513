//! What a node that joins costs the agent of another, in a small cluster and in a large one.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::AGENT;
use crate::bench::{Row, Usage, median};
use crate::network_lab::Lab;
use crate::scheduling::create_all;
use crate::wait::eventually;

const JOINS: u32 = 21;

/// Behind a router, which costs more than a direct route.
fn node(number: u32) -> Value {
    let range = format!("{}/24", pod_range(number));
    let address = json!({"type": "InternalIP", "address": Ipv4Addr::from_bits(0xac14_0000 + 2 * number)});
    json!({"metadata": {"name": format!("far-{number}")}, "spec": {"podCIDRs": [range]}, "status": {"addresses": [address]}})
}

fn pod_range(number: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(0x0a00_0000 + (number << 8))
}

async fn until_routed(lab: &Lab, number: u32) -> Result<()> {
    let look = format!("ip route get {} | grep podpath.1", pod_range(number));
    eventually("the node has its route", async || lab.sh(1, &look).map(drop)).await
}

pub(crate) async fn run(runs: usize) -> Result<Vec<Row>> {
    let lab = Lab::start(1).await?;
    let mut count = 0;
    let mut samples = [Vec::new(), Vec::new()];
    for (size, samples) in [500, 5000].into_iter().zip(&mut samples) {
        create_all(&lab.cluster, Kind::NODE, "", (count..size).map(node)).await?;
        count = size;
        lab.start_agents(&[]).await?;
        let pid = lab.cluster.sandbox().pid(AGENT)?;
        for _ in 0..runs {
            let mut costs = Vec::new();
            for number in count..count + JOINS {
                let before = Usage::of(pid)?.cpu;
                lab.cluster.create(Kind::NODE, "", &node(number)).await?;
                until_routed(&lab, number).await?;
                costs.push((Usage::of(pid)?.cpu - before).as_secs_f64() * 1e3);
            }
            count += JOINS;
            samples.push(median(&costs).context("no join")?);
        }
    }
    let [baseline, ours] = samples;
    let row = Row::new("A node joins 5,000", "an agent's CPU, ms", Some(1.5)).against("500 nodes");
    Ok(vec![Row { ours, baseline, ..row }])
}
