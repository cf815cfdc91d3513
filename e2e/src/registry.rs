//! A read-only OCI registry, which the nodes use as their mirror of every other.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bytes::Bytes;
use http::{Response, StatusCode, header};
use http_body_util::Full;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use crate::tools::{MANIFEST_TYPE, blob_path, tag_path};

/// Serves the images in `store`, and logs each request.
pub async fn serve(address: SocketAddr, store: PathBuf) -> Result<()> {
    let listener = TcpListener::bind(address).await?;
    loop {
        let (stream, peer) = listener.accept().await?;
        let store = store.clone();
        let service = service_fn(move |request| {
            let response = find(&store, request.uri().path()).unwrap_or_else(|| {
                let mut missing = Response::default();
                *missing.status_mut() = StatusCode::NOT_FOUND;
                missing
            });
            eprintln!("{} {} {} {}", peer.ip(), request.method(), request.uri(), response.status().as_u16());
            std::future::ready(Ok::<_, Infallible>(response))
        });
        tokio::spawn(
            hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service),
        );
    }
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
