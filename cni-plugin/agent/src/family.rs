//! IPv4 and IPv6, as nftables names and stores them.

use std::net::IpAddr;

use podpath_cni::netlink::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum IpFamily {
    V4,
    V6,
}

impl IpFamily {
    pub(super) const BOTH: [Self; 2] = [Self::V4, Self::V6];

    pub(super) fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    /// As nft calls its header.
    pub(super) fn header(self) -> &'static str {
        if self == Self::V4 { "ip" } else { "ip6" }
    }

    pub(super) fn key(self) -> Key {
        if self == Self::V4 { Key::Ipv4 } else { Key::Ipv6 }
    }
}
