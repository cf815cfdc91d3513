//! The comment of a host port's rule, which is its only record.

use std::fmt;
use std::net::IpAddr;

use super::settings::Mapping;
use crate::protocol::{AttachmentId, hex_digest};

const DIGITS: usize = 16;

#[derive(PartialEq)]
pub(super) struct Label {
    network: String,
    attachment: String,
    pub protocol: u8,
    pub host_port: u16,
    pub pod: IpAddr,
}

/// What a rule is looked up by. Each has an empty chain of this name for as long as it has rules, since the
/// kernel finds a chain by name at once, and a rule only by listing all.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Owner(String);

impl Owner {
    pub(super) fn attachment(network: &str, id: &AttachmentId) -> Self {
        Self::of_attachment_key(&id.key(network, DIGITS))
    }

    pub(super) fn address(network: &str, pod: IpAddr) -> Self {
        Self::of_address_in(&hex_digest(network, DIGITS), pod)
    }

    pub(super) fn chain(&self) -> &str {
        &self.0
    }

    fn of_attachment_key(key: &str) -> Self {
        Self(format!("attachment_{key}"))
    }

    fn of_address_in(network_key: &str, pod: IpAddr) -> Self {
        Self(format!("address_{network_key}_{}", pod.to_string().replace(['.', ':'], "_")))
    }
}

impl Label {
    pub(super) fn new(network: &str, id: &AttachmentId, mapping: &Mapping, pod: IpAddr) -> Self {
        Self {
            network: hex_digest(network, DIGITS),
            attachment: id.key(network, DIGITS),
            protocol: mapping.protocol as u8,
            host_port: mapping.host_port.get(),
            pod,
        }
    }

    pub(super) fn is_in(&self, network: &str) -> bool {
        self.network == hex_digest(network, DIGITS)
    }

    pub(super) fn attachment(&self) -> Owner {
        Owner::of_attachment_key(&self.attachment)
    }

    pub(super) fn owners(&self) -> [Owner; 2] {
        [self.attachment(), Owner::of_address_in(&self.network, self.pod)]
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let ["v1", network, attachment, protocol, port, pod] = text.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        // They go into scripts again, as parts of names.
        let is_digest = |text: &str| text.bytes().all(|digit| digit.is_ascii_hexdigit());
        if !is_digest(network) || !is_digest(attachment) {
            return None;
        }
        Some(Self {
            network: network.into(),
            attachment: attachment.into(),
            protocol: protocol.parse().ok()?,
            host_port: port.parse().ok()?,
            pod: pod.parse().ok()?,
        })
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1 {} {} {} {} {}", self.network, self.attachment, self.protocol, self.host_port, self.pod)
    }
}
