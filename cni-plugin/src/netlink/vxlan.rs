//! A VXLAN device, and the entries that tell it where to send.

use std::collections::HashSet;
use std::io::Result;
use std::net::IpAddr;

use netlink_packet_core::{NLM_F_CREATE, NLM_F_DUMP, NLM_F_REPLACE};
use netlink_packet_route::AddressFamily;
use netlink_packet_route::link::{InfoData, InfoKind, InfoVxlan, LinkAttribute, LinkInfo};
use netlink_packet_route::neighbour::{NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourState};

use super::link::named;
use super::neighbour::{address_and_mac, permanent};
use super::{CREATE, Message, Netlink};

pub type Mac = [u8; 6];

pub struct Vxlan<'a> {
    pub name: &'a str,
    pub id: u32,
    pub port: u16,
    pub local: IpAddr,
    pub mac: Mac,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TunnelEntry {
    /// This next hop has this MAC.
    Neighbour(IpAddr, Mac),
    /// Frames for this MAC go to this node.
    Forwarding(Mac, IpAddr),
}

impl TunnelEntry {
    fn read(message: Message, device: u32) -> Option<Self> {
        let Message::NewNeighbour(NeighbourMessage { header, attributes, .. }) = message else { return None };
        let is_forwarding = header.family == AddressFamily::Bridge;
        if header.ifindex != device || !(is_forwarding || header.state == NeighbourState::Permanent) {
            return None;
        }
        let (address, mac) = address_and_mac(attributes);
        Some(if is_forwarding { Self::Forwarding(mac?, address?) } else { Self::Neighbour(address?, mac?) })
    }

    fn message(self, device: u32) -> NeighbourMessage {
        let (Self::Neighbour(address, mac) | Self::Forwarding(mac, address)) = self;
        let mut message = permanent(device, address);
        if matches!(self, Self::Forwarding(..)) {
            message.header.family = AddressFamily::Bridge;
            message.header.flags = NeighbourFlags::Own;
        }
        message.attributes.push(NeighbourAttribute::LinkLayerAddress(mac.into()));
        message
    }
}

impl Netlink {
    /// The MAC is given at once, or udev would choose another.
    pub fn add_vxlan(&self, vxlan: &Vxlan) -> Result<()> {
        let local = match vxlan.local {
            IpAddr::V4(address) => InfoVxlan::Local(address),
            IpAddr::V6(address) => InfoVxlan::Local6(address),
        };
        let settings =
            vec![InfoVxlan::Id(vxlan.id), InfoVxlan::Port(vxlan.port), InfoVxlan::Learning(false), local];
        let info = vec![LinkInfo::Kind(InfoKind::Vxlan), LinkInfo::Data(InfoData::Vxlan(settings))];
        let attributes = [LinkAttribute::Address(vxlan.mac.into()), LinkAttribute::LinkInfo(info)];
        self.change(Message::NewLink(named(vxlan.name, attributes)), CREATE)
    }

    pub fn set_mtu(&self, name: &str, mtu: u32) -> Result<()> {
        self.change(Message::SetLink(named(name, [LinkAttribute::Mtu(mtu)])), 0)
    }

    pub fn tunnel_entries(&self, device: u32) -> Result<HashSet<TunnelEntry>> {
        let mut neighbours = NeighbourMessage::default();
        neighbours.attributes.push(NeighbourAttribute::IfIndex(device));
        let mut forwarding = NeighbourMessage::default();
        forwarding.header.family = AddressFamily::Bridge;
        forwarding.header.ifindex = device;
        let mut replies = self.request(Message::GetNeighbour(neighbours), NLM_F_DUMP)?;
        replies.extend(self.request(Message::GetNeighbour(forwarding), NLM_F_DUMP)?);
        Ok(replies.into_iter().filter_map(|reply| TunnelEntry::read(reply, device)).collect())
    }

    pub fn add_tunnel_entry(&self, device: u32, entry: TunnelEntry) -> Result<()> {
        self.change(Message::NewNeighbour(entry.message(device)), NLM_F_CREATE | NLM_F_REPLACE)
    }

    pub fn delete_tunnel_entry(&self, device: u32, entry: TunnelEntry) -> Result<()> {
        self.change(Message::DelNeighbour(entry.message(device)), 0)
    }
}
