//! The result of an ADD.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Version;

#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub interfaces: Vec<Interface>,
    pub ips: Vec<Address>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<Route>,
}

#[derive(Debug, Serialize)]
pub struct Interface {
    pub name: String,
    pub mac: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Address {
    pub address: IpNet,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway: Option<IpAddr>,
    /// A position in `interfaces`.
    pub interface: usize,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Route {
    pub dst: IpNet,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gw: Option<IpAddr>,
}

impl Outcome {
    pub fn to_json(&self, version: Version) -> Value {
        let mut result = json!(self);
        result["cniVersion"] = json!(version.as_str());
        if version < Version::V1 {
            result["dns"] = json!({});
            for (position, ip) in self.ips.iter().enumerate() {
                result["ips"][position]["version"] =
                    json!(if ip.address.addr().is_ipv4() { "4" } else { "6" });
            }
        }
        result
    }
}
