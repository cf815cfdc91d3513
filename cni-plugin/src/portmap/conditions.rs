//! `conditionsV4` and `conditionsV6`: which packets a host port takes.
//!
//! Stock passes the words to iptables or nft as they are. Here they are read, so that they can say nothing else.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::netlink::Family;
use crate::protocol::{Code, Config, Error, Result};

/// Displayed as nft's matches, all of which must hold.
#[derive(Default)]
pub(super) struct Conditions(Vec<String>);

impl Conditions {
    pub(super) fn read(config: &Config, key: &str, family: Family) -> Result<Self> {
        let given = config.get::<Vec<String>>(key)?.join(" ");
        Self::parse(&given, family).ok_or_else(|| {
            let message = format!(
                "podpath-cni does not support {key} {given:?}: it matches only source, destination and input interface"
            );
            Error::new(Code::Unsupported, message)
        })
    }

    fn parse(text: &str, family: Family) -> Option<Self> {
        let mut words = text.split_whitespace().peekable();
        let mut matches = Vec::new();
        while words.peek().is_some() {
            let mut is_negated = words.next_if_eq(&"!").is_some();
            let field = match words.next()? {
                "-s" | "--source" | "--src" => "saddr",
                "-d" | "--destination" | "--dst" => "daddr",
                "-i" | "--in-interface" | "iifname" => "iifname",
                word if word == family.name() => {
                    words.next_if(|field| matches!(*field, "saddr" | "daddr"))?
                }
                _ => return None,
            };
            is_negated ^= words.next_if_eq(&"!=").is_some();
            let operator = if is_negated { "!=" } else { "==" };
            let mut value = words.next()?.to_owned();
            while value.starts_with('{') && !value.ends_with('}') {
                value += words.next()?;
            }
            matches.push(match field {
                "iifname" => format!("iifname {operator} \"{}\"", interface(&value)?),
                _ => format!("{} {field} {operator} {{ {} }}", family.name(), ranges(&value, family)?),
            });
        }
        Some(Self(matches))
    }
}

/// A name, or the start of one before iptables' `+` or nft's `*`.
fn interface(text: &str) -> Option<String> {
    let pattern = text.trim_matches('"');
    let start = pattern.strip_suffix(['+', '*']);
    let name = start.unwrap_or(pattern);
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    if !is_plain || !(1..=15).contains(&name.len()) {
        return None;
    }
    Some(if start.is_some() { format!("{name}*") } else { name.to_owned() })
}

fn ranges(list: &str, family: Family) -> Option<String> {
    let mut ranges = Vec::new();
    for item in list.trim_matches(['{', '}']).split(',') {
        let range = item.parse().ok().or_else(|| item.parse::<IpAddr>().ok().map(IpNet::from))?;
        if range.addr().is_ipv4() != (family == Family::Ip) {
            return None;
        }
        ranges.push(range);
    }
    // nft refuses ranges that overlap.
    let merged: Vec<_> = IpNet::aggregate(&ranges).iter().map(IpNet::to_string).collect();
    Some(merged.join(", "))
}

impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_backends_words_are_read_and_nothing_else_gets_through() {
        for (given, expected) in [
            ("", Some("")),
            ("! -d 192.0.2.0/24", Some("ip daddr != { 192.0.2.0/24 }")),
            ("ip daddr != 192.0.2.0/24", Some("ip daddr != { 192.0.2.0/24 }")),
            ("-s 10.0.0.1,10.0.0.7/8 ! -i cni+", Some("ip saddr == { 10.0.0.0/8 } iifname != \"cni*\"")),
            ("ip saddr { 1.1.1.1, 2.2.2.2 }", Some("ip saddr == { 1.1.1.1/32, 2.2.2.2/32 }")),
            ("iifname \"eth0\"", Some("iifname == \"eth0\"")),
            ("-d fc00::/7", None),
            ("ip6 daddr fc00::/7", None),
            ("-m mark --mark 1", None),
            ("-s", None),
            ("ip saddr { 1.1.1.1", None),
            ("-i a\";flush", None),
            ("-s 1.1.1.1 ; flush ruleset", None),
        ] {
            let read = Conditions::parse(given, Family::Ip).map(|it| it.to_string());
            assert_eq!(read.as_deref(), expected, "{given}");
        }
    }
}
