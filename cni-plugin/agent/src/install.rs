//! Putting files on the node, so that the runtime never sees half of one.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use podpath_cni::netlink::unless_present;

pub(super) const PLUGIN: &str = "podpath-cni";

pub(super) fn plugin(source: &Path, folder: &Path) -> Result<()> {
    let binary = fs::read(source)
        .with_context(|| format!("cannot read the plugin {}; see --plugin", source.display()))?;
    file(&folder.join(PLUGIN), &binary, 0o755)?;
    // containerd runs `loopback` for every pod, whatever the config says. One that is there stays.
    unless_present(symlink(PLUGIN, folder.join("loopback"))).context("cannot link loopback")
}

/// Does nothing if `path` has this content already.
pub(super) fn file(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    if podpath_objects::file::replace(path, content, mode)
        .with_context(|| format!("cannot write {}", path.display()))?
    {
        tracing::info!(?path, "installed");
    }
    Ok(())
}
