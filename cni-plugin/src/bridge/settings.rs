//! The bridge's keys, checked.

use crate::host_local::Request;
use crate::netlink::parse_mac;
use crate::policy_gate::Admission;
use crate::protocol::{Attachment, Config, Dns, Error, Result, is_identifier, is_interface_name};

const NOT_BUILT: [&str; 3] = ["vlan", "vlanTrunk", "macspoofchk"];

pub(super) enum Ipam<T> {
    /// Layer 2 only.
    None,
    HostLocal(T),
    Other(String),
}

impl Ipam<()> {
    pub(super) fn of(config: &Config) -> Result<Self> {
        match config.get::<String>("ipam.type")?.as_str() {
            "" => Ok(Self::None),
            "host-local" => Ok(Self::HostLocal(())),
            // Any of these would be this program again, and so on without end.
            name if is_identifier(name) && !matches!(name, "bridge" | "podpath-cni") => {
                Ok(Self::Other(name.to_owned()))
            }
            name => Err(Error::bad_config(format!("ipam.type {name:?} is not the name of an IPAM plugin"))),
        }
    }
}

pub(super) fn bridge_name(config: &Config) -> Result<String> {
    match config.get::<String>("bridge")? {
        name if name.is_empty() => Ok("cni0".to_owned()),
        name if is_interface_name(&name) => Ok(name),
        name => Err(Error::bad_config(format!("bridge {name:?} is not a valid interface name"))),
    }
}

pub struct Bridge {
    pub(super) name: String,
    pub(super) mtu: Option<u32>,
    pub(super) is_gateway: bool,
    pub(super) is_default_gateway: bool,
    pub(super) force_address: bool,
    pub(super) masquerade: bool,
    pub(super) hairpin: bool,
    pub(super) promiscuous: bool,
    pub(super) isolated: bool,
    pub(super) detect_duplicates: bool,
    pub(super) leave_down: bool,
    pub(super) reach_routed_pods: bool,
    pub(super) route_between_pods: bool,
    pub(super) admission: Option<Admission>,
    pub(super) mac: Option<[u8; 6]>,
    pub(super) dns: Dns,
    pub(super) ipam: Ipam<Request>,
}

impl Bridge {
    pub(crate) fn read(config: &Config, attachment: &Attachment) -> Result<Self> {
        config.refuse(&NOT_BUILT)?;
        let macs = [
            config.get("runtimeConfig.mac")?,
            config.get("args.cni.mac")?,
            attachment.argument("MAC")?.unwrap_or_default().to_owned(),
        ];
        let is_default_gateway = config.get("isDefaultGateway")?;
        let admission = Admission::read(config, attachment)?;
        let bridge = Self {
            name: bridge_name(config)?,
            mtu: Some(config.get("mtu")?).filter(|mtu| *mtu > 0),
            is_gateway: config.get("isGateway")? || is_default_gateway,
            is_default_gateway,
            force_address: config.get("forceAddress")?,
            masquerade: config.get("ipMasq")?,
            hairpin: config.get("hairpinMode")?,
            promiscuous: config.get("promiscMode")?,
            isolated: port_isolation(config)?,
            detect_duplicates: config.get("enabledad")?,
            leave_down: config.get("disableContainerInterface")?,
            reach_routed_pods: config.get("reachRoutedPods")?,
            // Policies rest on it. Multus may hold a copy of the config that has only the socket.
            route_between_pods: config.get("routeBetweenPods")? || admission.is_some(),
            admission,
            mac: macs.iter().find(|mac| !mac.is_empty()).map(|mac| mac_address(mac)).transpose()?,
            dns: config.get("dns")?,
            ipam: match Ipam::of(config)? {
                Ipam::None => Ipam::None,
                Ipam::HostLocal(()) => Ipam::HostLocal(Request::read(config, attachment)?),
                Ipam::Other(plugin) => Ipam::Other(plugin),
            },
        };
        if bridge.hairpin && bridge.promiscuous {
            return Err(Error::bad_config("hairpinMode and promiscMode cannot both be set"));
        }
        if bridge.route_between_pods && (!bridge.is_gateway || matches!(bridge.ipam, Ipam::None)) {
            return Err(Error::bad_config("routeBetweenPods and policySocket need isGateway and ipam"));
        }
        if bridge.leave_down && !matches!(bridge.ipam, Ipam::None) {
            return Err(Error::bad_config("disableContainerInterface cannot be used with ipam"));
        }
        Ok(bridge)
    }
}

/// Configs in wide use quote it, which the stock plugins before 1.7 let pass.
fn port_isolation(config: &Config) -> Result<bool> {
    let quoted = config.get::<String>("portIsolation").ok().and_then(|text| text.parse().ok());
    quoted.map_or_else(|| config.get("portIsolation"), Ok)
}

fn mac_address(text: &str) -> Result<[u8; 6]> {
    parse_mac(text).ok_or_else(|| Error::bad_config(format!("{text:?} is not a MAC address")))
}
