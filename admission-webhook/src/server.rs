//! `/validate` and `/mutate`, over TLS.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use podpath_kit::daemon::{Daemon, next_connection};
use podpath_kit::labels::Labels;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::decide::{self, ENFORCE_LABEL, SCHEDULER_LABEL};
use crate::namespaces::Namespaces;
use crate::review::{self, Review, Verdict};

/// The apiserver takes objects of up to 3 MiB, and an update carries two.
const MAX_BODY_BYTES: usize = 7 << 20;
const PATIENCE: Duration = Duration::from_secs(10);
/// Longer than the apiserver's 90 s, so that it is the one to close an idle connection.
const IDLE: Duration = Duration::from_secs(120);

type Refusal = (StatusCode, String);
type Decide = fn(&review::Request, &Labels) -> Verdict;

struct Handler {
    namespaces: Namespaces,
    reviews: Family<[(&'static str, &'static str); 2], Counter>,
}

/// Serves until shutdown, then lets running requests finish.
pub async fn serve(listener: TcpListener, tls: TlsAcceptor, namespaces: Namespaces, daemon: &Daemon) {
    let reviews =
        daemon.metrics.register("admission_reviews", "Reviews, by route and verdict", Family::default());
    let (handler, connections) = (Arc::new(Handler { namespaces, reviews }), GracefulShutdown::new());
    while let Some((stream, _)) =
        daemon.shutdown.run_until_cancelled(next_connection(|| listener.accept())).await
    {
        let (tls, handler, watcher) = (tls.clone(), handler.clone(), connections.watcher());
        tokio::spawn(async move {
            stream.set_nodelay(true)?;
            let stream = TokioIo::new(timeout(PATIENCE, tls.accept(stream)).await??);
            let service = service_fn(move |request| handler.clone().respond(request));
            let mut server = hyper::server::conn::http1::Builder::new();
            server.timer(TokioTimer::new()).header_read_timeout(IDLE);
            anyhow::Ok(watcher.watch(server.serve_connection(stream, service)).await?)
        });
    }
    drop(listener);
    if timeout(PATIENCE, connections.shutdown()).await.is_err() {
        tracing::warn!("cut off requests that were still running");
    }
}

impl Handler {
    async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let (status, content_type, body) = match self.review(request).await {
            Ok(review) => (StatusCode::OK, "application/json", review),
            Err((status, reason)) => (status, "text/plain; charset=utf-8", reason + "\n"),
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        Ok(response)
    }

    async fn review(&self, request: Request<Incoming>) -> Result<String, Refusal> {
        let (route, opt_in, decide): (_, _, Decide) = match (request.method(), request.uri().path()) {
            (&Method::POST, "/validate") => ("validate", ENFORCE_LABEL, decide::validate),
            (&Method::POST, "/mutate") => ("mutate", SCHEDULER_LABEL, decide::mutate),
            _ => {
                return Err((
                    StatusCode::NOT_FOUND,
                    "POST an AdmissionReview to /validate or /mutate".to_owned(),
                ));
            }
        };
        let request = read(request.into_body()).await?;
        let labels = match request.namespace.as_str() {
            "" => Arc::default(),
            name => self.namespaces.labels(name, opt_in).await.map_err(|error| {
                (StatusCode::SERVICE_UNAVAILABLE, format!("cannot read the namespace {name}: {error}"))
            })?,
        };
        let verdict = decide(&request, &labels);
        self.reviews.get_or_create(&[("route", route), ("verdict", verdict.label())]).inc();
        Ok(verdict.into_review(&request).to_string())
    }
}

async fn read(body: Incoming) -> Result<review::Request, Refusal> {
    let bytes = timeout(PATIENCE, Limited::new(body, MAX_BODY_BYTES).collect())
        .await
        .map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the body came too slowly".to_owned()))?
        .map_err(|error| {
            (StatusCode::PAYLOAD_TOO_LARGE, format!("cannot read a body of at most 7 MiB: {error}"))
        })?;
    let Review { request } = serde_json::from_slice(&bytes.to_bytes())
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("not an AdmissionReview: {error}")))?;
    // The name goes into a path of the apiserver's.
    if !request.namespace.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
        return Err((StatusCode::BAD_REQUEST, format!("{:?} is not a namespace's name", request.namespace)));
    }
    Ok(request)
}
