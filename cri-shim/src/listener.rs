//! The socket that kubelet connects to.

use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::sys::stat::{Mode, umask};
use tokio::net::UnixListener;

/// The socket that systemd has handed over, if it has.
pub fn activated() -> Result<Option<UnixListener>> {
    let take = || {
        let Some(listener) = listenfd::ListenFd::from_env().take_unix_listener(0)? else { return Ok(None) };
        listener.set_nonblocking(true)?;
        // A socket unit's default is 0666.
        if let Some(path) = listener.local_addr()?.as_pathname() {
            fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
        }
        UnixListener::from_std(listener).map(Some)
    };
    take().context("cannot use the socket from systemd")
}

/// Listens at `path`, for its owner alone. It replaces a dead socket there, and nothing else.
pub fn bind(path: &Path) -> Result<UnixListener> {
    let bind = || {
        path.parent().map(fs::create_dir_all).transpose()?;
        if let Ok(existing) = fs::symlink_metadata(path) {
            ensure!(existing.file_type().is_socket(), "something that is not a socket is in the way");
            ensure!(std::os::unix::net::UnixStream::connect(path).is_err(), "another process is serving it");
            fs::remove_file(path)?;
        }
        // Whoever can connect can run anything as root, so the socket must never be open to others.
        let previous = umask(Mode::from_bits_truncate(0o177));
        let listener = UnixListener::bind(path);
        umask(previous);
        Ok(listener?)
    };
    bind().with_context(|| format!("cannot listen on {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn replaces_only_a_dead_socket() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("new/cri.sock");
        let file = folder.path().join("file");
        let refusal = |path| bind(path).unwrap_err().root_cause().to_string();
        let live = bind(&socket).unwrap();
        assert_eq!(fs::metadata(&socket).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(refusal(&socket), "another process is serving it");
        drop(live);
        bind(&socket).unwrap();

        fs::write(&file, "kept").unwrap();
        assert_eq!(refusal(&file), "something that is not a socket is in the way");
        assert_eq!(fs::read(&file).unwrap(), b"kept");
    }
}
