//! The shim's own calls. All of them only read.

use std::sync::Arc;
use std::time::Duration;

use http::uri::PathAndQuery;
use prost::Message;
use tonic::Status;
use tonic_prost::ProstCodec;

use crate::grpc::{self, Payload};
use crate::messages::{
    ContainerStatus, ContainerStatusResponse, Id, Image, ImageRequest, ImageSpec, ImageStatusResponse,
    PodSandboxStatusResponse, SandboxStatus, VersionResponse,
};
use crate::upstream::Upstream;

/// Callers that hold up one of kubelet's calls for no good of its own set a shorter one.
const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Runtime(pub Arc<Upstream>);

impl Runtime {
    pub(crate) async fn version(&self) -> Result<VersionResponse, Status> {
        self.call("/runtime.v1.RuntimeService/Version", ()).await
    }

    pub(crate) async fn sandbox(&self, id: &str) -> Result<SandboxStatus, Status> {
        let reply = self.call("/runtime.v1.RuntimeService/PodSandboxStatus", Id { id: id.to_owned() }).await;
        reply.map(|reply: PodSandboxStatusResponse| reply.status)
    }

    pub(crate) async fn container(&self, id: &str) -> Result<ContainerStatus, Status> {
        let reply = self.call("/runtime.v1.RuntimeService/ContainerStatus", Id { id: id.to_owned() }).await;
        reply.map(|reply: ContainerStatusResponse| reply.status)
    }

    pub(crate) async fn image(&self, name: &str) -> Result<Option<Image>, Status> {
        let image = ImageSpec { image: name.to_owned(), ..ImageSpec::default() };
        let reply =
            self.call("/runtime.v1.ImageService/ImageStatus", ImageRequest { image, sandbox_config: None });
        reply.await.map(|reply: ImageStatusResponse| reply.image)
    }

    async fn call<Reply: Message + Default + 'static>(
        &self,
        path: &'static str,
        request: impl Message + 'static,
    ) -> Result<Reply, Status> {
        let upstream = self.0.clone();
        let transport = tower::service_fn(move |request: http::Request<tonic::body::Body>| {
            let upstream = upstream.clone();
            let request = request.map(Payload::new);
            async move { upstream.send(request).await.map_err(|failure| grpc::unavailable(&failure)) }
        });
        let mut client =
            tonic::client::Grpc::with_origin(transport, http::Uri::from_static("http://localhost"));
        let reply = client.unary(
            tonic::Request::new(request),
            PathAndQuery::from_static(path),
            ProstCodec::default(),
        );
        let reply = tokio::time::timeout(DEADLINE, reply).await;
        reply
            .map_err(|_| Status::deadline_exceeded("the runtime did not answer"))?
            .map(tonic::Response::into_inner)
    }
}
