//! Answering ARP and neighbour solicitations for addresses that are on other links.

use std::io::Result;
use std::net::IpAddr;

use netlink_packet_core::{NLM_F_CREATE, NLM_F_REPLACE};
use netlink_packet_route::neighbour::{NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourState};
use nix::errno::Errno;

use super::{Message, Netlink, family, none_if};

impl Netlink {
    pub(crate) fn add_proxy(&self, link: u32, address: IpAddr) -> Result<()> {
        self.change(Message::NewNeighbour(proxy(link, address)), NLM_F_CREATE | NLM_F_REPLACE)
    }

    pub(crate) fn delete_proxy(&self, link: u32, address: IpAddr) -> Result<()> {
        none_if(Errno::ENOENT, self.change(Message::DelNeighbour(proxy(link, address)), 0)).map(drop)
    }
}

fn proxy(link: u32, address: IpAddr) -> NeighbourMessage {
    let mut message = NeighbourMessage::default();
    message.header.family = family(address);
    message.header.ifindex = link;
    message.header.state = NeighbourState::Permanent;
    message.header.flags = NeighbourFlags::Proxy;
    message.attributes.push(NeighbourAttribute::Destination(address.into()));
    message
}
