//! What a pod that ends costs, on a full cluster with a long queue.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use podpath_client::watch::{Event, watch};
use podpath_daemon::Readiness;
use podpath_objects::object::Kind;
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::{Pod, PodGroup};
use serde_json::{Value, json};

use super::alternate;
use crate::bench::{NO_LEASE, Row, Usage, median};
use crate::cluster::{Cluster, Stage};
use crate::scheduling::{self, POD_GROUP_LABEL, create_all, gpu_node, gpu_pod, remove_pod};

const NODES: usize = 2000;
const PODS: usize = 10_000;
const MEMBERS: usize = 4;
const ENDINGS: usize = 600;

struct Sample {
    cpu_ms: f64,
    wait_ms: f64,
    /// Resident memory at the end, as a multiple of that after a third of the endings.
    growth: f64,
}

pub(crate) async fn run(runs: usize) -> Result<Vec<Row>> {
    let [long, short] =
        alternate(runs, async |is_long| measure(if is_long { PODS } else { PODS / 10 }).await).await?;
    let work = format!(
        "Scheduler: a pod ends on {NODES} full nodes, with {PODS} pods and {} gangs waiting",
        PODS / 10
    );
    let row = |measure, at_most, read| Row::new(&work, measure, Some(at_most)).reading([&long, &[]], read);
    Ok(vec![
        row("CPU, ms", 5.0, |it| it.cpu_ms),
        Row::new(&work, "CPU, ms", Some(2.0))
            .reading([&long, &short], |it| it.cpu_ms)
            .against("a tenth of the queue"),
        row("its successor is bound after, ms", 100.0, |it| it.wait_ms),
        row("memory's growth, as a ratio", 1.05, |it| it.growth),
    ])
}

async fn fill(pods: usize) -> Result<Cluster> {
    let cluster = Cluster::start(scheduling::spec()).await?;
    scheduling::install_pod_groups(&cluster).await?;
    create_all(
        &cluster,
        Kind::NODE,
        "",
        (0..NODES).map(|index| gpu_node(&format!("node-{index}"), json!({}))),
    )
    .await?;
    let running = |index| {
        gpu_pod(&format!("running-{index}"), 4, json!({"spec": {"nodeName": format!("node-{}", index / 2)}}))
    };
    let mut random = fastrand::Rng::with_seed(1);
    let unlike = |index| {
        let mut pod = gpu_pod(&format!("pod-{index}"), 4, json!({}));
        let requests = json!({"cpu": format!("{}m", random.u32(500..40_000)), "memory": format!("{}Mi", 1000 + 30 * index)});
        pod["spec"]["containers"][0]["resources"]["requests"] = requests;
        pod
    };
    let member = |index| {
        let labels = json!({POD_GROUP_LABEL: format!("gang-{}", index / MEMBERS)});
        gpu_pod(&format!("member-{index}"), 8, json!({"metadata": {"labels": labels}}))
    };
    let group = |index| -> Value {
        let kind = PodGroup::KIND;
        json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": format!("gang-{index}")}, "spec": {"minMember": MEMBERS}})
    };
    create_all(&cluster, PodGroup::KIND, "default", (0..pods / 10).map(group)).await?;
    let all =
        (0..2 * NODES).map(running).chain((0..pods).map(unlike)).chain((0..pods / 10 * MEMBERS).map(member));
    create_all(&cluster, Kind::POD, "default", all).await?;
    Ok(cluster)
}

async fn measure(pods: usize) -> Result<Sample> {
    let cluster = fill(pods).await?;
    cluster.start_stage_with(Stage::Scheduler, &[NO_LEASE, "--hold-after=5s"]).await?;
    let pid = cluster.sandbox().pid(Stage::Scheduler.program())?;
    let mut events = watch::<Pod>(cluster.client(), &Readiness::default());

    // It is at rest once room is held, and no pod has been written to for a while.
    let mut held = HashSet::new();
    let start = Instant::now();
    loop {
        ensure!(start.elapsed() < Duration::from_secs(600), "the scheduler does not come to rest");
        match tokio::time::timeout(Duration::from_secs(6), events.next()).await {
            Ok(batch) => held.extend(applied(batch)?.filter_map(|pod| pod.nominated_node)),
            Err(_) if !held.is_empty() => break,
            Err(_) => {}
        }
    }

    let free = (0..NODES).filter(|index| !held.contains(&format!("node-{index}").as_str().into()));
    let before = Usage::of(pid)?;
    let mut early = before;
    let mut waits = Vec::new();
    for index in free.take(ENDINGS) {
        let node = format!("node-{index}");
        let start = Instant::now();
        remove_pod(&cluster, "default", &format!("running-{}", 2 * index)).await?;
        let is_successor =
            |pod: Pod| pod.node_name.as_deref() == Some(&node) && pod.metadata.name.starts_with("pod-");
        let next = async {
            while !applied(events.next().await)?.any(is_successor) {}
            anyhow::Ok(())
        };
        tokio::time::timeout(Duration::from_secs(30), next)
            .await
            .with_context(|| format!("{node} stays idle"))??;
        waits.push(start.elapsed().as_secs_f64() * 1000.0);
        if waits.len() == ENDINGS / 3 {
            early = Usage::of(pid)?;
        }
    }
    let after = Usage::of(pid)?;
    Ok(Sample {
        cpu_ms: (after.cpu - before.cpu).as_secs_f64() * 1000.0 / waits.len() as f64,
        wait_ms: median(&waits).context("every node is held")?,
        growth: after.resident_mib / early.resident_mib,
    })
}

pub(super) fn applied(batch: Option<Vec<Event<Pod>>>) -> Result<impl Iterator<Item = Pod>> {
    let events = batch.context("the watch has ended")?.into_iter();
    Ok(events.filter_map(|event| if let Event::Applied(pod) = event { Some(pod) } else { None }))
}
