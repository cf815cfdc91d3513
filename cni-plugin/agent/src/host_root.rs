//! Working in the node's file system from a pod. The image has no `nft`, and a pod's own `/proc/sys` is read-only.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use nix::unistd::{chroot, fchdir};

/// Runs `work` with `root`, if there is one, as the whole process's root. The agent's other tasks share this thread,
/// so they do not run meanwhile. A thread cannot have a root of its own under the default seccomp profile.
pub(super) fn within<T>(root: Option<&Path>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(root) = root else { return work() };
    let own = File::open("/")?;
    chroot(root).with_context(|| format!("--host-root {}", root.display()))?;
    let outcome = work();
    fchdir(own).and_then(|()| chroot(".")).context("cannot leave --host-root")?;
    outcome
}
