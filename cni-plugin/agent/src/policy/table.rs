//! Making the kernel's table what a [`Layout`] says, with no moment at which it judges by anything else.
//!
//! New chains and sets are added beside the old ones, and one transaction on the elements switches over. The hooks
//! come last, so a new table judges nothing before it is full. What is no longer used goes later.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Result;
use std::sync::Arc;

use podpath_cni::netlink::{Edit, ElementWriter, Family, Nftables, Table};
use podpath_cni::nft;

use super::index::{Change, Index};
use super::layout::{Hook, Layout, LocalSet};

pub(super) const INET: Table = Table { family: Family::Inet, name: "podpath_policy" };
pub(super) const BRIDGE: Table = Table { family: Family::Bridge, name: "podpath_policy" };

pub(super) struct KernelTable {
    table: Table<'static>,
    writer: ElementWriter,
    /// None while we do not know what the kernel has.
    applied: Option<Arc<Layout>>,
    /// The chains and sets that we have made, and not swept away.
    made: HashSet<String>,
}

impl KernelTable {
    pub(super) fn new(table: Table<'static>) -> Self {
        Self { table, writer: ElementWriter::default(), applied: None, made: HashSet::new() }
    }

    /// `changes` are those of the index since the last call. After a failure, the next call writes everything.
    pub(super) fn apply(&mut self, layout: &Arc<Layout>, index: &Index, changes: &[Change]) -> Result<()> {
        let before = self.applied.take();
        if before.is_none() {
            self.made.clear();
        }
        let before = before.unwrap_or_default();
        let is_new = !Arc::ptr_eq(&before, layout);
        let mut edits = Vec::new();
        if is_new {
            self.add_missing(layout)?;
            edits.extend(
                layout.local_sets.iter().map(|(name, set)| replace(name, before.local_sets.get(name), set)),
            );
        }
        for (name, group) in &layout.groups {
            let is_kept = !is_new || before.groups.contains_key(name);
            edits.push(if is_kept { group.update(name, changes) } else { group.fill(name, index.holders()) });
        }
        self.writer.commit(self.table, &edits)?;
        if is_new && before.hooks != layout.hooks {
            nft::apply(&layout.hooks.iter().map(|hook| self.hook_script(hook)).collect::<String>())?;
        }
        self.applied = Some(layout.clone());
        Ok(())
    }

    fn hook_script(&self, hook: &Hook) -> String {
        nft::chain(self.table, hook.name, &format!("filter hook {}", hook.place), &hook.rules)
    }

    fn add_missing(&mut self, layout: &Layout) -> Result<()> {
        let table = self.table;
        let mut declarations = String::new();
        let mut rules = String::new();
        for (name, kind, key_type) in layout.declarations() {
            if self.made.insert(name.clone()) {
                declarations += &format!("add {kind} {table} {name} {{ type {key_type}; }}\n");
            }
        }
        for (name, chain) in &layout.chains {
            if self.made.insert(name.clone()) {
                declarations += &format!("add chain {table} {name}\nflush chain {table} {name}\n");
                rules.extend(chain.iter().map(|rule| format!("add rule {table} {name} {rule}\n")));
            }
        }
        if declarations.is_empty() {
            return Ok(());
        }
        let counters: String =
            layout.counters.iter().map(|name| format!("add counter {table} {name}\n")).collect();
        nft::apply(&format!("add table {table}\n{counters}{declarations}{rules}"))
    }

    /// Removes what is no longer used. If someone has changed the rules, it has them written again instead.
    pub(super) fn sweep(&mut self) -> Result<()> {
        let Some(layout) = self.applied.clone() else { return Ok(()) };
        let table = self.table;
        let kernel = Nftables::open();
        let mut lengths: HashMap<String, usize> = HashMap::new();
        for rule in kernel.rules(table)? {
            *lengths.entry(rule.chain).or_default() += 1;
        }
        let hooks = layout.hooks.iter().map(|hook| (hook.name, &hook.rules));
        for (name, rules) in layout.chains.iter().map(|(name, rules)| (name.as_str(), rules)).chain(hooks) {
            if lengths.remove(name) != Some(rules.len()) {
                tracing::warn!(%table, "someone has changed the rules, so they are written again");
                self.applied = None;
                return Ok(());
            }
        }
        let mut sets = kernel.sets(table)?;
        sets.retain(|name| !layout.groups.contains_key(name) && !layout.local_sets.contains_key(name));
        let mut script: String = lengths.keys().map(|name| format!("flush chain {table} {name}\n")).collect();
        script.extend(lengths.keys().map(|name| format!("delete chain {table} {name}\n")));
        script.extend(sets.iter().map(|name| format!("delete set {table} {name}\n")));
        for name in lengths.keys().chain(&sets) {
            self.made.remove(name);
        }
        if script.is_empty() { Ok(()) } else { nft::apply(&script) }
    }
}

fn replace<'a>(set: &'a str, before: Option<&LocalSet>, after: &LocalSet) -> Edit<'a> {
    let none = BTreeSet::new();
    let had = before.map_or(&none, |before| &before.elements);
    Edit {
        set,
        empties: before.is_none(),
        removed: had.difference(&after.elements).cloned().collect(),
        added: after.elements.difference(had).cloned().collect(),
    }
}

pub(super) fn remove_all() -> Result<()> {
    let present = [INET, BRIDGE].into_iter().filter(|table| Nftables::open().has_table(*table));
    let script: String = present.map(|table| format!("delete table {table}\n")).collect();
    if script.is_empty() { Ok(()) } else { nft::apply(&script) }
}
