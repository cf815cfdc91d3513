//! Deployments of one replica on real kubelets, and a drain of their node under traffic.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use podpath_objects::json::{items, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::cluster::{Cluster, MOVE, Spec};
use crate::scheduling::create_all;
use crate::traffic::Traffic;
use crate::wait::eventually;

const NAMESPACE: &str = "default";
const BETWEEN_REQUESTS: Duration = Duration::from_millis(100);
/// As in a rollout, a pod must outlive its deletion by the time that kube-proxy needs to hear of it.
const PRE_STOP_SECONDS: u32 = 4;
/// A program that takes longer to start than to stop, as most do.
const START_SECONDS: u32 = 6;

pub fn spec() -> Spec {
    let manager_flags = ["--kube-api-qps=500", "--kube-api-burst=500"].map(String::from).into();
    Spec { nodes: 2, manager_flags, ..Spec::default() }
}

#[derive(Debug)]
pub struct Drained {
    /// Until kubectl ends.
    pub seconds: f64,
    /// Of the slowest new pod, from its creation until it is ready.
    pub start_seconds: f64,
    pub requests: usize,
    pub failures: Vec<anyhow::Error>,
}

pub struct Fleet<'a> {
    cluster: &'a Cluster,
    size: usize,
}

impl<'a> Fleet<'a> {
    /// All on node1.
    pub async fn deploy(cluster: &'a Cluster, size: usize) -> Result<Self> {
        let deployment = |number| {
            let labels = json!({"app": format!("web{number}")});
            let container = json!({
                "name": "main", "image": "nginx", "imagePullPolicy": "IfNotPresent",
                "readinessProbe": {"tcpSocket": {"port": 80}, "initialDelaySeconds": START_SECONDS, "periodSeconds": 1, "timeoutSeconds": 60},
                "lifecycle": {"preStop": {"sleep": {"seconds": PRE_STOP_SECONDS}}},
            });
            let pod = json!({"containers": [container], "automountServiceAccountToken": false});
            let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
            json!({"metadata": {"name": labels["app"]}, "spec": spec})
        };
        let service = |number| {
            let name = format!("web{number}");
            let spec = json!({"selector": {"app": name}, "ports": [{"port": 80}]});
            json!({"metadata": {"name": name}, "spec": spec})
        };
        cluster.kubectl_line("cordon node2").await?;
        create_all(cluster, Kind::SERVICE, NAMESPACE, (0..size).map(service)).await?;
        create_all(cluster, Kind::DEPLOYMENT, NAMESPACE, (0..size).map(deployment)).await?;
        let fleet = Self { cluster, size };
        fleet.until_all_are_on("node1").await?;
        cluster.kubectl_line("uncordon node2").await?;
        Ok(fleet)
    }

    /// Gives every fourth `minAvailable: 1`. Under stock, a drain would then never end.
    pub async fn add_budgets(&self) -> Result<()> {
        let budget = |number| {
            let name = format!("web{number}");
            let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": name}}});
            json!({"metadata": {"name": name}, "spec": spec})
        };
        create_all(
            self.cluster,
            Kind::POD_DISRUPTION_BUDGET,
            NAMESPACE,
            (0..self.size).step_by(4).map(budget),
        )
        .await
    }

    /// A client asks each Service until all are ready on the other node. `from` is then uncordoned.
    pub async fn drain(&self, from: &str, to: &str) -> Result<Drained> {
        let node = self.cluster.nodes().first().context("no node")?;
        let mut clients = Vec::new();
        for service in self.cluster.list(Kind::SERVICE, NAMESPACE).await? {
            if service["spec"]["selector"].is_object() {
                let address = SocketAddr::new(text(&service["spec"]["clusterIP"]).parse()?, 80);
                clients.push(Traffic::start(node, address, BETWEEN_REQUESTS).await?);
            }
        }
        let began = Instant::now();
        self.cluster.kubectl_line(&format!("drain {from} --timeout=3m")).await?;
        let seconds = began.elapsed().as_secs_f64();
        let start_seconds = self.until_all_are_on(to).await?;
        let replies = clients.into_iter().map(Traffic::stop).collect::<Result<Vec<_>>>()?;
        self.cluster.kubectl_line(&format!("uncordon {from}")).await?;
        let requests = replies.iter().map(Vec::len).sum();
        let failures = replies.into_iter().flatten().filter_map(Result::err).collect();
        Ok(Drained { seconds, start_seconds, requests, failures })
    }

    /// Ends the moves and the budgets first. Stock's drain comes last, because conntrack keeps its lost requests
    /// for two minutes, and sends a later one from the same port to the same dead pod.
    pub async fn drain_as_stock(&self, from: &str, to: &str) -> Result<Drained> {
        ensure!(self.cluster.sandbox().terminate(MOVE)?.success());
        self.cluster.kubectl_line("delete poddisruptionbudgets --all").await?;
        self.drain(from, to).await
    }

    /// Says how long the slowest took to start.
    async fn until_all_are_on(&self, node: &str) -> Result<f64> {
        eventually(&format!("each Deployment has one ready pod, on {node}"), async || {
            let pods = self.cluster.list(Kind::POD, NAMESPACE).await?;
            let here = pods.iter().filter(|pod| pod["spec"]["nodeName"] == node);
            let starts: Vec<f64> = here.filter_map(seconds_to_ready).collect();
            ensure!([starts.len(), pods.len()] == [self.size; 2], "{} of {} are", starts.len(), pods.len());
            Ok(starts.into_iter().fold(0.0, f64::max))
        })
        .await
    }
}

fn seconds_to_ready(pod: &Value) -> Option<f64> {
    let time = |value| text(value).parse::<Timestamp>().ok();
    let ready =
        items(&pod["status"]["conditions"]).find(|it| it["type"] == "Ready" && it["status"] == "True")?;
    Some(
        time(&ready["lastTransitionTime"])?
            .duration_since(time(&pod["metadata"]["creationTimestamp"])?)
            .as_secs_f64(),
    )
}
