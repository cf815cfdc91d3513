//! Brings a pod's `lo` up.

use ipnet::{IpNet, Ipv4Net};
use serde_json::Value;

use crate::pod::open_pod;
use crate::protocol::{Address, Attachment, Config, Context, Interface, Outcome, Result};

const NAME: &str = "lo";

pub fn add(attachment: &Attachment, config: &Config) -> Result<Value> {
    let (_, pod) = open_pod(attachment)?;
    pod.set_up(NAME).cannot("set lo up")?;
    if let Some(previous) = &config.previous {
        return Ok(previous.clone());
    }
    let sandbox = Some(attachment.namespace.display().to_string());
    let interface = Interface { name: NAME.to_owned(), mac: pod.link(NAME).cannot("read lo")?.mac, sandbox };
    let address = IpNet::V4(Ipv4Net::new_assert(std::net::Ipv4Addr::LOCALHOST, 8));
    let ips = vec![Address { address, gateway: None, interface: 0 }];
    Ok(Outcome { interfaces: vec![interface], ips, routes: Vec::new() }.to_json(config.version))
}
