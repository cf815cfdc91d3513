//! Replacing a small file cheaply.

use std::fs::File;
use std::io::{Result, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Truncating to nothing first would free the file's block, and make ext4 flush it on close.
pub(super) fn overwrite(path: &Path, content: &[u8]) -> Result<()> {
    let mut file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    file.write_all(content)?;
    file.set_len(content.len() as u64)
}
