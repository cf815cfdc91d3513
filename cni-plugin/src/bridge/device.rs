//! The bridge itself.

use std::io::{Error, Result};

use crate::namespace::set_sysctl;
use crate::netlink::{Link, Netlink, unless_present};

/// Makes the bridge if need be, and sets it up.
pub fn ensure_bridge(host: &Netlink, name: &str, mtu: Option<u32>) -> Result<Link> {
    let bridge = match host.find_link(name)? {
        Some(bridge) => bridge,
        None => unless_present(host.add_bridge(name, mtu)).and_then(|()| host.link(name))?,
    };
    if !bridge.is_bridge() {
        return Err(Error::other("it exists, and is not a bridge"));
    }
    // A pod must not give the host routes. These fail where IPv6 is off, and then do not matter.
    let _ = set_sysctl(&format!("ipv6/conf/{name}/accept_ra"), "0");
    if !bridge.is_up() {
        let _ = set_sysctl(&format!("ipv6/conf/{name}/accept_dad"), "0");
        host.set_up(name, true)?;
    }
    Ok(bridge)
}
