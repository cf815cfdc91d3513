//! A rollout of one pod at a time behind a Service, whose pods are ready as soon as they exist.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use podpath_client::api::Request;
use podpath_client::watch::{Event, watch};
use podpath_daemon::Readiness;
use podpath_objects::json::items;
use podpath_objects::object::{Kind, Meta, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;
use serde_json::json;

use super::{Meter, NO_LEASE, Row, Side};
use crate::cluster::{Cluster, ONLY_STOCK_CONTROLLERS, Stage};
use crate::scheduling::{self, node};
use crate::wait::{PATIENCE, eventually};

const STEPS: usize = 50;
const NAMESPACE: &str = "default";

#[derive(Deserialize)]
struct Pod {
    metadata: Meta,
}

impl Watched for Pod {
    const KIND: Kind = Kind::POD;

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

/// Does kubelet's part.
struct Starter<'a> {
    cluster: &'a Cluster,
    batches: BoxStream<'static, Vec<Event<Pod>>>,
    started: HashSet<Uid>,
    ended: usize,
}

impl Starter<'_> {
    async fn run_until(&mut self, is_over: impl Fn(&Self) -> bool) -> Result<()> {
        while !is_over(self) {
            let batch =
                tokio::time::timeout(PATIENCE, self.batches.next()).await.context("no pod changes")?;
            let mut writes = Vec::new();
            for event in batch.into_iter().flatten() {
                match event {
                    Event::Applied(Pod { metadata }) if self.started.insert(metadata.uid) => {
                        let address = Ipv4Addr::from_bits(0x0a00_0000 + u32::try_from(self.started.len())?);
                        let ready = json!({"type": "Ready", "status": "True"});
                        let status =
                            json!({"status": {"phase": "Running", "podIP": address, "conditions": [ready]}});
                        let path = Kind::POD.path(NAMESPACE, &metadata.name) + "/status";
                        writes.push(Request::merge_patch(path, &status));
                    }
                    Event::Deleted(_) => self.ended += 1,
                    _ => {}
                }
            }
            let send = async |request| self.cluster.client().send(&request).await.map(drop);
            stream::iter(writes).map(send).buffer_unordered(8).try_collect::<()>().await?;
        }
        Ok(())
    }
}

/// Of the first [`STEPS`] steps, in seconds.
struct Sample {
    wall: f64,
    apiserver_cpu: f64,
}

async fn measure(side: Side, replicas: usize) -> Result<Sample> {
    let cluster = Cluster::start(scheduling::spec()).await?;
    let [its_controllers, rate, burst] = ONLY_STOCK_CONTROLLERS;
    let mut flags = vec!["--controllers=endpointslice-controller", NO_LEASE, rate, burst];
    match side {
        Side::Ours => cluster.start_stage_with(Stage::Controllers, &[NO_LEASE]).await?,
        Side::Stock => flags.push(its_controllers),
    }
    cluster.start_controller_manager(&flags)?;

    let labels = json!({"app": "web"});
    let service = json!({"metadata": {"name": "web"}, "spec": {"selector": labels, "ports": [{"port": 80}]}});
    let template = |image: &str| {
        let containers = json!([{"name": "web", "image": image}]);
        let spec = json!({"nodeName": "node", "terminationGracePeriodSeconds": 0, "containers": containers});
        json!({"metadata": {"labels": labels}, "spec": spec})
    };
    let spec = json!({
        "replicas": replicas, "selector": {"matchLabels": labels}, "template": template("web:1"),
        "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
    });
    cluster.create(Kind::NODE, "", &node("node", json!({}))).await?;
    cluster.create(Kind::DEPLOYMENT, NAMESPACE, &json!({"metadata": {"name": "web"}, "spec": spec})).await?;
    let batches = watch(cluster.client(), &Readiness::default());
    let mut starter = Starter { cluster: &cluster, batches, started: HashSet::new(), ended: 0 };
    starter.run_until(|it| it.started.len() == replicas).await?;
    cluster.create(Kind::SERVICE, NAMESPACE, &service).await?;
    let path = Kind::DEPLOYMENT.path(NAMESPACE, "web");
    eventually("all are available and listed", async || {
        let slices = cluster.list(Kind::ENDPOINT_SLICE, NAMESPACE).await?;
        let endpoints = slices.iter().flat_map(|slice| items(&slice["endpoints"]));
        let of_pods = endpoints.filter(|it| it["targetRef"].is_object() && it["conditions"]["ready"] == true);
        ensure!(of_pods.count() == replicas);
        ensure!(cluster.get(&path).await?["status"]["availableReplicas"] == replicas);
        Ok(())
    })
    .await?;

    let meter = Meter::new(&cluster)?;
    let start = Instant::now();
    let update = Request::merge_patch(path, &json!({"spec": {"template": template("web:2")}}));
    cluster.client().send(&update).await?;
    starter.run_until(|it| it.ended >= STEPS).await?;
    Ok(Sample { wall: start.elapsed().as_secs_f64(), apiserver_cpu: meter.apiserver_cpu()? })
}

pub(super) async fn run(runs: usize) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for replicas in [STEPS, 30 * STEPS] {
        let [mut ours, mut stock] = [Vec::new(), Vec::new()];
        for _ in 0..runs {
            ours.push(measure(Side::Ours, replicas).await?);
            stock.push(measure(Side::Stock, replicas).await?);
        }
        let work = format!("Controllers: {STEPS} steps of a rollout, behind a Service of {replicas} pods");
        let row = |measure, at_most, read| Row::new(&work, measure, at_most).reading([&ours, &stock], read);
        rows.push(row("wall, s", Some(1.0), |sample: &Sample| sample.wall));
        rows.push(row("the apiserver's CPU, s", None, |sample| sample.apiserver_cpu));
    }
    Ok(rows)
}
