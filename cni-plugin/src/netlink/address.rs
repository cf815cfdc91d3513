//! Addresses.

use std::io::Result;

use ipnet::IpNet;
use netlink_packet_core::NLM_F_DUMP;
use netlink_packet_route::address::{
    AddressAttribute as Attribute, AddressFlags, AddressHeaderFlags as Flags, AddressMessage,
};
use nix::errno::Errno;

use super::{CREATE, Message, Netlink, family, none_if};

pub struct LinkAddress {
    pub link: u32,
    pub address: IpNet,
    /// Duplicate address detection has not cleared it.
    pub is_tentative: bool,
}

impl Netlink {
    /// Those of one link, or of all.
    pub fn addresses(&self, link: Option<u32>) -> Result<Vec<LinkAddress>> {
        self.dump_addresses(link, Vec::new())
    }

    pub(super) fn dump_addresses(
        &self,
        link: Option<u32>,
        filter: Vec<Attribute>,
    ) -> Result<Vec<LinkAddress>> {
        let mut message = AddressMessage::default();
        message.header.index = link.unwrap_or(0);
        message.attributes = filter;
        let read = |message| {
            let Message::NewAddress(AddressMessage { header, attributes, .. }) = message else { return None };
            // On a point-to-point link the first of the two is the peer's.
            let address = attributes.into_iter().rev().find_map(|attribute| match attribute {
                Attribute::Local(address) | Attribute::Address(address) => {
                    IpNet::new(address, header.prefix_len).ok()
                }
                _ => None,
            })?;
            Some(LinkAddress {
                link: header.index,
                address,
                is_tentative: header.flags.contains(Flags::Tentative),
            })
        };
        let all = self.request(Message::GetAddress(message), NLM_F_DUMP)?.into_iter().filter_map(read);
        Ok(all.filter(|found| link.is_none_or(|link| link == found.link)).collect())
    }

    pub fn add_address(&self, link: u32, address: IpNet, detect_duplicates: bool) -> Result<()> {
        self.add_flagged_address(link, address, detect_duplicates, AddressFlags::empty())
    }

    /// The address brings no route to its subnet.
    pub(crate) fn add_address_off_link(&self, link: u32, address: IpNet) -> Result<()> {
        self.add_flagged_address(link, address, false, AddressFlags::Noprefixroute)
    }

    fn add_flagged_address(
        &self,
        link: u32,
        address: IpNet,
        detect_duplicates: bool,
        mut flags: AddressFlags,
    ) -> Result<()> {
        let mut message = describe(link, address);
        match address {
            IpNet::V4(address) if address.prefix_len() < 31 => {
                message.attributes.push(Attribute::Broadcast(address.broadcast()))
            }
            IpNet::V4(_) => {}
            IpNet::V6(_) => flags.set(AddressFlags::Nodad, !detect_duplicates),
        }
        message.attributes.push(Attribute::Flags(flags));
        self.change(Message::NewAddress(message), CREATE)
    }

    pub(crate) fn delete_address(&self, link: u32, address: IpNet) -> Result<()> {
        none_if(Errno::EADDRNOTAVAIL, self.change(Message::DelAddress(describe(link, address)), 0)).map(drop)
    }
}

fn describe(link: u32, address: IpNet) -> AddressMessage {
    let mut message = AddressMessage::default();
    message.header.family = family(address.addr());
    message.header.prefix_len = address.prefix_len();
    message.header.index = link;
    message.attributes = vec![Attribute::Local(address.addr()), Attribute::Address(address.addr())];
    message
}
