//! A pod under a NetworkPolicy, and senders that keep trying it for the whole soak.

use std::fs::File;
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, setns};
use podpath_objects::json::text;
use podpath_objects::object::Kind;
use serde_json::json;

use super::checker::Checker;
use super::{Rule, Soak};
use crate::network_lab::POLICY;
use crate::sandbox::Machine;
use crate::wait::eventually;

/// The namespace, and its one policy.
pub const GUARDED: &str = "guarded";
const PORT: u16 = 9000;
const FRIEND: &str = "friend";
const BETWEEN_PACKETS: Duration = Duration::from_millis(50);

impl Soak<'_> {
    /// One stranger is on the vault's node, and one on the other. The friend shows that packets can arrive.
    pub(super) async fn deploy_guarded(&self) -> Result<()> {
        self.cluster.create_namespace(GUARDED, json!({})).await?;
        let from = json!([{"podSelector": {"matchLabels": {"is": FRIEND}}}]);
        let spec = json!({"podSelector": {"matchLabels": {"is": "vault"}}, "ingress": [{"from": from}]});
        self.cluster.create(POLICY, GUARDED, &json!({"metadata": {"name": GUARDED}, "spec": spec})).await?;
        let (vault, friend, near, far) = tokio::try_join!(
            self.socket_of_new_pod("vault", 0),
            self.socket_of_new_pod(FRIEND, 1),
            self.socket_of_new_pod("near", 0),
            self.socket_of_new_pod("far", 1),
        )?;
        let target = vault.local_addr()?;
        vault.set_nonblocking(true)?;
        let senders =
            [("a stranger on its node", near), ("a stranger on another node", far), (FRIEND, friend)];
        let checker = Arc::downgrade(&self.checker);
        std::thread::spawn(move || keep_trying(&vault, target, &senders, &checker));
        eventually("the friend's packets arrive", async || {
            (self.checker().packets_allowed > 0).then_some(()).context("none has")
        })
        .await
    }

    async fn socket_of_new_pod(&self, name: &str, node: usize) -> Result<UdpSocket> {
        let node = self.cluster.nodes().get(node).context("no node")?;
        let container = json!({"name": "main", "image": "busybox", "command": ["sleep", "infinity"]});
        let spec = json!({"nodeName": node.name, "containers": [container]});
        self.cluster
            .create(
                Kind::POD,
                GUARDED,
                &json!({"metadata": {"name": name, "labels": {"is": name}}, "spec": spec}),
            )
            .await?;
        eventually("the pod has its network", async || {
            let pod = self.cluster.get(&Kind::POD.path(GUARDED, name)).await?;
            bind_in_pod(node, SocketAddr::new(text(&pod["status"]["podIP"]).parse()?, PORT))
        })
        .await
    }
}

/// Only in the pod's own namespace can its address be bound.
fn bind_in_pod(node: &Machine, address: SocketAddr) -> Result<UdpSocket> {
    node.in_network(|| {
        let try_in = |namespace: std::fs::DirEntry| {
            setns(File::open(namespace.path()).ok()?, CloneFlags::CLONE_NEWNET).ok()?;
            let socket = UdpSocket::bind(address).ok()?;
            // A namespace that has no address yet lets anything be bound.
            UdpSocket::bind("192.0.2.1:0").is_err().then_some(socket)
        };
        std::fs::read_dir(node.path("/run/netns"))?
            .flatten()
            .find_map(try_in)
            .context("no namespace has the address")
    })
}

/// Ends with the soak.
fn keep_trying(
    vault: &UdpSocket,
    target: SocketAddr,
    senders: &[(&str, UdpSocket)],
    checker: &Weak<Mutex<Checker>>,
) {
    let mut buffer = [0; 64];
    let mut has_complained = false;
    loop {
        let sent = senders
            .iter()
            .filter(|(name, socket)| socket.send_to(name.as_bytes(), target).is_ok() && *name != FRIEND);
        let forbidden = sent.count();
        std::thread::sleep(BETWEEN_PACKETS);
        let Some(checker) = checker.upgrade() else { return };
        let mut checker = checker.lock().unwrap_or_else(PoisonError::into_inner);
        checker.packets_forbidden += forbidden;
        while let Ok(length) = vault.recv(&mut buffer) {
            let sender = String::from_utf8_lossy(&buffer[..length]);
            if sender == FRIEND {
                checker.packets_allowed += 1;
            } else if !std::mem::replace(&mut has_complained, true) {
                checker.note(Rule::ForbiddenAdmitted, format!("a packet from {sender} reached the vault"));
            }
        }
    }
}
