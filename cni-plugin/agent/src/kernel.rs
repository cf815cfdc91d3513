//! Keeping the node's sysctls and masquerade rules.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use ipnet::IpNet;
use podpath_cni::namespace::{forward, set_sysctl};
use podpath_cni::netlink::{KernelRule, Nftables};
use podpath_cni::nft;

use super::paths::Path;
use super::plan::Network;
use super::rules;

/// The rules as last applied, so that nft runs only for a change.
#[derive(Default)]
pub(super) struct Kernel {
    script: String,
    /// What the script left in the table.
    rules: Vec<KernelRule>,
}

impl Kernel {
    /// Says whether traffic across the bridge passes the IP hooks.
    pub(super) fn keep(
        &mut self,
        own: &Network,
        all: &[&Network],
        paths: &BTreeMap<IpNet, Path>,
    ) -> Result<bool> {
        let mut bridges_are_filtered = true;
        for is_v4 in own.pod_ranges.iter().map(|range| range.addr().is_ipv4()) {
            forward(is_v4)?;
            let key =
                if is_v4 { "bridge/bridge-nf-call-iptables" } else { "bridge/bridge-nf-call-ip6tables" };
            bridges_are_filtered &= set_sysctl(key, "1").is_ok();
        }
        let script = rules::script(own, all, paths, bridges_are_filtered);
        let read = || Nftables::open().rules(rules::TABLE).context("cannot read the masquerade rules");
        // Empty, if they were flushed again before they were read.
        if script != self.script || self.rules.is_empty() || read()? != self.rules {
            tracing::debug!(bridges_are_filtered, "the masquerade rules are missing or out of date");
            nft::apply(&script).context("cannot set the masquerade rules")?;
            self.rules = read()?;
            self.script = script;
        }
        Ok(bridges_are_filtered)
    }
}
