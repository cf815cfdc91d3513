//! `FROM` and `TO[:PORT]`, as they are typed.

use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};

use crate::cluster::object_name;
use crate::target::ObjectKind;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Place {
    Object {
        namespace: Option<String>,
        kind: ObjectKind,
        name: String,
    },
    Address(IpAddr),
    /// A pod in the current namespace, or else a host name.
    Word(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum PortWord {
    Number(u16),
    Name(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Destination {
    pub place: Place,
    pub port: Option<PortWord>,
    /// As the API spells it.
    pub protocol: Option<&'static str>,
}

/// An address, or `[NAMESPACE/][KIND/]NAME`. Of two words, the first is a kind if it can be.
pub(super) fn place(text: &str) -> Result<Place> {
    if let Ok(address) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok(Place::Address(address.to_canonical()));
    }
    let (namespace, kind, name) = match text.split('/').collect::<Vec<_>>()[..] {
        [word] => return object_name(&word.trim_end_matches('.').to_lowercase()).map(Place::Word),
        [first, name] => match ObjectKind::named(first) {
            Ok(kind) => (None, kind, name),
            Err(_) => (Some(first), ObjectKind::Pod, name),
        },
        [namespace, kind, name] => (Some(namespace), ObjectKind::named(kind)?, name),
        _ => bail!("it is neither an address nor [NAMESPACE/][KIND/]NAME"),
    };
    Ok(Place::Object { namespace: namespace.map(object_name).transpose()?, kind, name: object_name(name)? })
}

pub(super) fn destination(text: &str) -> Result<Destination> {
    if let Some((scheme, rest)) = text.split_once("://") {
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let mut to = destination(authority.rsplit('@').next().unwrap_or_default())?;
        let usual = [("http", 80), ("https", 443)].into_iter().find(|(known, _)| *known == scheme);
        to.port = to.port.or(usual.map(|(_, port)| PortWord::Number(port)));
        return Ok(to);
    }
    let is_address = text.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let Some((text, port)) = text.rsplit_once(':').filter(|_| !is_address) else {
        return Ok(Destination { place: place(text)?, port: None, protocol: None });
    };
    let (port, protocol) = match port.split_once('/') {
        Some((port, protocol)) => (port, Some(protocol_named(protocol)?)),
        None => (port, None),
    };
    let port = if port.contains(|c: char| c.is_ascii_alphabetic()) {
        PortWord::Name(port.to_owned())
    } else {
        let number = port.parse().with_context(|| format!("{port:?} is not a port"))?;
        ensure!(number > 0, "0 is not a port");
        PortWord::Number(number)
    };
    Ok(Destination { place: place(text)?, port: Some(port), protocol })
}

fn protocol_named(word: &str) -> Result<&'static str> {
    let known = ["TCP", "UDP", "SCTP"].into_iter().find(|protocol| protocol.eq_ignore_ascii_case(word));
    known.with_context(|| format!("{word:?} is not TCP, UDP or SCTP"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_is_read_as_it_is_typed() {
        for (text, expected) in [
            ("web", Some("web")),
            ("shop/web:80", Some("shop/pod/web Number(80)")),
            ("svc/web:http", Some("service/web Name(\"http\")")),
            ("kube-system/svc/kube-dns:53/udp", Some("kube-system/service/kube-dns Number(53) UDP")),
            ("job/pod/a", Some("job/pod/a")),
            ("192.0.2.1:443", Some("192.0.2.1 Number(443)")),
            ("fd00::80", Some("fd00::80")),
            ("[fd00::1]:80/SCTP", Some("fd00::1 Number(80) SCTP")),
            ("web:0", None),
            ("web:65536", None),
            ("web:", None),
            ("web:80/icmp", None),
            ("../secrets", None),
            ("http://web", Some("web Number(80)")),
            ("postgres://me:secret@DB.data.svc.:5432/shop?a=b", Some("db.data.svc Number(5432)")),
        ] {
            let found = destination(text).ok().map(|Destination { place, port, protocol }| {
                let place = match place {
                    Place::Address(address) => address.to_string(),
                    Place::Word(word) => word,
                    Place::Object { namespace: Some(namespace), kind, name } => {
                        format!("{namespace}/{kind}/{name}")
                    }
                    Place::Object { namespace: None, kind, name } => format!("{kind}/{name}"),
                };
                let words = [Some(place), port.map(|port| format!("{port:?}")), protocol.map(String::from)];
                words.into_iter().flatten().collect::<Vec<_>>().join(" ")
            });
            assert_eq!(found.as_deref(), expected, "{text}");
        }
    }
}
