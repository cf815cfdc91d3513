//! Telling the pods on the bridge that each other's addresses are now at the bridge's MAC.

use std::io::{Error, ErrorKind, Result};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::AsRawFd;

use nix::ifaddrs::getifaddrs;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, sendto, socket};
use podpath_cni::netlink::{Link, Mac};

const ICMPV6: u8 = 58;

pub(super) fn announce(bridge: &Link, addresses: &[IpAddr]) -> Result<()> {
    let mac = Mac::try_from(bridge.mac.as_slice()).map_err(Error::other)?;
    let mut own = getifaddrs()?.filter(|found| found.interface_name == bridge.name);
    let link = own.find_map(|found| found.address?.as_link_addr().copied()).ok_or(ErrorKind::NotFound)?;
    let socket = socket(AddressFamily::Packet, SockType::Raw, SockFlag::SOCK_CLOEXEC, None)?;
    for address in addresses {
        let frame = match address {
            IpAddr::V4(address) => gratuitous_arp(*address, mac),
            IpAddr::V6(address) => neighbour_advertisement(*address, mac),
        };
        sendto(socket.as_raw_fd(), &frame, &link, MsgFlags::empty())?;
    }
    Ok(())
}

fn gratuitous_arp(address: Ipv4Addr, mac: Mac) -> Vec<u8> {
    let ethernet = [&[0xff; 6][..], &mac, &[0x08, 0x06]].concat();
    let request_for_ipv4 = [0, 1, 0x08, 0, 6, 4, 0, 1];
    [&ethernet[..], &request_for_ipv4, &mac, &address.octets(), &[0; 6], &address.octets()].concat()
}

/// Unasked, to all nodes, and overriding what they know (RFC 4861, 7.2.6).
fn neighbour_advertisement(address: Ipv6Addr, mac: Mac) -> Vec<u8> {
    let all_nodes = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1);
    let ends = [address.octets(), all_nodes.octets()].concat();
    let mut message = [&[136, 0, 0, 0, 0x20, 0, 0, 0][..], &address.octets(), &[2, 1], &mac].concat();
    let length = message.len() as u8;
    let sum = checksum(&[&ends[..], &[0, length, 0, ICMPV6], &message].concat());
    message[2..4].copy_from_slice(&sum.to_be_bytes());
    let ethernet = [&[0x33, 0x33, 0, 0, 0, 1][..], &mac, &[0x86, 0xdd]].concat();
    [&ethernet[..], &[0x60, 0, 0, 0, 0, length, ICMPV6, 255], &ends, &message].concat()
}

fn checksum(bytes: &[u8]) -> u16 {
    let sum: u32 = bytes.as_chunks().0.iter().map(|word| u32::from(u16::from_be_bytes(*word))).sum();
    let folded = (sum & 0xffff) + (sum >> 16);
    !((folded + (folded >> 16)) as u16)
}
