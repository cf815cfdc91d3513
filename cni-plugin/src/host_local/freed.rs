//! The order in which addresses were last given back, for `longestFreeFirst`.
//!
//! A node whose agent is down goes on taking an address for its last holder, so it should be reused as late as can be.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use super::overwrite::overwrite;

const MOST_REMEMBERED: usize = 1024;

pub(super) struct Freed(PathBuf);

impl Freed {
    pub(super) fn in_folder(notes: &Path) -> Self {
        Self(notes.join("freed"))
    }

    /// The earliest first.
    pub(super) fn read(&self) -> Vec<IpAddr> {
        std::fs::read_to_string(&self.0)
            .unwrap_or_default()
            .lines()
            .filter_map(|line| line.parse().ok())
            .collect()
    }

    /// It only improves the order, so a full disk is no error.
    pub(super) fn note(&self, address: IpAddr) {
        let mut all = self.read();
        all.retain(|other| *other != address);
        all.push(address);
        let latest = all.iter().skip(all.len().saturating_sub(MOST_REMEMBERED));
        let _ =
            overwrite(&self.0, latest.map(|address| format!("{address}\n")).collect::<String>().as_bytes());
    }
}
