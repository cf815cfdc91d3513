//! The few kinds of nftables rule that a NetworkPolicy needs, as the kernel takes them in a table of the family `inet`.

use netlink_packet_core::DefaultNla;

use super::Family;
use super::batch::NFT_OBJECT_COUNTER;
use super::netfilter::{name, nested, number};

// From linux/netfilter/nf_tables.h. An expression's attributes are numbered from 1, in the order of its comment.
const NFTA_LIST_ELEM: u16 = 1;
const NFTA_EXPR_NAME: u16 = 1;
const NFTA_EXPR_DATA: u16 = 2;
pub(super) const NFTA_DATA_VALUE: u16 = 1;
const NFTA_DATA_VERDICT: u16 = 2;
const NFTA_VERDICT_CODE: u16 = 1;
const NFTA_VERDICT_CHAIN: u16 = 2;
const VERDICT_REGISTER: u32 = 0;
/// The first of those that hold four bytes. A longer value runs on into the next ones.
const REGISTER: u32 = 8;
const META_FAMILY: u32 = 15;
const META_PROTOCOL: u32 = 16;
const NETWORK_HEADER: u32 = 1;
const TRANSPORT_HEADER: u32 = 2;
const EQUAL: u32 = 0;
const NOT_EQUAL: u32 = 1;
const AT_MOST: u32 = 3;
const AT_LEAST: u32 = 5;
const CT_STATE: u32 = 0;
const CT_RELATED: u32 = 4;
const ICMPV6: u8 = 58;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    pub steps: Vec<Step>,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Source,
    Destination,
}

/// A packet that fails a step goes on to the next rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    AddressIn {
        is_v4: bool,
        side: Side,
        set: String,
    },
    /// The destination's address and port, as a pair.
    EndpointIn {
        is_v4: bool,
        set: String,
    },
    Protocol(u8),
    /// The first and the last destination port.
    Ports(u16, u16),
    /// An error about a tracked connection.
    Related,
    NeighbourDiscovery,
    Count(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Accept,
    Drop,
    Jump(String),
}

impl Verdict {
    pub(super) fn attribute(&self, kind: u16) -> DefaultNla {
        let code = |code: i32| number(NFTA_VERDICT_CODE, code as u32);
        let parts = match self {
            Self::Drop => vec![code(0)],
            Self::Accept => vec![code(1)],
            Self::Jump(chain) => vec![code(-3), name(NFTA_VERDICT_CHAIN, chain)],
        };
        nested(kind, &[nested(NFTA_DATA_VERDICT, &parts)])
    }
}

impl Rule {
    pub(super) fn expressions(&self) -> Vec<DefaultNla> {
        // Register, data.
        let verdict = expression("immediate", &[number(1, VERDICT_REGISTER), self.verdict.attribute(2)]);
        self.steps.iter().flat_map(Step::expressions).chain([verdict]).collect()
    }
}

impl Step {
    fn expressions(&self) -> Vec<DefaultNla> {
        let port = |register| load(register, TRANSPORT_HEADER, 2, 2);
        match self {
            Self::AddressIn { is_v4, side, set } => [address(*is_v4, *side), vec![lookup(set)]].concat(),
            Self::EndpointIn { is_v4, set } => {
                let after_address = REGISTER + if *is_v4 { 1 } else { 4 };
                [address(*is_v4, Side::Destination), vec![port(after_address), lookup(set)]].concat()
            }
            Self::Protocol(protocol) => meta_is(META_PROTOCOL, *protocol),
            Self::Ports(first, last) if first == last => {
                vec![port(REGISTER), compare(EQUAL, &first.to_be_bytes())]
            }
            Self::Ports(first, last) => {
                vec![
                    port(REGISTER),
                    compare(AT_LEAST, &first.to_be_bytes()),
                    compare(AT_MOST, &last.to_be_bytes()),
                ]
            }
            Self::Related => {
                // Register, key.
                let state = expression("ct", &[number(1, REGISTER), number(2, CT_STATE)]);
                // Source, destination, length, mask, xor.
                let mask = value(4, &CT_RELATED.to_ne_bytes());
                let masked =
                    [number(1, REGISTER), number(2, REGISTER), number(3, 4), mask, value(5, &[0; 4])];
                vec![state, expression("bitwise", &masked), compare(NOT_EQUAL, &[0; 4])]
            }
            Self::NeighbourDiscovery => {
                let icmp_type = vec![
                    load(REGISTER, TRANSPORT_HEADER, 0, 1),
                    compare(AT_LEAST, &[135]),
                    compare(AT_MOST, &[136]),
                ];
                let hop_limit = vec![load(REGISTER, NETWORK_HEADER, 7, 1), compare(EQUAL, &[255])];
                [family_is(false), meta_is(META_PROTOCOL, ICMPV6), icmp_type, hop_limit].concat()
            }
            // Type, name.
            Self::Count(counter) => {
                vec![expression("objref", &[number(1, NFT_OBJECT_COUNTER), name(2, counter)])]
            }
        }
    }
}

pub(super) fn value(kind: u16, bytes: &[u8]) -> DefaultNla {
    nested(kind, &[DefaultNla::new(NFTA_DATA_VALUE, bytes.into())])
}

fn expression(kind: &str, attributes: &[DefaultNla]) -> DefaultNla {
    nested(NFTA_LIST_ELEM, &[name(NFTA_EXPR_NAME, kind), nested(NFTA_EXPR_DATA, attributes)])
}

fn address(is_v4: bool, side: Side) -> Vec<DefaultNla> {
    let (source, length) = if is_v4 { (12, 4) } else { (8, 16) };
    let offset = if side == Side::Source { source } else { source + length };
    [family_is(is_v4), vec![load(REGISTER, NETWORK_HEADER, offset, length)]].concat()
}

fn family_is(is_v4: bool) -> Vec<DefaultNla> {
    meta_is(META_FAMILY, if is_v4 { Family::Ip } else { Family::Ip6 } as u8)
}

fn meta_is(key: u32, expected: u8) -> Vec<DefaultNla> {
    // Register, key.
    vec![expression("meta", &[number(1, REGISTER), number(2, key)]), compare(EQUAL, &[expected])]
}

fn load(register: u32, header: u32, offset: u32, length: u32) -> DefaultNla {
    expression("payload", &[number(1, register), number(2, header), number(3, offset), number(4, length)])
}

fn compare(operator: u32, bytes: &[u8]) -> DefaultNla {
    expression("cmp", &[number(1, REGISTER), number(2, operator), value(3, bytes)])
}

fn lookup(set: &str) -> DefaultNla {
    expression("lookup", &[name(1, set), number(2, REGISTER)])
}
