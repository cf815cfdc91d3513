//! What one node must know of another to reach it through VXLAN.

use std::net::IpAddr;

use podpath_cni::netlink::Mac;

pub(super) const VNI: u32 = 1;

/// One end of the tunnel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TunnelEnd {
    pub address: IpAddr,
    pub mac: Mac,
}
