//! Where the arbiter listens, and how the apiserver is told to reach it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use podpath_admission::registration::Address;
use podpath_objects::object::is_name;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct ArbiterArgs {
    /// Where the apiserver asks about other schedulers' writes [default: the address from which the apiserver is reached, and any free port]
    #[arg(long, value_name = "IP:PORT")]
    arbiter_listen: Option<SocketAddr>,

    /// A Service whose port 443 leads to this replica alone. The webhook configuration must then exist, and is never created
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = parse_service, requires = "arbiter_listen")]
    arbiter_service: Option<(String, String)>,
}

impl ArbiterArgs {
    pub(super) async fn listen_address(&self, apiserver: &http::Uri) -> SocketAddr {
        match self.arbiter_listen {
            Some(address) => address,
            None => SocketAddr::new(own_address(apiserver).await, 0),
        }
    }

    pub(super) async fn address(
        &self,
        mut listening: SocketAddr,
        apiserver: &http::Uri,
    ) -> anyhow::Result<Address> {
        if let Some((namespace, name)) = self.arbiter_service.clone() {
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

fn parse_service(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('/').filter(|(namespace, name)| is_name(namespace) && is_name(name));
    parts.map(|(namespace, name)| (namespace.to_owned(), name.to_owned())).ok_or("expected NAMESPACE/NAME")
}
