//! Neighbours whose MAC is fixed, and answering ARP and neighbour solicitations for addresses that are on other links.

use std::io::Result;
use std::net::IpAddr;

use netlink_packet_core::{NLM_F_CREATE, NLM_F_DUMP, NLM_F_REPLACE};
use netlink_packet_route::AddressFamily;
use netlink_packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourState,
};
use nix::errno::Errno;

use super::{CREATE, Mac, Message, Netlink, family, none_if};

/// A permanent entry. No packet changes it, and it goes with its link.
#[derive(Clone, Copy)]
pub struct Neighbour {
    pub link: u32,
    pub address: IpAddr,
    pub mac: Mac,
}

impl Netlink {
    /// Those of one link, or of all.
    pub fn fixed_neighbours(&self, link: Option<u32>) -> Result<Vec<Neighbour>> {
        let mut request = NeighbourMessage::default();
        request.attributes.extend(link.map(NeighbourAttribute::IfIndex));
        let read = |reply| {
            let Message::NewNeighbour(reply) = reply else { return None };
            let (address, mac) = address_and_mac(reply.attributes);
            let found = Neighbour { link: reply.header.ifindex, address: address?, mac: mac? };
            (reply.header.state == NeighbourState::Permanent && link.is_none_or(|link| link == found.link))
                .then_some(found)
        };
        Ok(self.request(Message::GetNeighbour(request), NLM_F_DUMP)?.into_iter().filter_map(read).collect())
    }

    pub(crate) fn fix_neighbour(&self, Neighbour { link, address, mac }: Neighbour) -> Result<()> {
        let mut message = permanent(link, address);
        message.attributes.push(NeighbourAttribute::LinkLayerAddress(mac.into()));
        self.change(Message::NewNeighbour(message), NLM_F_CREATE | NLM_F_REPLACE)
    }

    /// Tells the port's bridge that `mac` is there for good. Without `replace`, a MAC that it knows already is an error.
    pub fn fix_mac_on_port(&self, port: u32, mac: Mac, replace: bool) -> Result<()> {
        let mut message = NeighbourMessage::default();
        message.header.family = AddressFamily::Bridge;
        message.header.ifindex = port;
        message.header.state = NeighbourState::Noarp;
        message.header.flags = NeighbourFlags::Controller | NeighbourFlags::Sticky;
        message.attributes.push(NeighbourAttribute::LinkLayerAddress(mac.into()));
        self.change(
            Message::NewNeighbour(message),
            if replace { NLM_F_CREATE | NLM_F_REPLACE } else { CREATE },
        )
    }

    /// The IPv6 addresses that the node answers for on `link`.
    pub fn proxies(&self, link: u32) -> Result<Vec<IpAddr>> {
        let mut request = NeighbourMessage::default();
        request.header.family = AddressFamily::Inet6;
        request.header.flags = NeighbourFlags::Proxy;
        let read = |reply| match reply {
            Message::NewNeighbour(reply) if reply.header.ifindex == link => {
                address_and_mac(reply.attributes).0
            }
            _ => None,
        };
        Ok(self.request(Message::GetNeighbour(request), NLM_F_DUMP)?.into_iter().filter_map(read).collect())
    }

    pub fn add_proxy(&self, link: u32, address: IpAddr) -> Result<()> {
        self.change(Message::NewNeighbour(proxy(link, address)), NLM_F_CREATE | NLM_F_REPLACE)
    }

    pub fn delete_proxy(&self, link: u32, address: IpAddr) -> Result<()> {
        none_if(Errno::ENOENT, self.change(Message::DelNeighbour(proxy(link, address)), 0)).map(drop)
    }
}

pub(super) fn permanent(link: u32, address: IpAddr) -> NeighbourMessage {
    let mut message = NeighbourMessage::default();
    message.header.family = family(address);
    message.header.ifindex = link;
    message.header.state = NeighbourState::Permanent;
    message.attributes.push(NeighbourAttribute::Destination(address.into()));
    message
}

fn proxy(link: u32, address: IpAddr) -> NeighbourMessage {
    let mut message = permanent(link, address);
    message.header.flags = NeighbourFlags::Proxy;
    message
}

pub(super) fn address_and_mac(attributes: Vec<NeighbourAttribute>) -> (Option<IpAddr>, Option<Mac>) {
    let mut address = None;
    let mut mac = None;
    for attribute in attributes {
        match attribute {
            NeighbourAttribute::Destination(given) => address = ip_address(given),
            NeighbourAttribute::LinkLayerAddress(given) => mac = given.try_into().ok(),
            _ => {}
        }
    }
    (address, mac)
}

fn ip_address(address: NeighbourAddress) -> Option<IpAddr> {
    match address {
        NeighbourAddress::Inet(address) => Some(address.into()),
        NeighbourAddress::Inet6(address) => Some(address.into()),
        NeighbourAddress::Other(bytes) => match bytes.len() {
            4 => Some(IpAddr::from(*bytes.first_chunk::<4>()?)),
            _ => Some(IpAddr::from(*bytes.first_chunk::<16>()?)),
        },
        _ => None,
    }
}
