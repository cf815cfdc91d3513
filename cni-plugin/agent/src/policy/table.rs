//! Making the kernel's table what a [`Layout`] says, with no moment at which it judges by anything else.
//!
//! New chains and sets are added beside the old ones, and the same transaction switches the elements over. The hooks
//! come last, so a new table judges nothing before it is full. What is no longer used goes later.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Result;
use std::sync::Arc;

use podpath_cni::netlink::{Batch, Edit, Family, Nftables, Table, Writer};
use podpath_cni::nft;

use super::index::{Change, Index};
use super::layout::{Hook, Layout, ListedSet};

pub(super) const INET: Table = Table { family: Family::Inet, name: "podpath_policy" };
pub(super) const BRIDGE: Table = Table { family: Family::Bridge, name: "podpath_policy" };

/// The sockets to nftables. They stay open, since closing one can wait for the kernel.
pub(super) struct Kernel {
    pub reader: Nftables,
    pub writer: Writer,
}

pub(super) struct KernelTable {
    table: Table<'static>,
    /// None while we do not know what the kernel has.
    applied: Option<Arc<Layout>>,
    /// The chains and sets that are there, and not swept away.
    made: HashSet<Arc<str>>,
    /// How many elements each set should have.
    sizes: HashMap<Arc<str>, usize>,
}

impl KernelTable {
    pub(super) fn new(table: Table<'static>) -> Self {
        Self { table, applied: None, made: HashSet::new(), sizes: HashMap::new() }
    }

    /// `changes` are those of the index since the last call. After a failure, the next call writes everything.
    pub(super) fn apply(
        &mut self,
        kernel: &mut Kernel,
        layout: &Arc<Layout>,
        index: &Index,
        changes: &[Change],
    ) -> Result<()> {
        let mut batch = Batch::new(self.table);
        if self.applied.is_none() {
            self.made = kernel.reader.sets(self.table)?.into_iter().map(Into::into).collect();
            batch.add_table();
            layout.counters.iter().for_each(|counter| batch.add_counter(counter));
        }
        let before = self.applied.take().unwrap_or_default();
        let is_new = !Arc::ptr_eq(&before, layout);
        let mut edits = Vec::new();
        if is_new {
            self.add_missing(&mut batch, layout);
            edits.extend(
                layout
                    .listed_sets
                    .iter()
                    .map(|(name, set)| (name, replace(before.listed_sets.get(name), set))),
            );
        }
        for (name, group) in &layout.groups {
            let is_kept = !is_new || before.groups.contains_key(name);
            edits.push((name, if is_kept { group.update(changes) } else { group.fill(index.holders()) }));
        }
        for (name, edit) in edits.iter().filter(|(_, edit)| *edit != Edit::default()) {
            batch.edit(name, edit);
            let size = self.sizes.entry(Arc::clone(name)).or_default();
            *size = edit.size_after(*size);
        }
        kernel.writer.commit(batch)?;
        if is_new && before.hooks != layout.hooks {
            nft::apply(&layout.hooks.iter().map(|hook| self.hook_script(hook)).collect::<String>())?;
        }
        self.applied = Some(layout.clone());
        Ok(())
    }

    /// Whether the kernel is thought to have what was last applied.
    pub(super) fn is_trusted(&self) -> bool {
        self.applied.is_some()
    }

    fn hook_script(&self, hook: &Hook) -> String {
        nft::chain(self.table, hook.name, &format!("filter hook {}", hook.place), &hook.rules)
    }

    fn add_missing(&mut self, batch: &mut Batch, layout: &Layout) {
        for (name, set_type) in layout.set_types() {
            if self.made.insert(name.clone()) {
                batch.add_set(name, set_type);
            }
        }
        let chains: Vec<_> =
            layout.chains.iter().filter(|(name, _)| self.made.insert(Arc::clone(name))).collect();
        // A rule can jump only to a chain that is there.
        chains.iter().for_each(|(name, _)| batch.add_chain(name));
        chains.iter().for_each(|(name, rules)| batch.set_rules(name, rules));
    }

    /// Has everything written again if a set lacks elements.
    pub(super) fn check_elements(&mut self, kernel: &Kernel) -> Result<()> {
        let Some(layout) = self.applied.clone() else { return Ok(()) };
        for (name, _) in layout.set_types() {
            if kernel.reader.keys(self.table, name)?.map(|keys| keys.len()) != self.sizes.get(name).copied() {
                self.distrust(name);
                break;
            }
        }
        Ok(())
    }

    /// Removes what is no longer used. If someone has changed the rules, it has them written again instead.
    pub(super) fn sweep(&mut self, kernel: &mut Kernel) -> Result<()> {
        let Some(layout) = self.applied.clone() else { return Ok(()) };
        let mut lengths: HashMap<String, usize> = HashMap::new();
        for rule in kernel.reader.rules(self.table)? {
            *lengths.entry(rule.chain).or_default() += 1;
        }
        let hooks = layout.hooks.iter().map(|hook| (hook.name, hook.rules.len()));
        for (name, length) in layout.chains.iter().map(|(name, rules)| (&**name, rules.len())).chain(hooks) {
            if lengths.remove(name) != Some(length) {
                self.distrust(name);
                return Ok(());
            }
        }
        let mut sets = kernel.reader.sets(self.table)?;
        sets.retain(|name| {
            !layout.groups.contains_key(name.as_str()) && !layout.listed_sets.contains_key(name.as_str())
        });
        let mut batch = Batch::new(self.table);
        lengths.keys().for_each(|name| batch.set_rules(name, &[]));
        lengths.keys().for_each(|name| batch.delete_chain(name));
        sets.iter().for_each(|name| batch.delete_set(name));
        for name in lengths.keys().chain(&sets) {
            self.made.remove(name.as_str());
            self.sizes.remove(name.as_str());
        }
        kernel.writer.commit(batch)
    }

    fn distrust(&mut self, changed: &str) {
        tracing::warn!(table = %self.table, changed, "someone has changed the rules, so they are written again");
        self.applied = None;
    }
}

fn replace(before: Option<&Arc<ListedSet>>, after: &ListedSet) -> Edit {
    let none = BTreeSet::new();
    let had = before.map_or(&none, |before| &before.elements);
    Edit {
        empties: before.is_none(),
        removed: had.difference(&after.elements).cloned().collect(),
        added: after.elements.difference(had).cloned().collect(),
    }
}

pub(super) fn is_present() -> bool {
    Nftables::open().has_table(INET)
}

pub(super) fn remove_all() -> Result<()> {
    for table in [INET, BRIDGE].into_iter().filter(|table| Nftables::open().has_table(*table)) {
        let mut batch = Batch::new(table);
        batch.delete_table();
        Writer::default().commit(batch)?;
    }
    Ok(())
}
