//! Writes to the node's files that can be taken back.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use podpath_objects::file::replace;

struct Change {
    path: PathBuf,
    before: Option<Vec<u8>>,
    mode: u32,
}

#[derive(Default)]
pub(super) struct Changes(Vec<Change>);

impl Changes {
    /// Returns whether the file changed. One that exists keeps its mode, and a link stays a link.
    pub(super) fn write(&mut self, path: impl AsRef<Path>, content: &[u8], new_mode: u32) -> Result<bool> {
        let path = fs::canonicalize(&path).unwrap_or_else(|_| path.as_ref().to_owned());
        let mode = fs::metadata(&path).map_or(new_mode, |present| present.mode() & 0o7777);
        let write = || io::Result::Ok((if_present(fs::read(&path))?, replace(&path, content, mode)?));
        let (before, changed) = write().with_context(|| format!("cannot write {}", path.display()))?;
        if changed {
            self.0.push(Change { path, before, mode });
        }
        Ok(changed)
    }

    pub(super) fn undo(self) -> Result<()> {
        self.0.into_iter().rev().try_for_each(|Change { path, before, mode }| match before {
            Some(content) => Self::default().write(path, &content, mode).map(drop),
            None => delete(&path),
        })
    }
}

pub(super) fn delete(path: &Path) -> Result<()> {
    if_present(fs::remove_file(path)).map(drop).with_context(|| format!("cannot remove {}", path.display()))
}

pub(super) fn text_or_empty(path: &Path) -> Result<String> {
    let text =
        if_present(fs::read_to_string(path)).with_context(|| format!("cannot read {}", path.display()));
    text.map(Option::unwrap_or_default)
}

fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn undo_restores_content_and_absence_through_links() {
        let folder = tempfile::tempdir().unwrap();
        let [old, link, new] = ["old", "link", "new"].map(|name| folder.path().join(name));
        replace(&old, b"before", 0o600).unwrap();
        std::os::unix::fs::symlink(&old, &link).unwrap();
        let mut changes = Changes::default();
        for path in [&link, &new] {
            assert!(changes.write(path, b"after", 0o644).unwrap());
        }
        assert_eq!(
            (fs::read(&old).unwrap(), old.metadata().unwrap().mode() & 0o777),
            (b"after".into(), 0o600)
        );
        changes.undo().unwrap();
        assert_eq!(
            (fs::read(&link).unwrap(), link.is_symlink(), new.exists()),
            (b"before".into(), true, false)
        );
    }
}
