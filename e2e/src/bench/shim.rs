//! Calls through the shim, with spans and the audit log on, beside the same calls made to containerd directly.

use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::{Row, Usage, median};
use crate::cluster::Cluster;
use crate::cri_lab::{self, Cri, Proto, SHIM, sleeper};

const CONTAINERS: usize = 100;
const QUICK_CALLS: usize = 2000;
const STARTS: usize = 100;
const STEADY_CALLS: usize = 100_000;

/// The median time of `work` in milliseconds, direct and through the shim, taking turns.
async fn compare(
    sides: &[Cri; 2],
    count: usize,
    work: impl AsyncFn(&Cri) -> Result<Option<String>>,
) -> Result<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for turn in 0..count {
        for side in [turn % 2, 1 - turn % 2] {
            let start = Instant::now();
            let sandbox = work(&sides[side]).await?;
            times[side].push(start.elapsed().as_secs_f64() * 1e3);
            if let Some(sandbox) = sandbox {
                sides[side].remove_pod(&sandbox).await?;
            }
        }
    }
    Ok([median(&times[0]).context("no call")?, median(&times[1]).context("no call")?])
}

/// The shim's memory in MiB after a tenth of the calls, after all, and at its peak.
async fn memory(cluster: &Cluster, shim: &Cri, container: &str) -> Result<[f64; 3]> {
    let pid = cluster.sandbox().pid(SHIM)?;
    let nothing = Proto::default();
    let id = Proto::of(1, container);
    let mut early = 0.0;
    for call in 0..STEADY_CALLS {
        // StopContainer, of one that never started, changes nothing and is audited.
        match call % 10 {
            0 => shim.call("ListContainers", &nothing).await?,
            1 => shim.call("StopContainer", &id).await?,
            2..6 => shim.call("ContainerStatus", &id).await?,
            _ => shim.call("Version", &nothing).await?,
        };
        if call == STEADY_CALLS / 10 {
            early = Usage::of(pid)?.resident_mib;
        }
    }
    let usage = Usage::of(pid)?;
    Ok([early, usage.resident_mib, usage.peak_resident_mib])
}

pub(super) async fn run(runs: usize) -> Result<Vec<Row>> {
    let mut rows = [
        Row::new("Shim: ListContainers of 100", "ms", Some(1.3)).against("direct"),
        Row::new("Shim: Version", "ms", Some(2.0)).against("direct"),
        Row::new("Shim: RunPodSandbox to StartContainer", "ms", Some(1.05)).against("direct"),
        Row::new("Shim: 100,000 calls", "MiB at the end", Some(1.05)).against("after 10,000"),
        Row::new("Shim: 100,000 calls", "peak MiB", Some(10.0)),
    ];
    for _ in 0..runs {
        let cluster = Cluster::start(cri_lab::spec()).await?;
        let sides @ [_, shim] = &cri_lab::start_shim(&cluster, "").await?;
        shim.pull("busybox").await?;
        let start = async |cri: &Cri| Ok(Some(cri.run_pod("timed", sleeper("timed", "main")).await?.0));
        let starts = compare(sides, STARTS, start).await?;

        let sandbox = shim.run_sandbox("crowd").await?;
        let mut container = String::new();
        for number in 0..CONTAINERS {
            container = shim.create("crowd", &sandbox, sleeper("crowd", &format!("c{number}"))).await?;
        }
        ensure!(shim.call("ListContainers", &Proto::default()).await?.all(&[1]).len() == CONTAINERS);
        let quick = |method| async move |cri: &Cri| cri.call(method, &Proto::default()).await.map(|_| None);
        let lists = compare(sides, QUICK_CALLS, quick("ListContainers")).await?;
        let versions = compare(sides, QUICK_CALLS, quick("Version")).await?;
        let [early, late, peak] = memory(&cluster, shim, &container).await?;
        for (row, [baseline, ours]) in rows.iter_mut().zip([lists, versions, starts, [early, late]]) {
            row.baseline.push(baseline);
            row.ours.push(ours);
        }
        rows[4].ours.push(peak);
    }
    Ok(rows.into())
}
