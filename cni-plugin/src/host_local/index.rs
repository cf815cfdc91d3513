//! Answers "does this attachment hold a lease?" without reading every lease.
//!
//! The index is a cache of hashed holders. It may list too many, never too few. To notice other writers,
//! it gives the lease folder a modification time that no clock would, which any change to it replaces.

use std::cell::RefCell;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Result;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::overwrite::overwrite;
use crate::protocol::AttachmentId;

const FILE: &str = "index";
type Word = [u8; 8];

pub(super) struct Index<'a> {
    folder: &'a Path,
    notes: &'a Path,
    boot: String,
    holders: RefCell<Option<Vec<Word>>>,
}

fn hash(value: impl Hash) -> Word {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish().to_ne_bytes()
}

fn hash_of(id: &AttachmentId) -> Word {
    hash((&id.container, &id.interface))
}

impl<'a> Index<'a> {
    pub(super) fn load(folder: &'a Path, notes: &'a Path, boot: &str) -> Self {
        let index = Self { folder, notes, boot: boot.to_owned(), holders: RefCell::default() };
        let bytes = std::fs::read(notes.join(FILE)).unwrap_or_default();
        if let Some((seal, holders)) = bytes.as_chunks().0.split_first()
            && index.seal(holders).is_ok_and(|expected| expected == *seal)
        {
            index.holders.replace(Some(holders.to_vec()));
        }
        index
    }

    /// Fails to match after a change to the folder, a reboot, a torn write, or a change of hash function.
    fn seal(&self, holders: &[Word]) -> Result<Word> {
        Ok(hash((self.folder.metadata()?.modified()?, &self.boot, holders.as_flattened())))
    }

    pub(super) fn is_current(&self) -> bool {
        self.holders.borrow().is_some()
    }

    pub(super) fn may_hold(&self, id: &AttachmentId) -> bool {
        self.holders.borrow().as_ref().is_none_or(|holders| holders.contains(&hash_of(id)))
    }

    pub(super) fn rebuild<'b>(&self, holders: impl Iterator<Item = &'b AttachmentId>) {
        self.holders.replace(Some(holders.map(hash_of).collect()));
    }

    pub(super) fn add(&self, id: &AttachmentId) {
        self.holders.borrow_mut().iter_mut().for_each(|holders| holders.push(hash_of(id)));
    }

    pub(super) fn save(&self) -> Result<()> {
        let Some(holders) = self.holders.take() else { return Ok(()) };
        let just_past = SystemTime::now() - Duration::new(2, fastrand::u32(..1_000_000_000));
        File::open(self.folder)?.set_modified(just_past)?;
        overwrite(&self.notes.join(FILE), &[&self.seal(&holders)?, holders.as_flattened()].concat())
    }
}
