//! Links, addresses and routes, through one blocking socket a namespace.

use std::fs::File;
use std::io::{Error, ErrorKind, Result};
use std::net::IpAddr;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use ipnet::IpNet;
use netlink_packet_core::{
    NLM_F_ACK, NLM_F_CREATE, NLM_F_EXCL, NLM_F_REQUEST, NetlinkHeader, NetlinkMessage, NetlinkPayload,
};
use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{
    InfoBridgePort, InfoData, InfoKind, InfoPortData, InfoVeth, LinkAttribute, LinkFlags, LinkInfo,
    LinkMessage,
};
use netlink_packet_route::route::{RouteAttribute, RouteHeader, RouteMessage, RouteProtocol, RouteType};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};
use netlink_sys::{Socket, protocols::NETLINK_ROUTE};
use nix::errno::Errno;
use nix::sched::{CloneFlags, setns};

const OWN_NAMESPACE: &str = "/proc/thread-self/ns/net";
const CREATE: u16 = NLM_F_CREATE | NLM_F_EXCL;

pub struct Link {
    pub index: u32,
    pub mac: String,
    pub is_bridge: bool,
}

/// A veth pair: `name` on `bridge` in this namespace, and `peer` in another.
pub struct Veth<'a> {
    pub name: &'a str,
    pub bridge: u32,
    pub peer: &'a str,
    pub peer_namespace: &'a File,
    pub mtu: Option<u32>,
}

pub struct Netlink(Socket);

pub fn is_own_namespace(namespace: &File) -> Result<bool> {
    let (own, other) = (std::fs::metadata(OWN_NAMESPACE)?, namespace.metadata()?);
    Ok((own.dev(), own.ino()) == (other.dev(), other.ino()))
}

impl Netlink {
    pub fn open() -> Result<Self> {
        Socket::new(NETLINK_ROUTE).map(Self)
    }

    /// A socket stays in the namespace that it was made in, so the thread can return at once.
    pub fn open_in(namespace: &File) -> Result<Self> {
        let own = File::open(OWN_NAMESPACE)?;
        setns(namespace, CloneFlags::CLONE_NEWNET)?;
        let opened = Self::open();
        setns(own, CloneFlags::CLONE_NEWNET)?;
        opened
    }

    pub fn link(&self, name: &str) -> Result<Link> {
        let Some(Message::NewLink(message)) = self.request(Message::GetLink(named(name, [])), 0)? else {
            return Err(ErrorKind::InvalidData.into());
        };
        let mut link = Link { index: message.header.index, mac: String::new(), is_bridge: false };
        for attribute in message.attributes {
            match attribute {
                LinkAttribute::Address(bytes) => {
                    link.mac = bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":");
                }
                LinkAttribute::LinkInfo(info) => {
                    link.is_bridge = info.contains(&LinkInfo::Kind(InfoKind::Bridge))
                }
                _ => {}
            }
        }
        Ok(link)
    }

    /// With an address of its own, a bridge does not change it as ports come and go.
    pub fn add_bridge(&self, name: &str, mtu: Option<u32>) -> Result<()> {
        let mac = std::iter::once(0x02).chain(std::iter::repeat_with(|| fastrand::u8(..)).take(5)).collect();
        let attributes =
            [LinkAttribute::Address(mac), LinkAttribute::LinkInfo(vec![LinkInfo::Kind(InfoKind::Bridge)])];
        self.request(
            Message::NewLink(named(name, attributes.into_iter().chain(mtu.map(LinkAttribute::Mtu)))),
            CREATE,
        )
        .map(drop)
    }

    pub fn add_veth(&self, veth: &Veth) -> Result<()> {
        let mtu = veth.mtu.map(LinkAttribute::Mtu);
        let peer = named(
            veth.peer,
            mtu.clone().into_iter().chain([LinkAttribute::NetNsFd(veth.peer_namespace.as_raw_fd())]),
        );
        let info = vec![LinkInfo::Kind(InfoKind::Veth), LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(peer)))];
        let attributes = [LinkAttribute::Controller(veth.bridge), LinkAttribute::LinkInfo(info)];
        self.request(Message::NewLink(up(named(veth.name, attributes.into_iter().chain(mtu)))), CREATE)
            .map(drop)
    }

    pub fn set_up(&self, name: &str) -> Result<()> {
        self.request(Message::SetLink(up(named(name, []))), 0).map(drop)
    }

    pub fn set_hairpin(&self, port: &str) -> Result<()> {
        let data = LinkInfo::PortData(InfoPortData::BridgePort(vec![InfoBridgePort::HairpinMode(true)]));
        self.request(Message::NewLink(named(port, [LinkAttribute::LinkInfo(vec![data])])), 0).map(drop)
    }

    /// Succeeds if the link is gone already.
    pub fn delete_link(&self, name: &str) -> Result<()> {
        match self.request(Message::DelLink(named(name, [])), 0) {
            Err(error) if error.raw_os_error() != Some(Errno::ENODEV as i32) => Err(error),
            _ => Ok(()),
        }
    }

    pub fn add_address(&self, link: u32, address: IpNet) -> Result<()> {
        let mut message = AddressMessage::default();
        message.header.family = family(address);
        message.header.prefix_len = address.prefix_len();
        message.header.index = link;
        message.attributes =
            vec![AddressAttribute::Local(address.addr()), AddressAttribute::Address(address.addr())];
        if let IpNet::V4(address) = address {
            message.attributes.push(AddressAttribute::Broadcast(address.broadcast()));
        }
        self.request(Message::NewAddress(message), CREATE).map(drop)
    }

    pub fn add_route(&self, link: u32, destination: IpNet, gateway: IpAddr) -> Result<()> {
        let mut message = RouteMessage::default();
        message.header.address_family = family(destination);
        message.header.destination_prefix_length = destination.prefix_len();
        message.header.table = RouteHeader::RT_TABLE_MAIN;
        message.header.protocol = RouteProtocol::Boot;
        message.header.kind = RouteType::Unicast;
        message.attributes = vec![
            RouteAttribute::Destination(destination.network().into()),
            RouteAttribute::Gateway(gateway.into()),
            RouteAttribute::Oif(link),
        ];
        self.request(Message::NewRoute(message), CREATE).map(drop)
    }

    /// Sends `message`, and returns the reply that came before the acknowledgement, if one did.
    fn request(&self, message: Message, flags: u16) -> Result<Option<Message>> {
        let mut packet = NetlinkMessage::new(NetlinkHeader::default(), NetlinkPayload::from(message));
        packet.header.flags = NLM_F_REQUEST | NLM_F_ACK | flags;
        packet.finalize();
        let mut bytes = vec![0; packet.buffer_len()];
        packet.serialize(&mut bytes);
        self.0.send(&bytes, 0)?;
        let mut reply = None;
        loop {
            let (bytes, _) = self.0.recv_from_full()?;
            match NetlinkMessage::<Message>::deserialize(&bytes).map_err(Error::other)?.payload {
                NetlinkPayload::InnerMessage(message) => reply = Some(message),
                NetlinkPayload::Error(error) if error.code.is_some() => return Err(error.to_io()),
                _ => return Ok(reply),
            }
        }
    }
}

fn named(name: &str, attributes: impl IntoIterator<Item = LinkAttribute>) -> LinkMessage {
    let mut message = LinkMessage::default();
    message.attributes.push(LinkAttribute::IfName(name.to_owned()));
    message.attributes.extend(attributes);
    message
}

fn up(mut message: LinkMessage) -> LinkMessage {
    message.header.flags = LinkFlags::Up;
    message.header.change_mask = LinkFlags::Up;
    message
}

fn family(network: IpNet) -> AddressFamily {
    if network.addr().is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 }
}
