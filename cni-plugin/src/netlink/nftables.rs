//! Reading nftables. It is far quicker than running nft.

use std::fmt;
use std::io::Result;

use netlink_packet_core::{DefaultNla, NLM_F_DUMP, NlasIterator};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_NETFILTER;
use nix::errno::Errno;

use super::batch::{
    NFT_OBJECT_COUNTER, NFTA_CHAIN_NAME, NFTA_OBJ_DATA, NFTA_OBJ_NAME, NFTA_OBJ_TYPE, NFTA_RULE_CHAIN,
    NFTA_SET_ELEMENTS, NFTA_SET_NAME, NFTA_TABLE,
};
use super::netfilter::{attribute, name, number, payload, text};
use super::rule::NFTA_DATA_VALUE;
use super::set::NFTA_ELEM_KEY;
use super::{exchange, exchange_keeping, none_if};

// From linux/netfilter/nf_tables.h.
const NFT_GET_TABLE: u16 = 10 << 8 | 1;
const NFT_GET_CHAIN: u16 = 10 << 8 | 4;
const NFT_GET_RULE: u16 = 10 << 8 | 7;
const NFTA_RULE_HANDLE: u16 = 3;
const NFTA_RULE_USERDATA: u16 = 7;
const USERDATA_COMMENT: u8 = 0;

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Inet = 1,
    Ip = 2,
    Bridge = 7,
    Ip6 = 10,
}

impl Family {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Inet => "inet",
            Self::Ip => "ip",
            Self::Bridge => "bridge",
            Self::Ip6 => "ip6",
        }
    }
}

/// Displayed as nft names it.
#[derive(Clone, Copy, PartialEq)]
pub struct Table<'a> {
    pub family: Family,
    pub name: &'a str,
}

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.family.name(), self.name)
    }
}

#[derive(PartialEq)]
pub struct KernelRule {
    pub chain: String,
    pub handle: u64,
    pub comment: String,
}

/// On a kernel without nftables, it has no tables.
pub struct Nftables(Option<Socket>);

impl Nftables {
    pub fn open() -> Self {
        Self(Socket::new(NETLINK_NETFILTER).ok())
    }

    pub fn has_table(&self, table: Table) -> bool {
        self.has(NFT_GET_TABLE, table.family, &[name(NFTA_TABLE, table.name)])
    }

    pub(crate) fn has_chain(&self, table: Table, chain: &str) -> bool {
        self.has(NFT_GET_CHAIN, table.family, &[name(NFTA_TABLE, table.name), name(NFTA_CHAIN_NAME, chain)])
    }

    /// A table that is not there has none.
    pub fn rules(&self, table: Table) -> Result<Vec<KernelRule>> {
        self.dump_rules(table, None)
    }

    pub fn rules_of(&self, table: Table, chain: &str) -> Result<Vec<KernelRule>> {
        self.dump_rules(table, Some(name(NFTA_RULE_CHAIN, chain)))
    }

    fn dump_rules(&self, table: Table, chain: Option<DefaultNla>) -> Result<Vec<KernelRule>> {
        let Some(socket) = self.0.as_ref().filter(|_| self.has_table(table)) else { return Ok(Vec::new()) };
        let names: Vec<_> = [name(NFTA_TABLE, table.name)].into_iter().chain(chain).collect();
        let request = payload(table.family as u8, &names);
        let replies = exchange(socket, NFT_GET_RULE, NLM_F_DUMP, &request)?;
        Ok(replies.iter().filter_map(|(_, reply)| read_rule(reply.get(4..)?)).collect())
    }

    fn has(&self, kind: u16, family: Family, names: &[DefaultNla]) -> bool {
        self.0.as_ref().is_some_and(|socket| exchange(socket, kind, 0, &payload(family as u8, names)).is_ok())
    }
}

impl Nftables {
    /// The names of the table's sets and maps, but for those that are part of a rule.
    pub fn sets(&self, table: Table) -> Result<Vec<String>> {
        const NFT_GET_SET: u16 = 10 << 8 | 10;
        let Some(socket) = self.0.as_ref().filter(|_| self.has_table(table)) else { return Ok(Vec::new()) };
        let request = payload(table.family as u8, &[name(NFTA_TABLE, table.name)]);
        let replies = exchange(socket, NFT_GET_SET, NLM_F_DUMP, &request)?;
        let names = replies.iter().filter_map(|(_, reply)| attribute(reply.get(4..)?, NFTA_SET_NAME));
        Ok(names.map(|name| text(&name)).filter(|name| !name.starts_with("__")).collect())
    }

    /// The keys of a set's elements. None if there is no such set.
    pub fn keys(&self, table: Table, set: &str) -> Result<Option<Vec<Vec<u8>>>> {
        const NFT_GET_ELEMENTS: u16 = 10 << 8 | 13;
        let Some(socket) = &self.0 else { return Ok(None) };
        let request = payload(table.family as u8, &[name(NFTA_TABLE, table.name), name(NFTA_SET_NAME, set)]);
        let replies = none_if(Errno::ENOENT, exchange(socket, NFT_GET_ELEMENTS, NLM_F_DUMP, &request))?;
        let Some(replies) = replies else { return Ok(None) };
        let mut keys = Vec::new();
        for list in replies.iter().filter_map(|(_, reply)| attribute(reply.get(4..)?, NFTA_SET_ELEMENTS)) {
            let elements = NlasIterator::new(list.as_slice()).map_while(|element| element.ok());
            keys.extend(elements.filter_map(|element| {
                attribute(&attribute(element.value(), NFTA_ELEM_KEY)?, NFTA_DATA_VALUE)
            }));
        }
        // A set that the kernel resizes meanwhile gives some elements twice.
        keys.sort();
        keys.dedup();
        Ok(Some(keys))
    }

    /// The names of the table and the chain, for each forward hook of `family` whose policy is to drop.
    pub fn dropping_forward_hooks(&self, family: Family) -> Result<Vec<[String; 2]>> {
        const NFTA_CHAIN_HOOK: u16 = 4;
        const NFTA_CHAIN_POLICY: u16 = 5;
        const NFTA_HOOK_NUMBER: u16 = 1;
        const FORWARD: u32 = 2;
        const DROP: u32 = 0;
        let Some(socket) = &self.0 else { return Ok(Vec::new()) };
        let names = |reply: &[u8]| {
            let chain = reply.get(4..)?;
            let drops = attribute(chain, NFTA_CHAIN_POLICY)? == DROP.to_be_bytes()
                && attribute(&attribute(chain, NFTA_CHAIN_HOOK)?, NFTA_HOOK_NUMBER)? == FORWARD.to_be_bytes();
            Some([text(&attribute(chain, NFTA_TABLE)?), text(&attribute(chain, NFTA_CHAIN_NAME)?)])
                .filter(|_| drops)
        };
        let request = payload(family as u8, &[]);
        let replies =
            exchange_keeping(socket, NFT_GET_CHAIN, NLM_F_DUMP, &request, &|reply| names(reply).is_some())?;
        Ok(replies.iter().filter_map(|(_, reply)| names(reply)).collect())
    }

    /// What a named counter has counted, if it is there.
    pub fn packets(&self, table: Table, counter: &str) -> Option<u64> {
        const NFT_GET_OBJECT: u16 = 10 << 8 | 19;
        const NFTA_COUNTER_PACKETS: u16 = 2;
        let kind = number(NFTA_OBJ_TYPE, NFT_OBJECT_COUNTER);
        let request =
            payload(table.family as u8, &[name(NFTA_TABLE, table.name), name(NFTA_OBJ_NAME, counter), kind]);
        let (_, reply) = exchange(self.0.as_ref()?, NFT_GET_OBJECT, 0, &request).ok()?.pop()?;
        let packets = attribute(&attribute(reply.get(4..)?, NFTA_OBJ_DATA)?, NFTA_COUNTER_PACKETS)?;
        Some(u64::from_be_bytes(*packets.first_chunk()?))
    }
}

fn read_rule(attributes: &[u8]) -> Option<KernelRule> {
    let comment = match attribute(attributes, NFTA_RULE_USERDATA).as_deref() {
        Some([USERDATA_COMMENT, _length, comment @ ..]) => text(comment),
        _ => String::new(),
    };
    Some(KernelRule {
        chain: text(&attribute(attributes, NFTA_RULE_CHAIN)?),
        handle: u64::from_be_bytes(*attribute(attributes, NFTA_RULE_HANDLE)?.first_chunk()?),
        comment,
    })
}
