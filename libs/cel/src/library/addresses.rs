//! IP addresses and networks.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use super::{Library, Run};
use crate::Type::{Bool, Int, String};
use crate::error::error;
use crate::value::Opaque;
use crate::{Error, Result, Type, Val, cost};

pub(super) const IP: Type = Type::Opaque("net.IP");
pub(super) const CIDR: Type = Type::Opaque("net.CIDR");

pub(super) fn declare(library: &mut Library) {
    let readers: [(_, _, Run); 5] = [
        ("ip", IP, |arguments, _| Ok(Opaque::Ip(address(&arguments[0])?).into())),
        ("isIP", Bool, |arguments, _| Ok(address(&arguments[0]).is_ok().into())),
        ("ip.isCanonical", Bool, |arguments, _| {
            Ok((address(&arguments[0])?.to_string() == arguments[0].as_str()?).into())
        }),
        ("cidr", CIDR, |arguments, _| Ok(Opaque::Cidr(network(&arguments[0])?).into())),
        ("isCIDR", Bool, |arguments, _| Ok(network(&arguments[0]).is_ok().into())),
    ];
    for (name, result, run) in readers {
        library.function(name, &[String], result, run).priced(cost::reads_first);
    }
    library.function("string", &[IP], String, |arguments, _| Ok(address(&arguments[0])?.to_string().into()));
    library
        .function("string", &[CIDR], String, |arguments, _| Ok(network(&arguments[0])?.to_string().into()));

    library.method("family", &[IP], Int, |arguments, _| {
        Ok(Val::Int(if address(&arguments[0])?.is_ipv4() { 4 } else { 6 }))
    });
    let tests: [(_, Run); 5] = [
        ("isUnspecified", |arguments, _| Ok(address(&arguments[0])?.is_unspecified().into())),
        ("isLoopback", |arguments, _| Ok(address(&arguments[0])?.is_loopback().into())),
        ("isLinkLocalMulticast", |arguments, _| Ok(is_link_local_multicast(address(&arguments[0])?).into())),
        ("isLinkLocalUnicast", |arguments, _| Ok(is_link_local_unicast(address(&arguments[0])?).into())),
        ("isGlobalUnicast", |arguments, _| Ok(is_global_unicast(address(&arguments[0])?).into())),
    ];
    for (name, run) in tests {
        library.method(name, &[IP], Bool, run);
    }

    for inner in [String, IP] {
        library.method("containsIP", &[CIDR, inner], Bool, |arguments, _| {
            Ok(network(&arguments[0])?.contains(&address(&arguments[1])?).into())
        });
    }
    for inner in [String, CIDR] {
        library.method("containsCIDR", &[CIDR, inner], Bool, |arguments, _| {
            Ok(network(&arguments[0])?.contains(&network(&arguments[1])?).into())
        });
    }
    library.method("ip", &[CIDR], IP, |arguments, _| Ok(Opaque::Ip(network(&arguments[0])?.addr()).into()));
    library.method("masked", &[CIDR], CIDR, |arguments, _| {
        Ok(Opaque::Cidr(network(&arguments[0])?.trunc()).into())
    });
    library.method("prefixLength", &[CIDR], Int, |arguments, _| {
        Ok(Val::Int(network(&arguments[0])?.prefix_len().into()))
    });
}

/// An IPv4 address written as IPv6 is refused, since programs differ on what it means.
fn parse_address(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address)
}

fn parse_network(text: &str) -> Option<IpNet> {
    let (address, written) = text.split_once('/')?;
    let length = written.parse::<u8>().ok().filter(|length| length.to_string() == written)?;
    IpNet::new(parse_address(address)?, length).ok()
}

fn address(value: &Val) -> Result<IpAddr> {
    if let Val::Str(text) = value {
        let unreadable =
            || error(format!("IP Address {:.100?} parse error during conversion from string", &**text));
        return parse_address(text).ok_or_else(unreadable);
    }
    if let Opaque::Ip(address) = value.as_opaque()? { Ok(*address) } else { Err(Error::NoOverload) }
}

fn network(value: &Val) -> Result<IpNet> {
    if let Val::Str(text) = value {
        return parse_network(text)
            .ok_or_else(|| error("network address parse error during conversion from string"));
    }
    if let Opaque::Cidr(network) = value.as_opaque()? { Ok(*network) } else { Err(Error::NoOverload) }
}

fn is_link_local_multicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.octets().starts_with(&[224, 0, 0]),
        IpAddr::V6(address) => address.segments()[0] & 0xff0f == 0xff02,
    }
}

fn is_link_local_unicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn is_global_unicast(address: IpAddr) -> bool {
    let is_special = address.is_unspecified() || address.is_loopback() || address.is_multicast();
    !is_special && !is_link_local_unicast(address) && address != Ipv4Addr::BROADCAST
}
