//! URLs. Go's rules are neither RFC 3986's nor the browsers', so no crate has them.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::digits;
use super::quote::quote;

const UNRESERVED: &str = "-_.~";
const DELIMITERS: &str = "!$&'()*+,;=:";
const ESCAPED_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'$')
    .remove(b'&')
    .remove(b'+')
    .remove(b',')
    .remove(b'/')
    .remove(b':')
    .remove(b';')
    .remove(b'=')
    .remove(b'@');

#[derive(Debug, Default, PartialEq)]
pub struct Url {
    pub(crate) scheme: String,
    /// With its port.
    pub(crate) host: String,
    pub(crate) escaped_path: String,
    user: Option<String>,
    /// What follows the scheme in such as `mailto:a`.
    opaque: String,
    raw_query: Option<String>,
    fragment: String,
}

type Result<T> = std::result::Result<T, String>;

impl Url {
    /// An absolute URL or path, as in a request line.
    pub(crate) fn of_request(text: &str) -> Result<Self> {
        Self::read(text, true).map_err(|cause| format!("parse {}: {cause}", quote(text)))
    }

    /// Of text that [`Self::of_request`] takes.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        let url = Self::read(rest, false).and_then(|url| Ok(Self { fragment: decoded(fragment)?, ..url }));
        url.map_err(|cause| format!("parse {}: {cause}", quote(text)))
    }

    fn read(text: &str, is_request: bool) -> Result<Self> {
        if text.contains(|letter: char| letter.is_ascii_control()) {
            return Err("net/url: invalid control character in URL".to_owned());
        }
        match text {
            "" => return Err("empty url".to_owned()),
            "*" => return Ok(Self { escaped_path: text.to_owned(), ..Self::default() }),
            _ if text.starts_with(':') => return Err("missing protocol scheme".to_owned()),
            _ => {}
        }
        let (scheme, rest) =
            text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", text));
        let (mut path, query) =
            rest.split_once('?').map_or((rest, None), |(path, query)| (path, Some(query)));
        let mut url = Self {
            scheme: scheme.to_ascii_lowercase(),
            raw_query: query.map(str::to_owned),
            ..Self::default()
        };
        if !path.starts_with('/') {
            if scheme.is_empty() {
                return Err("invalid URI for request".to_owned());
            }
            return Ok(Self { opaque: path.to_owned(), ..url });
        }
        let may_have_host = !scheme.is_empty() || !is_request && !path.starts_with("///");
        if let Some(rest) = path.strip_prefix("//").filter(|_| may_have_host) {
            let authority;
            (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let (user, host) =
                authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
            url.host = read_host(host)?;
            url.user = user.map(read_user).transpose()?;
        }
        url.escaped_path = escaped_path(path)?;
        Ok(url)
    }

    pub(crate) fn hostname_and_port(&self) -> (&str, &str) {
        let split = self.host.rsplit_once(':').filter(|(_, port)| digits(port).1.is_empty());
        let (name, port) = split.unwrap_or((&self.host, ""));
        (name.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(name), port)
    }

    /// A pair that cannot be read is left out.
    pub(crate) fn query(&self) -> BTreeMap<String, Vec<String>> {
        let mut values = BTreeMap::<_, Vec<_>>::new();
        let pairs = self.raw_query.as_deref().unwrap_or_default().split('&');
        for pair in pairs.filter(|pair| !pair.is_empty() && !pair.contains(';')) {
            let pair = pair.replace('+', " ");
            let (key, value) = pair.split_once('=').unwrap_or((&pair, ""));
            if let (Ok(key), Ok(value)) = (decoded(key), decoded(value)) {
                values.entry(key).or_default().push(value);
            }
        }
        values
    }
}

fn is_among(letter: char, marks: &[&str]) -> bool {
    letter.is_ascii_alphanumeric() || marks.iter().any(|marks| marks.contains(letter))
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|letter| is_among(letter, &["+-."]))
}

/// Each `%` must start an escape whose byte is `allowed`.
fn check_escapes(text: &str, allowed: impl Fn(u8) -> bool) -> Result<()> {
    for (start, _) in text.match_indices('%') {
        let escape = &text[start..text.ceil_char_boundary(start + 3)];
        let byte =
            u8::from_str_radix(&escape[1..], 16).ok().filter(|_| escape.len() == 3 && !escape.contains('+'));
        if !byte.is_some_and(&allowed) {
            return Err(format!("invalid URL escape {}", quote(escape)));
        }
    }
    Ok(())
}

fn decoded(text: &str) -> Result<String> {
    check_escapes(text, |_| true)?;
    Ok(percent_decode_str(text).decode_utf8_lossy().into_owned())
}

fn read_user(text: &str) -> Result<String> {
    if !text.chars().all(|letter| is_among(letter, &[UNRESERVED, DELIMITERS, "%@"])) {
        return Err("net/url: invalid userinfo".to_owned());
    }
    decoded(text)
}

fn is_host_letter(letter: char) -> bool {
    is_among(letter, &[UNRESERVED, DELIMITERS, "[]<>\"%"])
}

fn read_host(text: &str) -> Result<String> {
    let check_port = |port: &str| match port.strip_prefix(':').map(digits) {
        _ if port.is_empty() => Ok(()),
        Some((_, "")) => Ok(()),
        _ => Err(format!("invalid port {} after host", quote(port))),
    };
    let Some((_, bracketed)) = text.rsplit_once('[') else {
        check_port(text.rfind(':').map_or("", |colon| &text[colon..]))?;
        return decoded_host(text, false);
    };
    let (literal, port) = bracketed.rsplit_once(']').ok_or("missing ']' in host")?;
    check_port(port)?;
    let (address, zone) = literal.split_at(literal.find("%25").unwrap_or(literal.len()));
    let address = decoded_host(address, false)?;
    let zone = decoded_host(zone, true)?;
    if address.parse::<Ipv6Addr>().is_err() || zone == "%" {
        return Err("invalid IP-literal".to_owned());
    }
    Ok(format!("[{address}{zone}]{port}"))
}

/// A name may escape only what is not ASCII, and a zone only what is.
fn decoded_host(text: &str, is_zone: bool) -> Result<String> {
    let stray = text.char_indices().find(|(_, letter)| letter.is_ascii() && !is_host_letter(*letter));
    let is_allowed = |byte: u8| match byte {
        b'%' => true,
        _ if is_zone => byte == b' ' || is_host_letter(byte.into()),
        _ => !byte.is_ascii(),
    };
    // The first fault is the one that is told.
    let first_escape_after =
        |(byte, _)| text.match_indices('%').map(|(start, _)| start).find(|start| *start > byte);
    check_escapes(&text[..stray.and_then(first_escape_after).unwrap_or(text.len())], is_allowed)?;
    match stray {
        Some((_, letter)) => Err(format!("invalid character {} in host name", quote(&letter.to_string()))),
        None => decoded(text),
    }
}

/// A path that is well escaped stays as it was written.
fn escaped_path(text: &str) -> Result<String> {
    check_escapes(text, |_| true)?;
    if text.chars().all(|letter| is_among(letter, &[UNRESERVED, DELIMITERS, "@[]%/"])) {
        return Ok(text.to_owned());
    }
    let bytes: Vec<_> = percent_decode_str(text).collect();
    Ok(percent_encode(&bytes, ESCAPED_IN_A_PATH).to_string())
}
