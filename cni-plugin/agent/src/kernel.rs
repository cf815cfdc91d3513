//! Keeping the node's forwarding on, and its table as [`rules`] says.

use std::collections::BTreeSet;
use std::io;
use std::net::IpAddr;

use anyhow::{Context, Result};
use podpath_cni::namespace::forward;
use podpath_cni::netlink::{Batch, Edit, Element, KernelRule, Nftables, SetType, Writer};
use podpath_cni::nft;

use crate::family::IpFamily;
use crate::paths::{Paths, has_tunnel};
use crate::plan::Network;
use crate::rules::{self, Set, Sets, TABLE};

pub(super) struct Kernel {
    reader: Nftables,
    writer: Writer,
    /// As last applied, so that nft runs only for a change.
    script: String,
    /// What the script left in the table.
    rules: Vec<KernelRule>,
}

impl Default for Kernel {
    fn default() -> Self {
        Self { reader: Nftables::open(), writer: Writer::default(), script: String::new(), rules: Vec::new() }
    }
}

impl Kernel {
    pub(super) fn reader(&self) -> &Nftables {
        &self.reader
    }

    pub(super) fn port(&self) -> u32 {
        self.writer.port()
    }

    /// What an earlier agent has left in [`Set::Blocked`].
    pub(super) fn blocked(&self) -> Vec<IpAddr> {
        IpFamily::BOTH
            .into_iter()
            .flat_map(|family| self.addresses(Set::Blocked(family)).unwrap_or_default())
            .collect()
    }

    pub(super) fn keep(
        &mut self,
        own: &Network,
        all: &[&Network],
        paths: &Paths,
        blocked: &BTreeSet<IpAddr>,
    ) -> Result<()> {
        own.pod_ranges.iter().try_for_each(|range| forward(range.addr().is_ipv4()))?;
        let sets = rules::sets(all, paths, blocked);
        let script = rules::script(own, &sets, has_tunnel(paths));
        self.write(&sets, script).context("cannot set the masquerade rules")
    }

    /// Adds to the sets. It fails if one of them is new, and so needs rules.
    pub(super) fn add(&mut self, sets: &Sets) -> io::Result<()> {
        let mut batch = Batch::new(TABLE);
        for (set, addresses) in sets {
            batch.edit(&set.name(), &Edit { added: elements(addresses), ..Edit::default() });
        }
        self.writer.commit(batch)
    }

    fn write(&mut self, sets: &Sets, script: String) -> io::Result<()> {
        let mut present: BTreeSet<_> = self.reader.sets(TABLE)?.into_iter().collect();
        let mut batch = Batch::new(TABLE);
        for (set, wanted) in sets {
            if !present.remove(&set.name()) {
                batch.add_table();
                batch.add_set(&set.name(), SetType::Keys(set.family().key()));
            }
            let has = self.addresses(*set)?;
            let edit = Edit {
                empties: false,
                removed: elements(has.difference(wanted)),
                added: elements(wanted.difference(&has)),
            };
            batch.edit(&set.name(), &edit);
        }
        self.writer.commit(batch)?;

        // Fewer, if some were removed again before they were read.
        let is_whole = self.rules.len() == script.matches("add rule ").count();
        if script != self.script || !is_whole || self.reader.rules(TABLE)? != self.rules {
            tracing::debug!("the masquerade rules are missing or out of date");
            nft::apply(&script)?;
            self.rules = self.reader.rules(TABLE)?;
            self.script = script;
        }
        let mut unused = Batch::new(TABLE);
        present.iter().for_each(|set| unused.delete_set(set));
        self.writer.commit(unused)
    }

    fn addresses(&self, set: Set) -> io::Result<BTreeSet<IpAddr>> {
        let address = |key: Vec<u8>| match <[u8; 4]>::try_from(key) {
            Ok(octets) => Some(IpAddr::from(octets)),
            Err(key) => <[u8; 16]>::try_from(key).ok().map(IpAddr::from),
        };
        Ok(self.reader.keys(TABLE, &set.name())?.into_iter().flatten().filter_map(address).collect())
    }
}

fn elements<'a>(addresses: impl IntoIterator<Item = &'a IpAddr>) -> Vec<Element> {
    addresses.into_iter().map(|address| Element::from(*address)).collect()
}
