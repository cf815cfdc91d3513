//! Finding out that a link between two nodes drops packets with pods' addresses, as clouds' subnets do.
//!
//! An agent sends two datagrams: one between the nodes' own addresses, and one between their pods' gateways. The other
//! agent reports on both between the nodes' addresses. If only the first ever arrives, both change to the tunnel.

mod trials;

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::task::Poll;
use std::time::Duration;

use podpath_cni::first_host;
use serde::{Deserialize, Serialize};
use tokio::io::ReadBuf;
use tokio::net::UdpSocket;
use tokio::time::{Instant, sleep_until};

use self::trials::Trials;
use crate::paths::{Path, Paths};
use crate::plan::Network;

const PORT: u16 = 8473;
const BETWEEN_ROUNDS: Duration = Duration::from_millis(250);
const BETWEEN_IDLE_ROUNDS: Duration = Duration::from_secs(2);
const LONGEST_MESSAGE: usize = 128;

/// Agents of different releases must agree on it.
#[derive(Clone, Copy, Deserialize, Serialize)]
enum Message {
    Ask,
    Answer,
    /// The one that goes between pods' addresses, with the sending node's own.
    Test(IpAddr),
    Arrived,
    UseTunnel,
}

/// The sockets of one family.
struct Sockets {
    addresses: [IpAddr; 2],
    node: UdpSocket,
    gateway: UdpSocket,
}

impl Sockets {
    fn bind(addresses: [IpAddr; 2]) -> std::io::Result<Self> {
        let bind = |address| {
            let socket = std::net::UdpSocket::bind((address, PORT))?;
            socket.set_nonblocking(true)?;
            UdpSocket::from_std(socket)
        };
        Ok(Self { addresses, node: bind(addresses[0])?, gateway: bind(addresses[1])? })
    }
}

pub(super) struct Prober {
    sockets: Vec<Sockets>,
    trials: Trials,
    blocked: BTreeSet<IpAddr>,
    last_round: Instant,
}

impl Prober {
    pub(super) fn new(blocked: Vec<IpAddr>) -> Self {
        Self {
            sockets: Vec::new(),
            trials: Trials::default(),
            blocked: blocked.into_iter().collect(),
            last_round: Instant::now(),
        }
    }

    /// The addresses among those of `nodes` that pods' packets do not get through to. Others are forgotten.
    pub(super) fn blocked(&mut self, nodes: &[&Network]) -> BTreeSet<IpAddr> {
        let addresses = nodes.iter().flat_map(|node| &node.addresses).copied();
        self.blocked = addresses.filter(|address| self.blocked.contains(address)).collect();
        self.blocked.clone()
    }

    /// The routes of `paths` must be in place.
    pub(super) fn keep(&mut self, own: &Network, paths: &Paths) {
        let of_family =
            |range: &ipnet::IpNet| Some([own.address_like(range.addr().is_ipv4())?, first_host(*range)?]);
        let wanted: Vec<_> = own.pod_ranges.iter().filter_map(of_family).collect();
        self.sockets.retain(|sockets| wanted.contains(&sockets.addresses));
        for addresses in wanted {
            if self.sockets.iter().all(|sockets| sockets.addresses != addresses) {
                match Sockets::bind(addresses) {
                    Ok(sockets) => self.sockets.push(sockets),
                    Err(error) => tracing::debug!(?addresses, %error, "cannot probe the direct routes"),
                }
            }
        }
        self.trials.set(direct(paths).collect());
    }

    pub(super) fn add(&mut self, paths: &Paths) {
        direct(paths).for_each(|(node, pod_address)| self.trials.add(node, pod_address));
    }

    /// Probes and answers until the routes should be looked at again. It is safe to cancel.
    pub(super) async fn calls_for_a_pass(&mut self) {
        loop {
            let pause = if self.trials.is_idle() { BETWEEN_IDLE_ROUNDS } else { BETWEEN_ROUNDS };
            let needs_pass = tokio::select! {
                biased;
                () = sleep_until(self.last_round + pause), if !self.sockets.is_empty() => self.round(),
                (sender, message) = receive(&self.sockets) => message.is_some_and(|message| self.hear(sender, message)),
            };
            if needs_pass {
                return;
            }
        }
    }

    fn round(&mut self) -> bool {
        self.last_round = Instant::now();
        let round = self.trials.next_round();
        for (node, pod_address) in round.probes {
            let Some(sockets) = self.sockets_for(node) else { continue };
            send(&sockets.gateway, Message::Test(sockets.addresses[0]), pod_address);
            send(&sockets.node, Message::Ask, node);
        }
        for node in &round.blocked {
            self.block(*node);
            self.tell(*node, Message::UseTunnel);
        }
        round.has_doubt || !round.blocked.is_empty()
    }

    /// Says whether a node is newly blocked.
    fn hear(&mut self, sender: IpAddr, message: Message) -> bool {
        let is_peer = self.trials.pod_address_of(sender).is_some();
        match message {
            Message::Ask if self.blocked.contains(&sender) => self.tell(sender, Message::UseTunnel),
            Message::Ask if is_peer => self.tell(sender, Message::Answer),
            Message::Test(node) if self.trials.pod_address_of(node) == Some(sender) => {
                self.tell(node, Message::Arrived)
            }
            Message::Answer => self.trials.hear_answer(sender),
            Message::Arrived => self.trials.hear_arrival(sender),
            Message::UseTunnel if is_peer => return self.block(sender),
            Message::Ask | Message::Test(_) | Message::UseTunnel => {}
        }
        false
    }

    fn block(&mut self, node: IpAddr) -> bool {
        let is_new = self.blocked.insert(node);
        if is_new {
            tracing::info!(%node, "the link to a node drops pods' packets, so they take the tunnel");
        }
        is_new
    }

    fn sockets_for(&self, node: IpAddr) -> Option<&Sockets> {
        self.sockets.iter().find(|sockets| sockets.addresses[0].is_ipv4() == node.is_ipv4())
    }

    fn tell(&self, node: IpAddr, message: Message) {
        if let Some(sockets) = self.sockets_for(node) {
            send(&sockets.node, message, node);
        }
    }
}

fn direct(paths: &Paths) -> impl Iterator<Item = (IpAddr, IpAddr)> {
    paths.iter().filter_map(|(range, path)| match path {
        Path::Direct(node) => Some((*node, first_host(*range)?)),
        Path::Tunnel(_) => None,
    })
}

/// A datagram that cannot be sent is one that was lost.
fn send(socket: &UdpSocket, message: Message, to: IpAddr) {
    let _ = socket.try_send_to(&serde_json::to_vec(&message).unwrap_or_default(), SocketAddr::new(to, PORT));
}

/// The sender of the next datagram, and its message if it is an agent's.
async fn receive(sockets: &[Sockets]) -> (IpAddr, Option<Message>) {
    poll_fn(|context| {
        for socket in sockets.iter().flat_map(|sockets| [&sockets.gateway, &sockets.node]) {
            let mut bytes = [0; LONGEST_MESSAGE];
            let mut buffer = ReadBuf::new(&mut bytes);
            if let Poll::Ready(Ok(sender)) = socket.poll_recv_from(context, &mut buffer) {
                let message = serde_json::from_slice(buffer.filled()).ok().filter(|_| sender.port() == PORT);
                return Poll::Ready((sender.ip(), message));
            }
        }
        Poll::Pending
    })
    .await
}
