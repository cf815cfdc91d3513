//! A connection to the runtime, made when it is first needed and again after it breaks.

use std::path::PathBuf;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::TokioExecutor;
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use crate::batched::Batched;
use crate::grpc::{Failure, Payload};

/// So wide that streams which nobody reads cannot use it up and stall the others.
pub(crate) const CONNECTION_WINDOW: u32 = 1 << 30;
/// gRPC's own limit. A status travels in the headers, and its message may be long.
pub(crate) const MAX_HEADERS: u32 = 16 << 20;

pub(crate) struct Upstream {
    socket: PathBuf,
    connection: Mutex<Option<SendRequest<Payload>>>,
}

impl Upstream {
    pub(crate) fn new(socket: PathBuf) -> Self {
        Self { socket, connection: Mutex::default() }
    }

    /// Sends the call once. A repeat could run a sandbox or a command twice.
    pub(crate) async fn send(&self, request: Request<Payload>) -> Result<Response<Incoming>, Failure> {
        Ok(self.connection().await?.send_request(request).await?)
    }

    async fn connection(&self) -> Result<SendRequest<Payload>, Failure> {
        let mut current = self.connection.lock().await;
        if let Some(open) = current.as_ref().filter(|connection| !connection.is_closed()) {
            return Ok(open.clone());
        }
        let stream = Batched::new(UnixStream::connect(&self.socket).await?);
        let (sender, connection) = Builder::new(TokioExecutor::new())
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(MAX_HEADERS)
            .handshake(stream)
            .await?;
        tokio::spawn(connection);
        Ok(current.insert(sender).clone())
    }
}
