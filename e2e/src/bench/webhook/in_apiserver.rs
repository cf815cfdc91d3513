//! The same policies and level in the apiserver itself, and in the webhook.

use std::time::Instant;

use anyhow::{Result, ensure};
use podpath_objects::object::Kind;
use serde_json::json;

use super::{OURS, start_webhook, unnamed_pod, validating_examples};
use crate::admission::dry_run;
use crate::bench::{Row, Usage, median};
use crate::cluster::{Cluster, Spec, Stage};
use crate::wait::eventually;

const WARM_UP: usize = 100;
const PODS: usize = 500;

/// For one pod, in milliseconds.
struct Sample {
    wall: f64,
    cpu: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Admission {
    Webhook,
    Apiserver,
    Neither,
}

pub(in crate::bench) async fn run(runs: usize) -> Result<Vec<Row>> {
    let mut ours = Vec::new();
    let mut stock = Vec::new();
    let mut floor = Vec::new();
    for _ in 0..runs {
        ours.push(measure(Admission::Webhook).await?);
        stock.push(measure(Admission::Apiserver).await?);
        floor.push(measure(Admission::Neither).await?);
    }
    let row = |measure: &str, read: fn(&Sample) -> f64| {
        let row = Row::new("Webhook: 20 policies and restricted, or those in the apiserver", measure, None);
        Row { floor: floor.iter().map(read).collect(), ..row.reading([&ours, &stock], read) }
    };
    Ok(vec![
        row("a pod, ms", |sample| sample.wall),
        row("CPU a pod, apiserver and webhook, ms", |sample| sample.cpu),
    ])
}

async fn measure(admission: Admission) -> Result<Sample> {
    let cluster = Cluster::start(Spec::default()).await?;
    let mut programs = vec!["kube-apiserver"];
    match admission {
        Admission::Webhook => {
            start_webhook(&cluster, false).await?;
            programs.push(Stage::Webhook.program());
        }
        Admission::Apiserver => {
            cluster
                .create_namespace(OURS, json!({"pod-security.kubernetes.io/enforce": "restricted"}))
                .await?;
            cluster.apply(&validating_examples()?.join("---\n")).await?;
        }
        Admission::Neither => cluster.create_namespace(OURS, json!({})).await?,
    }
    if admission != Admission::Neither {
        until_enforced(&cluster).await?;
    }
    let cpu = || -> Result<f64> {
        let of = |program: &&str| Ok(Usage::of(cluster.sandbox().pid(program)?)?.cpu.as_secs_f64());
        programs.iter().map(of).sum()
    };
    create_pods(&cluster, WARM_UP).await?;
    let before = cpu()?;
    let wall = create_pods(&cluster, PODS).await?;
    Ok(Sample { wall, cpu: (cpu()? - before) * 1e3 / PODS as f64 })
}

/// The apiserver takes up policies and their params a moment after they are written.
async fn until_enforced(cluster: &Cluster) -> Result<()> {
    let sound = unnamed_pod()?;
    let mut unpinned = sound.clone();
    unpinned["spec"]["containers"][0]["image"] = "registry.example/web:latest".into();
    let path = Kind::POD.collection(OURS);
    eventually("the policies are in force", async || {
        ensure!(dry_run(cluster, http::Method::POST, &path, &unpinned).await?.code == 422);
        ensure!(dry_run(cluster, http::Method::POST, &path, &sound).await?.code == 201);
        Ok(())
    })
    .await
}

/// One at a time. Gives the median time.
async fn create_pods(cluster: &Cluster, count: usize) -> Result<f64> {
    let pod = unnamed_pod()?;
    let mut times = Vec::new();
    for _ in 0..count {
        let start = Instant::now();
        cluster.create(Kind::POD, OURS, &pod).await?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(median(&times).unwrap_or(f64::NAN))
}
