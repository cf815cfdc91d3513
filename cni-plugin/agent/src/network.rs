//! Keeps the node's network: its kernel settings, its routes, the plugin and its config.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use podpath_client::api::Client;
use podpath_client::watch::{Event, watch};
use podpath_cni::bridge::routed_pods;
use podpath_cni::netlink::Netlink;
use podpath_daemon::Daemon;
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch::{Receiver, Sender, channel};
use tokio::time::{Instant, sleep_until};

use crate::fault::Fault;
use crate::kernel::Kernel;
use crate::paths::Overlay;
use crate::plan::Node;
use crate::policy::NodeNetwork;
use crate::routes::Routes;
use crate::{RESYNC, RETRY, conflist, host_root, install, paths, policy};

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Options {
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

    /// Which nodes' pods are reached through VXLAN
    #[arg(long, value_name = "WHEN", value_enum, default_value = "auto")]
    overlay: Overlay,

    /// Enforce NetworkPolicies. With false, the rules of an earlier run are removed
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    #[arg(default_missing_value = "true", num_args = 0..=1, require_equals = true)]
    network_policy: bool,

    /// Where the plugin asks for a new pod's policies. It must be the same path on the node, and outlast a reboot
    #[arg(long, value_name = "FILE", default_value = "/var/lib/podpath/network/policy.sock")]
    policy_socket: PathBuf,
}

struct Agent<'a> {
    options: &'a Options,
    name: &'a str,
    plugin: PathBuf,
    nodes: HashMap<Uid, Node>,
    kernel: Kernel,
    routes: Routes,
    is_installed: bool,
    routable: Gauge,
    network: Sender<NodeNetwork>,
    is_guarded: Receiver<bool>,
}

pub(crate) async fn run(options: &Options, client: &Client, daemon: &Daemon) -> Result<()> {
    let host_name = || anyhow::Ok(nix::unistd::gethostname()?.to_string_lossy().to_lowercase());
    let beside_us = || anyhow::Ok(std::env::current_exe()?.with_file_name("podpath-cni"));
    let name = options.node_name.clone().map_or_else(host_name, Ok)?;
    let (network, network_receiver) = channel(NodeNetwork::default());
    let (guarded_sender, is_guarded) = channel(false);
    let agent = Agent {
        options,
        name: &name,
        network,
        is_guarded,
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
    let settings = policy::Settings {
        is_enabled: options.network_policy,
        node: &name,
        socket: options.policy_socket.clone(),
        host_root: options.host_root.as_deref(),
    };
    tokio::select! {
        never = agent.keep_network(client, daemon) => match never {},
        never = policy::run(settings, client, daemon, network_receiver, guarded_sender) => match never {},
    }
}

impl Agent<'_> {
    async fn keep_network(mut self, client: &Client, daemon: &Daemon) -> Infallible {
        let mut batches = watch::<Node>(client, &daemon.readiness);
        let mut is_listed = false;
        let mut due = Instant::now();
        let mut fault =
            Fault::new(&daemon.readiness, |reason| tracing::warn!(reason, "the pod network is not ready"));
        let mut unguarded = Some(daemon.readiness.hold("networkpolicies are not looked at yet"));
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
                        has_changed |= self.take_in(event);
                    }
                    if !(has_changed && is_listed) {
                        continue;
                    }
                }
                Ok(()) = self.is_guarded.changed(), if is_listed && unguarded.is_some() => {}
                () = sleep_until(due), if is_listed => {}
            }
            let span = tracing::debug_span!("reconcile", node = self.name);
            let is_well = fault.report(span.in_scope(|| self.reconcile()));
            due = Instant::now() + if is_well { RESYNC } else { RETRY };
            unguarded.take_if(|_| *self.is_guarded.borrow());
        }
    }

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

    /// The config goes last, since it tells the runtime that pods can start. It waits until it is known whether
    /// they must wait for their policies.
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
        let uplink_mtu =
            host.link_at(uplink.context("no interface here has this node's InternalIP")?.link)?.mtu;

        let paths = paths::paths(own, &all, self.options.overlay, &host.routes()?);
        let bridges_are_filtered =
            host_root::within(self.options.host_root.as_deref(), || self.kernel.keep(own, &all, &paths))?;
        self.network.send_replace(NodeNetwork { pod_ranges: own.pod_ranges.clone(), bridges_are_filtered });

        let mtu = self.routes.keep_tunnel(&host, own, uplink_mtu, &paths);
        let present = host.routes()?;
        let routable = self.routes.keep(&host, &paths, &present)?;
        self.routable.set(routable as i64);
        let bridge = host.find_link(&lease_location.bridge)?.map(|bridge| bridge.index);
        let has_routed_pods = !routed_pods(&present, &own.pod_ranges, bridge).is_empty();

        if !*self.is_guarded.borrow() {
            return Ok(());
        }
        let folder = &self.options.cni_bin_dir;
        if !self.is_installed || !folder.join(install::PLUGIN).exists() {
            install::plugin(&self.plugin, folder)?;
            self.is_installed = true;
        }
        let policy_socket =
            Some(self.options.policy_socket.as_path()).filter(|_| self.options.network_policy);
        install::file(
            &self.options.cni_conf_dir.join(conflist::FILE),
            conflist::render(&lease_location, &own.pod_ranges, mtu, has_routed_pods, policy_socket)
                .as_bytes(),
            0o644,
        )
    }
}
