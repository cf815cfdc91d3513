//! What one nftables table should hold. Users' text gets into it only as digests, addresses and numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;

use podpath_cni::netlink::{Element, Rule, SetType};
use podpath_cni::protocol::hex_digest;

use super::group::{Group, Members};
use crate::family::IpFamily;

/// Too many for anyone to find a policy with another's digest.
const DIGITS: usize = 24;

/// A set or verdict map whose elements the layout lists: one about this node's own pods, or a rule's `ipBlock`s.
#[derive(Debug)]
pub(super) struct ListedSet {
    pub set_type: SetType,
    pub elements: BTreeSet<Element>,
}

/// Its rules are in nft's words. They do not depend on policies, so nft seldom runs.
#[derive(PartialEq)]
pub(super) struct Hook {
    pub name: &'static str,
    /// Such as `forward priority 0`.
    pub place: &'static str,
    pub rules: Vec<String>,
}

#[derive(Default)]
pub(super) struct Layout {
    pub groups: BTreeMap<Arc<str>, Arc<Group>>,
    pub listed_sets: BTreeMap<Arc<str>, Arc<ListedSet>>,
    /// Each is named after its rules, so one that exists never needs changing.
    pub chains: BTreeMap<Arc<str>, Arc<[Rule]>>,
    pub hooks: Vec<Hook>,
    pub counters: Vec<&'static str>,
}

fn name_of(purpose: &str, content: &impl Debug) -> String {
    format!("{purpose}_{}", hex_digest(&format!("{content:?}"), DIGITS))
}

impl Layout {
    /// Returns its name.
    pub(super) fn add_chain(&mut self, purpose: &str, rules: Vec<Rule>) -> String {
        let name = name_of(purpose, &rules);
        self.chains.insert(name.as_str().into(), rules.into());
        name
    }

    /// Returns its set's name.
    pub(super) fn add_group(&mut self, family: IpFamily, members: &Members) -> String {
        let group = Group { family, members: members.clone() };
        let name = name_of("pods", &group);
        self.groups.insert(name.as_str().into(), group.into());
        name
    }

    /// Returns its name.
    pub(super) fn add_blocks(&mut self, family: IpFamily, elements: BTreeSet<Element>) -> String {
        let name = name_of("blocks", &elements);
        self.add_set(&name, SetType::Intervals(family.key()), elements);
        name
    }

    pub(super) fn add_set(
        &mut self,
        name: &str,
        set_type: SetType,
        elements: impl IntoIterator<Item = Element>,
    ) {
        self.listed_sets
            .insert(name.into(), ListedSet { set_type, elements: elements.into_iter().collect() }.into());
    }

    /// Takes in the chains and sets of `part`.
    pub(super) fn include(&mut self, part: &Self) {
        self.groups.extend(part.groups.clone());
        self.listed_sets.extend(part.listed_sets.clone());
        self.chains.extend(part.chains.clone());
    }

    pub(super) fn set_types(&self) -> impl Iterator<Item = (&Arc<str>, SetType)> {
        let groups = self.groups.iter().map(|(name, group)| (name, group.set_type()));
        groups.chain(self.listed_sets.iter().map(|(name, set)| (name, set.set_type)))
    }
}
