//! Keeps the node's network: its kernel settings, its routes, the plugin and its config.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use podpath_client::api::Client;
use podpath_client::watch::{Event, watch};
use podpath_cni::netlink::Netlink;
use podpath_daemon::Daemon;
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch::{Receiver, Sender, channel};
use tokio::time::{Instant, sleep_until};

use crate::conflist::{self, Conflist};
use crate::fault::Fault;
use crate::kernel::Kernel;
use crate::options::Options;
use crate::paths::{Overlay, Paths, Reach};
use crate::plan::{Network, Node};
use crate::policy::NodeNetwork;
use crate::ports::Ports;
use crate::probe::Prober;
use crate::routes::Routes;
use crate::tampering::Tampering;
use crate::{RESYNC, RETRY, firewall, foreign_policies, host_root, install, policy, rules, tunnel};

struct Agent<'a> {
    options: &'a Options,
    name: &'a str,
    plugin: PathBuf,
    nodes: HashMap<Uid, Node>,
    kernel: Kernel,
    routes: Routes,
    ports: Ports,
    prober: Prober,
    /// None until a whole pass has put the rules and routes in place.
    kept: Option<Kept>,
    may_take_over: bool,
    is_installed: bool,
    routable: Gauge,
    network: Sender<NodeNetwork>,
    is_guarded: Receiver<bool>,
}

/// What the last whole pass found, so that a node that joins needs no other.
struct Kept {
    own: Network,
    reach: Reach,
    paths: Paths,
}

pub(crate) async fn run(options: &Options, client: &Client, daemon: &Daemon) -> Result<()> {
    let host_name = || anyhow::Ok(nix::unistd::gethostname()?.to_string_lossy().to_lowercase());
    let beside_us = || anyhow::Ok(std::env::current_exe()?.with_file_name("podpath-cni"));
    let name = options.node_name.clone().map_or_else(host_name, Ok)?;
    let (network, network_receiver) = channel(NodeNetwork::default());
    let (guarded_sender, is_guarded) = channel(false);
    let kernel = Kernel::default();
    let blocked = if options.overlay == Overlay::Auto { kernel.blocked() } else { Vec::new() };
    let agent = Agent {
        options,
        name: &name,
        network,
        is_guarded,
        plugin: options.plugin.clone().map_or_else(beside_us, Ok)?,
        nodes: HashMap::new(),
        kernel,
        routes: Routes::default(),
        ports: Ports::default(),
        prober: Prober::new(blocked),
        kept: None,
        may_take_over: false,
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
        let mut tampering = Tampering::of(rules::TABLE);
        let mut is_listed = false;
        let mut due = Instant::now();
        let mut fault =
            Fault::new(&daemon.readiness, |reason| tracing::warn!(reason, "the pod network is not ready"));
        let mut unguarded = Some(daemon.readiness.hold("networkpolicies are not looked at yet"));
        loop {
            tokio::select! {
                Some(batch) = batches.next() => {
                    let mut needs_pass = false;
                    for event in batch {
                        match event {
                            Event::Listing => is_listed = false,
                            Event::Listed => is_listed = true,
                            _ => {}
                        }
                        needs_pass |= self.take_in(event);
                    }
                    if !(needs_pass && is_listed) {
                        continue;
                    }
                }
                Ok(()) = self.is_guarded.changed(), if is_listed && unguarded.is_some() => {}
                () = tampering.noticed(self.kernel.port()), if is_listed => {}
                () = self.prober.calls_for_a_pass(), if is_listed => {}
                () = sleep_until(due), if is_listed => {}
            }
            let is_well = fault.report(self.pass(client).await);
            due = Instant::now() + if is_well { RESYNC } else { RETRY };
            unguarded.take_if(|_| *self.is_guarded.borrow());
        }
    }

    /// Says whether the event calls for a whole pass. Most are heartbeats.
    fn take_in(&mut self, event: Event<Node>) -> bool {
        match event {
            Event::Applied(node) => {
                let network = &node.network;
                let before = self.nodes.get(&node.uid()).map(|before| &before.network);
                let is_news = before != Some(network);
                if is_news {
                    tracing::debug!(node = network.name, ranges = ?network.pod_ranges, addresses = ?network.addresses, "a node's network is new");
                }
                let had_no_path =
                    before.is_none_or(|before| before.pod_ranges.is_empty() || before.addresses.is_empty());
                let needs_pass = is_news && !(had_no_path && self.join(network).is_some());
                self.nodes.insert(node.uid(), node);
                needs_pass
            }
            Event::Deleted(uid) => self.nodes.remove(&uid).is_some(),
            Event::Listed => true,
            Event::Listing | Event::Unreadable(_) | Event::Reached(_) => false,
        }
    }

    /// Adds what one more node calls for. None if that is not enough or fails, which a whole pass then deals with.
    fn join(&mut self, node: &Network) -> Option<()> {
        let kept = self.kept.as_mut().filter(|_| node.name != self.name)?;
        let paths = kept.reach.paths(&kept.own, &[node]);
        if paths.keys().any(|range| kept.paths.contains_key(range)) {
            return None;
        }
        self.kernel.add(&rules::sets(&[node], &paths, &kept.reach.blocked)).ok()?;
        self.routes.add(&Netlink::open().ok()?, node, &paths).ok()?;
        self.prober.add(&paths);
        self.routable.inc_by(paths.len() as i64);
        kept.paths.extend(paths);
        Some(())
    }

    async fn pass(&mut self, client: &Client) -> Result<()> {
        self.kept = None;
        let own = self.nodes.values().map(|node| &node.network).find(|node| node.name == self.name);
        let own =
            own.with_context(|| format!("there is no node called {:?}; see --node-name", self.name))?.clone();
        ensure!(
            !own.pod_ranges.is_empty(),
            "this node has no podCIDR; kube-controller-manager needs --allocate-node-cidrs"
        );
        let conflist = Conflist::read(&self.options.cni_conf_dir, self.options.take_over)?;
        if conflist.is_take_over && !self.may_take_over {
            own.check_flannel_backend()?;
            foreign_policies::check_none(client).await?;
            self.may_take_over = true;
        }
        tracing::debug_span!("reconcile", node = self.name).in_scope(|| self.reconcile(own, &conflist))
    }

    /// The config goes last, since it tells the runtime that pods can start. It waits until it is known whether
    /// they must wait for their policies.
    fn reconcile(&mut self, own: Network, conflist: &Conflist) -> Result<()> {
        let all: Vec<_> = self.nodes.values().map(|node| &node.network).collect();
        let root = self.options.host_root.as_deref();
        let host = Netlink::open()?;
        let present = host.routes()?;
        let mtu = tunnel::pod_mtu(&host, &own, self.options.overlay, &present)?;
        let reach = Reach::new(self.options.overlay, &present, self.prober.blocked(&all));
        let paths = reach.paths(&own, &all);

        host_root::within(root, || self.kernel.keep(&own, &all, &paths, &reach.blocked))?;
        let ports = host_root::within(root, || {
            self.ports.keep(&host, self.kernel.reader(), conflist.bridge(), &own.pod_ranges, &present)
        });
        let firewall =
            host_root::within(root, || firewall::let_pods_through(self.kernel.reader(), &own.pod_ranges));
        self.network.send_replace(NodeNetwork {
            pod_ranges: own.pod_ranges.clone(),
            addresses: own.addresses.clone(),
        });

        self.routes.keep_tunnel(&host, &own, mtu, &paths);
        self.routable.set(self.routes.keep(&host, &all, &paths)? as i64);
        if self.options.overlay == Overlay::Auto {
            self.prober.keep(&own, &paths);
        }
        let policy_socket =
            Some(self.options.policy_socket.as_path()).filter(|_| self.options.network_policy);
        let config = conflist.with_our_entry(&own.pod_ranges, mtu, policy_socket);
        self.kept = Some(Kept { own, reach, paths });

        if *self.is_guarded.borrow() {
            let folder = &self.options.cni_bin_dir;
            if !self.is_installed || !folder.join(install::PLUGIN).exists() {
                install::plugin(&self.plugin, folder)?;
                self.is_installed = true;
            }
            if let Some(text) = config {
                install::file(&self.options.cni_conf_dir.join(conflist::FILE), text.as_bytes(), 0o644)?;
            }
        }
        conflist.check_is_used().and(ports).and(firewall)
    }
}
