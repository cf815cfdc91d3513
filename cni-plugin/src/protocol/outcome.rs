//! The result of an ADD, in every version of the specification.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Version, blank_as_none};

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Outcome {
    pub interfaces: Vec<Interface>,
    pub ips: Vec<Address>,
    pub routes: Vec<Route>,
    pub dns: Dns,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Interface {
    pub name: String,
    pub mac: Option<String>,
    pub mtu: Option<u32>,
    pub sandbox: Option<String>,
    /// What other plugins know of their own interfaces.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Address {
    pub address: IpNet,
    #[serde(default, deserialize_with = "blank_as_none")]
    pub gateway: Option<IpAddr>,
    /// A position in `interfaces`.
    pub interface: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Route {
    pub dst: IpNet,
    #[serde(default, deserialize_with = "blank_as_none")]
    pub gw: Option<IpAddr>,
    pub mtu: Option<u32>,
    pub advmss: Option<u32>,
    pub priority: Option<u32>,
    pub table: Option<u32>,
    pub scope: Option<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Dns {
    pub nameservers: Vec<String>,
    pub domain: Option<String>,
    pub search: Vec<String>,
    pub options: Vec<String>,
}

const LEGACY_KEYS: [(&str, bool); 2] = [("ip4", true), ("ip6", false)];

impl Outcome {
    pub(crate) fn from_json(json: &Value) -> serde_json::Result<Self> {
        let mut json = json.clone();
        prune(&mut json);
        let mut outcome = Self::deserialize(&json)?;
        for legacy in LEGACY_KEYS.iter().filter_map(|(key, _)| json.get(key)) {
            outcome
                .ips
                .push(Address::deserialize(json!({"address": legacy["ip"], "gateway": legacy["gateway"]}))?);
            outcome
                .routes
                .extend(Option::<Vec<Route>>::deserialize(&legacy["routes"])?.into_iter().flatten());
        }
        Ok(outcome)
    }

    pub(crate) fn to_json(&self, version: Version) -> Value {
        let mut result = json!(self);
        if version < Version::WITH_INTERFACES {
            result = json!({"dns": self.dns});
            for (key, is_v4) in LEGACY_KEYS {
                let routes: Vec<_> =
                    self.routes.iter().filter(|route| route.dst.addr().is_ipv4() == is_v4).collect();
                let ip = self.ips.iter().find(|ip| ip.address.addr().is_ipv4() == is_v4);
                result[key] =
                    json!(ip.map(|ip| json!({"ip": ip.address, "gateway": ip.gateway, "routes": routes})));
            }
        } else if version < Version::V1 {
            for (position, ip) in self.ips.iter().enumerate() {
                result["ips"][position]["version"] =
                    json!(if ip.address.addr().is_ipv4() { "4" } else { "6" });
            }
        }
        if version >= Version::V1 && self.dns == Dns::default() {
            result["dns"] = Value::Null;
        }
        result["cniVersion"] = json!(version.as_str());
        prune(&mut result);
        result
    }

    /// This result with what a later plugin added.
    pub(crate) fn followed_by(mut self, later: Self) -> Self {
        let offset = self.interfaces.len() as i64;
        self.ips.extend(
            later.ips.into_iter().map(|ip| Address { interface: ip.interface.map(|at| at + offset), ..ip }),
        );
        self.interfaces.extend(later.interfaces);
        self.routes.extend(later.routes);
        if later.dns != Dns::default() {
            self.dns = later.dns;
        }
        self
    }

    /// The addresses of the pod's interface `name`, and those that name no interface.
    pub(crate) fn addresses_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = IpNet> + 'a {
        let is_there = move |ip: &&Address| {
            let interface = ip.interface.and_then(|at| self.interfaces.get(usize::try_from(at).ok()?));
            interface.is_none_or(|interface| interface.name == name && interface.sandbox.is_some())
        };
        self.ips.iter().filter(is_there).map(|ip| ip.address)
    }
}

/// Drops what Go leaves out: nulls, and empty lists and strings.
fn prune(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| {
                !field.is_null() && *field != "" && field.as_array().is_none_or(|list| !list.is_empty())
            });
            fields.values_mut().for_each(prune);
        }
        Value::Array(items) => items.iter_mut().for_each(prune),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_result_is_passed_on_whole() {
        let result = |name: &str, address: &str, at: i64| {
            let interfaces = json!([{"name": name, "pciID": "0000:01:00.0"}]);
            json!({"cniVersion": "1.1.0", "interfaces": interfaces, "ips": [{"address": address, "interface": at}]})
        };
        let read = |json| Outcome::from_json(&json).unwrap();
        let both = read(result("a", "10.0.0.2/24", 0))
            .followed_by(read(result("b", "fd00::2/64", 0)))
            .to_json(Version::NEWEST);
        assert_eq!(both["interfaces"][0], result("a", "", 0)["interfaces"][0]);
        assert_eq!(both["ips"][1], result("b", "fd00::2/64", 1)["ips"][0]);
    }
}
