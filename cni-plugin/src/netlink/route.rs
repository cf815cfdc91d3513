//! Routes.

use std::io::{ErrorKind, Result};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use netlink_packet_core::{NLM_F_CREATE, NLM_F_DUMP, NLM_F_REPLACE};
use netlink_packet_route::AddressFamily;
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute as Attribute, RouteHeader, RouteMessage, RouteMetric, RouteProtocol,
    RouteScope, RouteType, RouteVia,
};

use super::{CREATE, Message, Netlink, family};
use crate::protocol::Route;

/// Marks the node agent's routes, so that it removes no others. No routing daemon is known to use it.
pub const AGENT_PROTOCOL: u8 = 112;
pub const MAIN_TABLE: u8 = RouteHeader::RT_TABLE_MAIN;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KernelRoute {
    pub destination: IpNet,
    pub gateway: Option<IpAddr>,
    pub link: Option<u32>,
    pub protocol: u8,
    pub table: u8,
}

impl KernelRoute {
    fn read(message: Message) -> Option<Self> {
        let Message::NewRoute(RouteMessage { header, attributes, .. }) = message else { return None };
        let address = |address| match address {
            RouteAddress::Inet(address) => Some(IpAddr::from(address)),
            RouteAddress::Inet6(address) => Some(address.into()),
            _ => None,
        };
        let mut destination = match header.address_family {
            AddressFamily::Inet => IpAddr::from(Ipv4Addr::UNSPECIFIED),
            AddressFamily::Inet6 => Ipv6Addr::UNSPECIFIED.into(),
            _ => return None,
        };
        let mut gateway = None;
        let mut link = None;
        for attribute in attributes {
            match attribute {
                Attribute::Destination(given) => destination = address(given)?,
                Attribute::Gateway(given) => gateway = address(given),
                Attribute::Via(RouteVia::Inet6(given)) => gateway = Some(given.into()),
                Attribute::Oif(index) => link = Some(index),
                _ => {}
            }
        }
        let destination = IpNet::new(destination, header.destination_prefix_length).ok()?;

        Some(Self { destination, gateway, link, protocol: header.protocol.into(), table: header.table })
    }
}

impl Netlink {
    pub fn routes(&self) -> Result<Vec<KernelRoute>> {
        Ok(self
            .request(Message::GetRoute(RouteMessage::default()), NLM_F_DUMP)?
            .into_iter()
            .filter_map(KernelRoute::read)
            .collect())
    }

    /// The link that packets to `address` leave by.
    pub fn link_towards(&self, address: IpAddr) -> Result<u32> {
        let routes = self.request(Message::GetRoute(towards(address.into())), 0)?;
        routes
            .into_iter()
            .find_map(|route| KernelRoute::read(route)?.link)
            .ok_or_else(|| ErrorKind::HostUnreachable.into())
    }

    pub(crate) fn add_route(&self, link: u32, route: &Route) -> Result<()> {
        let mut message = unicast(route.dst, route.gw, RouteProtocol::Boot);
        message.header.scope = route.scope.unwrap_or(0).into();
        let metrics: Vec<_> = route
            .mtu
            .map(RouteMetric::Mtu)
            .into_iter()
            .chain(route.advmss.map(RouteMetric::Advmss))
            .collect();
        message.attributes.push(Attribute::Oif(link));
        message.attributes.extend(route.priority.map(Attribute::Priority));
        message.attributes.extend(route.table.map(Attribute::Table));
        if !metrics.is_empty() {
            message.attributes.push(Attribute::Metrics(metrics));
        }
        // Not exclusive: a pod's other network may have a route to the same place.
        self.change(Message::NewRoute(message), NLM_F_CREATE)
    }

    /// Adds one of the agent's routes or, with `replace`, repoints it without a gap. A gateway behind a
    /// `tunnel` is in no subnet of ours.
    pub fn set_agent_route(
        &self,
        table: u8,
        destination: IpNet,
        gateway: IpAddr,
        tunnel: Option<u32>,
        replace: bool,
    ) -> Result<()> {
        let flags = if replace { NLM_F_REPLACE } else { CREATE };
        let mut message = unicast(destination, Some(gateway), AGENT_PROTOCOL.into());
        message.header.table = table;
        if let Some(device) = tunnel {
            message.header.flags = netlink_packet_route::route::RouteFlags::Onlink;
            message.attributes.push(Attribute::Oif(device));
        }
        self.change(Message::NewRoute(message), flags)
    }

    pub fn delete_agent_route(&self, table: u8, destination: IpNet) -> Result<()> {
        let mut message = unicast(destination, None, AGENT_PROTOCOL.into());
        message.header.table = table;
        self.change(Message::DelRoute(message), 0)
    }

    /// Sends what is for `address` straight over `link`, in place of any other link.
    pub(crate) fn set_link_route(&self, link: u32, address: IpAddr) -> Result<()> {
        let mut message = unicast(address.into(), None, RouteProtocol::Boot);
        message.header.scope = RouteScope::Link;
        message.attributes.push(Attribute::Oif(link));
        self.change(Message::NewRoute(message), NLM_F_CREATE | NLM_F_REPLACE)
    }
}

fn towards(destination: IpNet) -> RouteMessage {
    let mut message = RouteMessage::default();
    message.header.address_family = family(destination.addr());
    message.header.destination_prefix_length = destination.prefix_len();
    message.attributes.push(Attribute::Destination(destination.network().into()));
    message
}

fn unicast(destination: IpNet, gateway: Option<IpAddr>, protocol: RouteProtocol) -> RouteMessage {
    let mut message = towards(destination);
    message.header.table = RouteHeader::RT_TABLE_MAIN;
    message.header.protocol = protocol;
    message.header.kind = RouteType::Unicast;
    message.attributes.extend(gateway.map(|gateway| Attribute::Gateway(gateway.into())));
    message
}
