//! A Service on the real nodes, and a client that must see no request fail.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use podpath_objects::json::text;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::{Rule, Soak};
use crate::sandbox::Machine;
use crate::wait::eventually;

/// The namespace, and its one Deployment.
pub const SERVED: &str = "served";
pub(super) const MIN_READY_SECONDS: u32 = 3;
const BETWEEN_REQUESTS: Duration = Duration::from_millis(20);
const TIMEOUT: Duration = Duration::from_secs(10);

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
        let node = self.cluster.nodes().first().context("no node")?.clone();
        let (name, address) = self.new_service(&node).await?;
        let is_over = Arc::new(AtomicBool::new(false));
        let client = std::thread::spawn({
            let is_over = is_over.clone();
            move || node.in_network(|| Ok(keep_asking(address, &is_over)))
        });
        let outcome = work().await;
        is_over.store(true, Ordering::Relaxed);
        let replies = client.join().map_err(|_| anyhow!("the client panicked"))??;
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
    async fn new_service(&self, node: &Machine) -> Result<(String, SocketAddr)> {
        self.cluster.kubectl(&["-n", SERVED, "delete", "services", "--all"]).await?;
        let spec = json!({"selector": {"app": SERVED}, "ports": [{"port": 80}]});
        let service = json!({"metadata": {"generateName": "served-"}, "spec": spec});
        let service = self.cluster.create(Kind::SERVICE, SERVED, &service).await?;
        let address = SocketAddr::new(text(&service["spec"]["clusterIP"]).parse()?, 80);
        let answers = async || node.in_network(|| ask(address, Duration::from_millis(500)));
        eventually("the Service answers", answers).await?;
        Ok((text(&service["metadata"]["name"]).to_owned(), address))
    }
}

fn keep_asking(address: SocketAddr, is_over: &AtomicBool) -> Vec<Result<()>> {
    let mut replies = Vec::new();
    loop {
        let is_last = is_over.load(Ordering::Relaxed);
        replies.push(ask(address, TIMEOUT));
        if is_last {
            return replies;
        }
        std::thread::sleep(BETWEEN_REQUESTS);
    }
}

fn ask(address: SocketAddr, timeout: Duration) -> Result<()> {
    let mut stream = TcpStream::connect_timeout(&address, timeout)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    ensure!(reply.starts_with("HTTP/1.1 200"), "the reply was {reply:?}");
    Ok(())
}
