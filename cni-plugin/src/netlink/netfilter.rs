//! Netfilter's messages, and forgetting tracked connections.

use std::io::Result;
use std::net::IpAddr;

use netlink_packet_core::{DefaultNla, Emitable, NLA_F_NESTED, NLM_F_DUMP, NlasIterator};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_NETFILTER;
use nix::errno::Errno;

use super::{exchange, exchange_keeping, none_if};

// From linux/netfilter/nfnetlink_conntrack.h.
const CT_GET: u16 = 1 << 8 | 1;
const CT_DELETE: u16 = 1 << 8 | 2;
const CTA_TUPLE_ORIG: u16 = 1;
const CTA_ZONE: u16 = 18;
const CTA_TUPLE_IP: u16 = 1;
const CTA_IP_V4_DST: u16 = 2;
const CTA_IP_V6_DST: u16 = 4;
const CTA_TUPLE_PROTO: u16 = 2;
const CTA_PROTO_NUM: u16 = 1;
const CTA_PROTO_DST_PORT: u16 = 3;

/// Deletes the tracked connections whose protocol, original destination and port `is_stale` picks.
pub(crate) fn forget_connections(is_stale: impl Fn(u8, IpAddr, u16) -> bool) -> Result<()> {
    forget(&Socket::new(NETLINK_NETFILTER)?, |entry| {
        let destination = attribute(entry, CTA_TUPLE_ORIG).and_then(|tuple| destination(&tuple));
        destination.is_some_and(|(protocol, address, port)| is_stale(protocol, address, port))
    })
}

/// It keeps its socket, since closing one just after a change of nftables waits for the kernel to finish that.
#[derive(Default)]
pub struct Conntrack(Option<Socket>);

impl Conntrack {
    /// Deletes the tracked connections that an address which `is_stale` picks began or answers.
    pub fn forget(&mut self, is_stale: impl Fn(IpAddr) -> bool) -> Result<()> {
        const CTA_TUPLE_REPLY: u16 = 2;
        const CTA_IP_V4_SRC: u16 = 1;
        const CTA_IP_V6_SRC: u16 = 3;
        let socket = self.0.take().map_or_else(|| Socket::new(NETLINK_NETFILTER), Ok)?;
        forget(&socket, |entry| {
            let source = |direction| address(&attribute(entry, direction)?, CTA_IP_V4_SRC, CTA_IP_V6_SRC);
            [CTA_TUPLE_ORIG, CTA_TUPLE_REPLY].into_iter().filter_map(source).any(&is_stale)
        })?;
        self.0 = Some(socket);
        Ok(())
    }
}

/// The kernel could filter, but takes one address and direction at a time, and walks its whole table for each.
fn forget(socket: &Socket, is_stale: impl Fn(&[u8]) -> bool) -> Result<()> {
    let is_wanted = |entry: &[u8]| entry.get(4..).is_some_and(&is_stale);
    for (_, entry) in exchange_keeping(socket, CT_GET, NLM_F_DUMP, &payload(0, &[]), &is_wanted)? {
        let Some(([family, ..], attributes)) = entry.split_first_chunk::<4>() else { continue };
        let Some(tuple) = attribute(attributes, CTA_TUPLE_ORIG) else { continue };
        let zone = attribute(attributes, CTA_ZONE).map(|zone| DefaultNla::new(CTA_ZONE, zone));
        let key: Vec<_> =
            [DefaultNla::new(CTA_TUPLE_ORIG | NLA_F_NESTED, tuple)].into_iter().chain(zone).collect();
        none_if(Errno::ENOENT, exchange(socket, CT_DELETE, 0, &payload(*family, &key)))?;
    }
    Ok(())
}

fn destination(tuple: &[u8]) -> Option<(u8, IpAddr, u16)> {
    let transport = attribute(tuple, CTA_TUPLE_PROTO)?;
    let address = address(tuple, CTA_IP_V4_DST, CTA_IP_V6_DST)?;
    let port = u16::from_be_bytes(*attribute(&transport, CTA_PROTO_DST_PORT)?.first_chunk()?);
    Some((*attribute(&transport, CTA_PROTO_NUM)?.first()?, address, port))
}

fn address(tuple: &[u8], v4: u16, v6: u16) -> Option<IpAddr> {
    let addresses = attribute(tuple, CTA_TUPLE_IP)?;
    match attribute(&addresses, v4) {
        Some(bytes) => Some(IpAddr::from(*bytes.first_chunk::<4>()?)),
        None => Some(IpAddr::from(*attribute(&addresses, v6)?.first_chunk::<16>()?)),
    }
}

pub(super) fn attribute(attributes: &[u8], kind: u16) -> Option<Vec<u8>> {
    NlasIterator::new(attributes)
        .map_while(|it| it.ok())
        .find(|it| it.kind() == kind)
        .map(|it| it.value().to_vec())
}

pub(super) fn payload(family: u8, attributes: &[DefaultNla]) -> Vec<u8> {
    let mut payload = vec![0; 4 + attributes.buffer_len()];
    payload[0] = family;
    attributes.emit(&mut payload[4..]);
    payload
}

pub(super) fn name(kind: u16, name: &str) -> DefaultNla {
    DefaultNla::new(kind, [name.as_bytes(), &[0]].concat())
}

pub(super) fn number(kind: u16, number: u32) -> DefaultNla {
    DefaultNla::new(kind, number.to_be_bytes().into())
}

pub(super) fn nested(kind: u16, attributes: &[DefaultNla]) -> DefaultNla {
    let mut value = vec![0; attributes.buffer_len()];
    attributes.emit(&mut value);
    DefaultNla::new(kind | NLA_F_NESTED, value)
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}
