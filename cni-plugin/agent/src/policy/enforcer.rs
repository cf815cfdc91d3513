//! One pass of enforcement: bring the kernel up to date, and answer the ADDs that wait for it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use podpath_cni::first_host;
use podpath_cni::netlink::{Netlink, Nftables, Writer};
use podpath_cni::policy_gate::ADMITTED;

use super::compile::{Compiled, Compiler, Setting};
use super::connections::Connections;
use super::index::Index;
use super::layout::Layout;
use super::socket::Request;
use super::store::Policies;
use super::table::{BRIDGE, INET, Kernel, KernelTable};
use super::{NodeNetwork, links, wiring};
use crate::family::IpFamily;

/// The plugin waits longer, so that it hears why.
const REFUSE_AFTER: Duration = Duration::from_secs(15);
/// kube-proxy makes this link in IPVS mode.
const IPVS_LINK: &str = "kube-ipvs0";

pub(super) struct Enforcer {
    pub index: Index,
    pub kernel: Kernel,
    waiting: Vec<Request>,
    must_read_links: bool,
    has_ipvs: bool,
    compiler: Compiler,
    compiled: Compiled,
    bridge_layout: Arc<Layout>,
    connections: Connections,
    must_clear_connections: bool,
    inet: KernelTable,
    bridge: KernelTable,
    /// Why the bridge's table cannot be written. It is tried again at the next resync.
    bridge_failure: Option<String>,
}

impl Enforcer {
    pub(super) fn new(node: &str) -> Self {
        Self {
            index: Index::new(node),
            kernel: Kernel { reader: Nftables::open(), writer: Writer::default() },
            waiting: Vec::new(),
            must_read_links: true,
            has_ipvs: false,
            compiler: Compiler::default(),
            compiled: Compiled::default(),
            bridge_layout: Arc::default(),
            connections: Connections::default(),
            must_clear_connections: true,
            inet: KernelTable::new(INET),
            bridge: KernelTable::new(BRIDGE),
            bridge_failure: None,
        }
    }

    pub(super) fn hear(&mut self, request: Request) {
        let read =
            Netlink::open().and_then(|host| links::read_one_into(&mut self.index, &host, &request.link));
        self.must_read_links |= read.is_err();
        self.waiting.push(request);
    }

    /// Has the next pass look at all that others may have changed. Sets can be large, so theirs are read only for a reason.
    pub(super) fn resync(&mut self, suspects_tampering: bool) -> Result<()> {
        self.must_read_links = true;
        self.must_clear_connections = true;
        self.bridge_failure = None;
        let keep = |table: &mut KernelTable| {
            if suspects_tampering {
                table.check_elements(&self.kernel)?;
            }
            table.sweep(&mut self.kernel)
        };
        let [inet, bridge] = [&mut self.inet, &mut self.bridge].map(keep);
        inet.and(bridge).context("cannot remove unused rules")
    }

    /// After an error, the kernel may not know of the latest pods.
    pub(super) fn enforce(&mut self, policies: &mut Policies, network: &NodeNetwork) -> Result<()> {
        let may_adopt = self.index.has_local_changes() && self.index.unlinked().next().is_some();
        if self.must_read_links || may_adopt {
            let host = Netlink::open()?;
            links::read_into(&mut self.index, &host).context("cannot read the pods' links")?;
            self.has_ipvs = host.find_link(IPVS_LINK)?.is_some();
            self.must_read_links = false;
        }
        let mut is_stale = self.index.take_local_changes();
        let changes = self.index.take_changes();
        if is_stale || self.bridge_layout.hooks.is_empty() {
            self.bridge_layout = Arc::new(wiring::guard_bridged(&self.index.locals()));
        }
        if self.bridge_failure.is_none() {
            let outcome = self.bridge.apply(&mut self.kernel, &self.bridge_layout, &self.index, &changes);
            self.bridge_failure = outcome.err().map(|error| error.to_string());
        }
        let setting = self.setting(network);
        if policies.take_changed() || setting != self.compiler.setting {
            self.compiler = Compiler::new(setting);
            is_stale = true;
        }
        if is_stale {
            self.compiled = self.compiler.compile(policies.all(), &self.index.locals());
        }
        if !self.inet.is_trusted() || self.compiled.sealed_bridge.is_none() {
            self.connections.distrust();
        }
        self.inet
            .apply(&mut self.kernel, &self.compiled.layout, &self.index, &changes)
            .context("cannot set the policies' rules")?;
        if let Some(bridge) = self.compiled.sealed_bridge
            && std::mem::take(&mut self.must_clear_connections)
        {
            let cleared = self.connections.clear_free(&Netlink::open()?, &network.pod_ranges, bridge);
            cleared.context("cannot clear the tracked connections of free addresses")?;
        }
        Ok(())
    }

    fn setting(&self, network: &NodeNetwork) -> Setting {
        let gateways = network.pod_ranges.iter().filter_map(|range| first_host(*range));
        Setting {
            families: network.pod_ranges.iter().map(|range| IpFamily::of(range.addr())).collect(),
            beside_services: self
                .has_ipvs
                .then(|| network.addresses.iter().copied().chain(gateways).collect()),
            has_bridge_rules: self.bridge_failure.is_none(),
        }
    }

    /// What this node cannot enforce. The rest is in force, and only pods that no policy selects start.
    pub(super) fn gap(&self) -> Option<String> {
        if self.has_ipvs {
            return Some(format!(
                "kube-proxy is in IPVS mode, so traffic to Services is not judged; use its nftables or iptables mode, and \
                 delete the link {IPVS_LINK}"
            ));
        }
        let error = self.bridge_failure.as_ref()?;
        let has_unlocked_port =
            self.index.links().any(|link| link.bridge.is_some() && link.locked_to.is_none());
        has_unlocked_port.then(|| format!("pods can send from each other's addresses; this needs Linux 5.18, or nftables for bridges: {error}"))
    }

    /// `obstacle` is why no pod can be admitted now.
    pub(super) fn answer(&mut self, obstacle: Option<&str>) {
        if self.waiting.is_empty() {
            return;
        }
        let is_open =
            |link: &str| self.index.link(link).is_some_and(|link| link.bridge.is_some() && !link.is_sealed);
        let is_known = |request: &mut Request| {
            obstacle.is_none() && self.index.knows_pod_on(&request.link) && !is_open(&request.link)
        };
        let mut admitted: Vec<_> = self.waiting.extract_if(.., is_known).collect();
        if let Some(gap) = self.gap() {
            let is_selected = |request: &mut Request| {
                self.index
                    .addresses_on(&request.link)
                    .iter()
                    .any(|address| self.compiled.isolated.contains(address))
            };
            admitted.extract_if(.., is_selected).for_each(|request| request.answer(&gap));
        }
        if !admitted.is_empty() {
            let addresses = admitted.iter().flat_map(|request| self.index.addresses_on(&request.link));
            let answer = match self.connections.clear_for_new_pods(&Vec::from_iter(addresses.copied())) {
                Ok(()) => ADMITTED.to_owned(),
                Err(error) => format!("cannot clear the addresses' tracked connections: {error}"),
            };
            admitted.iter().for_each(|request| request.answer(&answer));
        }
        for request in self.waiting.extract_if(.., |request| request.since.elapsed() >= REFUSE_AFTER) {
            let reason = if is_open(&request.link) {
                "the pod's port on the bridge is not isolated"
            } else {
                "the apiserver has no such pod, or its labels have not reached podpath-node"
            };
            request.answer(obstacle.unwrap_or(reason));
        }
    }
}
