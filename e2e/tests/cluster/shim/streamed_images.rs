//! `StreamImages`. Our containerd is too old for it, so a proxy passes the call on as `ListImages`, whose messages
//! have the same fields.

use std::path::PathBuf;

use anyhow::Result;
use http::Request;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use podpath_e2e::cluster::{self, CONTAINERD_SOCKET, Stage};
use podpath_e2e::cri_lab::{self, Cri, Proto};
use podpath_e2e::host::write_private;
use podpath_e2e::wait::eventually;
use tokio::net::{UnixListener, UnixStream};

use crate::shim::node;

const RULE: &str = "images: {rewrite: [{from: docker.io/library/, to: mirror.example/hub/}]}";

async fn serve_streams_as_lists(listener: UnixListener, containerd: PathBuf) -> Result<()> {
    loop {
        let (caller, _) = listener.accept().await?;
        let stream = TokioIo::new(UnixStream::connect(&containerd).await?);
        let (upstream, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await?;
        tokio::spawn(connection);
        let service = service_fn(move |mut request: Request<Incoming>| {
            let mut upstream = upstream.clone();
            async move {
                *request.uri_mut() =
                    request.uri().to_string().replace("StreamImages", "ListImages").parse()?;
                anyhow::Ok(upstream.send_request(request).await?)
            }
        });
        let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        tokio::spawn(server.serve_connection(TokioIo::new(caller), service));
    }
}

#[test]
fn a_streamed_list_has_the_original_names() {
    cluster::test(cri_lab::spec(), async |cluster| {
        let node = node(cluster);
        let listener = UnixListener::bind(node.path("/run/newer.sock"))?;
        tokio::spawn(serve_streams_as_lists(listener, node.path(CONTAINERD_SOCKET)));
        write_private(&node.path(cri_lab::SHIM_CONFIG), RULE)?;
        let program = Stage::Shim.program();
        let command = [
            program,
            "--listen=/run/shim.sock",
            "--runtime=/run/newer.sock",
            "--config",
            cri_lab::SHIM_CONFIG,
        ];
        cluster.sandbox().start(node, cri_lab::SHIM, &command)?;
        let shim =
            eventually("the shim listens", async || Cri::connect(&node.path("/run/shim.sock")).await).await?;

        shim.pull("busybox").await?;
        let page = shim.call("StreamImages", &Proto::default()).await?;
        assert_eq!(
            page.texts(&[1, 2]),
            ["docker.io/library/busybox:latest", "mirror.example/hub/busybox:latest"]
        );
        Ok(())
    });
}

/// kubelet goes back to `ListImages` on this very reply.
#[test]
fn a_runtime_that_cannot_stream_says_so_through_the_shim() {
    cluster::test(cri_lab::spec(), async |cluster| {
        let [direct, shim] = cri_lab::start_shim(cluster, RULE).await?;
        let own = direct.reply("StreamImages", &[], &Proto::default()).await?;
        let passed_on = shim.reply("StreamImages", &[], &Proto::default()).await?;
        assert_eq!((passed_on.status(), &passed_on.trailers), (own.status(), &own.trailers));
        Ok(())
    });
}
