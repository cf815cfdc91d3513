//! What is known of each lease beyond its holder, and so whether it is dead.
//!
//! A lease with no record, or with one that is unreadable or tells of another file, is taken to be alive.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io::Result;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::overwrite::overwrite;
use crate::namespace::identity;
use crate::netlink::Netlink;
use crate::protocol::Attachment;

const FORMAT: u32 = 1;

/// Tells a lease file from a later one of the same name.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub(super) struct Stamp(u64, i64, i64);

impl Stamp {
    pub(super) fn of(file: &Metadata) -> Self {
        Self(file.ino(), file.mtime(), file.mtime_nsec())
    }
}

/// Where a lease of our own making is in use.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct SandboxRef {
    path: PathBuf,
    /// None if `path` was no namespace, so that its going proves nothing.
    namespace: Option<u64>,
    port: Option<String>,
}

impl SandboxRef {
    pub(super) fn new(attachment: &Attachment, port: Option<&str>) -> Self {
        let path = std::path::absolute(&attachment.namespace).unwrap_or_default();
        Self { namespace: identity(&path), path, port: port.map(Into::into) }
    }

    fn is_at_its_path(&self) -> bool {
        self.namespace.is_none() || identity(&self.path) == self.namespace
    }
}

#[derive(Deserialize, Serialize)]
struct Record {
    format: u32,
    lease: Stamp,
    /// The boot in which the lease was made, or first seen.
    boot: String,
    place: Option<SandboxRef>,
}

pub(super) struct Records<'a> {
    folder: &'a Path,
    boot: String,
}

impl<'a> Records<'a> {
    pub(super) fn new(folder: &'a Path) -> Result<Self> {
        Ok(Self { folder, boot: fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned() })
    }

    pub(super) fn boot(&self) -> &str {
        &self.boot
    }

    pub(super) fn write(&self, address: IpAddr, lease: Stamp, place: Option<&SandboxRef>) -> Result<()> {
        let text = serde_json::to_vec(&Record {
            format: FORMAT,
            lease,
            boot: self.boot.clone(),
            place: place.cloned(),
        })?;
        let write = || overwrite(&self.folder.join(address.to_string()), &text);
        write().or_else(|_| fs::create_dir_all(self.folder).and_then(|()| write()))
    }

    /// A record that stays behind tells of no file, and so does no harm.
    pub(super) fn remove(&self, address: IpAddr) {
        let _ = fs::remove_file(self.folder.join(address.to_string()));
    }

    fn read(&self, address: IpAddr, lease: Stamp) -> Option<Record> {
        let record: Record =
            serde_json::from_slice(&fs::read(self.folder.join(address.to_string())).ok()?).ok()?;
        (record.format == FORMAT && record.lease == lease).then_some(record)
    }

    /// Given all leases, notes the boot of those that stock made, and drops the records of those that it removed.
    pub(super) fn note_sightings(&self, leases: impl Iterator<Item = (IpAddr, Stamp)>) {
        let files = fs::read_dir(self.folder).into_iter().flatten().flatten();
        let mut orphans: HashSet<IpAddr> =
            files.filter_map(|file| file.file_name().to_str()?.parse().ok()).collect();
        for (address, lease) in leases {
            if !orphans.remove(&address) || self.read(address, lease).is_none() {
                let _ = self.write(address, lease, None);
            }
        }
        orphans.into_iter().for_each(|address| self.remove(address));
    }

    /// Those from an earlier boot, and those whose namespace is gone.
    pub(super) fn dead_among(&self, leases: &[(IpAddr, Stamp)]) -> Result<Vec<IpAddr>> {
        let mut dead = Vec::new();
        let mut unnamed = Vec::new();
        let mut named = HashSet::new();
        for (address, record) in
            leases.iter().filter_map(|(address, lease)| Some((*address, self.read(*address, *lease)?)))
        {
            match record.place {
                _ if record.boot != self.boot => dead.push(address),
                Some(place) if place.is_at_its_path() => named.extend(place.namespace),
                Some(place) => unnamed.push((address, place)),
                None => {}
            }
        }
        // A namespace can outlive its path. Then its link is still there, or some process is in it.
        let host = Netlink::open()?;
        let inhabited = std::cell::LazyCell::new(inhabited_namespaces);
        for (address, SandboxRef { namespace, port, .. }) in unnamed {
            let lives = match port {
                Some(port) => host.find_link(&port)?.is_some(),
                // The kernel reuses numbers, so one that now has another pod's path is another namespace.
                None => {
                    namespace.is_some_and(|number| !named.contains(&number) && inhabited.contains(&number))
                }
            };
            if !lives {
                dead.push(address);
            }
        }
        Ok(dead)
    }
}

fn inhabited_namespaces() -> HashSet<u64> {
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|process| identity(&process.path().join("ns/net")))
        .collect()
}
