//! Pods whose node routes between them, beside pods on an open bridge. There is no policy.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{ADDS, traffic};
use crate::bench::{Row, median};
use crate::network_lab::{Lab, pod};

struct Sample {
    add: f64,
    traffic: [f64; 2],
}

/// The agent leaves the ports of another bridge alone.
fn open_bridge() -> Value {
    let ranges = json!([[{"subnet": "10.250.0.0/24"}], [{"subnet": "fd50::/64"}]]);
    json!({
        "bridge": "open0", "routeBetweenPods": false, "policySocket": null, "hairpinMode": true,
        "ipam": {"ranges": ranges, "longestFreeFirst": false},
    })
}

async fn measure(lab: &Lab, name: &str, changes: Value) -> Result<Sample> {
    let mut pods = Vec::new();
    for number in 0..ADDS {
        let manifest = pod("default", &format!("{name}-{number}"), 1, json!({}));
        pods.push(lab.add_pod(&manifest, changes.clone()).await?);
    }
    let times: Vec<_> = pods.iter().map(|pod| pod.add.as_secs_f64() * 1e3).collect();
    let sample = Sample { add: median(&times).context("no ADD")?, traffic: traffic(&pods[0], &pods[1])? };
    pods.iter().try_for_each(|pod| lab.unwire(pod))?;
    Ok(sample)
}

pub(crate) async fn run(runs: usize) -> Result<Vec<Row>> {
    let lab = Lab::start(1).await?;
    lab.start_agents(&[]).await?;
    let mut routed = Vec::new();
    let mut open = Vec::new();
    for run in 0..runs {
        routed.push(measure(&lab, &format!("routed-{run}"), json!({})).await?);
        open.push(measure(&lab, &format!("open-{run}"), open_bridge()).await?);
    }
    let row = |measure, read| {
        Row::new("The node routes between its pods", measure, Some(1.1))
            .against("an open bridge")
            .reading([&routed, &open], read)
    };
    Ok(vec![
        row("one stream, ms a GiB", |sample| sample.traffic[0]),
        row("a new connection, µs", |sample| sample.traffic[1]),
        row("ADD, ms", |sample| sample.add),
    ])
}
