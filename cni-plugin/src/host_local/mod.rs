//! Addresses from fixed ranges, recorded on disk exactly as the stock host-local plugin does.

mod freed;
mod index;
mod overwrite;
mod ranges;
mod records;
mod request;
mod store;

use std::io;
use std::path::PathBuf;

pub use self::ranges::first_host;
pub(crate) use self::request::Request;
pub(crate) use self::store::Leases;
use self::store::{Lease, Store};
use crate::protocol::{AttachmentId, Config, Context, Error, Result};

impl Leases {
    pub(crate) fn of(config: &Config) -> Result<Self> {
        let given =
            Some(config.get::<PathBuf>("ipam.dataDir")?).filter(|folder| !folder.as_os_str().is_empty());
        let data = given.unwrap_or_else(|| "/var/lib/cni/networks".into());
        Ok(Self {
            folder: data.join(&config.network),
            notes: data.join(".podpath").join(&config.network),
            longest_free_first: config.get("ipam.longestFreeFirst").unwrap_or_default(),
        })
    }

    pub(crate) fn check(&self, id: &AttachmentId) -> Result<()> {
        match self.with_all(|_, all| Ok(held_by(&all, id).len()))? {
            0 => Err(Error::failed(format!("{} holds no address", id.container))),
            _ => Ok(()),
        }
    }

    pub(crate) fn release(&self, id: &AttachmentId) -> Result<()> {
        self.with_all(|store, all| {
            held_by(&all, id).into_iter().try_for_each(|lease| store.remove(lease.address))
        })
    }

    /// Releases the leases of all but `valid`, each after `disconnect` has dealt with its holder.
    pub(crate) fn keep_only(
        &self,
        valid: &[AttachmentId],
        disconnect: impl Fn(&AttachmentId) -> io::Result<()>,
    ) -> Result<()> {
        self.with_all(|store, all| {
            let is_valid = |Lease { holder, .. }: &&Lease| {
                valid
                    .iter()
                    .any(|id| id == holder || id.container == holder.container && holder.interface.is_empty())
            };
            all.iter()
                .filter(|lease| !is_valid(lease))
                .try_for_each(|lease| disconnect(&lease.holder).and_then(|()| store.remove(lease.address)))
        })
    }

    /// Releases the leases that are certainly dead, after `disconnect` has dealt with their holders.
    pub(crate) fn reclaim(&self, disconnect: impl FnOnce(&[AttachmentId]) -> Result<()>) -> Result<()> {
        self.with_all(|store, all| {
            let (addresses, holders): (Vec<_>, Vec<_>) =
                store.dead_among(all)?.into_iter().map(|lease| (lease.address, lease.holder)).unzip();
            if !holders.is_empty() {
                disconnect(&holders).map_err(|error| io::Error::other(error.message))?;
            }
            addresses.into_iter().try_for_each(|address| store.remove(address))
        })
    }

    fn with_all<T: Default>(&self, work: impl FnOnce(&Store, Vec<Lease>) -> io::Result<T>) -> Result<T> {
        let run = || {
            if !self.folder.try_exists()? {
                return Ok(T::default());
            }
            let store = Store::lock(self)?;
            let all = store.scan()?;
            let outcome = work(&store, all);
            store.unlock();
            outcome
        };
        run().cannot(format_args!("use {}", self.folder.display()))
    }
}

/// Very old leases name only the container. They count if no other does.
fn held_by<'a>(all: &'a [Lease], id: &AttachmentId) -> Vec<&'a Lease> {
    let with = |interface: &str| -> Vec<_> {
        all.iter()
            .filter(|lease| lease.holder.container == id.container && lease.holder.interface == interface)
            .collect()
    };
    Some(with(&id.interface)).filter(|found| !found.is_empty()).unwrap_or_else(|| with(""))
}
