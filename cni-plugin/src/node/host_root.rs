//! Working in the node's file system from a pod. The image has no `nft`, and a pod's own `/proc/sys` is read-only.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use nix::sched::{CloneFlags, unshare};

/// Runs `work` on a thread whose root is `root`, if there is one.
pub fn within<T: Send>(root: Option<&Path>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let Some(root) = root else { return work() };
    let confined = || {
        let enter = unshare(CloneFlags::CLONE_FS)
            .and_then(|()| nix::unistd::chroot(root))
            .and_then(|()| nix::unistd::chdir("/"));
        enter.with_context(|| format!("--host-root {}", root.display()))?;
        work()
    };
    std::thread::scope(|scope| scope.spawn(confined).join()).map_err(|_| anyhow!("a thread panicked"))?
}
