//! The connection to the runtime, made when it is first needed and again after it breaks.

use std::path::PathBuf;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::UnixStream;
use tokio::sync::Mutex;

pub struct Upstream {
    socket: PathBuf,
    connection: Mutex<Option<SendRequest<Incoming>>>,
}

impl Upstream {
    pub fn new(socket: PathBuf) -> Self {
        Self { socket, connection: Mutex::default() }
    }

    /// Sends the call once. A repeat could run a sandbox or a command twice.
    pub async fn send(&self, request: Request<Incoming>) -> anyhow::Result<Response<Incoming>> {
        Ok(self.connection().await?.send_request(request).await?)
    }

    async fn connection(&self) -> anyhow::Result<SendRequest<Incoming>> {
        let mut current = self.connection.lock().await;
        if let Some(open) = current.as_ref().filter(|connection| !connection.is_closed()) {
            return Ok(open.clone());
        }
        let stream = TokioIo::new(UnixStream::connect(&self.socket).await?);
        let (sender, connection) = Builder::new(TokioExecutor::new()).handshake(stream).await?;
        tokio::spawn(connection);
        Ok(current.insert(sender).clone())
    }
}
