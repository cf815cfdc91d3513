//! Pods that each have a resource claim, on nodes of eight devices.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use podpath_objects::json::{items, merged, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::{Row, Sample, Side, measure, rows, with_nodes};
use crate::cluster::Cluster;
use crate::devices::{self, CLAIM, CLASS, SLICE};
use crate::scheduling::{create_all, pod};

const DRIVER: &str = "gpu.example.com";
const NODES: usize = 500;
const PODS: usize = 2000;
const SHARERS: usize = 64;

pub(crate) async fn run(runs: usize) -> Result<Vec<Row>> {
    let mut all = Vec::new();
    for (count, what) in [(1, "one device"), (2, "an aligned pair")] {
        let mut ours = Vec::new();
        let mut stock = Vec::new();
        let mut larger = Vec::new();
        let mut nodes_used = [Vec::new(), Vec::new()];
        for _ in 0..runs {
            for (side, samples) in [(Side::Ours, &mut ours), (Side::Stock, &mut stock)] {
                let (sample, nodes) = own_claims(side, NODES, count).await?;
                samples.push(sample);
                nodes_used[side as usize].push(nodes as f64);
            }
            larger.push(own_claims(Side::Ours, 10 * NODES, count).await?.0);
        }
        let work = format!("{PODS} pods with {what} each, on {NODES} nodes");
        all.extend(rows(&work, &ours, &stock, [0.5, 0.1, 0.3].map(Some)));
        let [used, baseline] = nodes_used;
        all.push(Row { ours: used, baseline, ..Row::new(&format!("Scheduler: {work}"), "nodes used", None) });
        let work = format!("Scheduler: the same on {} nodes", 10 * NODES);
        let growth = Row::new(&work, &format!("CPU, s, with {what}"), Some(2.0)).against("ours on 500");
        all.push(growth.reading([&larger, &ours], |sample| sample.bill.cpu));
    }
    let mut sharing = Vec::new();
    let mut plain = Vec::new();
    for _ in 0..runs {
        sharing.push(sharers(devices::using("shared")).await?);
        plain.push(sharers(json!({})).await?);
    }
    let row = Row::new(&format!("Scheduler: {SHARERS} pods that share a claim"), "wall, s", Some(1.5));
    all.push(row.against("ours on plain pods").reading([&sharing, &plain], |sample| sample.wall));
    Ok(all)
}

/// Two devices share a PCIe root. Each has an attribute of its own, as real ones do.
async fn with_devices(nodes: usize) -> Result<Cluster> {
    let cluster = with_nodes(nodes).await?;
    cluster.create(CLASS, "", &devices::class(DRIVER)).await?;
    let slice = |node: usize| {
        let device = |index: usize| {
            let attributes = json!({
                "uuid": {"string": format!("GPU-{node:08}-{index}")},
                "model": {"string": "H100"},
                "driverVersion": {"version": "570.1.2"},
                "pcieRoot": {"string": format!("pci0000:{:02}", index / 2)},
            });
            json!({"attributes": attributes, "capacity": {"memory": {"value": "80Gi"}}})
        };
        devices::slice(DRIVER, &format!("node-{node}"), (0..8).map(device))
    };
    create_all(&cluster, SLICE, "", (0..nodes).map(slice)).await?;
    Ok(cluster)
}

fn claim_spec(count: usize) -> Value {
    let is_large = format!("device.capacity['{DRIVER}'].memory.compareTo(quantity('40Gi')) >= 0");
    let spec = devices::asking(DRIVER, json!({"count": count, "selectors": devices::selecting(&is_large)}));
    if count == 1 {
        return spec;
    }
    merged(spec, json!({"devices": {"constraints": [{"matchAttribute": format!("{DRIVER}/pcieRoot")}]}}))
}

/// With how many nodes the pods take.
async fn own_claims(side: Side, nodes: usize, count: usize) -> Result<(Sample, usize)> {
    let cluster = with_devices(nodes).await?;
    let names = || (0..PODS).map(|index| format!("train-{index}"));
    create_all(&cluster, CLAIM, "default", names().map(|name| devices::claim(&name, claim_spec(count))))
        .await?;
    create_all(&cluster, Kind::POD, "default", names().map(|name| pod(&name, "100m", devices::using(&name))))
        .await?;
    let sample = measure(&cluster, side, PODS).await?;

    let claims = cluster.list(CLAIM, "default").await?;
    let results = claims.iter().flat_map(|claim| items(&claim["status"]["allocation"]["devices"]["results"]));
    let given: BTreeSet<_> = results.map(|result| (text(&result["pool"]), text(&result["device"]))).collect();
    // Stock 1.34 may give a device twice, which is no reason to lose its sample.
    ensure!(matches!(side, Side::Stock) || given.len() == PODS * count, "{} devices were given", given.len());
    Ok((sample, BTreeSet::from_iter(given.iter().map(|(pool, _)| pool)).len()))
}

async fn sharers(fields: Value) -> Result<Sample> {
    let cluster = with_devices(NODES).await?;
    cluster.create(CLAIM, "default", &devices::claim("shared", claim_spec(1))).await?;
    let pods = (0..SHARERS).map(|index| pod(&format!("serve-{index}"), "10m", fields.clone()));
    create_all(&cluster, Kind::POD, "default", pods).await?;
    measure(&cluster, Side::Ours, SHARERS).await
}
