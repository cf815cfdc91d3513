//! `/healthz`, `/readyz` and `/metrics`.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::Full;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use tokio::net::TcpListener;

use super::{Daemon, next_connection};

const PLAIN: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn start(address: SocketAddr, daemon: Daemon) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("--admin-address {address}"))?;
    tracing::info!(address = %listener.local_addr()?, "serving /healthz, /readyz and /metrics");
    let build = Family::<[(&str, &str); 1], Gauge>::default();
    build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
    daemon.metrics.register("build_info", "1, with the program's version", build);
    let ready = daemon.metrics.register(
        "ready",
        "1 while nothing keeps the process from being ready",
        Gauge::<i64>::default(),
    );
    tokio::spawn(async move {
        loop {
            let (stream, _) = next_connection(|| listener.accept()).await;
            let daemon = daemon.clone();
            let ready = ready.clone();
            let service = service_fn(move |request| {
                ready.set(daemon.readiness.reasons().is_empty().into());
                std::future::ready(Ok::<_, Infallible>(respond(&daemon, request.uri().path())))
            });
            tokio::spawn(
                hyper::server::conn::http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(Duration::from_secs(10))
                    .serve_connection(TokioIo::new(stream), service),
            );
        }
    });
    Ok(())
}

fn respond(daemon: &Daemon, path: &str) -> Response<Full<Bytes>> {
    let (status, content_type, body) = match path {
        "/healthz" => (StatusCode::OK, PLAIN, "ok\n".to_owned()),
        "/readyz" => match daemon.readiness.reasons() {
            _ if daemon.shutdown.is_cancelled() => {
                (StatusCode::SERVICE_UNAVAILABLE, PLAIN, "shutting down\n".to_owned())
            }
            reasons if reasons.is_empty() => (StatusCode::OK, PLAIN, "ok\n".to_owned()),
            reasons => (StatusCode::SERVICE_UNAVAILABLE, PLAIN, reasons.join("\n") + "\n"),
        },
        "/metrics" => match daemon.metrics.encode() {
            Ok(text) => (StatusCode::OK, OPEN_METRICS, text),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, PLAIN, format!("{error}\n")),
        },
        _ => (StatusCode::NOT_FOUND, PLAIN, "try /healthz, /readyz or /metrics\n".to_owned()),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
