//! The host ports that a config asks for.

use std::net::IpAddr;
use std::num::NonZeroU16;

use serde::Deserialize;

use super::conditions::Conditions;
use crate::protocol::blank_as_none;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Protocol {
    #[default]
    Tcp = 6,
    Udp = 17,
    Sctp = 132,
}

impl Protocol {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
            Self::Sctp => "sctp",
        }
    }
}

impl TryFrom<String> for Protocol {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let known = [Self::Tcp, Self::Udp, Self::Sctp]
            .into_iter()
            .find(|known| text.is_empty() || known.name().eq_ignore_ascii_case(&text));
        known.ok_or_else(|| format!("the protocol {text:?} is not tcp, udp or sctp"))
    }
}

#[derive(Deserialize)]
pub(super) struct Mapping {
    #[serde(rename = "hostport")]
    pub(super) host_port: NonZeroU16,
    #[serde(rename = "containerport")]
    pub(super) container_port: NonZeroU16,
    #[serde(default)]
    pub(super) protocol: Protocol,
    #[serde(default, rename = "hostip", deserialize_with = "blank_as_none")]
    pub(super) host_ip: Option<IpAddr>,
}

#[derive(Default)]
pub(crate) struct Portmap {
    pub(super) mappings: Vec<Mapping>,
    pub(super) snat: bool,
    pub(super) masquerade_all: bool,
    pub(super) conditions_v4: Conditions,
    pub(super) conditions_v6: Conditions,
}
