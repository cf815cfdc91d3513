//! The node agent: what turns the plugin into a cluster's network.
//!
//! It leaves everything in place when it stops, and changes only what differs when it starts.

mod conflist;
mod host_root;
mod install;
mod kernel;
mod plan;
mod routes;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use podpath_kit::api::Client;
use podpath_kit::daemon::Daemon;
use podpath_kit::uid::Uid;
use podpath_kit::watch::{Event, Watched, watch};
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::{Instant, sleep_until};

use self::kernel::Kernel;
use self::plan::Node;
use self::routes::Routes;
use crate::bridge::routed_pods;
use crate::netlink::Netlink;

/// What someone else removed is back within 10 s.
const RESYNC: Duration = Duration::from_secs(9);
const RETRY: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// This node's name [default: the host's name]
    #[arg(long, env = "NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,

    /// Where the runtime looks for plugins
    #[arg(long, value_name = "DIR", default_value = "/opt/cni/bin")]
    cni_bin_dir: PathBuf,

    /// Where the runtime looks for network configs
    #[arg(long, value_name = "DIR", default_value = "/etc/cni/net.d")]
    cni_conf_dir: PathBuf,

    /// The plugin to install [default: podpath-cni beside this program]
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,

    /// Where the node's own root is mounted, for its nft and its /proc/sys [default: this is the node]
    #[arg(long, value_name = "DIR")]
    host_root: Option<PathBuf>,

    /// Become the node's network even though another's config is there
    #[arg(long)]
    take_over: bool,
}

struct Agent<'a> {
    options: &'a Options,
    name: String,
    plugin: PathBuf,
    nodes: HashMap<Uid, Node>,
    kernel: Kernel,
    routes: Routes,
    is_installed: bool,
    routable: Gauge,
}

pub async fn run(options: &Options, client: &Client, daemon: &Daemon) -> Result<()> {
    let host_name = || anyhow::Ok(nix::unistd::gethostname()?.to_string_lossy().to_lowercase());
    let beside_us = || anyhow::Ok(std::env::current_exe()?.with_file_name("podpath-cni"));
    let mut agent = Agent {
        options,
        name: options.node_name.clone().map_or_else(host_name, Ok)?,
        plugin: options.plugin.clone().map_or_else(beside_us, Ok)?,
        nodes: HashMap::new(),
        kernel: Kernel::default(),
        routes: Routes::default(),
        is_installed: false,
        routable: daemon.metrics.register(
            "node_routes",
            "Other nodes' pod ranges that can be routed to",
            Gauge::default(),
        ),
    };
    let mut batches = watch::<Node>(client, &daemon.readiness);
    let mut is_listed = false;
    let mut due = Instant::now();
    let mut trouble = None;
    loop {
        tokio::select! {
            Some(batch) = batches.next() => {
                let mut has_changed = false;
                for event in batch {
                    match event {
                        Event::Listing => is_listed = false,
                        Event::Listed => is_listed = true,
                        _ => {}
                    }
                    has_changed |= agent.take_in(event);
                }
                if !(has_changed && is_listed) {
                    continue;
                }
            }
            () = sleep_until(due), if is_listed => {}
        }
        let span = tracing::debug_span!("reconcile", node = agent.name);
        let reason = span.in_scope(|| agent.reconcile()).err().map(|error| format!("{error:#}"));
        due = Instant::now() + if reason.is_some() { RETRY } else { RESYNC };
        if reason.as_ref() != trouble.as_ref().map(|(reason, _)| reason) {
            if let Some(reason) = &reason {
                tracing::warn!(reason, "the pod network is not ready");
            }
            trouble = reason.map(|reason| (reason.clone(), daemon.readiness.hold(reason)));
        }
    }
}

impl Agent<'_> {
    /// Whether the event bears on the network. Most are heartbeats.
    fn take_in(&mut self, event: Event<Node>) -> bool {
        match event {
            Event::Applied(node) => {
                let network = &node.network;
                let is_news = self.nodes.get(&node.uid()).is_none_or(|before| before.network != *network);
                if is_news {
                    tracing::debug!(node = network.name, ranges = ?network.pod_ranges, addresses = ?network.addresses, "a node's network is new");
                }
                self.nodes.insert(node.uid(), node);
                is_news
            }
            Event::Deleted(uid) => self.nodes.remove(&uid).is_some(),
            Event::Listed => true,
            Event::Listing | Event::Unreadable(_) | Event::Reached(_) => false,
        }
    }

    /// The config goes last, since it tells the runtime that pods can start.
    fn reconcile(&mut self) -> Result<()> {
        let all: Vec<_> = self.nodes.values().map(|node| &node.network).collect();
        let own = *all
            .iter()
            .find(|node| node.name == self.name)
            .with_context(|| format!("there is no node called {:?}; see --node-name", self.name))?;
        ensure!(
            !own.pod_ranges.is_empty(),
            "this node has no podCIDR; kube-controller-manager needs --allocate-node-cidrs"
        );
        let lease_location = conflist::lease_location(&self.options.cni_conf_dir, self.options.take_over)?;
        let host = Netlink::open()?;
        let uplink =
            host.addresses(None)?.into_iter().find(|found| own.addresses.contains(&found.address.addr()));
        let mtu = host.link_at(uplink.context("no interface here has this node's InternalIP")?.link)?.mtu;

        host_root::within(self.options.host_root.as_deref(), || self.kernel.keep(own, &all))?;

        let present = host.routes()?;
        let routable = self.routes.keep(&host, &plan::routes(own, &all), &present);
        self.routable.set(routable as i64);
        let bridge = host.find_link(&lease_location.bridge)?.map(|bridge| bridge.index);
        let has_routed_pods = !routed_pods(&present, &own.pod_ranges, bridge).is_empty();

        let folder = &self.options.cni_bin_dir;
        if !self.is_installed || !folder.join(install::PLUGIN).exists() {
            install::plugin(&self.plugin, folder)?;
            self.is_installed = true;
        }
        install::file(
            &self.options.cni_conf_dir.join(conflist::FILE),
            conflist::render(&lease_location, &own.pod_ranges, mtu, has_routed_pods).as_bytes(),
            0o644,
        )
    }
}
