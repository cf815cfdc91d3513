//! A node with containerd and no Kubernetes, where the CRI is called as kubelet calls it.

mod proto;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::UnixStream;

pub use self::proto::Proto;
use crate::cluster::{CONTAINERD_SOCKET, Cluster, SHIM_SOCKET, Spec, Stage};
use crate::host::write_private;

pub const SHIM_CONFIG: &str = "/etc/podpath/cri-shim.yaml";
pub const AUDIT_LOG: &str = "/var/log/podpath/audit.jsonl";
/// The daemon's label on the first node.
pub const SHIM: &str = "node1-podpath-cri-shim";

pub fn spec() -> Spec {
    Spec { nodes: 1, runtimes_only: true, ..Spec::default() }
}

/// Starts the shim on the first node with the audit log on and `config` beside it, and connects twice: to containerd
/// itself, and to the shim.
pub async fn start_shim(cluster: &Cluster, config: &str) -> Result<[Cri; 2]> {
    let node = &cluster.nodes()[0];
    write_private(&node.path(SHIM_CONFIG), format!("audit: {{path: {AUDIT_LOG}}}\n{config}"))?;
    cluster.start_stage_with(Stage::Shim, &["--config", SHIM_CONFIG]).await?;
    Ok([Cri::connect(&node.path(CONTAINERD_SOCKET)).await?, Cri::connect(&node.path(SHIM_SOCKET)).await?])
}

/// All that came back from a call.
#[derive(Debug, PartialEq)]
pub struct Reply {
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: Option<HeaderMap>,
}

impl Reply {
    pub async fn read(response: Response<Incoming>) -> Result<Self> {
        let (head, body) = response.into_parts();
        let body = body.collect().await?;
        Ok(Self { headers: head.headers, trailers: body.trailers().cloned(), body: body.to_bytes() })
    }

    /// gRPC's code, and its message.
    pub fn status(&self) -> (&str, &str) {
        let holder = self.trailers.as_ref().unwrap_or(&self.headers);
        ["grpc-status", "grpc-message"]
            .map(|key| holder.get(key).and_then(|value| value.to_str().ok()).unwrap_or(""))
            .into()
    }
}

#[derive(Clone)]
pub struct Cri(SendRequest<Full<Bytes>>);

impl Cri {
    pub async fn connect(socket: &Path) -> Result<Self> {
        let stream = TokioIo::new(UnixStream::connect(socket).await?);
        let (sender, connection) =
            Builder::new(TokioExecutor::new()).max_header_list_size(1 << 24).handshake(stream).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// Sends `body` as it is. `method` is one of the CRI's, or a whole path.
    pub async fn open(
        &self,
        method: &str,
        headers: &[(&str, &str)],
        body: Vec<u8>,
    ) -> Result<Response<Incoming>> {
        let service = match method {
            _ if method.starts_with('/') => "",
            _ if method.contains("Image") => "/runtime.v1.ImageService/",
            _ => "/runtime.v1.RuntimeService/",
        };
        let request = Request::post(format!("http://localhost{service}{method}"));
        let headers = [("content-type", "application/grpc"), ("te", "trailers")].iter().chain(headers);
        let request = headers.fold(request, |request, (key, value)| request.header(*key, *value));
        Ok(self.0.clone().send_request(request.body(body.into())?).await?)
    }

    pub async fn reply(&self, method: &str, headers: &[(&str, &str)], message: &Proto) -> Result<Reply> {
        Reply::read(self.open(method, headers, framed(message)).await?).await
    }

    /// An error unless the call succeeds.
    pub async fn call(&self, method: &str, message: &Proto) -> Result<Proto> {
        let reply = self.reply(method, &[], message).await?;
        ensure!(reply.status().0 == "0", "{method}: {:?}", reply.status());
        Ok(Proto(reply.body.get(5..).context("no message")?.to_vec()))
    }

    pub async fn pull(&self, name: &str) -> Result<String> {
        Ok(self.call("PullImage", &image_request(name)).await?.text(&[1]))
    }

    pub async fn run_sandbox(&self, pod: &str) -> Result<String> {
        Ok(self.call("RunPodSandbox", &Proto::of(1, sandbox_config(pod))).await?.text(&[1]))
    }

    pub async fn create(&self, pod: &str, sandbox: &str, config: Proto) -> Result<String> {
        let request = Proto::of(1, sandbox).with(2, config).with(3, sandbox_config(pod));
        Ok(self.call("CreateContainer", &request).await?.text(&[1]))
    }

    /// Runs a pod of one container, and returns the IDs of the sandbox and the container.
    pub async fn run_pod(&self, pod: &str, config: Proto) -> Result<(String, String)> {
        let sandbox = self.run_sandbox(pod).await?;
        let container = self.create(pod, &sandbox, config).await?;
        self.call("StartContainer", &Proto::of(1, &container)).await?;
        Ok((sandbox, container))
    }

    pub async fn remove_pod(&self, sandbox: &str) -> Result<()> {
        self.call("StopPodSandbox", &Proto::of(1, sandbox)).await?;
        self.call("RemovePodSandbox", &Proto::of(1, sandbox)).await.map(drop)
    }
}

pub fn framed(message: &Proto) -> Vec<u8> {
    [&[0][..], &(message.0.len() as u32).to_be_bytes(), &message.0].concat()
}

pub fn image_request(name: &str) -> Proto {
    Proto::of(1, Proto::of(1, name))
}

/// In the namespace `lab`, with the UID `NAME-uid`.
pub fn sandbox_config(pod: &str) -> Proto {
    Proto::of(1, Proto::of(1, pod).with(2, format!("{pod}-uid")).with(3, "lab")).with(8, "")
}

/// With the labels and annotations that kubelet gives every container.
pub fn container_config(pod: &str, name: &str, image: &str, command: &[&str]) -> Proto {
    let entry = |key: &str, value: &str| Proto::of(1, format!("io.kubernetes.{key}")).with(2, value);
    Proto::of(1, Proto::of(1, name))
        .with(2, Proto::of(1, image))
        .with_each(3, command)
        .with(9, entry("container.name", name))
        .with(9, entry("pod.name", pod))
        .with(9, entry("pod.namespace", "lab"))
        .with(9, entry("pod.uid", &format!("{pod}-uid")))
        .with(10, entry("container.hash", "72565bf1"))
        .with(10, entry("container.restartCount", "0"))
        .with(10, entry("container.terminationMessagePath", "/dev/termination-log"))
        .with(10, entry("container.terminationMessagePolicy", "File"))
        .with(10, entry("pod.terminationGracePeriod", "30"))
        .with(15, "")
}

pub fn sleeper(pod: &str, name: &str) -> Proto {
    container_config(pod, name, "busybox", &["sleep", "inf"])
}
