//! Sending one packet for each question, and seeing which arrive.
//!
//! The kernel carries a packet across veths before its `send` returns, or as soon as a neighbour answers. So once all
//! that should arrive have, those that should not have had their chance. One that comes later still is noticed too.

use std::collections::HashSet;
use std::fmt;
use std::io::Read;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use socket2::{Protocol, Socket, Type};

use super::party::{Party, socket};

pub const PROTOCOLS: [&str; 3] = ["TCP", "UDP", "SCTP"];
/// Keeps a test under the usual limit on open files.
const AT_ONCE: usize = 128;

static TOKENS: AtomicU64 = AtomicU64::new(1);

#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub from: &'a Party,
    pub to: &'a Party,
    /// An index into the addresses of both.
    pub family: usize,
    pub protocol: &'static str,
    pub port: u16,
    pub should_pass: bool,
}

impl fmt::Display for Probe<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {} at {}/{}", self.from, self.to, self.target(), self.protocol)
    }
}

struct Sent<'a> {
    probe: Probe<'a>,
    socket: Socket,
    token: u64,
    has_arrived: bool,
    is_answered: bool,
}

impl<'a> Probe<'a> {
    fn target(&self) -> SocketAddr {
        SocketAddr::new(self.to.addresses[self.family], self.port)
    }

    fn send(self) -> std::io::Result<Sent<'a>> {
        let source = self.from.addresses[self.family];
        let token = TOKENS.fetch_add(1, Ordering::Relaxed);
        let socket = match self.protocol {
            "TCP" => {
                let socket = socket(source, 0, Type::STREAM, Protocol::TCP)?;
                socket.set_linger(Some(Duration::ZERO))?;
                // It is in progress.
                let _ = socket.connect(&self.target().into());
                socket
            }
            "UDP" => {
                let socket = socket(source, 0, Type::DGRAM, Protocol::UDP)?;
                socket.send_to(&token.to_be_bytes(), &self.target().into())?;
                socket
            }
            _ => {
                let socket = socket(source, 0, Type::RAW, Protocol::SCTP)?;
                let packet =
                    [&[0x80, 0][..], &self.port.to_be_bytes(), &[0; 8], &token.to_be_bytes()].concat();
                socket.send_to(&packet, &SocketAddr::new(self.target().ip(), 0).into())?;
                socket
            }
        };
        Ok(Sent { probe: self, socket, token, has_arrived: false, is_answered: false })
    }
}

impl Sent<'_> {
    fn look(&mut self, arrived: &mut HashSet<u64>) {
        self.has_arrived |= arrived.remove(&self.token);
        self.is_answered |= match self.probe.protocol {
            "TCP" => self.socket.peer_addr().is_ok(),
            "UDP" => (&self.socket).read(&mut [0; 8]).is_ok(),
            _ => self.has_arrived,
        };
    }
}

/// What went otherwise than it should, in the first batch in which something did. An answer may take `patience`.
pub fn surprises(probes: &[Probe], patience: Duration) -> Result<Vec<String>> {
    let mut parties: Vec<&Party> = Vec::new();
    for probe in probes {
        if !parties.iter().any(|party| std::ptr::eq(*party, probe.to)) {
            // What an earlier call has given up on.
            probe.to.serve();
            parties.push(probe.to);
        }
    }
    let first_token = TOKENS.load(Ordering::Relaxed);
    let of_one_sender = probes.chunk_by(|one, other| std::ptr::eq(one.from, other.from));
    for batch in of_one_sender.flat_map(|probes| probes.chunks(AT_ONCE)) {
        let mut sent: Vec<_> = batch[0].from.within(|| batch.iter().map(|probe| probe.send()).collect())?;
        let began = Instant::now();
        let mut arrived = HashSet::new();
        loop {
            arrived
                .extend(parties.iter().flat_map(|party| party.serve()).filter(|token| *token >= first_token));
            sent.iter_mut().for_each(|sent| sent.look(&mut arrived));
            if sent.iter().all(|sent| sent.is_answered || !sent.probe.should_pass)
                || began.elapsed() > patience
            {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        let mut found: Vec<_> =
            arrived.iter().map(|_| "a packet that should not pass came late".to_owned()).collect();
        for Sent { probe, has_arrived, is_answered, .. } in sent {
            if probe.should_pass && !is_answered {
                found.push(format!("{probe} {}", if has_arrived { "got no answer" } else { "did not pass" }));
            } else if !probe.should_pass && (has_arrived || is_answered) {
                found.push(format!("{probe} passed"));
            }
        }
        if !found.is_empty() {
            return Ok(found);
        }
    }
    Ok(Vec::new())
}
