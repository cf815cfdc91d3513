//! Where the webhook listens, and how the apiserver is told to reach it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use anyhow::Context;
use podpath_objects::object::is_name;
use tokio::net::TcpListener;

use crate::registration::Address;

pub struct Place {
    /// The flag that gives `listen`.
    pub flag: &'static str,
    /// With none, the address from which the apiserver is reached, and any free port.
    pub listen: Option<SocketAddr>,
    /// The namespace and name of a Service whose port 443 leads to this replica alone.
    pub service: Option<(String, String)>,
}

impl Place {
    pub(super) async fn bind(&self, apiserver: &http::Uri) -> anyhow::Result<TcpListener> {
        let listen = match self.listen {
            Some(address) => address,
            None => SocketAddr::new(own_address(apiserver).await, 0),
        };
        TcpListener::bind(listen).await.with_context(|| format!("{} {listen}", self.flag))
    }

    pub(super) async fn address(
        &self,
        mut listening: SocketAddr,
        apiserver: &http::Uri,
    ) -> anyhow::Result<Address> {
        if let Some((namespace, name)) = self.service.clone() {
            return Ok(Address::Service { namespace, name, port: 443 });
        }
        if listening.ip().is_unspecified() {
            listening.set_ip(own_address(apiserver).await);
        }
        Ok(Address::Url(format!("https://{listening}").parse()?))
    }
}

/// The one from which packets go to `apiserver`; none is sent. With no route, as behind a proxy, it is loopback, and
/// the proof then fails.
async fn own_address(apiserver: &http::Uri) -> IpAddr {
    let host = apiserver.host().unwrap_or_default().trim_matches(['[', ']']);
    let from = |peer: SocketAddr| {
        let any: IpAddr =
            if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0)).ok()?;
        socket.connect(peer).and_then(|()| socket.local_addr()).ok()
    };
    let mut peers = tokio::net::lookup_host((host, 443)).await.into_iter().flatten();
    peers.find_map(from).map_or(Ipv4Addr::LOCALHOST.into(), |own| own.ip())
}

pub fn parse_service(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('/').filter(|(namespace, name)| is_name(namespace) && is_name(name));
    parts.map(|(namespace, name)| (namespace.to_owned(), name.to_owned())).ok_or("expected NAMESPACE/NAME")
}
