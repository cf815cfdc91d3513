//! Serves kubelet's connections.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioExecutor;
use hyper_util::server::graceful::GracefulShutdown;
use podpath_daemon::{Daemon, next_connection};
use tokio::net::UnixListener;
use tokio::task::JoinSet;

use crate::batched::Batched;
use crate::call::Calls;
use crate::config::Live;
use crate::images::Images;
use crate::observe::Observer;
use crate::relay::Relay;
use crate::relist::PromptRelist;
use crate::runtime::Runtime;
use crate::upstream::{CONNECTION_WINDOW, MAX_HEADERS, Upstream};

/// Image pulls and event streams may never end, so a shutdown waits only this long.
const DRAIN: Duration = Duration::from_secs(10);
/// kubelet gives up on a connection that is not answered within 5 s.
const GAP: Duration = Duration::from_secs(3);
const LOOK: Duration = Duration::from_millis(5);

/// Who holds the socket, and so when the next shim can begin.
#[derive(Clone, Copy, PartialEq)]
pub enum Socket {
    /// At once, while this one drains.
    Own,
    /// Only after this one has exited, so this one serves on until a moment when no call runs.
    Systemds,
}

/// Serves until shutdown.
pub async fn serve(listener: UnixListener, socket: Socket, runtime: PathBuf, config: Live, daemon: &Daemon) {
    let calls = Calls::new(&daemon.metrics);
    let observer = Observer::new(&daemon.metrics);
    let images = Images::new(&daemon.metrics);
    let relist = PromptRelist::new(&daemon.metrics);
    let mut server = Builder::new(TokioExecutor::new());
    // kubelet puts all its calls on one connection, and may cancel many at once.
    server.max_concurrent_streams(None).max_pending_accept_reset_streams(10_000).auto_date_header(false);
    server.initial_connection_window_size(CONNECTION_WINDOW).max_header_list_size(MAX_HEADERS);
    let connections = GracefulShutdown::new();
    let mut tasks = JoinSet::new();
    let mut stop = pin!(async {
        daemon.shutdown.cancelled().await;
        let asked = Instant::now();
        while socket == Socket::Systemds && !calls.are_over() && asked.elapsed() < DRAIN {
            tokio::time::sleep(LOOK).await;
        }
    });
    loop {
        let (stream, _) = tokio::select! {
            accepted = next_connection(|| listener.accept()) => accepted,
            () = &mut stop => break,
        };
        // Each caller gets its own connection to the runtime, as it would without us.
        let relay = Arc::new(Relay {
            runtime: Runtime(Arc::new(Upstream::new(runtime.clone()))),
            caller: stream.peer_cred().ok().and_then(|peer| peer.pid()),
            config: config.clone(),
            calls: calls.clone(),
            observer: observer.clone(),
            images: images.clone(),
            relist: relist.clone(),
        });
        let service = service_fn(move |request| relay.clone().forward(request));
        tasks.spawn(connections.watch(server.serve_connection(Batched::new(stream), service)));
        while tasks.try_join_next().is_some() {}
    }
    drop(listener);
    if tokio::time::timeout(if socket == Socket::Own { DRAIN } else { GAP }, connections.shutdown())
        .await
        .is_err()
    {
        tracing::warn!("cut off calls that were still running");
    }
    tasks.shutdown().await;
    observer.finish().await;
}
