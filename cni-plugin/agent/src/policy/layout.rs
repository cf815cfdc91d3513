//! What one nftables table should hold. Users' text gets into it only as digests, addresses and numbers.

use std::collections::{BTreeMap, BTreeSet};

use podpath_cni::netlink::Element;
use podpath_cni::protocol::hex_digest;

use super::family::IpFamily;
use super::group::{Group, Members};

/// Too many for anyone to find a policy with another's digest.
const DIGITS: usize = 24;

/// A set or verdict map about this node's own pods.
pub(super) struct LocalSet {
    pub key_type: String,
    pub is_map: bool,
    pub elements: BTreeSet<Element>,
}

#[derive(PartialEq)]
pub(super) struct Hook {
    pub name: &'static str,
    /// Such as `forward priority 0`.
    pub place: &'static str,
    pub rules: Vec<String>,
}

#[derive(Default)]
pub(super) struct Layout {
    pub groups: BTreeMap<String, Group>,
    pub local_sets: BTreeMap<String, LocalSet>,
    /// Each is named after its rules, so one that exists never needs changing.
    pub chains: BTreeMap<String, Vec<String>>,
    pub hooks: Vec<Hook>,
    pub counters: Vec<&'static str>,
}

impl Layout {
    /// Returns its name.
    pub(super) fn add_chain(&mut self, purpose: &str, rules: Vec<String>) -> String {
        let name = format!("{purpose}_{}", hex_digest(&rules.join("\n"), DIGITS));
        self.chains.insert(name.clone(), rules);
        name
    }

    /// Returns its set's name.
    pub(super) fn add_group(&mut self, family: IpFamily, members: &Members) -> String {
        let group = Group { family, members: members.clone() };
        let name = format!("pods_{}", hex_digest(&format!("{group:?}"), DIGITS));
        self.groups.insert(name.clone(), group);
        name
    }

    pub(super) fn add_set(&mut self, name: &str, key_type: &str, keys: impl Iterator<Item = Vec<u8>>) {
        let elements = keys.map(|key| Element { key, jump: None }).collect();
        self.local_sets
            .insert(name.to_owned(), LocalSet { key_type: key_type.to_owned(), is_map: false, elements });
    }

    /// Each set's name, with whether nft calls it a `set` or a `map`, and its type.
    pub(super) fn declarations(&self) -> impl Iterator<Item = (&String, &'static str, String)> {
        let groups = self.groups.iter().map(|(name, group)| (name, "set", group.key_type()));
        groups.chain(self.local_sets.iter().map(|(name, set)| {
            if set.is_map {
                (name, "map", format!("{} : verdict", set.key_type))
            } else {
                (name, "set", set.key_type.clone())
            }
        }))
    }
}
