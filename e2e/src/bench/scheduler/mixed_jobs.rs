//! A seeded stream of small jobs and large gangs, with holding on and off. Times are a tenth of a real cluster's.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use podpath_client::watch::watch;
use podpath_daemon::Readiness;
use podpath_objects::object::Kind;
use podpath_scheduler_core::model::Pod;
use serde_json::json;

use super::alternate;
use super::queue::applied;
use crate::bench::{NO_LEASE, Row};
use crate::cluster::{Cluster, Stage};
use crate::scheduling::{self, create_all, gpu_node, gpu_pod, remove_pod};

const NODES: usize = 32;
const SECONDS: f64 = 24.0;
const MEMBERS: usize = 16;

struct Job {
    arrives: f64,
    lasts: f64,
    pods: usize,
    gpus: usize,
    started: Option<f64>,
}

struct Sample {
    used_percent: f64,
    /// The mean and the longest.
    large: [f64; 2],
    small: [f64; 2],
}

pub(crate) async fn run(runs: usize) -> Result<Vec<Row>> {
    let [on, off] = alternate(runs, async |holds| play(if holds { "3s" } else { "never" }).await).await?;
    let work =
        format!("Scheduler: a stream of small jobs and gangs of {} GPUs on {}", 8 * MEMBERS, 8 * NODES);
    let row =
        |measure, read| Row::new(&work, measure, None).reading([&on, &off], read).against("holding off");
    Ok(vec![
        row("GPUs in use, %", |it| it.used_percent),
        row("a gang's mean wait, s", |it| it.large[0]),
        row("a gang's longest wait, s", |it| it.large[1]),
        row("a small job's mean wait, s", |it| it.small[0]),
        row("a small job's longest wait, s", |it| it.small[1]),
    ])
}

/// Small jobs ask for 65% of the GPUs, and gangs for 13%.
fn jobs() -> Vec<Job> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut jobs = Vec::new();
    for _ in 0..(SECONDS * 0.65 * (8 * NODES) as f64 / (1.6 * 2.0)) as usize {
        let (arrives, lasts) = (random.f64() * SECONDS, 0.8 + 1.6 * random.f64());
        jobs.push(Job { arrives, lasts, pods: 1, gpus: [1, 1, 2, 4][random.usize(..4)], started: None });
    }
    jobs.extend([3.0, 9.0, 15.0].map(|arrives| Job {
        arrives,
        lasts: 2.0,
        pods: MEMBERS,
        gpus: 8,
        started: None,
    }));
    jobs
}

async fn play(hold_after: &str) -> Result<Sample> {
    let cluster = Cluster::start(scheduling::spec()).await?;
    create_all(
        &cluster,
        Kind::NODE,
        "",
        (0..NODES).map(|index| gpu_node(&format!("node-{index}"), json!({}))),
    )
    .await?;
    cluster.start_stage_with(Stage::Scheduler, &[NO_LEASE, &format!("--hold-after={hold_after}")]).await?;
    let mut events = watch::<Pod>(cluster.client(), &Readiness::default());
    let mut jobs = jobs();
    let start = Instant::now();
    let at = |second: f64| start + Duration::from_secs_f64(second);
    // A job has one step to make its pods, and one to remove them.
    let mut steps = BTreeSet::from_iter(jobs.iter().enumerate().map(|(index, job)| (at(job.arrives), index)));
    let mut bound = HashMap::<usize, BTreeSet<String>>::new();
    let mut writes = FuturesUnordered::new();
    while jobs.iter().any(|job| job.started.is_none()) {
        ensure!(start.elapsed().as_secs_f64() < 5.0 * SECONDS, "some jobs never start");
        let due = steps.first().map_or_else(|| Instant::now() + Duration::from_secs(1), |(due, _)| *due);
        tokio::select! {
            () = tokio::time::sleep_until(due.into()) => {
                let Some((_, index)) = steps.pop_first() else { continue };
                let Job { pods, gpus, started, .. } = jobs[index];
                writes.extend((0..pods).map(|member| step(&cluster, (index, member), (pods, gpus), started.is_some())));
            }
            batch = events.next() => for pod in applied(batch)?.filter(|pod| pod.node_name.is_some()) {
                let index: usize = pod.metadata.name.split('-').nth(1).unwrap_or_default().parse()?;
                let (job, members) = (&mut jobs[index], bound.entry(index).or_default());
                if members.insert(pod.metadata.name.to_string()) && members.len() == job.pods {
                    let now = *job.started.insert(start.elapsed().as_secs_f64());
                    steps.insert((at(now + job.lasts), index));
                }
            },
            Some(written) = writes.next() => written?,
        }
    }
    Ok(summary(&jobs))
}

async fn step(
    cluster: &Cluster,
    (job, member): (usize, usize),
    (pods, gpus): (usize, usize),
    ends: bool,
) -> Result<()> {
    let name = format!("job-{job}-{member}");
    if ends {
        return remove_pod(cluster, "default", &name).await;
    }
    let owner = format!("job-{job}");
    let owner =
        json!({"apiVersion": "batch/v1", "kind": "Job", "name": owner, "uid": owner, "controller": true});
    let gang = json!({"metadata": {"ownerReferences": [owner], "annotations": {"podpath.dev/gang-size": pods.to_string()}}});
    cluster
        .create(Kind::POD, "default", &gpu_pod(&name, gpus, if pods > 1 { gang } else { json!({}) }))
        .await
        .map(drop)
}

fn summary(jobs: &[Job]) -> Sample {
    let started = |job: &Job| job.started.unwrap_or(SECONDS);
    let used = |job: &Job| (job.pods * job.gpus) as f64 * (SECONDS - started(job)).clamp(0.0, job.lasts);
    let waits = |is_large: bool| {
        let waits = Vec::from_iter(
            jobs.iter().filter(|job| (job.pods > 1) == is_large).map(|job| started(job) - job.arrives),
        );
        [waits.iter().sum::<f64>() / waits.len() as f64, waits.iter().copied().fold(0.0, f64::max)]
    };
    let in_use = jobs.iter().map(used).sum::<f64>() / (SECONDS * (8 * NODES) as f64);
    Sample { used_percent: 100.0 * in_use, large: waits(true), small: waits(false) }
}
