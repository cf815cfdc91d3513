//! Finding the hosts that a setting, a command or a line of a log names.

use crate::LogLine;
use crate::words::{has_any, is_sensitive, without_logins};

/// The last word of the name of a setting that holds a host.
const HOST_WORDS: [&str; 17] = [
    "host",
    "hosts",
    "hostname",
    "addr",
    "address",
    "addresses",
    "server",
    "servers",
    "service",
    "svc",
    "endpoint",
    "endpoints",
    "url",
    "uri",
    "brokers",
    "upstream",
    "backend",
];
/// Settings with these words name the program itself, or hosts that it never calls.
const NOT_CALLED: [&str; 15] = [
    "no_proxy",
    "allowed",
    "origin",
    "cors",
    "listen",
    "bind",
    "advertise",
    "image",
    "version",
    "issuer",
    "audience",
    "external",
    "public",
    "redirect",
    "domain",
];
const TOOLS: [&str; 6] = ["curl", "wget", "nc", "nslookup", "ping", "dig"];
const NOT_HOSTS: [&str; 10] =
    ["localhost", "true", "false", "none", "null", "tcp", "udp", "http", "https", "any"];
const NOT_NETWORK: [&str; 8] = ["file", "unix", "s3", "s3a", "gs", "sqlite", "docker", "oci"];
/// What resolvers and their callers write just before a name that they did not find.
const LOOKED_UP: [&str; 11] = [
    "lookup",
    "bad address",
    "resolve host",
    "resolve host:",
    "can't resolve",
    "failed to resolve",
    "can't find",
    "enotfound",
    "in upstream",
    "host name",
    "hostexception:",
];
/// After those words, these are still part of the sentence.
const PLAIN_WORDS: [&str; 12] =
    ["not", "or", "is", "for", "in", "of", "to", "name", "host", "failed", "failure", "error"];
const SEPARATORS: [char; 16] =
    [',', ';', '"', '\'', '`', '(', ')', '[', ']', '{', '}', '<', '>', '|', '=', '\\'];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Address {
    pub host: String,
    pub port: Option<u16>,
    /// The port is only the scheme's, or another variable's.
    pub is_port_implied: bool,
    /// The text around it says that it is an address. Otherwise it only has the shape of one.
    pub is_marked: bool,
}

fn is_host(text: &str) -> bool {
    let is_label = |label: &str| {
        let has_sound_ends = !label.is_empty() && !label.starts_with('-') && !label.ends_with('-');
        has_sound_ends && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    let is_named =
        text.bytes().any(|byte| byte.is_ascii_lowercase()) || text.parse::<std::net::Ipv4Addr>().is_ok();
    is_named && text.len() > 1 && text.split('.').all(is_label) && !NOT_HOSTS.contains(&text)
}

/// `scheme://host:port/path`, or any part of it that has the host.
fn parse(word: &str) -> Option<Address> {
    let (scheme, rest) = word.split_once("://").unwrap_or(("", word));
    // gRPC writes `dns:///host`.
    let rest = if scheme == "dns" { rest.trim_start_matches('/') } else { rest };
    let authority = rest.split(['/', '?', '#']).next()?.trim_end_matches([':', '.']);
    let (host, port) = match authority.split_once(':') {
        Some((host, port)) => (host.trim_end_matches('.'), Some(port.parse().ok()?)),
        None => (authority, None),
    };
    let implied =
        [("http", 80), ("https", 443)].into_iter().find(|(name, _)| *name == scheme && port.is_none());
    let is_qualified = host.ends_with(".svc") || host.contains(".svc.");
    (is_host(host) && !NOT_NETWORK.contains(&scheme)).then(|| Address {
        host: host.to_owned(),
        port: port.or(implied.map(|(_, port)| port)),
        is_port_implied: implied.is_some(),
        is_marked: !scheme.is_empty() || is_qualified,
    })
}

fn names_a_host(name: &str) -> bool {
    let last = name.trim_end_matches(':').rsplit(['_', '-', '.']).next().unwrap_or_default();
    HOST_WORDS.contains(&last.to_lowercase().as_str())
}

/// In the value of a variable.
pub(super) fn in_variable(name: &str, value: &str) -> Vec<Address> {
    if has_any(&name.to_lowercase(), &NOT_CALLED) || (is_sensitive(name) && !names_a_host(name)) {
        return Vec::new();
    }
    // A variable that names a service often holds only a title, such as one for traces.
    let is_title =
        ["service", "svc", "backend", "server"].iter().any(|word| name.to_lowercase().ends_with(word));
    if !names_a_host(name) || value.contains([' ', '=', '$']) {
        return in_text(value);
    }
    let value = without_logins(value);
    let mut addresses: Vec<_> = value.split(',').filter_map(parse).collect();
    addresses.iter_mut().for_each(|address| address.is_marked |= !is_title || address.port.is_some());
    addresses
}

/// In a command line, a script or a file of settings.
pub(super) fn in_text(text: &str) -> Vec<Address> {
    let mut addresses: Vec<Address> = Vec::new();
    for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
        let line = without_logins(line);
        let mut before = "";
        let mut tool = None;
        let mut words = line
            .split(|it: char| it.is_whitespace() || SEPARATORS.contains(&it))
            .filter(|it| !it.is_empty())
            .peekable();
        while let Some(word) = words.next() {
            let is_setting =
                before.starts_with("--") || before.ends_with(':') || before.starts_with(char::is_uppercase);
            let is_host_flag = before == "-h" || (is_setting && names_a_host(before));
            let is_passed_over =
                is_setting && (has_any(&before.to_lowercase(), &NOT_CALLED) || is_sensitive(before));
            // What follows these flags of curl and wget is a file, a header or a body.
            let is_a_tools_value =
                tool.is_some() && ["-o", "-O", "-H", "-d", "-X", "-u", "--header"].contains(&before);
            before = word;
            if TOOLS.contains(&word) {
                tool = Some(word);
            } else if ["&&", "do", "then", "sleep", "echo", "install", "add"].contains(&word)
                || word.starts_with('$')
            {
                tool = None;
            } else if let Some(mut address) =
                parse(word).filter(|it| !is_passed_over && (it.is_marked || !is_a_tools_value))
            {
                let used_by = tool.take();
                if used_by == Some("nc") {
                    address.port = address.port.or(words.peek().and_then(|port| port.parse().ok()));
                }
                let is_named = is_host_flag || used_by.is_some();
                address.is_marked |= is_named && address.port.is_some();
                if is_named || address.is_marked || address.port.is_some() {
                    addresses.push(address);
                }
            }
        }
    }
    addresses
}

/// In a line that tells of a failure. Those that are marked are the names that it says were not found.
pub(super) fn in_log(line: &LogLine) -> Vec<Address> {
    let text = without_logins(&line.text);
    let words: Vec<_> = text.split_whitespace().collect();
    let mut addresses = Vec::new();
    for (position, word) in words.iter().enumerate() {
        let before = words[position.saturating_sub(2)..position].join(" ").to_lowercase();
        let is_looked_up = line.is_lookup_failure() && LOOKED_UP.iter().any(|lead| before.ends_with(lead));
        let port = words.get(position + 1..position + 3).filter(|next| next[0] == "port");
        let port = port.and_then(|next| next[1].trim_end_matches([':', ',', '.']).parse().ok());
        for part in word.split(SEPARATORS) {
            let Some(address) = parse(part) else { continue };
            let is_plain_word = PLAIN_WORDS.contains(&part.trim_end_matches([':', '.']));
            let has_the_shape = address.port.or(port).is_some() || address.host.contains(['.', '-']);
            if !is_plain_word && (is_looked_up || has_the_shape) {
                addresses.push(Address { port: address.port.or(port), is_marked: is_looked_up, ..address });
            }
        }
    }
    addresses
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With `!` after one that is marked.
    fn listed(addresses: Vec<Address>) -> String {
        let text = |it: &Address| {
            let port = it.port.map(|port| format!(":{port}")).unwrap_or_default();
            format!("{}{port}{}", it.host, if it.is_marked { "!" } else { "" })
        };
        addresses.iter().map(text).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn variables() {
        for (name, value, expected) in [
            ("DB_HOST", "db", "db!"),
            ("CART_ADDR", "cart:7070", "cart:7070!"),
            ("KAFKA_BROKERS", "k-0.k:9092,k-1.k:9092", "k-0.k:9092! k-1.k:9092!"),
            ("DATABASE_URL", "postgres://me:p=a,ss@db.data.svc:5432/shop?ssl=off", "db.data.svc:5432!"),
            ("DSN", "me:word@db:3306/shop", "db:3306"),
            ("API", "http://api/v1", "api:80!"),
            ("DD_SERVICE", "shop", "shop"),
            ("NO_PROXY", "a.b.svc", ""),
            ("LISTEN_ADDR", "web:80", ""),
            ("DB_PASSWORD", "db:1234", ""),
            ("API_URL", "http://$(HOST):80", ""),
            ("HOST", "localhost", ""),
            ("AT", "12:30", ""),
            ("MODE", "fast", ""),
            ("BUCKET_URL", "s3://pictures", ""),
        ] {
            assert_eq!(listed(in_variable(name, value)), expected, "{name}");
        }
    }

    #[test]
    fn commands() {
        for (text, expected) in [
            ("until nc -z db 5432; do sleep 1; done", "db:5432!"),
            ("while true; do wget -T 2 -qO- http://web:8080/a; sleep 1; done", "web:8080!"),
            ("curl -s -o out web", "web"),
            ("serve --upstream=api:81 --listen=web:80 --token abc:12", "api:81!"),
            ("apk add curl && serve now", ""),
            ("# http://old\nproxy_pass http://api:80;", "api:80!"),
        ] {
            assert_eq!(listed(in_text(text)), expected, "{text}");
        }
    }

    #[test]
    fn logs() {
        for (line, expected) in [
            ("dial tcp: lookup db on 10.96.0.10:53: no such host", "db! 10.96.0.10:53"),
            ("wget: bad address 'api:80'", "api:80!"),
            ("curl: (6) Could not resolve host: api", "api!"),
            ("java.net.UnknownHostException: db: Name or service not known", "db!"),
            ("[emerg] host not found in upstream \"api\" in /etc/nginx.conf:3", "api!"),
            ("Failed to connect to web port 80 after 1 ms: Connection refused", "web:80"),
            ("wget: can't connect to remote host (10.0.0.7): Connection refused", "10.0.0.7"),
            ("could not connect to server: Connection refused", ""),
            ("could not translate host name \"db\" to address: Name or service not known", "db!"),
            ("lookup db: no such host (attempt 3)", "db!"),
            ("DNS lookup failed: no such host", ""),
            ("timeout: can't find config", ""),
        ] {
            assert_eq!(listed(in_log(&LogLine::read_all(line.as_bytes())[0])), expected, "{line}");
        }
    }
}
