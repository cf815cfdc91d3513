//! One pass of enforcement: bring the kernel up to date, and answer the ADDs that wait for it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use podpath_cni::netlink::Netlink;
use podpath_cni::netlink::netfilter::Conntrack;
use podpath_cni::policy_gate::ADMITTED;

use super::compile::{Setting, compile};
use super::family::IpFamily;
use super::index::Index;
use super::layout::Layout;
use super::socket::Request;
use super::store::Policies;
use super::table::{BRIDGE, INET, KernelTable};
use super::{NodeNetwork, links};

/// The plugin waits longer, so that it hears why.
const REFUSE_AFTER: Duration = Duration::from_secs(15);
/// kube-proxy makes this link in IPVS mode.
const IPVS_LINK: &str = "kube-ipvs0";

pub(super) struct Enforcer {
    pub index: Index,
    waiting: Vec<Request>,
    must_read_links: bool,
    setting: Option<Setting>,
    inet_layout: Arc<Layout>,
    bridge_layout: Arc<Layout>,
    conntrack: Conntrack,
    inet: KernelTable,
    bridge: KernelTable,
    /// Why the bridge's table cannot be written. It is tried again at the next resync.
    bridge_failure: Option<String>,
}

impl Enforcer {
    pub(super) fn new(node: &str) -> Self {
        Self {
            index: Index::new(node),
            waiting: Vec::new(),
            must_read_links: true,
            setting: None,
            inet_layout: Arc::default(),
            bridge_layout: Arc::default(),
            conntrack: Conntrack::default(),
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

    /// Has the next pass look at all that others may have changed.
    pub(super) fn resync(&mut self) -> Result<()> {
        self.must_read_links = true;
        self.bridge_failure = None;
        self.inet.sweep().and(self.bridge.sweep()).context("cannot remove unused rules")
    }

    /// After an error, the kernel may not know of the latest pods.
    pub(super) fn enforce(&mut self, policies: &mut Policies, network: &NodeNetwork) -> Result<()> {
        let mut setting = self.setting.clone();
        let may_adopt = self.index.has_local_changes() && self.index.unlinked().next().is_some();
        if self.must_read_links || may_adopt {
            let host = Netlink::open()?;
            links::read_into(&mut self.index, &host).context("cannot read the pods' links")?;
            let mut families = Vec::from(IpFamily::BOTH);
            families.retain(|family| {
                network.pod_ranges.iter().any(|range| IpFamily::of(range.addr()) == *family)
            });
            setting = Some(Setting { families, has_local_services: host.find_link(IPVS_LINK)?.is_some() });
            self.must_read_links = false;
        }
        let is_stale = self.index.take_local_changes() | policies.take_changed() | (setting != self.setting);
        self.setting = setting;
        if let Some(setting) = self.setting.as_ref().filter(|_| is_stale) {
            let layouts = compile(policies.all(), &self.index.locals(), setting);
            self.inet_layout = Arc::new(layouts.inet);
            self.bridge_layout = Arc::new(layouts.bridge);
        }
        let changes = self.index.take_changes();
        self.inet
            .apply(&self.inet_layout, &self.index, &changes)
            .context("cannot set the policies' rules")?;
        if self.bridge_failure.is_none() {
            let outcome = self.bridge.apply(&self.bridge_layout, &self.index, &changes);
            self.bridge_failure = outcome.err().map(|error| error.to_string());
        }
        Ok(())
    }

    /// What this node cannot enforce. The rest is in force, and pods start.
    pub(super) fn check_whole(&self, network: &NodeNetwork) -> Result<()> {
        ensure!(
            network.bridges_are_filtered,
            "traffic between this node's pods is not judged; load the kernel module br_netfilter"
        );
        ensure!(
            !self.setting.as_ref().is_some_and(|setting| setting.has_local_services),
            "kube-proxy is in IPVS mode, so traffic to Services and to the node is not judged; use its nftables or \
             iptables mode, and delete the link {IPVS_LINK}"
        );
        match &self.bridge_failure {
            Some(error) => {
                anyhow::bail!("pods can send from each other's addresses, for lack of bridge rules: {error}")
            }
            None => Ok(()),
        }
    }

    /// `obstacle` is why no pod can be admitted now.
    pub(super) fn answer(&mut self, obstacle: Option<&str>) {
        let can_start = |request: &mut Request| obstacle.is_none() && self.index.knows_pod_on(&request.link);
        let admitted: Vec<_> = self.waiting.extract_if(.., can_start).collect();
        if !admitted.is_empty() {
            // Replies are not judged, so an earlier holder's connections would be a way in and out.
            let addresses = admitted.iter().flat_map(|request| self.index.addresses_on(&request.link));
            let answer = match self.conntrack.forget(&Vec::from_iter(addresses.copied())) {
                Ok(()) => ADMITTED.to_owned(),
                Err(error) => format!("cannot clear the addresses' tracked connections: {error}"),
            };
            admitted.iter().for_each(|request| request.answer(&answer));
        }
        let unknown = "the apiserver has no such pod, or its labels have not reached podpath-node";
        for request in self.waiting.extract_if(.., |request| request.since.elapsed() >= REFUSE_AFTER) {
            request.answer(obstacle.unwrap_or(unknown));
        }
    }
}
