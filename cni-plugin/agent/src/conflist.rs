//! The node's network configs. The agent owns one entry of one of them, and leaves the entries that others chain on.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ipnet::IpNet;
use podpath_objects::json::{items, text};
use podpath_objects::text::decode;
use serde_json::{Value, json};

use crate::install::PLUGIN;

/// The runtime uses only the first file by name.
pub(super) const FILE: &str = "00-podpath.conflist";

pub(super) struct Conflist {
    /// What our file holds, or what it begins as. The network's name, and the bridge and `dataDir` of our entry, decide
    /// where leases are, and so stay the same for as long as the node has pods.
    config: Value,
    pub is_take_over: bool,
    /// Why new pods do not get our network.
    bypass: Option<String>,
}

impl Conflist {
    pub(super) fn read(folder: &Path, take_over: bool) -> Result<Self> {
        let files = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let mut names: Vec<_> = files.filter_map(|file| file.file_name().into_string().ok()).collect();
        names.retain(|name| [".conf", ".conflist", ".json"].iter().any(|ending| name.ends_with(ending)));
        names.sort();
        let has_ours = names.iter().any(|name| name == FILE);
        let mut bypass = None;
        for name in &names {
            let path = folder.join(name);
            let shown = path.display();
            let read = || anyhow::Ok(serde_json::from_str::<Value>(&decode(&std::fs::read(&path)?))?);
            let config = read().with_context(|| format!("cannot read {shown}"));
            if name == FILE {
                let config = config?;
                ensure!(config["plugins"].is_array(), "{shown} has no list of plugins; remove it");
                return Ok(Self { config, is_take_over: false, bypass });
            }
            let is_ahead = name.as_str() < FILE;
            if let Some(multus) = config.as_ref().ok().map(main_plugin).filter(|plugin| is_multus(plugin)) {
                if is_ahead && delegates_to_another(multus) {
                    bypass =
                        Some(format!("{shown} delegates to another network; restart Multus on this node"));
                }
                continue;
            }
            let ahead = format!("{shown} comes before our {FILE}, so the runtime uses it; remove it");
            if has_ours {
                bypass = Some(ahead);
                continue;
            }
            ensure!(
                take_over,
                "{shown} is another network's config; --take-over (the chart's cni.takeOver) replaces that network"
            );
            let config = taken_over(&config?).with_context(|| format!("cannot take over from {shown}"))?;
            ensure!(!is_ahead, ahead);
            return Ok(Self { config, is_take_over: true, bypass });
        }
        Ok(Self {
            config: json!({"cniVersion": "1.0.0", "name": "podpath", "plugins": []}),
            is_take_over: false,
            bypass,
        })
    }

    pub(super) fn check_is_used(&self) -> Result<()> {
        self.bypass.as_ref().map_or(Ok(()), |why| bail!("{why}"))
    }

    fn our_entry(&self) -> &Value {
        items(&self.config["plugins"]).find(|plugin| plugin["type"] == PLUGIN).unwrap_or(&Value::Null)
    }

    pub(super) fn bridge(&self) -> &str {
        self.our_entry()["bridge"].as_str().unwrap_or("cni0")
    }

    /// The text of our file. None if the file says the same already, however another writer has spelt it.
    pub(super) fn with_our_entry(
        &self,
        pod_ranges: &[IpNet],
        mtu: u32,
        policy_socket: Option<&Path>,
    ) -> Option<String> {
        let ranges: Vec<_> = pod_ranges.iter().map(|range| json!([{"subnet": range}])).collect();
        let mut entry = json!({
            "type": PLUGIN,
            "bridge": self.bridge(),
            "isDefaultGateway": true,
            "routeBetweenPods": true,
            "mtu": mtu,
            "capabilities": {"portMappings": true},
            "ipam": {"type": "host-local", "ranges": ranges, "longestFreeFirst": true},
        });
        if let Some(path) = policy_socket {
            entry["policySocket"] = json!(path.to_string_lossy());
        }
        if let Some(folder) = self.our_entry()["ipam"]["dataDir"].as_str() {
            entry["ipam"]["dataDir"] = json!(folder);
        }
        if entry == *self.our_entry() {
            return None;
        }
        let mut config = self.config.clone();
        let plugins = config["plugins"].as_array_mut()?;
        match plugins.iter_mut().find(|plugin| plugin["type"] == PLUGIN) {
            Some(ours) => *ours = entry,
            None => plugins.insert(0, entry),
        }
        Some(format!("{config:#}\n"))
    }
}

fn main_plugin(config: &Value) -> &Value {
    config["plugins"].get(0).unwrap_or(config)
}

fn is_multus(plugin: &Value) -> bool {
    matches!(text(&plugin["type"]), "multus" | "multus-shim")
}

/// Multus holds a copy of the config that came first when it started, or that file's path.
fn delegates_to_another(multus: &Value) -> bool {
    let path = text(&multus["clusterNetwork"]);
    let is_another_file = path.contains(".conf") && !path.ends_with(FILE);
    is_another_file || multus["delegates"].get(0).is_some_and(|copy| main_plugin(copy)["type"] != PLUGIN)
}

/// Our config, with what lets the other network's pods keep their addresses and give them back, and with its chain.
fn taken_over(other: &Value) -> Result<Value> {
    let main = main_plugin(other);
    let ipam = text(&main["ipam"]["type"]);
    match text(&main["type"]) {
        "flannel" => {}
        "bridge" | "ptp" | PLUGIN if ipam == "host-local" => {}
        name => bail!(
            "its plugin is {name:?} with the IPAM {ipam:?}, and only flannel, and bridge or ptp with host-local, can be taken over"
        ),
    }
    let bridge = main["bridge"].as_str().or(main["delegate"]["bridge"].as_str());
    let ours = json!({"type": PLUGIN, "bridge": bridge, "ipam": {"dataDir": main["ipam"]["dataDir"]}});
    let chained = items(&other["plugins"]).skip(1).filter(|plugin| plugin["type"] != "portmap").cloned();
    let plugins: Vec<_> = [ours].into_iter().chain(chained).collect();
    // A chained plugin may know no later version.
    let version = other["cniVersion"].as_str().filter(|_| plugins.len() > 1).unwrap_or("1.0.0");
    Ok(
        json!({"cniVersion": version, "name": other["name"].as_str().unwrap_or("podpath"), "plugins": plugins}),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder(files: &[(&str, &Value)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, config) in files {
            std::fs::write(folder.path().join(name), format!("\u{feff}{config}\r\n")).unwrap();
        }
        folder
    }

    fn written(files: &[(&str, &Value)], mtu: u32) -> Option<Value> {
        let text = Conflist::read(folder(files).path(), true).unwrap().with_our_entry(&[], mtu, None)?;
        Some(serde_json::from_str(&text).unwrap())
    }

    #[test]
    fn a_take_over_keeps_the_leases_and_the_chain_for_good() {
        let ptp = json!({"type": "ptp", "ipam": {"type": "host-local", "dataDir": "/run/state"}});
        let bandwidth = json!({"type": "bandwidth", "capabilities": {"bandwidth": true}});
        let kindnet = json!({"cniVersion": "0.3.1", "name": "kindnet", "plugins": [ptp, {"type": "portmap"}, bandwidth]});
        let first = written(&[("10-kindnet.conflist", &kindnet)], 1450).unwrap();
        assert_eq!(written(&[(FILE, &first)], 1450), None);
        let later = written(&[(FILE, &first)], 8950).unwrap();
        assert_eq!((&later["name"], &later["cniVersion"]), (&kindnet["name"], &kindnet["cniVersion"]));
        let [ours, chained] = &later["plugins"].as_array().unwrap()[..] else { panic!("{later}") };
        assert_eq!(
            (&ours["mtu"], &ours["ipam"]["dataDir"], chained),
            (&json!(8950), &json!("/run/state"), &bandwidth)
        );
    }

    #[test]
    fn what_stands_in_the_way_is_named() {
        let ours = written(&[], 1450).unwrap();
        let list = |plugin: Value| json!({"name": "other", "plugins": [plugin]});
        let flannel = list(json!({"type": "flannel"}));
        let calico = list(json!({"type": "calico", "ipam": {"type": "host-local"}}));
        let dhcp = json!({"name": "other", "type": "bridge", "ipam": {"type": "dhcp"}});
        let thin = |delegate: &Value| json!({"type": "multus", "delegates": [delegate]});
        let thick =
            |file: &str| json!({"type": "multus-shim", "clusterNetwork": format!("/host/net.d/{file}")});
        let multus = "00-multus.conf";
        // Whether it is asked to take over, whether it goes to work, and what it complains of.
        for (files, take_over, works, words) in [
            (&[("10-a.conflist", &flannel)][..], false, false, "cni.takeOver"),
            (&[("10-a.conflist", &flannel)], true, true, ""),
            (&[("10-a.conflist", &calico)], true, false, "\"calico\""),
            (&[("10-a.conf", &dhcp)], true, false, "\"dhcp\""),
            (&[("00-a.conflist", &flannel)], true, false, "comes before"),
            (&[("00-a.conflist", &calico), (FILE, &ours)], false, true, "comes before"),
            (&[(FILE, &ours), ("10-a.conflist", &calico)], false, true, ""),
            (&[(multus, &thin(&ours)), (FILE, &ours)], false, true, ""),
            (&[(multus, &thick(FILE))], false, true, ""),
            (&[(multus, &thin(&flannel)), ("10-a.conflist", &flannel)], false, false, "cni.takeOver"),
            (&[(multus, &thin(&flannel)), ("10-a.conflist", &flannel)], true, true, "restart Multus"),
            (&[(multus, &thick("10-a.conflist")), (FILE, &ours)], false, true, "restart Multus"),
            (&[(FILE, &json!(7))], false, false, "no list of plugins"),
        ] {
            let read = Conflist::read(folder(files).path(), take_over);
            assert_eq!(read.is_ok(), works, "{files:?}");
            let complaint =
                read.and_then(|read| read.check_is_used()).err().map(|error| format!("{error:#}"));
            assert!(
                complaint.as_ref().map_or(words.is_empty(), |text| !words.is_empty() && text.contains(words)),
                "{files:?}: {complaint:?}"
            );
        }
    }
}
