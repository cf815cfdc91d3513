//! The nftables table of the host ports.

use std::fmt;
use std::io::Result;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use serde_json::Value;

use super::settings::{Mapping, Portmap};
use crate::netlink::netfilter;
use crate::nft;
use crate::program::run_tool;
use crate::protocol::{AttachmentId, hex_digest};

const TABLE: &str = "podpath_hostports";
const FORWARDS: &str = "forwards";
const HAIRPINS: &str = "hairpins";
const DIGITS: usize = 16;

/// A rule's comment.
#[derive(PartialEq)]
pub(super) struct Label {
    network: String,
    attachment: String,
    pub protocol: u8,
    pub host_port: u16,
    pub pod: IpAddr,
}

impl Label {
    pub(super) fn new(network: &str, id: &AttachmentId, mapping: &Mapping, pod: IpAddr) -> Self {
        let protocol = mapping.protocol as u8;
        let host_port = mapping.host_port.get();
        Self {
            network: hex_digest(network, DIGITS),
            attachment: id.key(network, DIGITS),
            protocol,
            host_port,
            pod,
        }
    }

    pub(super) fn is_in(&self, network: &str) -> bool {
        self.network == hex_digest(network, DIGITS)
    }

    pub(super) fn is_for(&self, network: &str, id: &AttachmentId) -> bool {
        self.attachment == id.key(network, DIGITS)
    }

    fn parse(text: &str) -> Option<Self> {
        let ["v1", network, attachment, protocol, port, pod] = text.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let protocol = protocol.parse().ok()?;
        let host_port = port.parse().ok()?;
        let pod = pod.parse().ok()?;
        Some(Self { network: network.into(), attachment: attachment.into(), protocol, host_port, pod })
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1 {} {} {} {} {}", self.network, self.attachment, self.protocol, self.host_port, self.pod)
    }
}

pub(super) struct Rule {
    chain: &'static str,
    handle: u64,
    pub label: Label,
}

impl Rule {
    pub(super) fn forwards(&self) -> bool {
        self.chain == FORWARDS
    }

    pub(super) fn deletion(&self) -> String {
        format!("delete rule inet {TABLE} {} handle {}\n", self.chain, self.handle)
    }
}

pub(super) fn list() -> Result<Vec<Rule>> {
    if !netfilter::exists(TABLE, None) {
        return Ok(Vec::new());
    }
    let listing: Value =
        serde_json::from_str(&run_tool("nft", &["--json", "list", "table", "inet", TABLE], "")?)?;
    let read = |item: &Value| {
        let rule = item.get("rule")?;
        let chain = [FORWARDS, HAIRPINS].into_iter().find(|chain| rule["chain"] == *chain)?;
        Some(Rule {
            chain,
            handle: rule["handle"].as_u64()?,
            label: Label::parse(rule["comment"].as_str()?)?,
        })
    };
    Ok(listing["nftables"].as_array().into_iter().flatten().filter_map(read).collect())
}

/// What all host ports share. It stays once made, as `route_localnet` does, which its last chain makes safe.
pub(super) fn table() -> String {
    // Only what is addressed to this host: traffic that passes through is not ours, whatever its port.
    let to_here = [format!("fib daddr type local jump {FORWARDS}")];
    let not_from_here = ["iif != lo ip daddr 127.0.0.0/8 ct state new ct status & dnat == 0 drop".to_owned()];
    [
        format!(
            "add table inet {TABLE}\nadd chain inet {TABLE} {FORWARDS}\nadd chain inet {TABLE} {HAIRPINS}\n"
        ),
        nft::chain(TABLE, "prerouting", "nat hook prerouting priority -100", &to_here),
        nft::chain(TABLE, "output", "nat hook output priority -100", &to_here),
        nft::chain(TABLE, "postrouting", nft::SOURCE_NAT, &[format!("ct status dnat jump {HAIRPINS}")]),
        nft::chain(TABLE, "loopback_guard", "filter hook input priority 0", &not_from_here),
    ]
    .concat()
}

/// The newest rule for a port comes first, so a pod that got no DEL does not keep it.
pub(super) fn forward(portmap: &Portmap, mapping: &Mapping, pod: IpNet, label: &Label) -> String {
    let ip = nft::family(pod.addr());
    let protocol = mapping.protocol.name();
    let Mapping { host_port, container_port, .. } = mapping;
    let to = match mapping.host_ip.filter(|address| !address.is_unspecified()) {
        Some(address) => format!("{ip} daddr {address}"),
        None if pod.addr().is_ipv4() => "meta nfproto ipv4".to_owned(),
        // The kernel does not route ::1 out of the host.
        None => "ip6 daddr != ::1".to_owned(),
    };
    let target = SocketAddr::new(pod.addr(), container_port.get());
    let mut script = format!(
        "insert rule inet {TABLE} {FORWARDS} {to} {protocol} dport {host_port} dnat {ip} to {target} comment \"{label}\"\n"
    );
    // The pod would answer these sources directly, past the host that must undo the translation.
    let sources = match (portmap.snat, portmap.masquerade_all) {
        (false, _) => vec![],
        (true, true) => vec![String::new()],
        (true, false) if pod.addr().is_ipv4() => {
            vec![format!("ip saddr {}", pod.trunc()), "ip saddr 127.0.0.0/8".to_owned()]
        }
        (true, false) => vec![format!("ip6 saddr {}", pod.trunc())],
    };
    for from in sources {
        let flow = format!(
            "{ip} daddr {} {protocol} dport {container_port} ct original proto-dst {host_port}",
            pod.addr()
        );
        script += &format!("add rule inet {TABLE} {HAIRPINS} {from} {flow} masquerade comment \"{label}\"\n");
    }
    script
}
