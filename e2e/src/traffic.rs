//! Clients on a node that keep asking Services.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use crate::sandbox::Machine;
use crate::wait::eventually;

const TIMEOUT: Duration = Duration::from_secs(10);

/// One client, until it is stopped or dropped.
pub struct Traffic {
    is_over: Arc<AtomicBool>,
    client: Option<JoinHandle<Result<Vec<Result<()>>>>>,
}

impl Traffic {
    /// Begins once `address` answers.
    pub async fn start(node: &Machine, address: SocketAddr, pause: Duration) -> Result<Self> {
        let answers = async || node.in_network(|| ask(address, Duration::from_millis(500)));
        eventually("the Service answers", answers).await?;
        let is_over = Arc::new(AtomicBool::new(false));
        let client = std::thread::spawn({
            let (node, is_over) = (node.clone(), is_over.clone());
            move || node.in_network(|| Ok(keep_asking(address, pause, &is_over)))
        });
        Ok(Self { is_over, client: Some(client) })
    }

    /// How each request fared.
    pub fn stop(mut self) -> Result<Vec<Result<()>>> {
        let client = self.client.take();
        drop(self);
        client.and_then(|client| client.join().ok()).ok_or_else(|| anyhow!("the client panicked"))?
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}

fn keep_asking(address: SocketAddr, pause: Duration, is_over: &AtomicBool) -> Vec<Result<()>> {
    let mut replies = Vec::new();
    loop {
        let is_last = is_over.load(Ordering::Relaxed);
        replies.push(ask(address, TIMEOUT));
        if is_last {
            return replies;
        }
        std::thread::sleep(pause);
    }
}

fn ask(address: SocketAddr, timeout: Duration) -> Result<()> {
    let mut stream = TcpStream::connect_timeout(&address, timeout)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    ensure!(reply.starts_with("HTTP/1.1 200"), "the reply was {reply:?}");
    Ok(())
}
