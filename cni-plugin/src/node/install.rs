//! Putting files on the node, so that the runtime never sees half of one.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};

use crate::netlink::unless_present;

pub const PLUGIN: &str = "podpath-cni";

pub fn plugin(source: &Path, folder: &Path) -> Result<()> {
    let binary = fs::read(source)
        .with_context(|| format!("cannot read the plugin {}; see --plugin", source.display()))?;
    file(&folder.join(PLUGIN), &binary, 0o755)?;
    // containerd runs `loopback` for every pod, whatever the config says. One that is there stays.
    unless_present(symlink(PLUGIN, folder.join("loopback"))).context("cannot link loopback")
}

/// Does nothing if `path` has this content already.
pub fn file(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == content) {
        return Ok(());
    }
    let unfinished = path.with_added_extension("tmp");
    let write = || {
        path.parent().map(fs::create_dir_all).transpose()?;
        let mut file = File::create(&unfinished)?;
        file.write_all(content)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.sync_all()?;
        // A binary that is still open for writing cannot be run.
        drop(file);
        fs::rename(&unfinished, path)
    };
    write()
        .inspect_err(|_| drop(fs::remove_file(&unfinished)))
        .with_context(|| format!("cannot write {}", path.display()))?;
    tracing::info!(?path, "installed");
    Ok(())
}
