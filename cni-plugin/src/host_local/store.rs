//! The lease folder: a file for each address in use, holding `<container>\r\n<interface>`.

use std::fs::{self, File};
use std::io::{ErrorKind, Result, Write};
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::protocol::Attachment;

/// The folder, under the same `flock` that the stock plugin takes.
pub struct Store {
    folder: PathBuf,
    _lock: File,
}

impl Store {
    pub fn lock(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let lock = File::options().append(true).create(true).mode(0o750).open(folder.join("lock"))?;
        lock.lock()?;
        Ok(Self { folder: folder.to_owned(), _lock: lock })
    }

    /// The address that range set number `set` last handed out.
    pub fn cursor(&self, set: usize) -> Option<Ipv4Addr> {
        fs::read_to_string(self.cursor_path(set)).ok()?.trim().parse().ok()
    }

    /// False if the address is taken.
    pub fn reserve(&self, address: IpAddr, attachment: &Attachment, set: usize) -> Result<bool> {
        let path = self.folder.join(address.to_string());
        let mut lease = match File::options().write(true).create_new(true).mode(0o600).open(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
            opened => opened?,
        };
        lease.write_all(owner(attachment).as_bytes()).inspect_err(|_| drop(fs::remove_file(&path)))?;
        let mut cursor = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(self.cursor_path(set))?;
        cursor.write_all(address.to_string().as_bytes()).map(|()| true)
    }

    pub fn held_by(&self, attachment: &Attachment) -> Result<Vec<IpAddr>> {
        let (owner, mut held) = (owner(attachment), Vec::new());
        for file in fs::read_dir(&self.folder)? {
            let file = file?;
            if let Some(address) = file.file_name().to_str().and_then(|name| name.parse().ok())
                && fs::read(file.path())?.trim_ascii() == owner.as_bytes()
            {
                held.push(address);
            }
        }
        Ok(held)
    }

    pub fn release(&self, attachment: &Attachment) -> Result<()> {
        self.held_by(attachment)?
            .iter()
            .try_for_each(|address| fs::remove_file(self.folder.join(address.to_string())))
    }

    fn cursor_path(&self, set: usize) -> PathBuf {
        self.folder.join(format!("last_reserved_ip.{set}"))
    }
}

fn owner(attachment: &Attachment) -> String {
    format!("{}\r\n{}", attachment.container, attachment.interface)
}
