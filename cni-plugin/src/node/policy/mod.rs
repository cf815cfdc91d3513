//! NetworkPolicy, enforced by nftables rules that outlive the agent.
//!
//! While the cluster has no policy there is no rule and no socket, and only policies are watched.

mod blocks;
mod compile;
mod enforcer;
mod group;
mod index;
mod layout;
mod links;
mod metrics;
mod objects;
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
use futures::stream::{self, BoxStream};
use ipnet::IpNet;
use podpath_kit::api::Client;
use podpath_kit::daemon::Daemon;
use podpath_kit::watch::{Event, Watched, try_to_watch, watch};
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::{Instant, sleep, sleep_until};

use self::enforcer::Enforcer;
use self::metrics::PolicyMetrics;
use self::objects::{Namespace, Pod, Policy};
use self::store::Policies;
use super::trouble::Trouble;
use super::{RESYNC, RETRY, host_root};

const ASK_FOR_RIGHTS_EVERY: Duration = Duration::from_secs(30);

/// What the rest of the agent has found out about the node.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Site {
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

struct Keeper<'a> {
    settings: Settings<'a>,
    client: &'a Client,
    daemon: &'a Daemon,
    site: Receiver<Site>,
    /// Set once an ADD will wait if it has to.
    is_guarded: Sender<bool>,
    metrics: PolicyMetrics,
    trouble: Trouble,
}

type Batches<T> = BoxStream<'static, Vec<Event<T>>>;

pub(super) async fn run(
    settings: Settings<'_>,
    client: &Client,
    daemon: &Daemon,
    mut site: Receiver<Site>,
    is_guarded: Sender<bool>,
) -> Infallible {
    let metrics = PolicyMetrics::new(&daemon.metrics);
    // Another network's policies are its own business.
    let _ = site.wait_for(|site| !site.pod_ranges.is_empty()).await;
    let trouble = Trouble::new(&daemon.readiness, "NetworkPolicy is not enforced in full");
    let mut keeper = Keeper { settings, client, daemon, site, is_guarded, metrics, trouble };
    if !keeper.settings.is_enabled {
        keeper.stand_down().await;
        return std::future::pending().await;
    }
    keeper.until_allowed().await;
    let mut batches = watch::<Policy>(client, &daemon.readiness);
    let mut policies = Policies::default();
    loop {
        if !policies.is_empty() {
            keeper.enforce(&mut policies, &mut batches).await;
        }
        if policies.is_listed {
            keeper.stand_down().await;
        }
        let Some(batch) = batches.next().await else { return std::future::pending().await };
        policies.take_in(batch);
    }
}

impl Keeper<'_> {
    async fn stand_down(&mut self) {
        loop {
            let outcome = host_root::within(self.settings.host_root, || Ok(table::remove_all()?));
            let outcome = outcome.and_then(|()| Ok(socket::remove(&self.settings.socket)?));
            let is_done = self.trouble.report(outcome.context("cannot stop enforcing"));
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
                    self.trouble.report(Err(error).context("cannot list policies"));
                    sleep(RETRY).await;
                    continue;
                }
            };
            self.is_guarded.send_replace(true);
            // An apiserver that is starting refuses everyone, which is no reason to open the node.
            if self.settings.socket.exists() {
                self.trouble
                    .report(Err(error).context("the last rules stay in force, and no new pod starts"));
                sleep(RETRY).await;
                continue;
            }
            self.trouble.report(Ok(()));
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(
                    reason = error.to_string(),
                    "NetworkPolicy is not enforced, for lack of a right"
                );
            }
            sleep(ASK_FOR_RIGHTS_EVERY).await;
        }
        if has_warned {
            tracing::warn!("NetworkPolicy is enforced from now on");
        }
        self.trouble.report(Ok(()));
    }

    /// Returns once no policy is left.
    async fn enforce(&mut self, policies: &mut Policies, batches: &mut Batches<Policy>) {
        let mut enforcer = Enforcer::new(self.settings.node);
        let mut requests = stream::pending().boxed();
        let mut is_listening = false;
        let mut pods = watch::<Pod>(self.client, &self.daemon.readiness);
        let mut namespaces = watch::<Namespace>(self.client, &self.daemon.readiness);
        let mut has_pods = false;
        let mut has_namespaces = false;
        let mut has_policies = false;
        let mut due = Instant::now();
        while !(policies.is_listed && policies.is_empty()) {
            let mut upkeep = Ok(());
            if Instant::now() >= due {
                due = Instant::now() + RESYNC;
                self.metrics.read_counters();
                upkeep = host_root::within(self.settings.host_root, || enforcer.resync());
                is_listening &= self.settings.socket.exists();
            }
            if !is_listening {
                let path = &self.settings.socket;
                match socket::listen(path) {
                    Ok(listener) => {
                        requests = listener;
                        is_listening = true;
                    }
                    Err(error) => {
                        upkeep = Err(error).context(format!("new pods do not wait at {}", path.display()))
                    }
                }
                self.is_guarded.send_replace(true);
            }
            has_policies |= policies.is_listed;
            if !(has_pods && has_namespaces && has_policies) {
                enforcer.answer(Some("podpath-node has not listed the cluster's pods and policies yet"));
            } else if !self.pass(&mut enforcer, policies, upkeep) {
                due = due.min(Instant::now() + RETRY);
            }
            tokio::select! {
                Some(batch) = batches.next() => policies.take_in(batch),
                Some(batch) = pods.next() => has_pods |= enforcer.index.take_in_pods(batch),
                Some(batch) = namespaces.next() => has_namespaces |= enforcer.index.take_in_namespaces(batch),
                Some(request) = requests.next() => enforcer.hear(request),
                () = sleep_until(due) => {}
            }
        }
    }

    /// False if it must be tried again soon.
    fn pass(&mut self, enforcer: &mut Enforcer, policies: &mut Policies, upkeep: Result<()>) -> bool {
        let site = self.site.borrow().clone();
        let enforced = host_root::within(self.settings.host_root, || enforcer.enforce(policies, &site));
        match &enforced {
            Err(error) => enforcer.answer(Some(&format!("{error:#}"))),
            Ok(()) if !policies.is_listed => {
                enforcer.answer(Some("podpath-node is listing the policies again"))
            }
            Ok(()) => enforcer.answer(None),
        }
        self.metrics.policies.set(policies.all().len() as i64);
        let has_worked = enforced.is_ok();
        self.trouble
            .report(enforced.and(upkeep).and(enforcer.check_whole(&site)).and(policies.check_readable()));
        has_worked
    }
}
