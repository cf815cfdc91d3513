//! A Service on the real nodes, and a client that must see no request fail.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use podpath_objects::json::text;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::{Rule, Soak};
use crate::traffic::Traffic;

/// The namespace, and its one Deployment.
pub const SERVED: &str = "served";
pub(super) const MIN_READY_SECONDS: u32 = 3;
const BETWEEN_REQUESTS: Duration = Duration::from_millis(20);

/// As under stock, a pod must outlive its deletion by the time that kube-proxy needs to hear of it.
fn deployment() -> Value {
    let container = json!({
        "name": "main",
        "image": "nginx",
        "imagePullPolicy": "IfNotPresent",
        "readinessProbe": {"httpGet": {"port": 80}, "periodSeconds": 1, "timeoutSeconds": 60},
        "lifecycle": {"preStop": {"sleep": {"seconds": 5}}},
    });
    let pod = json!({"containers": [container], "nodeSelector": {"kubernetes.io/os": "linux"}});
    let spec = json!({
        "minReadySeconds": MIN_READY_SECONDS,
        "selector": {"matchLabels": {"app": SERVED}},
        "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
        "template": {"metadata": {"labels": {"app": SERVED}}, "spec": pod},
    });
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": SERVED, "namespace": SERVED}, "spec": spec})
}

impl Soak<'_> {
    pub(super) async fn deploy_served(&self) -> Result<()> {
        self.cluster.create_namespace(SERVED, json!({})).await?;
        self.cluster.create(Kind::DEPLOYMENT, SERVED, &deployment()).await.map(drop)
    }

    /// Does `work` while a client on a node keeps asking the Service. A request that fails is a violation.
    pub async fn under_traffic(&self, work: impl AsyncFnOnce() -> Result<()>) -> Result<()> {
        let node = self.cluster.nodes().first().context("no node")?;
        let (name, address) = self.new_service().await?;
        let traffic = Traffic::start(node, address, BETWEEN_REQUESTS).await?;
        let outcome = work().await;
        let replies = traffic.stop()?;
        let failures: Vec<_> = replies.iter().filter_map(|reply| reply.as_ref().err()).collect();
        let mut checker = self.checker();
        checker.requests += replies.len();
        if let Some(first) = failures.first() {
            let detail =
                format!("{} of {} requests to {name} failed: {first}", failures.len(), replies.len());
            checker.note(Rule::Unavailable, detail);
        }
        outcome
    }

    /// That a new one answers shows that kube-proxy's watches are back from the last outage of the apiserver.
    async fn new_service(&self) -> Result<(String, SocketAddr)> {
        self.cluster.kubectl(&["-n", SERVED, "delete", "services", "--all"]).await?;
        let spec = json!({"selector": {"app": SERVED}, "ports": [{"port": 80}]});
        let service = json!({"metadata": {"generateName": "served-"}, "spec": spec});
        let service = self.cluster.create(Kind::SERVICE, SERVED, &service).await?;
        let address = SocketAddr::new(text(&service["spec"]["clusterIP"]).parse()?, 80);
        Ok((text(&service["metadata"]["name"]).to_owned(), address))
    }
}
