//! Tracked connections: forgetting them, and fixing their translation.

use std::io::Result;
use std::net::{IpAddr, SocketAddr};

use netlink_packet_core::{DefaultNla, NLA_F_NESTED, NLM_F_DUMP};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_NETFILTER;
use nix::errno::Errno;

use super::netfilter::{attribute, nested, payload};
use super::{CREATE, Element, exchange, exchange_keeping, none_if, unless_present};

// From linux/netfilter/nfnetlink_conntrack.h.
const CT_NEW: u16 = 1 << 8;
const CT_GET: u16 = 1 << 8 | 1;
const CT_DELETE: u16 = 1 << 8 | 2;
const CTA_TUPLE_ORIG: u16 = 1;
const CTA_TUPLE_REPLY: u16 = 2;
const CTA_STATUS: u16 = 3;
const CTA_PROTOINFO: u16 = 4;
const CTA_NAT_SRC: u16 = 6;
const CTA_TIMEOUT: u16 = 7;
const CTA_MARK: u16 = 8;
const CTA_NAT_DST: u16 = 13;
const CTA_ZONE: u16 = 18;
const CTA_TUPLE_IP: u16 = 1;
const CTA_TUPLE_PROTO: u16 = 2;
const CTA_PROTO_NUM: u16 = 1;
const CTA_NAT_V4_MINIP: u16 = 1;
const CTA_NAT_PROTO: u16 = 3;
const CTA_NAT_V6_MINIP: u16 = 4;
const CTA_PROTONAT_PORT_MIN: u16 = 1;
const CTA_PROTOINFO_TCP: u16 = 1;
const CTA_PROTOINFO_TCP_STATE: u16 = 1;
const CTA_PROTOINFO_TCP_FLAGS: [u16; 2] = [4, 5];
const IP_CT_TCP_FLAG_BE_LIBERAL: u8 = 8;

/// The attributes that hold one end of a tuple.
struct End {
    v4: u16,
    v6: u16,
    port: u16,
}

const SOURCE: End = End { v4: 1, v6: 3, port: 2 };
const DESTINATION: End = End { v4: 2, v6: 4, port: 3 };

impl End {
    fn address(&self, tuple: &[u8]) -> Option<IpAddr> {
        let addresses = attribute(tuple, CTA_TUPLE_IP)?;
        match attribute(&addresses, self.v4) {
            Some(bytes) => Some(IpAddr::from(*bytes.first_chunk::<4>()?)),
            None => Some(IpAddr::from(*attribute(&addresses, self.v6)?.first_chunk::<16>()?)),
        }
    }

    fn read(&self, tuple: &[u8]) -> Option<SocketAddr> {
        let port = attribute(&attribute(tuple, CTA_TUPLE_PROTO)?, self.port)?;
        Some(SocketAddr::new(self.address(tuple)?, u16::from_be_bytes(*port.first_chunk()?)))
    }

    fn address_attribute(&self, end: SocketAddr) -> DefaultNla {
        DefaultNla::new(if end.is_ipv4() { self.v4 } else { self.v6 }, Element::from(end.ip()).key)
    }

    fn port_attribute(&self, end: SocketAddr) -> DefaultNla {
        DefaultNla::new(self.port, end.port().to_be_bytes().into())
    }
}

/// A connection of a protocol that has ports.
pub struct Connection {
    pub protocol: u8,
    pub client: SocketAddr,
    /// What the client sends to.
    pub called: SocketAddr,
    pub server: SocketAddr,
    /// What the server sees the client as.
    pub seen_as: SocketAddr,
}

impl Connection {
    fn read(entry: &[u8]) -> Option<Self> {
        let original = attribute(entry, CTA_TUPLE_ORIG)?;
        let reply = attribute(entry, CTA_TUPLE_REPLY)?;
        Some(Self {
            protocol: *attribute(&attribute(&original, CTA_TUPLE_PROTO)?, CTA_PROTO_NUM)?.first()?,
            client: SOURCE.read(&original)?,
            called: DESTINATION.read(&original)?,
            server: SOURCE.read(&reply)?,
            seen_as: DESTINATION.read(&reply)?,
        })
    }

    /// The kernel takes the reply's tuple as it is before translation, and the translations apart from it.
    fn translation_attributes(&self) -> [DefaultNla; 3] {
        let addresses = [SOURCE.address_attribute(self.called), DESTINATION.address_attribute(self.client)];
        let transport = [
            DefaultNla::new(CTA_PROTO_NUM, vec![self.protocol]),
            SOURCE.port_attribute(self.called),
            DESTINATION.port_attribute(self.client),
        ];
        let reply = [nested(CTA_TUPLE_IP, &addresses), nested(CTA_TUPLE_PROTO, &transport)];
        let translation = |kind, to| {
            let end = End { v4: CTA_NAT_V4_MINIP, v6: CTA_NAT_V6_MINIP, port: CTA_PROTONAT_PORT_MIN };
            nested(kind, &[end.address_attribute(to), nested(CTA_NAT_PROTO, &[end.port_attribute(to)])])
        };
        [
            nested(CTA_TUPLE_REPLY, &reply),
            translation(CTA_NAT_SRC, self.seen_as),
            translation(CTA_NAT_DST, self.server),
        ]
    }
}

/// Deletes the tracked connections whose protocol, original destination and port `is_stale` picks.
pub(crate) fn forget_connections(is_stale: impl Fn(u8, IpAddr, u16) -> bool) -> Result<()> {
    forget(&Socket::new(NETLINK_NETFILTER)?, |entry| {
        Connection::read(entry).is_some_and(|it| is_stale(it.protocol, it.called.ip(), it.called.port()))
    })
}

/// Makes the entries that `is_chosen` picks anew, with the translation that they have, and tied to no link.
pub fn fix_translations(is_chosen: impl Fn(&Connection) -> bool) -> Result<()> {
    let socket = Socket::new(NETLINK_NETFILTER)?;
    for (family, entry) in entries(&socket, |entry| Connection::read(entry).is_some_and(|it| is_chosen(&it)))?
    {
        let Some(connection) = Connection::read(&entry) else { continue };
        let Some(mut attributes) = key(&entry) else { continue };
        if !delete(&socket, family, &attributes)? {
            continue;
        }
        attributes.extend(connection.translation_attributes());
        attributes
            .extend([CTA_STATUS, CTA_TIMEOUT, CTA_MARK].into_iter().filter_map(|kind| copy(&entry, kind)));
        attributes.extend(tcp_state(&entry));
        // A datagram may have made another entry meanwhile.
        unless_present(exchange(&socket, CT_NEW, CREATE, &payload(family, &attributes)).map(drop))?;
    }
    Ok(())
}

/// A new entry cannot be told the connection's windows, so it must not check them.
fn tcp_state(entry: &[u8]) -> Option<DefaultNla> {
    let tcp = attribute(&attribute(entry, CTA_PROTOINFO)?, CTA_PROTOINFO_TCP)?;
    let [original, reply] =
        CTA_PROTOINFO_TCP_FLAGS.map(|kind| DefaultNla::new(kind, vec![IP_CT_TCP_FLAG_BE_LIBERAL; 2]));
    let state = copy(&tcp, CTA_PROTOINFO_TCP_STATE)?;
    Some(nested(CTA_PROTOINFO, &[nested(CTA_PROTOINFO_TCP, &[state, original, reply])]))
}

/// It keeps its socket, since closing one just after a change of nftables waits for the kernel to finish that.
#[derive(Default)]
pub struct Conntrack(Option<Socket>);

impl Conntrack {
    /// Deletes the tracked connections that an address which `is_stale` picks began or answers.
    pub fn forget(&mut self, is_stale: impl Fn(IpAddr) -> bool) -> Result<()> {
        let socket = self.0.take().map_or_else(|| Socket::new(NETLINK_NETFILTER), Ok)?;
        forget(&socket, |entry| {
            let source = |direction| SOURCE.address(&attribute(entry, direction)?);
            [CTA_TUPLE_ORIG, CTA_TUPLE_REPLY].into_iter().filter_map(source).any(&is_stale)
        })?;
        self.0 = Some(socket);
        Ok(())
    }
}

fn forget(socket: &Socket, is_stale: impl Fn(&[u8]) -> bool) -> Result<()> {
    for (family, entry) in entries(socket, is_stale)? {
        if let Some(key) = key(&entry) {
            delete(socket, family, &key)?;
        }
    }
    Ok(())
}

/// The family and the attributes of each entry that `is_wanted` picks. The kernel could filter, but takes one address
/// and direction at a time, and walks its whole table for each.
fn entries(socket: &Socket, is_wanted: impl Fn(&[u8]) -> bool) -> Result<Vec<(u8, Vec<u8>)>> {
    let is_wanted = |message: &[u8]| message.get(4..).is_some_and(&is_wanted);
    let messages = exchange_keeping(socket, CT_GET, NLM_F_DUMP, &payload(0, &[]), &is_wanted)?;
    let split = |(_, message): (u16, Vec<u8>)| Some((*message.first()?, message.get(4..)?.to_vec()));
    Ok(messages.into_iter().filter_map(split).collect())
}

fn key(entry: &[u8]) -> Option<Vec<DefaultNla>> {
    let tuple = DefaultNla::new(CTA_TUPLE_ORIG | NLA_F_NESTED, attribute(entry, CTA_TUPLE_ORIG)?);
    Some([tuple].into_iter().chain(copy(entry, CTA_ZONE)).collect())
}

/// False if it had ended already.
fn delete(socket: &Socket, family: u8, key: &[DefaultNla]) -> Result<bool> {
    Ok(none_if(Errno::ENOENT, exchange(socket, CT_DELETE, 0, &payload(family, key)))?.is_some())
}

fn copy(attributes: &[u8], kind: u16) -> Option<DefaultNla> {
    Some(DefaultNla::new(kind, attribute(attributes, kind)?))
}
