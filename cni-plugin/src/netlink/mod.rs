//! The kernel's network state, through blocking netlink.

mod address;
mod batch;
pub mod conntrack;
mod link;
mod neighbour;
mod netfilter;
mod nftables;
mod removals;
mod route;
mod routing_rule;
mod rule;
mod set;
mod veths;
mod vxlan;

use std::io::{Error, ErrorKind, Result};

use netlink_packet_core::{
    NLM_F_ACK, NLM_F_CREATE, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_EXCL, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR,
    NetlinkBuffer, NetlinkDeserializable, NetlinkHeader, NetlinkSerializable,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_ROUTE;

pub use self::batch::{Batch, Writer};
pub(crate) use self::link::Veth;
pub use self::link::{Link, parse_mac};
pub use self::neighbour::Neighbour;
pub use self::nftables::{Family, KernelRule, Nftables, Table};
pub use self::removals::Removals;
pub use self::route::{AGENT_PROTOCOL, KernelRoute, MAIN_TABLE};
pub use self::rule::{Rule, Side, Step, Verdict};
pub use self::set::{Edit, Element, Key, SetType};
pub use self::vxlan::{Mac, TunnelEntry, Vxlan};

const CREATE: u16 = NLM_F_CREATE | NLM_F_EXCL;
const HEADER_BYTES: usize = 16;
const DATAGRAM_BYTES: usize = 32 << 10;
/// A dump is spoilt by any change while it runs, and a hundred calls may be making them.
const DUMP_TRIES: usize = 1000;

/// Links, addresses and routes of the namespace that it was opened in.
pub struct Netlink(Socket);

impl Netlink {
    pub fn open() -> Result<Self> {
        let socket = Socket::new(NETLINK_ROUTE)?;
        // Has the kernel filter dumps. An old one refuses, so callers filter as well.
        let _ = socket.set_netlink_get_strict_chk(true);
        Ok(Self(socket))
    }

    fn request(&self, message: Message, flags: u16) -> Result<Vec<Message>> {
        let mut payload = vec![0; message.buffer_len()];
        message.serialize(&mut payload);
        let parse = |(kind, payload): (u16, Vec<u8>)| {
            let mut header = NetlinkHeader::default();
            header.message_type = kind;
            Message::deserialize(&header, &payload).map_err(Error::other)
        };
        exchange(&self.0, message.message_type(), flags, &payload)?.into_iter().map(parse).collect()
    }

    fn change(&self, message: Message, flags: u16) -> Result<()> {
        self.request(message, flags).map(drop)
    }
}

fn packet(kind: u16, flags: u16, payload: &[u8]) -> Vec<u8> {
    let mut packet = [&[0; HEADER_BYTES], payload].concat();
    let length = packet.len() as u32;
    let mut header = NetlinkBuffer::new(&mut packet);
    header.set_length(length);
    header.set_message_type(kind);
    header.set_flags(NLM_F_REQUEST | flags);
    packet
}

/// Sends one message, and returns the type and payload of each reply.
fn exchange(socket: &Socket, kind: u16, flags: u16, payload: &[u8]) -> Result<Vec<(u16, Vec<u8>)>> {
    exchange_keeping(socket, kind, flags, payload, &|_| true)
}

/// As [`exchange`], for a dump that is too large to hold.
fn exchange_keeping(
    socket: &Socket,
    kind: u16,
    flags: u16,
    payload: &[u8],
    is_wanted: &dyn Fn(&[u8]) -> bool,
) -> Result<Vec<(u16, Vec<u8>)>> {
    let is_dump = flags == NLM_F_DUMP;
    let packet = packet(kind, if is_dump { flags } else { flags | NLM_F_ACK }, payload);
    let mut datagram = Vec::with_capacity(DATAGRAM_BYTES);
    for _ in 0..DUMP_TRIES {
        socket.send(&packet, 0)?;
        let mut replies = Vec::new();
        let mut is_spoilt = false;
        let mut has_ended = false;
        while !has_ended {
            datagram.clear();
            socket.recv(&mut datagram, 0)?;
            let mut rest = datagram.as_slice();
            while !rest.is_empty() {
                let reply = NetlinkBuffer::new_checked(rest).map_err(Error::other)?;
                is_spoilt |= reply.flags() & NLM_F_DUMP_INTR != 0;
                has_ended = matches!(reply.message_type(), NLMSG_ERROR | NLMSG_DONE);
                match reply.payload().first_chunk().map(|code| i32::from_ne_bytes(*code)) {
                    Some(code @ ..0) if has_ended => return Err(Error::from_raw_os_error(-code)),
                    _ if has_ended || !is_wanted(reply.payload()) => {}
                    _ => replies.push((reply.message_type(), reply.payload().to_vec())),
                }
                rest = rest.get((reply.length() as usize).next_multiple_of(4)..).unwrap_or_default();
            }
        }
        if !is_spoilt {
            return Ok(replies);
        }
    }
    Err(ErrorKind::Interrupted.into())
}

/// Another call, earlier or at the same moment, may have made the same thing.
pub fn unless_present(created: Result<()>) -> Result<()> {
    created.or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

fn none_if<T>(absent: nix::errno::Errno, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.raw_os_error() == Some(absent as i32) => Ok(None),
        other => other.map(Some),
    }
}

fn family(address: std::net::IpAddr) -> AddressFamily {
    if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 }
}
