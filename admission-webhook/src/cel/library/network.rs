//! Kubernetes' URLs, IP addresses and CIDR ranges.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

use super::signature::{Signature, function, method};
use crate::cel::url::Url;
use crate::cel::{Error, Meter, Result, Val, error};

pub(super) const DECLARED: &[Signature] = &[
    function("url", 1),
    function("isURL", 1),
    method("getScheme", 0),
    method("getHost", 0),
    method("getHostname", 0),
    method("getPort", 0),
    method("getEscapedPath", 0),
    method("getQuery", 0),
    function("ip", 1),
    function("isIP", 1),
    function("ip.isCanonical", 1),
    method("family", 0),
    method("isUnspecified", 0),
    method("isLoopback", 0),
    method("isLinkLocalMulticast", 0),
    method("isLinkLocalUnicast", 0),
    method("isGlobalUnicast", 0),
    function("cidr", 1),
    function("isCIDR", 1),
    method("containsIP", 1),
    method("containsCIDR", 1),
    method("ip", 0),
    method("masked", 0),
    method("prefixLength", 0),
];

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>], meter: &Meter) -> Result<Val<'a>> {
    Ok(match (name, arguments) {
        ("url", [Val::Str(text)]) => {
            let invalid = || {
                error(format!(
                    "URL parse error during conversion from string: parse {:?}: invalid URI for request",
                    &**text
                ))
            };
            Val::Url(Url::parse(text).ok_or_else(invalid)?.into())
        }
        ("isURL", [Val::Str(text)]) => Url::parse(text).is_some().into(),
        (_, [Val::Url(url)]) => {
            meter.charge(url.host.len() + url.path.len() + url.query.len()).and_then(|()| url.get(name))?
        }
        ("ip", [Val::Str(text)]) => Val::Ip(address(text)?),
        ("isIP", [Val::Str(text)]) => address(text).is_ok().into(),
        ("ip.isCanonical", [Val::Str(text)]) => (address(text)?.to_string() == **text).into(),
        ("family", [Val::Ip(address)]) => Val::Int(if address.is_ipv4() { 4 } else { 6 }),
        ("isUnspecified", [Val::Ip(address)]) => address.is_unspecified().into(),
        ("isLoopback", [Val::Ip(address)]) => address.is_loopback().into(),
        ("isLinkLocalMulticast", [Val::Ip(IpAddr::V4(address))]) => {
            address.octets().starts_with(&[224, 0, 0]).into()
        }
        ("isLinkLocalMulticast", [Val::Ip(IpAddr::V6(address))]) => {
            (address.segments()[0] & 0xff0f == 0xff02).into()
        }
        ("isLinkLocalUnicast", [Val::Ip(address)]) => is_link_local(*address).into(),
        ("isGlobalUnicast", [Val::Ip(address)]) => {
            let special = address.is_unspecified() || address.is_loopback() || address.is_multicast();
            (!special && !is_link_local(*address) && *address != IpAddr::from([255; 4])).into()
        }
        ("cidr", [Val::Str(text)]) => Val::Cidr(range(text)?),
        ("isCIDR", [Val::Str(text)]) => range(text).is_ok().into(),
        ("containsIP", [Val::Cidr(outer), Val::Ip(inner)]) => outer.contains(inner).into(),
        ("containsIP", [Val::Cidr(outer), Val::Str(text)]) => outer.contains(&address(text)?).into(),
        ("containsCIDR", [Val::Cidr(outer), Val::Cidr(inner)]) => outer.contains(inner).into(),
        ("containsCIDR", [Val::Cidr(outer), Val::Str(text)]) => outer.contains(&range(text)?).into(),
        ("ip", [Val::Cidr(range)]) => Val::Ip(range.addr()),
        ("masked", [Val::Cidr(range)]) => Val::Cidr(range.trunc()),
        ("prefixLength", [Val::Cidr(range)]) => Val::Int(range.prefix_len().into()),
        _ => return Err(Error::NoOverload),
    })
}

/// An IPv4 address written as IPv6 is refused, since it would slip past a range.
fn address(text: &str) -> Result<IpAddr> {
    let parsed = text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address);
    parsed.ok_or_else(|| error(format!("IP Address {text:?} parse error during conversion from string")))
}

fn range(text: &str) -> Result<IpNet> {
    let parsed = text.split_once('/').and_then(|(first, length)| {
        let prefix = length.parse().ok().filter(|prefix: &u8| prefix.to_string() == length)?;
        IpNet::new(address(first).ok()?, prefix).ok()
    });
    parsed.ok_or_else(|| error(format!("network address {text:?} parse error during conversion from string")))
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

impl Url {
    fn get<'a>(&self, getter: &str) -> Result<Val<'a>> {
        Ok(match getter {
            "getScheme" => Val::text(&self.scheme),
            "getHost" => Val::text(&self.host),
            "getHostname" => Val::text(self.name_and_port().0),
            "getPort" => Val::text(self.name_and_port().1),
            "getEscapedPath" => {
                let escaped = |byte: u8| match byte.is_ascii_graphic() && !br#""<>\^`{|}"#.contains(&byte) {
                    true => char::from(byte).to_string(),
                    false => format!("%{byte:02X}"),
                };
                Val::text(&self.path.bytes().map(escaped).collect::<String>())
            }
            "getQuery" => {
                let mut values = BTreeMap::<_, Vec<_>>::new();
                for (key, value) in form_urlencoded::parse(self.query.as_bytes()) {
                    values.entry(key).or_default().push(Val::text(&value));
                }
                Val::map(
                    values.into_iter().map(|(key, values)| (Val::text(&key), Val::list(values))).collect(),
                )
            }
            _ => return Err(Error::NoOverload),
        })
    }
}
