//! A read-only OCI registry, which the nodes use as their mirror of every other.
//!
//! The images under `library/` are also under `hub/`, under `private/`, which needs [`LOGIN`], and under `slow/`,
//! where a pull takes [`SLOW_PULL`] longer. Under `heavy/`, each layer that a node lacks takes 6 s.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use base64::prelude::*;
use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::body::Body;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use crate::tools::{MANIFEST_TYPE, blob_path, tag_path};

pub const LOGIN: (&str, &str) = ("puller", "open-sesame");
pub const SLOW_PULL: Duration = Duration::from_secs(4);
const HEAVY_LAYER: Duration = Duration::from_secs(6);
/// Manifests and configs are smaller.
const LEAST_LAYER_BYTES: u64 = 1 << 16;

/// Serves the images in `store`, and logs each request.
pub async fn serve(address: SocketAddr, store: PathBuf) -> Result<()> {
    let listener = TcpListener::bind(address).await?;
    loop {
        let (stream, peer) = listener.accept().await?;
        let store = store.clone();
        let service = service_fn(move |request| {
            let response = respond(&store, &request);
            let method = request.method();
            let uri = request.uri();
            let status = response.status().as_u16();
            let login =
                if request.headers().contains_key(header::AUTHORIZATION) { " with a login" } else { "" };
            eprintln!("{} {method} {uri} {status}{login}", peer.ip());
            // Each pull starts with one HEAD.
            let is_slow = method == Method::HEAD && uri.path().starts_with("/v2/slow/");
            let is_layer = response.body().size_hint().lower() >= LEAST_LAYER_BYTES;
            let is_heavy = is_layer && uri.path().starts_with("/v2/heavy/");
            async move {
                tokio::time::sleep(if is_slow { SLOW_PULL } else { Duration::ZERO }).await;
                tokio::time::sleep(if is_heavy { HEAVY_LAYER } else { Duration::ZERO }).await;
                Ok::<_, Infallible>(response)
            }
        });
        tokio::spawn(
            hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service),
        );
    }
}

fn respond<B>(store: &Path, request: &Request<B>) -> Response<Full<Bytes>> {
    let path = request.uri().path();
    let mut refusal = Response::default();
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", LOGIN.0, LOGIN.1)));
    if path.starts_with("/v2/private/")
        && request.headers().get(header::AUTHORIZATION).is_none_or(|given| *given != login)
    {
        *refusal.status_mut() = StatusCode::UNAUTHORIZED;
        refusal
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"podpath\""));
        return refusal;
    }
    *refusal.status_mut() = StatusCode::NOT_FOUND;
    let alias = ["/v2/hub/", "/v2/private/", "/v2/slow/", "/v2/heavy/"]
        .iter()
        .find_map(|folder| path.strip_prefix(folder));
    find(store, &alias.map_or_else(|| path.to_owned(), |rest| format!("/v2/library/{rest}")))
        .unwrap_or(refusal)
}

fn find(store: &Path, path: &str) -> Option<Response<Full<Bytes>>> {
    let path = path.strip_prefix("/v2/")?;
    if path.is_empty() {
        return Some(Response::default());
    }
    if path.split(['/', ':']).any(|segment| segment.is_empty() || segment.starts_with('.')) {
        return None;
    }
    let (rest, reference) = path.rsplit_once('/')?;
    let (repository, media_type) = match rest.rsplit_once('/')? {
        (repository, "manifests") => (repository, MANIFEST_TYPE),
        (repository, "blobs") => (repository, "application/octet-stream"),
        _ => return None,
    };
    let digest = match reference.strip_prefix("sha256:") {
        Some(digest) => digest.to_owned(),
        None => std::fs::read_to_string(tag_path(store, repository, reference)).ok()?,
    };
    Response::builder()
        .header(header::CONTENT_TYPE, media_type)
        .header("Docker-Content-Digest", format!("sha256:{digest}"))
        .body(std::fs::read(blob_path(store, &digest)).ok()?.into())
        .ok()
}
