//! Connections: TLS, HTTP, and an orderly stop.

mod body;
mod head;
mod lean;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Response, StatusCode, header};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use podpath_daemon::{CancellationToken, next_connection};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

pub use self::body::Pools;

/// For a handshake, for headers, and for a body.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// Longer than the apiserver's 90 s, so that it is the one to close an idle connection.
const IDLE: Duration = Duration::from_secs(120);
const MAX_CONNECTIONS: usize = 2048;
/// Also the most that a request's headers may have.
const BUFFER_BYTES: usize = 16 << 10;

/// The status and the text of a reply that holds no verdict.
pub type Refusal = (StatusCode, String);

pub trait Handler: Send + Sync + 'static {
    /// The `AdmissionReview` that answers `request`, as JSON. [`Pools::read`] reads the one in its body.
    fn respond(
        &self,
        request: http::Request<Incoming>,
    ) -> impl Future<Output = Result<String, Refusal>> + Send;
}

/// Serves until `delay` after `shutdown`, then lets running requests finish.
pub async fn serve(
    listener: TcpListener,
    tls: TlsAcceptor,
    handler: impl Handler,
    shutdown: &CancellationToken,
    delay: Duration,
) {
    let handler = Arc::new(handler);
    let connections = GracefulShutdown::new();
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let accept = async {
        while let Ok(place) = places.clone().acquire_owned().await {
            let (stream, _) = next_connection(|| listener.accept()).await;
            let served =
                converse(stream, tls.clone(), handler.clone(), shutdown.clone(), connections.watcher());
            tokio::spawn(async move {
                if let Err(error) = served.await {
                    tracing::debug!(error = format!("{error:#}"), "a connection failed");
                }
                drop(place);
            });
        }
    };
    let stop = async {
        shutdown.cancelled().await;
        sleep(delay).await;
    };
    tokio::select! {
        () = accept => {}
        () = stop => {}
    }
    drop(listener);
    if timeout(2 * PATIENCE, connections.shutdown()).await.is_err() {
        tracing::warn!("cut off requests that were still running");
    }
}

async fn converse(
    stream: TcpStream,
    tls: TlsAcceptor,
    handler: Arc<impl Handler>,
    shutdown: CancellationToken,
    watcher: Watcher,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let stream = head::Timed::new(timeout(PATIENCE, tls.accept(stream)).await??);
    let heads = stream.clock();
    let service = service_fn(|request| async {
        heads.stop();
        let outcome = handler.respond(request).await;
        // While we stop, each reply closes its connection, so the apiserver's pool drains with no race.
        let close = outcome.is_err() || shutdown.is_cancelled();
        heads.expect_next();
        Ok::<_, Infallible>(response(outcome, close))
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(BUFFER_BYTES);
    Ok(watcher.watch(server.serve_connection(TokioIo::new(stream), service)).await?)
}

fn response(outcome: Result<String, Refusal>, close: bool) -> Response<String> {
    let (status, content_type, body) = match outcome {
        Ok(review) => (StatusCode::OK, "application/json", review),
        Err((status, reason)) => (status, "text/plain; charset=utf-8", reason + "\n"),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    if close {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
