//! nftables' sets and verdict maps, and their elements.

use std::net::IpAddr;

use netlink_packet_core::DefaultNla;

use super::netfilter::{nested, number};
use super::rule::{Verdict, value};

// From linux/netfilter/nf_tables.h.
const NFTA_SET_FLAGS: u16 = 3;
const NFTA_SET_KEY_TYPE: u16 = 4;
const NFTA_SET_KEY_LEN: u16 = 5;
const NFTA_SET_DATA_TYPE: u16 = 6;
const NFT_SET_INTERVAL: u32 = 4;
const NFT_SET_MAP: u32 = 8;
const NFT_DATA_VERDICT: u32 = 0xffff_ff00;
const NFTA_LIST_ELEM: u16 = 1;
pub(super) const NFTA_ELEM_KEY: u16 = 1;
const NFTA_ELEM_DATA: u16 = 2;
const NFTA_ELEM_FLAGS: u16 = 3;
const NFT_SET_ELEM_INTERVAL_END: u32 = 1;

/// A key, or half of one. The numbers are nft's for these types.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Ipv4 = 7,
    Ipv6 = 8,
    Mac = 9,
    Port = 13,
    Link = 20,
}

impl Key {
    fn bytes(self) -> u32 {
        match self {
            Self::Port => 2,
            Self::Ipv4 | Self::Link => 4,
            Self::Mac => 6,
            Self::Ipv6 => 16,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SetType {
    Keys(Key),
    /// Each half is padded to a multiple of four bytes.
    Pairs(Key, Key),
    Intervals(Key),
    Jumps(Key),
}

impl SetType {
    pub(super) fn attributes(self) -> Vec<DefaultNla> {
        let (key_type, bytes) = match self {
            Self::Keys(key) | Self::Intervals(key) | Self::Jumps(key) => (key as u32, key.bytes()),
            Self::Pairs(first, second) => (
                (first as u32) << 6 | second as u32,
                first.bytes().next_multiple_of(4) + second.bytes().next_multiple_of(4),
            ),
        };
        let mut attributes = vec![number(NFTA_SET_KEY_TYPE, key_type), number(NFTA_SET_KEY_LEN, bytes)];
        match self {
            Self::Keys(_) | Self::Pairs(..) => {}
            Self::Intervals(_) => attributes.push(number(NFTA_SET_FLAGS, NFT_SET_INTERVAL)),
            Self::Jumps(_) => attributes
                .extend([number(NFTA_SET_FLAGS, NFT_SET_MAP), number(NFTA_SET_DATA_TYPE, NFT_DATA_VERDICT)]),
        }
        attributes
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Element {
    pub key: Vec<u8>,
    /// In a verdict map, the chain to jump to.
    pub jump: Option<String>,
    /// In a set of intervals, that this is the first key after one.
    pub ends_interval: bool,
}

impl From<Vec<u8>> for Element {
    fn from(key: Vec<u8>) -> Self {
        Self { key, ..Self::default() }
    }
}

impl From<IpAddr> for Element {
    fn from(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(address) => Vec::from(address.octets()).into(),
            IpAddr::V6(address) => Vec::from(address.octets()).into(),
        }
    }
}

impl Element {
    pub(super) fn attribute(&self) -> DefaultNla {
        let mut parts = vec![value(NFTA_ELEM_KEY, &self.key)];
        if let Some(chain) = &self.jump {
            parts.push(Verdict::Jump(chain.clone()).attribute(NFTA_ELEM_DATA));
        }
        if self.ends_interval {
            parts.push(number(NFTA_ELEM_FLAGS, NFT_SET_ELEM_INTERVAL_END));
        }
        nested(NFTA_LIST_ELEM, &parts)
    }
}

/// What is done to one set, in this order.
#[derive(Debug, Default, PartialEq)]
pub struct Edit {
    pub empties: bool,
    pub removed: Vec<Element>,
    pub added: Vec<Element>,
}

impl Edit {
    /// How many elements a set that had `before` is left with.
    pub fn size_after(&self, before: usize) -> usize {
        (if self.empties { 0 } else { before } + self.added.len()).saturating_sub(self.removed.len())
    }
}
