//! Following files that are appended to and rotated.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::Path;

/// Far longer than a span. What is longer is skipped.
const MAX_LINE: u64 = 64 << 10;

/// Each file by its inode, which outlasts a rotation, with how much of it has been passed on. Holding the file
/// open keeps its inode from being used again.
#[derive(Default)]
pub(crate) struct Tails(BTreeMap<u64, (File, u64)>);

impl Tails {
    /// Passes on each whole line that is new in `folder`'s `.jsonl` and `.jsonl.1` files.
    pub(crate) fn read(&mut self, folder: &Path, mut pass_on: impl FnMut(&[u8])) -> io::Result<()> {
        let mut present = Vec::new();
        for entry in fs::read_dir(folder)?.flatten() {
            let name = entry.file_name();
            if name.to_string_lossy().trim_end_matches(".1").ends_with(".jsonl")
                && entry.file_type()?.is_file()
            {
                present.push(entry.ino());
                if !self.0.contains_key(&entry.ino())
                    && let Ok(file) = File::open(entry.path())
                    && file.metadata()?.ino() == entry.ino()
                {
                    self.0.insert(entry.ino(), (file, 0));
                }
            }
        }
        for (file, position) in self.0.values_mut() {
            file.seek(SeekFrom::Start(*position))?;
            let mut reader = BufReader::new(&*file);
            let mut line = Vec::new();
            loop {
                line.clear();
                let length = reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? as u64;
                if !line.ends_with(b"\n") && length < MAX_LINE {
                    break;
                }
                *position += length;
                pass_on(&line);
            }
        }
        self.0.retain(|inode, _| present.contains(inode));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use podpath_objects::file::append;

    use super::*;

    #[test]
    fn each_whole_line_is_passed_on_once_across_rotations() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.jsonl");
        let mut tails = Tails::default();
        fs::write(folder.path().join("notes.txt"), "other\n").unwrap();
        let mut new_after = |parts: &[&str]| {
            parts.iter().for_each(|part| append(&path, part.as_bytes(), 6, 0o644).unwrap());
            let mut lines = Vec::new();
            tails.read(folder.path(), |line| lines.push(String::from_utf8_lossy(line).into_owned())).unwrap();
            lines.sort();
            lines.concat()
        };
        assert_eq!(new_after(&["a\n", "b"]), "a\n");
        assert_eq!(new_after(&["\n", "c\n", "d\n"]), "b\nc\nd\n");
        assert_eq!(new_after(&[]), "");
        assert_eq!(new_after(&["e\n", "f\n", "g\n", "h\n", "i\n", "j\n"]), "e\nf\ng\nh\ni\nj\n");
    }
}
