//! Files on a node: replaced whole, or appended to within a bound.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// Puts `content` at `path`, so that no reader sees half of it. Returns false if it was there already.
pub fn replace(path: &Path, content: &[u8], mode: u32) -> io::Result<bool> {
    if fs::read(path).is_ok_and(|present| present == content) {
        return Ok(false);
    }
    let unfinished = path.with_added_extension("tmp");
    let write = || {
        path.parent().map(fs::create_dir_all).transpose()?;
        let mut file = File::create(&unfinished)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.write_all(content)?;
        file.sync_all()?;
        // A binary that is still open for writing cannot be run.
        drop(file);
        fs::rename(&unfinished, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&unfinished))).map(|()| true)
}

/// Appends `line`, whole or not at all. A file that it would take past `limit` first becomes `PATH.1`, in place
/// of the last one. Several processes may append at once.
pub fn append(path: &Path, line: &[u8], limit: u64, mode: u32) -> io::Result<()> {
    loop {
        let mut file = File::options().create(true).append(true).mode(mode).open(path)?;
        file.lock()?;
        let opened = file.metadata()?;
        if !fs::metadata(path).is_ok_and(|named| named.ino() == opened.ino()) {
            continue;
        }
        if opened.len() == 0 || opened.len() + line.len() as u64 <= limit {
            // On a full disk, half a line would spoil the next one too.
            return file.write_all(line).inspect_err(|_| drop(file.set_len(opened.len())));
        }
        fs::rename(path, path.with_added_extension("1"))?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replace_says_whether_it_changed_anything() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/file");
        assert_eq!(
            [b"a", b"a", b"b"].map(|content| replace(&path, content, 0o640).unwrap()),
            [true, false, true]
        );
        assert_eq!(fs::read(&path).unwrap(), b"b");
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o640);
    }

    #[test]
    fn writers_at_once_keep_the_bound_and_whole_lines() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..101).for_each(|_| append(&path, b"123456789\n", 100, 0o600).unwrap()));
            }
        });
        assert_eq!(fs::read_to_string(folder.path().join("log.1")).unwrap(), "123456789\n".repeat(10));
        assert_eq!(fs::read_to_string(&path).unwrap(), "123456789\n".repeat(4));
    }
}
