//! Finding pods' links, and what is at their other ends.

use std::io::Result;
use std::net::IpAddr;

use netlink_packet_core::{DefaultNla, NLM_F_DUMP};
use netlink_packet_route::address::AddressAttribute;
use netlink_packet_route::link::{InfoKind, LinkAttribute, LinkExtentMask, LinkInfo, LinkMessage};

use super::{Link, Mac, Message, Netlink};

// From linux/if_addr.h.
const IFA_TARGET_NETNSID: u16 = 10;

impl Netlink {
    pub fn veths(&self) -> Result<Vec<Link>> {
        let mut message = LinkMessage::default();
        message.attributes.push(LinkAttribute::LinkInfo(vec![LinkInfo::Kind(InfoKind::Veth)]));
        message.attributes.push(LinkAttribute::ExtMask(vec![LinkExtentMask::SkipStats]));
        let links = self.request(Message::GetLink(message), NLM_F_DUMP)?.into_iter().filter_map(Link::read);
        Ok(links.filter(Link::is_veth).collect())
    }

    pub fn peer_mac(&self, veth: &Link) -> Result<Option<Mac>> {
        let Some((peer, namespace)) = veth.peer.zip(veth.peer_namespace) else { return Ok(None) };
        let mut message = LinkMessage::default();
        message.header.index = peer;
        message.attributes.push(LinkAttribute::IfNetnsId(namespace));
        Ok(self.get_link(message)?.and_then(|link| link.mac.try_into().ok()))
    }

    /// The kernel tells them without our entering the other namespace, which would take `SYS_ADMIN`.
    pub fn peer_addresses(&self, veth: &Link) -> Result<Vec<IpAddr>> {
        let Some((peer, namespace)) = veth.peer.zip(veth.peer_namespace) else { return Ok(Vec::new()) };
        let target = DefaultNla::new(IFA_TARGET_NETNSID, namespace.to_ne_bytes().into());
        let found = self.dump_addresses(Some(peer), vec![AddressAttribute::Other(target)])?;
        Ok(found.iter().map(|found| found.address.addr()).collect())
    }
}
