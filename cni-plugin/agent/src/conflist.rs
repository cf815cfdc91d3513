//! The network config that the agent writes, and those of other networks.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use podpath_objects::text::decode;
use serde_json::{Value, json};

/// The runtime uses only the first file by name.
pub(super) const FILE: &str = "00-podpath.conflist";

/// What decides where leases are, and so must stay the same for as long as a node has pods.
#[derive(Debug, PartialEq)]
pub(super) struct LeaseLocation {
    network: String,
    pub bridge: String,
    data_dir: Option<String>,
}

impl LeaseLocation {
    fn of(config: &Value) -> Self {
        let plugin = config["plugins"].get(0).unwrap_or(config);
        let text = |value: &Value| value.as_str().map(str::to_owned);
        Self {
            network: text(&config["name"]).unwrap_or_else(|| "podpath".to_owned()),
            bridge: text(&plugin["bridge"])
                .or(text(&plugin["delegate"]["bridge"]))
                .unwrap_or_else(|| "cni0".to_owned()),
            data_dir: text(&plugin["ipam"]["dataDir"]),
        }
    }
}

/// That of our config, if it is there. On taking over it is the other network's, so that its running pods
/// keep their addresses and can give them back.
pub(super) fn lease_location(folder: &Path, take_over: bool) -> Result<LeaseLocation> {
    let names = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|file| file.file_name().into_string().ok());
    let first = names
        .filter(|name| [".conf", ".conflist", ".json"].iter().any(|ending| name.ends_with(ending)))
        .min();
    let Some(first) = first else { return Ok(LeaseLocation::of(&Value::Null)) };
    let path = folder.join(&first);
    ensure!(
        first == FILE || take_over,
        "{} is another network's config; --take-over replaces that network",
        path.display()
    );
    ensure!(
        first.as_str() >= FILE,
        "{} comes before our {FILE}, so the runtime would go on using it; remove it",
        path.display()
    );
    let read = || anyhow::Ok(serde_json::from_str(&decode(&std::fs::read(&path)?))?);
    Ok(LeaseLocation::of(&read().with_context(|| format!("cannot read {}", path.display()))?))
}

pub(super) fn render(
    lease_location: &LeaseLocation,
    pod_ranges: &[IpNet],
    mtu: u32,
    has_routed_pods: bool,
    policy_socket: Option<&Path>,
) -> String {
    let ranges: Vec<_> = pod_ranges.iter().map(|range| json!([{"subnet": range}])).collect();
    let mut plugin = json!({
        "type": super::install::PLUGIN,
        "bridge": lease_location.bridge,
        "isDefaultGateway": true,
        "hairpinMode": true,
        "mtu": mtu,
        "capabilities": {"portMappings": true},
        "ipam": {"type": "host-local", "ranges": ranges},
    });
    if has_routed_pods {
        plugin["reachRoutedPods"] = json!(true);
    }
    if let Some(path) = policy_socket {
        plugin["policySocket"] = json!(path.to_string_lossy());
    }
    if let Some(folder) = &lease_location.data_dir {
        plugin["ipam"]["dataDir"] = json!(folder);
    }
    format!("{:#}\n", json!({"cniVersion": "1.0.0", "name": lease_location.network, "plugins": [plugin]}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_is_taken_over_only_when_asked_and_keeps_its_leases_for_good() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, other) = (folder.path(), folder.path().join("10-kindnet.conflist"));
        let kindnet = json!({"name": "kindnet", "plugins": [{"type": "ptp", "ipam": {"dataDir": "/run/cni-ipam-state"}}]});
        std::fs::write(&other, format!("\u{feff}{kindnet}\r\n")).unwrap();
        assert!(lease_location(folder, false).unwrap_err().to_string().contains("--take-over"));

        let taken = lease_location(folder, true).unwrap();
        assert_eq!((&*taken.network, taken.data_dir.as_deref()), ("kindnet", Some("/run/cni-ipam-state")));
        std::fs::write(folder.join(FILE), render(&taken, &[], 1500, false, None)).unwrap();
        std::fs::remove_file(other).unwrap();
        assert_eq!(lease_location(folder, false).unwrap(), taken);
    }
}
