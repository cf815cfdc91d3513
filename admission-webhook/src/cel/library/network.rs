//! Kubernetes' URLs, IP addresses and CIDR ranges.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::cel::{Error, Meter, Result, Val, error};

pub const DECLARED: &str =
    "url/1 isURL/1 .getScheme/0 .getHost/0 .getHostname/0 .getPort/0 .getEscapedPath/0 .getQuery/0
    ip/1 isIP/1 ip.isCanonical/1 .family/0 .isUnspecified/0 .isLoopback/0 .isLinkLocalMulticast/0
    .isLinkLocalUnicast/0 .isGlobalUnicast/0 cidr/1 isCIDR/1 .containsIP/1 .containsCIDR/1 .ip/0 .masked/0
    .prefixLength/0";

pub fn call<'a>(name: &str, arguments: &[Val<'a>], meter: &Meter) -> Result<Val<'a>> {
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

/// An absolute URL or an absolute path, as written. The `url` crate would normalise host, port and path.
#[derive(Debug, Default, PartialEq)]
pub struct Url {
    scheme: String,
    host: String,
    path: String,
    query: String,
}

impl Url {
    fn parse(text: &str) -> Option<Self> {
        let whole =
            text.split('#').next().filter(|_| !text.contains(|letter: char| letter.is_ascii_control()))?;
        let (rest, query) = whole.split_once('?').unwrap_or((whole, ""));
        let mut url = Self { query: query.into(), ..Self::default() };
        if rest.starts_with('/') {
            url.path = rest.into();
        } else {
            let (scheme, rest) = rest.split_once(':')?;
            let in_scheme = |letter: char| letter.is_ascii_alphanumeric() || "+-.".contains(letter);
            if !scheme.starts_with(|first: char| first.is_ascii_alphabetic())
                || !scheme.chars().all(in_scheme)
            {
                return None;
            }
            url.scheme = scheme.to_ascii_lowercase();
            if let Some(rest) = rest.strip_prefix("//") {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                if authority.contains([' ', '\\', '^', '`', '{', '|', '}']) {
                    return None;
                }
                (url.host, url.path) = (authority.rsplit('@').next()?.into(), path.into());
            } else if rest.starts_with('/') {
                url.path = rest.into();
            }
        }
        let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        let valid = url.name_and_port().1.bytes().all(|byte| byte.is_ascii_digit())
            && url.host.starts_with('[') == url.host.contains(']')
            && url.path.split('%').skip(1).all(is_escape);
        valid.then_some(url)
    }

    fn name_and_port(&self) -> (&str, &str) {
        let (name, port) =
            self.host.rsplit_once(':').filter(|_| !self.host.ends_with(']')).unwrap_or((&self.host, ""));
        (name.trim_start_matches('[').trim_end_matches(']'), port)
    }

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
