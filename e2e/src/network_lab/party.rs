//! Something that has addresses, and listens on all of [`PORTS`].

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::net::{IpAddr, SocketAddr, TcpListener, UdpSocket};

use anyhow::{Result, anyhow};
use nix::sched::{CloneFlags, setns};
use socket2::{Domain, Protocol, Socket, Type};

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Pod { namespace: String, name: String },
    Node(String),
    Outside,
}

pub struct Party {
    pub role: Role,
    /// IPv4 first.
    pub addresses: Vec<IpAddr>,
    network: File,
    tcp: Vec<TcpListener>,
    udp: Vec<UdpSocket>,
    /// Raw, since the kernel may have no SCTP of its own.
    sctp: Vec<Socket>,
}

pub(super) fn socket(address: IpAddr, port: u16, kind: Type, protocol: Protocol) -> std::io::Result<Socket> {
    let address = SocketAddr::new(address, port);
    let socket = Socket::new(Domain::for_address(address), kind.nonblocking(), Some(protocol))?;
    socket.bind(&address.into())?;
    Ok(socket)
}

impl Party {
    pub fn new<'a>(role: Role, network: File, addresses: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let mut addresses = addresses.into_iter().map(str::parse).collect::<Result<Vec<IpAddr>, _>>()?;
        addresses.sort();
        let mut party = Self { role, addresses, network, tcp: Vec::new(), udp: Vec::new(), sctp: Vec::new() };
        for address in party.addresses.clone() {
            let (tcp, udp, sctp) = party.within(|| {
                let mut tcp = Vec::new();
                let mut udp = Vec::new();
                for port in PORTS {
                    let listener = socket(address, port, Type::STREAM, Protocol::TCP)?;
                    listener.listen(1024)?;
                    tcp.push(listener.into());
                    udp.push(socket(address, port, Type::DGRAM, Protocol::UDP)?.into());
                }
                Ok((tcp, udp, socket(address, 0, Type::RAW, Protocol::SCTP)?))
            })?;
            party.tcp.extend::<Vec<TcpListener>>(tcp);
            party.udp.extend::<Vec<UdpSocket>>(udp);
            party.sctp.push(sctp);
        }
        Ok(party)
    }

    /// Runs `work` in its network. Sockets that it makes stay there.
    pub fn within<T: Send>(&self, work: impl FnOnce() -> std::io::Result<T> + Send) -> Result<T> {
        let enter = || {
            setns(&self.network, CloneFlags::CLONE_NEWNET)?;
            work()
        };
        Ok(std::thread::scope(|scope| scope.spawn(enter).join())
            .map_err(|_| anyhow!("a thread panicked"))??)
    }

    /// Another party in its network, which must have these addresses.
    pub fn posing_as(&self, other: &Self) -> Result<Self> {
        let addresses: Vec<_> = other.addresses.iter().map(IpAddr::to_string).collect();
        Self::new(self.role.clone(), self.network.try_clone()?, addresses.iter().map(String::as_str))
    }

    /// The same party, for probes that go to `addresses` and are translated on their way.
    pub fn reached_at(&self, addresses: &[IpAddr]) -> Result<Self> {
        Ok(Self {
            role: self.role.clone(),
            addresses: addresses.to_vec(),
            network: self.network.try_clone()?,
            tcp: self.tcp.iter().map(TcpListener::try_clone).collect::<Result<_, _>>()?,
            udp: self.udp.iter().map(UdpSocket::try_clone).collect::<Result<_, _>>()?,
            sctp: Vec::new(),
        })
    }

    /// Gives back its sockets, where there are many parties.
    pub(crate) fn stop_listening(&mut self) {
        self.tcp.clear();
        self.udp.clear();
        self.sctp.clear();
    }

    /// Echoes the datagrams that have come. Returns the last eight bytes of each, and of each SCTP packet.
    pub fn serve(&self) -> Vec<u64> {
        let mut tokens = Vec::new();
        let mut buffer = [0; 2048];
        let mut note =
            |packet: &[u8]| tokens.extend(packet.last_chunk().map(|token| u64::from_be_bytes(*token)));
        for socket in &self.udp {
            while let Ok((length, sender)) = socket.recv_from(&mut buffer) {
                note(&buffer[..length]);
                // The sender finds out if this fails.
                let _ = socket.send_to(&buffer[..length], sender);
            }
        }
        for mut socket in &self.sctp {
            while let Ok(length) = socket.read(&mut buffer) {
                note(&buffer[..length]);
            }
        }
        for listener in &self.tcp {
            while listener.accept().is_ok() {}
        }
        tokens
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.role {
            Role::Pod { namespace, name } => write!(f, "{namespace}/{name}"),
            Role::Node(name) => f.write_str(name),
            Role::Outside => f.write_str("outside"),
        }
    }
}

pub const PORTS: [u16; 3] = [80, 81, 82];
