//! Links.

use std::fs::File;
use std::io::{Error, Result};
use std::os::fd::AsRawFd;

use netlink_packet_core::NLM_F_DUMP;
use netlink_packet_route::link::{
    InfoBridgePort, InfoData, InfoKind, InfoPortData, InfoVeth, LinkAttribute as Attribute, LinkExtentMask,
    LinkFlags, LinkInfo, LinkMessage,
};
use nix::errno::Errno;

use super::{CREATE, Message, Netlink, none_if};

const SEALED: [InfoBridgePort; 3] =
    [InfoBridgePort::Isolated(true), InfoBridgePort::Learning(false), InfoBridgePort::UnicastFlood(false)];

#[derive(Default)]
pub struct Link {
    pub index: u32,
    pub name: String,
    pub mac: Vec<u8>,
    pub mtu: u32,
    pub bridge: Option<u32>,
    /// The index of a veth's other end, in that end's namespace.
    pub peer: Option<u32>,
    /// What this namespace calls that end's.
    pub peer_namespace: Option<i32>,
    pub alias: String,
    kind: Option<InfoKind>,
    port: Vec<InfoBridgePort>,
    flags: LinkFlags,
}

impl Link {
    pub(crate) fn is_bridge(&self) -> bool {
        self.kind == Some(InfoKind::Bridge)
    }

    pub(crate) fn is_veth(&self) -> bool {
        self.kind == Some(InfoKind::Veth)
    }

    /// Whether it is a bridge's port that [`Netlink::seal_port`] has been used on.
    pub fn is_sealed(&self) -> bool {
        SEALED.iter().all(|setting| self.port.contains(setting))
    }

    /// Whether its bridge drops frames from any MAC but those that are fixed on it.
    pub fn is_locked(&self) -> bool {
        self.port.contains(&InfoBridgePort::Locked(true))
    }

    pub fn is_up(&self) -> bool {
        self.flags.contains(LinkFlags::Up)
    }

    /// Whether the kernel has seen its carrier, and so passes packets.
    pub(crate) fn is_running(&self) -> bool {
        self.flags.contains(LinkFlags::Running)
    }

    pub(crate) fn mac_text(&self) -> String {
        self.mac.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":")
    }

    pub(super) fn read(message: Message) -> Option<Self> {
        let Message::NewLink(message) = message else { return None };
        let mut link = Self { index: message.header.index, flags: message.header.flags, ..Self::default() };
        for attribute in message.attributes {
            match attribute {
                Attribute::IfName(name) => link.name = name,
                Attribute::Address(mac) => link.mac = mac,
                Attribute::Mtu(mtu) => link.mtu = mtu,
                Attribute::Controller(bridge) => link.bridge = Some(bridge),
                Attribute::Link(peer) => link.peer = Some(peer),
                Attribute::LinkNetNsId(id) => link.peer_namespace = Some(id),
                Attribute::IfAlias(alias) => link.alias = alias,
                Attribute::LinkInfo(info) => {
                    for part in info {
                        match part {
                            LinkInfo::Kind(kind) => link.kind = Some(kind),
                            LinkInfo::PortData(InfoPortData::BridgePort(settings)) => link.port = settings,
                            _ => {}
                        }
                    }
                }
                _ => {}
            }
        }
        Some(link)
    }
}

pub fn parse_mac(text: &str) -> Option<[u8; 6]> {
    let byte =
        |pair: &str| u8::from_str_radix(pair, 16).ok().filter(|_| pair.len() == 2 && !pair.starts_with('+'));
    let bytes: Vec<u8> = text.split([':', '-']).map(byte).collect::<Option<_>>()?;
    bytes.try_into().ok()
}

/// A veth pair: `name` on `bridge` in this namespace, and `peer` in another.
pub(crate) struct Veth<'a> {
    pub name: &'a str,
    pub bridge: u32,
    pub peer: &'a str,
    pub peer_namespace: &'a File,
    pub peer_mac: Option<[u8; 6]>,
    pub mtu: Option<u32>,
}

impl Netlink {
    pub fn find_link(&self, name: &str) -> Result<Option<Link>> {
        self.get_link(named(name, []))
    }

    pub fn link(&self, name: &str) -> Result<Link> {
        self.find_link(name)?.ok_or_else(|| Errno::ENODEV.into())
    }

    pub fn link_at(&self, index: u32) -> Result<Link> {
        let mut message = LinkMessage::default();
        message.header.index = index;
        self.get_link(message)?.ok_or_else(|| Error::from(Errno::ENODEV))
    }

    pub(super) fn get_link(&self, mut message: LinkMessage) -> Result<Option<Link>> {
        message.attributes.push(Attribute::ExtMask(vec![LinkExtentMask::SkipStats]));
        let replies = none_if(Errno::ENODEV, self.request(Message::GetLink(message), 0))?;
        Ok(replies.into_iter().flatten().find_map(Link::read))
    }

    pub(crate) fn ports_of(&self, bridge: u32) -> Result<Vec<Link>> {
        let mut message = LinkMessage::default();
        message.attributes.push(Attribute::Controller(bridge));
        let links = self.request(Message::GetLink(message), NLM_F_DUMP)?.into_iter().filter_map(Link::read);
        Ok(links.filter(|link| link.bridge == Some(bridge)).collect())
    }

    /// With an address of its own, a bridge does not change it as ports come and go.
    pub(crate) fn add_bridge(&self, name: &str, mtu: Option<u32>) -> Result<()> {
        let attributes = [random_mac(), Attribute::LinkInfo(vec![LinkInfo::Kind(InfoKind::Bridge)])];
        self.change(
            Message::NewLink(named(name, attributes.into_iter().chain(mtu.map(Attribute::Mtu)))),
            CREATE,
        )
    }

    /// One request, so the pair exists whole and on the bridge, or not at all.
    pub(crate) fn add_veth(&self, veth: &Veth) -> Result<()> {
        let both = || {
            [Attribute::NumTxQueues(1), Attribute::NumRxQueues(1)]
                .into_iter()
                .chain(veth.mtu.map(Attribute::Mtu))
        };
        let inside = [Attribute::NetNsFd(veth.peer_namespace.as_raw_fd())].into_iter();
        let peer = named(
            veth.peer,
            inside.chain(veth.peer_mac.map(|mac| Attribute::Address(mac.into()))).chain(both()),
        );
        let info = vec![LinkInfo::Kind(InfoKind::Veth), LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(peer)))];
        let outside = named(
            veth.name,
            // udev replaces a MAC that the kernel chose, and the link would lose its fixed neighbours.
            [random_mac(), Attribute::Controller(veth.bridge), Attribute::LinkInfo(info)]
                .into_iter()
                .chain(both()),
        );
        self.change(Message::NewLink(flagged(outside, LinkFlags::Up, true)), CREATE)
    }

    pub fn set_up(&self, name: &str, up: bool) -> Result<()> {
        self.change(Message::SetLink(flagged(named(name, []), LinkFlags::Up, up)), 0)
    }

    pub(crate) fn set_promiscuous(&self, name: &str) -> Result<()> {
        self.change(Message::SetLink(flagged(named(name, []), LinkFlags::Promisc, true)), 0)
    }

    pub fn set_mac(&self, name: &str, mac: &[u8]) -> Result<()> {
        self.change(Message::SetLink(named(name, [Attribute::Address(mac.into())])), 0)
    }

    pub fn set_alias(&self, name: &str, alias: &str) -> Result<()> {
        self.change(Message::SetLink(named(name, [Attribute::IfAlias(alias.to_owned())])), 0)
    }

    pub(crate) fn set_port(&self, name: &str, hairpin: bool, isolated: bool) -> Result<()> {
        self.change_port(name, vec![InfoBridgePort::HairpinMode(hairpin), InfoBridgePort::Isolated(isolated)])
    }

    /// Leaves the port nobody to talk to but the node. Linux before 5.18 ignores the lock.
    pub fn seal_port(&self, name: &str) -> Result<()> {
        self.change_port(name, SEALED.into_iter().chain([InfoBridgePort::Locked(true)]).collect())
    }

    fn change_port(&self, name: &str, settings: Vec<InfoBridgePort>) -> Result<()> {
        let data = LinkInfo::PortData(InfoPortData::BridgePort(settings));
        self.change(Message::NewLink(named(name, [Attribute::LinkInfo(vec![data])])), 0)
    }

    /// False if it was gone already.
    pub fn delete_link(&self, name: &str) -> Result<bool> {
        Ok(none_if(Errno::ENODEV, self.change(Message::DelLink(named(name, [])), 0))?.is_some())
    }
}

pub(super) fn named(name: &str, attributes: impl IntoIterator<Item = Attribute>) -> LinkMessage {
    let mut message = LinkMessage::default();
    message.attributes.push(Attribute::IfName(name.to_owned()));
    message.attributes.extend(attributes);
    message
}

fn random_mac() -> Attribute {
    Attribute::Address(
        std::iter::once(0x02).chain(std::iter::repeat_with(|| fastrand::u8(..)).take(5)).collect(),
    )
}

fn flagged(mut message: LinkMessage, flag: LinkFlags, on: bool) -> LinkMessage {
    message.header.flags.set(flag, on);
    message.header.change_mask = flag;
    message
}
