//! What flannel publishes on a Node. It stays there after flannel has gone.

use podpath_cni::netlink::parse_mac;
use serde::Deserialize;

use super::tunnel_end::{TunnelEnd, VNI};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Annotations {
    #[serde(rename = "flannel.alpha.coreos.com/backend-data")]
    backend_data: String,
    #[serde(rename = "flannel.alpha.coreos.com/public-ip")]
    public_ip: String,
    #[serde(rename = "flannel.alpha.coreos.com/backend-type")]
    backend_type: String,
}

#[derive(Deserialize)]
struct BackendData {
    /// Old releases leave it out.
    #[serde(rename = "VNI")]
    vni: Option<u32>,
    #[serde(rename = "VtepMAC")]
    mac: String,
}

impl Annotations {
    /// The name of a backend that we cannot speak to.
    pub(super) fn unknown_backend(&self) -> Option<String> {
        match self.backend_type.as_str() {
            "" | "host-gw" => None,
            "vxlan" if self.tunnel_end().is_some() => None,
            "vxlan" => Some("vxlan without VNI 1 over IPv4".to_owned()),
            other => Some(other.to_owned()),
        }
    }

    /// None for any backend but VXLAN with its usual VNI.
    pub(super) fn tunnel_end(&self) -> Option<TunnelEnd> {
        let data: BackendData = serde_json::from_str(&self.backend_data).ok()?;
        if data.vni.is_some_and(|vni| vni != VNI) {
            return None;
        }
        Some(TunnelEnd { address: self.public_ip.parse().ok()?, mac: parse_mac(&data.mac)? })
    }
}
