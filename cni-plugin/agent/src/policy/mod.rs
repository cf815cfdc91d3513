//! NetworkPolicy, enforced by nftables rules that outlive the agent.
//!
//! While the cluster has no policy there is no rule and no socket, and only policies are watched.

mod allowance;
mod blocks;
mod compile;
mod connections;
mod enforcer;
mod group;
mod index;
mod layout;
mod links;
mod metrics;
mod objects;
mod progress;
mod published;
mod publisher;
mod socket;
mod store;
mod supervisor;
mod table;
#[cfg(test)]
mod tests;
mod wiring;

use std::convert::Infallible;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ipnet::IpNet;
use podpath_client::api::Client;
use podpath_client::watch::try_to_watch;
use podpath_daemon::Daemon;
use podpath_objects::object::Kind;
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::sleep;

use self::supervisor::Supervisor;

const CHECK_THE_RIGHT_EVERY: Duration = Duration::from_secs(60);

/// What the rest of the agent has found out about the node.
#[derive(Clone, Default, PartialEq)]
pub(super) struct NodeNetwork {
    /// Empty until the node's network is ours.
    pub pod_ranges: Vec<IpNet>,
    pub addresses: Vec<IpAddr>,
}

pub(super) struct Settings<'a> {
    pub is_enabled: bool,
    pub node: &'a str,
    pub socket: PathBuf,
    pub host_root: Option<&'a Path>,
}

/// `is_guarded` is set once an ADD will wait if it has to.
pub(super) async fn run(
    settings: Settings<'_>,
    client: &Client,
    daemon: &Daemon,
    network: Receiver<NodeNetwork>,
    is_guarded: Sender<bool>,
) -> Infallible {
    let is_enabled = settings.is_enabled;
    let mut supervisor = Supervisor::new(settings, client, daemon, network.clone(), is_guarded);
    // Another network's policies are its own business.
    let _ = network.clone().wait_for(|network| !network.pod_ranges.is_empty()).await;
    if !is_enabled {
        supervisor.stand_down().await;
        return std::future::pending().await;
    }
    loop {
        supervisor.until_policies_may_be_watched().await;
        tokio::select! {
            never = supervisor.follow_policies() => match never {},
            () = until_forbidden(client) => {}
        }
    }
}

/// A watch that has lost its right tries again for ever, and the node would miss new policies in silence.
async fn until_forbidden(client: &Client) {
    loop {
        sleep(CHECK_THE_RIGHT_EVERY).await;
        if try_to_watch(client, &[Kind::NETWORK_POLICY]).await.is_err_and(|error| error.is_forbidden()) {
            return;
        }
    }
}
