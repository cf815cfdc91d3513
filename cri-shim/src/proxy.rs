//! Serves kubelet, and passes each call on.

use std::convert::Infallible;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Request, Response, header};
use hyper::body::{Body, Frame, Incoming};
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::graceful::GracefulShutdown;
use podpath_kit::daemon::{Daemon, next_connection};
use tokio::net::UnixListener;

use crate::call::{Call, Calls};
use crate::upstream::Upstream;

/// Image pulls and event streams may never end, so a shutdown waits only this long.
const DRAIN: Duration = Duration::from_secs(10);

/// Serves until shutdown.
pub async fn serve(listener: UnixListener, runtime: PathBuf, daemon: &Daemon) {
    let (upstream, calls) = (Arc::new(Upstream::new(runtime)), Calls::new(&daemon.metrics));
    let mut server = Builder::new(TokioExecutor::new());
    // kubelet puts all its calls on one connection, and may cancel many at once.
    server.max_concurrent_streams(None).max_pending_accept_reset_streams(10_000).auto_date_header(false);
    let connections = GracefulShutdown::new();
    while let Some((stream, _)) =
        daemon.shutdown.run_until_cancelled(next_connection(|| listener.accept())).await
    {
        let (upstream, calls) = (upstream.clone(), calls.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            forward(calls.begin(request.uri().path()), request, upstream.clone())
        });
        tokio::spawn(connections.watch(server.serve_connection(TokioIo::new(stream), service)));
    }
    drop(listener);
    if tokio::time::timeout(DRAIN, connections.shutdown()).await.is_err() {
        tracing::warn!("cut off calls that were still running");
    }
}

async fn forward(
    mut call: Call,
    request: Request<Incoming>,
    upstream: Arc<Upstream>,
) -> Result<Response<Reply>, Infallible> {
    let response =
        upstream.send(request).await.map_or_else(|error| unavailable(&error), |response| response.map(Some));
    call.observe(response.headers());
    Ok(response.map(|body| Reply { body, call }))
}

fn unavailable(error: &anyhow::Error) -> Response<Option<Incoming>> {
    let mut response = Response::new(None);
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    headers.insert("grpc-status", HeaderValue::from_static("14"));
    if let Ok(message) =
        format!("podpath-cri-shim cannot reach the runtime: {}", error.root_cause()).try_into()
    {
        headers.insert("grpc-message", message);
    }
    response
}

/// The runtime's reply, untouched, with an eye on its trailers.
struct Reply {
    body: Option<Incoming>,
    call: Call,
}

impl Body for Reply {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(body).poll_frame(context));
        if let Some(trailers) = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.trailers_ref()) {
            self.call.observe(trailers);
        }
        Poll::Ready(frame)
    }

    /// An error often comes as headers alone, and gRPC clients need it to stay one frame.
    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}
