//! NetworkPolicy, enforced by nftables rules that outlive the agent.
//!
//! While the cluster has no policy there is no rule and no socket, and only policies are watched.

mod blocks;
mod compile;
mod enforcer;
mod family;
mod group;
mod index;
mod layout;
mod links;
mod metrics;
mod objects;
mod progress;
mod socket;
mod store;
mod table;
#[cfg(test)]
mod tests;
mod wiring;

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use futures::stream::BoxStream;
use ipnet::IpNet;
use podpath_client::api::Client;
use podpath_client::watch::{Event, try_to_watch, watch};
use podpath_daemon::Daemon;
use podpath_objects::names::enforcement;
use podpath_objects::watched::Watched;
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::{Instant, sleep, sleep_until};

use self::enforcer::Enforcer;
use self::metrics::PolicyMetrics;
use self::objects::{Namespace, Pod, Policy};
use self::progress::{Listed, Progress};
use self::store::Policies;
use super::fault::Fault;
use super::{RETRY, host_root};

const ASK_FOR_RIGHTS_EVERY: Duration = Duration::from_secs(30);

/// What the rest of the agent has found out about the node.
#[derive(Clone, Default, PartialEq)]
pub(super) struct NodeNetwork {
    /// Empty until the node's network is ours.
    pub pod_ranges: Vec<IpNet>,
    pub bridges_are_filtered: bool,
}

pub(super) struct Settings<'a> {
    pub is_enabled: bool,
    pub node: &'a str,
    pub socket: PathBuf,
    pub host_root: Option<&'a Path>,
}

struct Supervisor<'a> {
    settings: Settings<'a>,
    client: &'a Client,
    daemon: &'a Daemon,
    network: Receiver<NodeNetwork>,
    /// Set once an ADD will wait if it has to.
    is_guarded: Sender<bool>,
    metrics: PolicyMetrics,
    fault: Fault,
}

type Batches<T> = BoxStream<'static, Vec<Event<T>>>;

pub(super) async fn run(
    settings: Settings<'_>,
    client: &Client,
    daemon: &Daemon,
    mut network: Receiver<NodeNetwork>,
    is_guarded: Sender<bool>,
) -> Infallible {
    let metrics = PolicyMetrics::new(&daemon.metrics);
    // Another network's policies are its own business.
    let _ = network.wait_for(|network| !network.pod_ranges.is_empty()).await;
    let fault = Fault::new(&daemon.readiness, |reason| {
        tracing::warn!(enforcement = enforcement::AT_FAULT, reason, "NetworkPolicy is not enforced in full");
    });
    let mut supervisor = Supervisor { settings, client, daemon, network, is_guarded, metrics, fault };
    if !supervisor.settings.is_enabled {
        supervisor.stand_down().await;
        return std::future::pending().await;
    }
    supervisor.until_allowed().await;
    let mut batches = watch::<Policy>(client, &daemon.readiness);
    let mut policies = Policies::default();
    loop {
        if !policies.is_empty() {
            supervisor.enforce(&mut policies, &mut batches).await;
        }
        if policies.is_listed {
            supervisor.stand_down().await;
        }
        let Some(batch) = batches.next().await else { return std::future::pending().await };
        policies.take_in(batch);
    }
}

impl Supervisor<'_> {
    async fn stand_down(&mut self) {
        loop {
            let outcome = host_root::within(self.settings.host_root, || Ok(table::remove_all()?));
            let outcome = outcome.and_then(|()| Ok(socket::remove(&self.settings.socket)?));
            let is_done = self.fault.report(outcome.context("cannot stop enforcing"));
            self.metrics.policies.set(0);
            self.is_guarded.send_replace(true);
            if is_done {
                return;
            }
            sleep(RETRY).await;
        }
    }

    async fn until_allowed(&mut self) {
        let mut has_warned = false;
        loop {
            let error = match try_to_watch(self.client, &[Policy::KIND, Namespace::KIND, Pod::KIND]).await {
                Ok(()) => break,
                Err(error) if error.is_forbidden() => error,
                Err(error) => {
                    self.fault.report(Err(error).context("cannot list policies"));
                    sleep(RETRY).await;
                    continue;
                }
            };
            self.is_guarded.send_replace(true);
            // An apiserver that is starting refuses everyone, which is no reason to open the node.
            if self.settings.socket.exists() {
                self.fault.report(Err(error).context("the last rules stay in force, and no new pod starts"));
                sleep(RETRY).await;
                continue;
            }
            self.fault.report(Ok(()));
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(
                    enforcement = enforcement::FORBIDDEN,
                    reason = error.to_string(),
                    "NetworkPolicy is not enforced, for lack of a right"
                );
            }
            sleep(ASK_FOR_RIGHTS_EVERY).await;
        }
        if has_warned {
            tracing::warn!(enforcement = enforcement::WHOLE, "NetworkPolicy is enforced from now on");
        }
        self.fault.report(Ok(()));
    }

    /// Returns once no policy is left.
    async fn enforce(&mut self, policies: &mut Policies, batches: &mut Batches<Policy>) {
        let mut enforcer = Enforcer::new(self.settings.node);
        let mut requests = None;
        let mut pods = watch::<Pod>(self.client, &self.daemon.readiness);
        let mut namespaces = watch::<Namespace>(self.client, &self.daemon.readiness);
        let mut progress = Progress::new(Instant::now());
        while !(policies.is_listed && policies.is_empty()) {
            let mut upkeep = Ok(());
            if progress.take_resync(Instant::now()) {
                self.metrics.read_counters();
                upkeep = host_root::within(self.settings.host_root, || enforcer.resync());
                requests.take_if(|_| !self.settings.socket.exists());
            }
            if requests.is_none() {
                upkeep = self.listen().map(|listener| requests = Some(listener)).and(upkeep);
            }
            progress.note(Listed::Policies, policies.is_listed);
            if !progress.may_enforce() {
                enforcer.answer(Some("podpath-node has not listed the cluster's pods and policies yet"));
            } else if !self.pass(&mut enforcer, policies, upkeep) {
                progress.retry_soon(Instant::now());
            }
            tokio::select! {
                Some(batch) = batches.next() => policies.take_in(batch),
                Some(batch) = pods.next() => progress.note(Listed::Pods, enforcer.index.take_in_pods(batch)),
                Some(batch) = namespaces.next() => {
                    progress.note(Listed::Namespaces, enforcer.index.take_in_namespaces(batch));
                }
                Some(request) = async { requests.as_mut()?.next().await } => enforcer.hear(request),
                () = sleep_until(progress.resync_due()) => {}
            }
        }
    }

    fn listen(&self) -> Result<BoxStream<'static, socket::Request>> {
        let path = &self.settings.socket;
        let listener =
            socket::listen(path).with_context(|| format!("new pods do not wait at {}", path.display()));
        self.is_guarded.send_replace(true);
        listener
    }

    /// False if it must be tried again soon.
    fn pass(&mut self, enforcer: &mut Enforcer, policies: &mut Policies, upkeep: Result<()>) -> bool {
        let network = self.network.borrow().clone();
        let enforced = host_root::within(self.settings.host_root, || enforcer.enforce(policies, &network));
        match &enforced {
            Err(error) => enforcer.answer(Some(&format!("{error:#}"))),
            Ok(()) if !policies.is_listed => {
                enforcer.answer(Some("podpath-node is listing the policies again"))
            }
            Ok(()) => enforcer.answer(None),
        }
        self.metrics.policies.set(policies.all().len() as i64);
        let has_worked = enforced.is_ok();
        self.fault
            .report(enforced.and(upkeep).and(enforcer.check_whole(&network)).and(policies.check_readable()));
        has_worked
    }
}
