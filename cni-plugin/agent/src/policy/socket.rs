//! The agent's side of [admission](podpath_cni::policy_gate).

use std::io::{ErrorKind, Result, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

const READS_AT_ONCE: usize = 256;
const LONGEST_REQUEST: u64 = 64;
const AFTER_AN_ERROR: Duration = Duration::from_millis(100);

/// An ADD that waits.
pub(super) struct Request {
    pub link: String,
    pub since: Instant,
    stream: std::os::unix::net::UnixStream,
}

impl Request {
    async fn read(mut stream: UnixStream) -> Result<Self> {
        let mut line = String::new();
        BufReader::new((&mut stream).take(LONGEST_REQUEST)).read_line(&mut line).await?;
        Ok(Self { link: line.trim_end().to_owned(), since: Instant::now(), stream: stream.into_std()? })
    }

    /// The plugin may have been killed meanwhile.
    pub(super) fn answer(&self, text: &str) {
        let _ = (&self.stream).write_all(format!("{}\n", text.replace('\n', " ")).as_bytes());
    }
}

/// Takes the place of an earlier agent's socket by renaming, since with none an ADD would not wait.
pub(super) fn listen(path: &Path) -> Result<BoxStream<'static, Request>> {
    let fresh = path.with_extension("new");
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    remove(&fresh)?;
    let listener = UnixListener::bind(&fresh)?;
    std::fs::set_permissions(&fresh, std::fs::Permissions::from_mode(0o600))?;
    std::fs::rename(&fresh, path)?;
    let connections = stream::poll_fn(move |context| listener.poll_accept(context).map(Some));
    let requests = connections.map(async |accepted| match accepted {
        Ok((stream, _)) => Request::read(stream).await.ok(),
        Err(error) => {
            tracing::warn!(%error, "cannot accept a call of the plugin");
            tokio::time::sleep(AFTER_AN_ERROR).await;
            None
        }
    });
    Ok(requests.buffer_unordered(READS_AT_ONCE).filter_map(std::future::ready).boxed())
}

pub(super) fn remove(path: &Path) -> Result<()> {
    std::fs::remove_file(path)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
