//! The lease folder: a file for each address in use, holding `<container>\r\n<interface>`.

use std::fs::{self, File};
use std::io::{ErrorKind, Result, Write};
use std::net::IpAddr;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};

use super::freed::Freed;
use super::index::Index;
use super::overwrite::overwrite;
use super::records::{Records, SandboxRef, Stamp};
use crate::protocol::AttachmentId;

/// Where a network's leases are.
pub(crate) struct Leases {
    pub(super) folder: PathBuf,
    /// Our own notes. Stock reads every file under `folder` as a lease, so they lie outside it.
    pub(super) notes: PathBuf,
    pub(super) longest_free_first: bool,
}

pub(super) struct Lease {
    pub address: IpAddr,
    /// Empty where a writer died before it wrote.
    pub holder: AttachmentId,
}

/// The folder, under the same `flock` that the stock plugin takes.
pub(super) struct Store<'a> {
    folder: &'a Path,
    index: Index<'a>,
    records: Records<'a>,
    freed: Option<Freed>,
    _lock: File,
}

impl<'a> Store<'a> {
    pub(super) fn lock(Leases { folder, notes, longest_free_first }: &'a Leases) -> Result<Self> {
        let path = folder.join("lock");
        let create = |_| {
            fs::create_dir_all(folder)
                .and_then(|()| File::options().append(true).create(true).mode(0o750).open(&path))
        };
        let lock = File::open(&path).or_else(create)?;
        lock.lock()?;
        let records = Records::new(notes)?;
        let freed = longest_free_first.then(|| Freed::in_folder(notes));
        let store =
            Self { folder, index: Index::load(folder, notes, records.boot()), records, freed, _lock: lock };
        if !store.index.is_current() {
            // Someone else has written here, or the machine has booted since.
            let all = store.scan()?;
            store.records.note_sightings(
                all.iter().filter_map(|lease| Some((lease.address, store.stamp(lease.address).ok()?))),
            );
        }
        Ok(store)
    }

    /// A process that dies without this leaves the index out of date, which the next one notices.
    pub(super) fn unlock(self) {
        let _ = self.index.save();
    }

    pub(super) fn scan(&self) -> Result<Vec<Lease>> {
        let mut all = Vec::new();
        for file in fs::read_dir(self.folder)? {
            let file = file?;
            let Some(address) = file.file_name().to_str().and_then(|name| name.parse().ok()) else {
                continue;
            };
            let text = String::from_utf8_lossy(&fs::read(file.path())?).into_owned();
            let (container, interface) = text.trim().split_once("\r\n").unwrap_or((text.trim(), ""));
            all.push(Lease {
                address,
                holder: AttachmentId { container: container.into(), interface: interface.into() },
            });
        }
        self.index.rebuild(all.iter().map(|lease| &lease.holder));
        Ok(all)
    }

    pub(super) fn held_by(&self, id: &AttachmentId) -> Result<Option<IpAddr>> {
        let all = if self.index.may_hold(id) { self.scan()? } else { Vec::new() };
        Ok(all.into_iter().find(|lease| lease.holder == *id).map(|lease| lease.address))
    }

    /// The address that range set number `set` last handed out.
    pub(super) fn cursor(&self, set: usize) -> Option<IpAddr> {
        fs::read_to_string(self.cursor_path(set)).ok()?.trim().parse().ok()
    }

    /// The addresses to hand out last, in this order.
    pub(super) fn lately_freed(&self) -> Vec<IpAddr> {
        self.freed.as_ref().map(Freed::read).unwrap_or_default()
    }

    pub(super) fn set_cursor(&self, set: usize, address: IpAddr) -> Result<()> {
        overwrite(&self.cursor_path(set), address.to_string().as_bytes())
    }

    /// False if the address is taken. The file appears whole, and only once it has its record.
    pub(super) fn reserve(&self, address: IpAddr, id: &AttachmentId, place: &SandboxRef) -> Result<bool> {
        let path = self.path(address);
        if path.try_exists()? {
            return Ok(false);
        }
        self.index.add(id);
        let fill = |mut lease: &File| {
            lease.write_all(format!("{}\r\n{}", id.container, id.interface).as_bytes())?;
            self.records.write(address, Stamp::of(&lease.metadata()?), Some(place))
        };
        let options = File::options().write(true).mode(0o600).clone();
        let published = match options.clone().custom_flags(OFlag::O_TMPFILE.bits()).open(self.folder) {
            Ok(lease) => fill(&lease).and_then(|()| {
                let unnamed = format!("/proc/self/fd/{}", lease.as_raw_fd());
                Ok(nix::unistd::linkat(AT_FDCWD, &*unnamed, AT_FDCWD, &path, AtFlags::AT_SYMLINK_FOLLOW)?)
            }),
            // Without unnamed files a kill can leave an empty lease, which is reclaimed when it is needed.
            Err(_) => options.clone().create_new(true).open(&path).and_then(|lease| fill(&lease)),
        };
        published.map(|()| true).inspect_err(|_| drop(self.remove(address)))
    }

    pub(super) fn remove(&self, address: IpAddr) -> Result<()> {
        match fs::remove_file(self.path(address)) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => self.records.remove(address),
        }
        self.freed.iter().for_each(|freed| freed.note(address));
        Ok(())
    }

    /// Removes the leases that are certainly dead.
    pub(super) fn reclaim(&self) -> Result<()> {
        self.dead_among(self.scan()?)?.iter().try_for_each(|lease| self.remove(lease.address))
    }

    pub(super) fn dead_among(&self, mut leases: Vec<Lease>) -> Result<Vec<Lease>> {
        let stamped = leases
            .iter()
            .map(|lease| Ok((lease.address, self.stamp(lease.address)?)))
            .collect::<Result<Vec<_>>>()?;
        let dead = self.records.dead_among(&stamped)?;
        leases.retain(|lease| lease.holder.container.is_empty() || dead.contains(&lease.address));
        Ok(leases)
    }

    fn stamp(&self, address: IpAddr) -> Result<Stamp> {
        Ok(Stamp::of(&self.path(address).metadata()?))
    }

    fn path(&self, address: IpAddr) -> PathBuf {
        self.folder.join(address.to_string())
    }

    fn cursor_path(&self, set: usize) -> PathBuf {
        self.folder.join(format!("last_reserved_ip.{set}"))
    }
}
