//! CHECK: whether the pod still has what its ADD reported.

use super::settings::Ipam;
use super::{Bridge, masquerade, open_host};
use crate::delegate;
use crate::host_local::Leases;
use crate::namespace::Pod;
use crate::protocol::{Attachment, Command, Config, Context, Error, Outcome, Result};

fn expect(holds: bool, otherwise: impl std::fmt::Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::failed(otherwise.to_string())) }
}

impl Bridge {
    pub(crate) fn check(&self, config: &Config, attachment: &Attachment, previous: &Outcome) -> Result<()> {
        match &self.ipam {
            Ipam::None => {}
            Ipam::HostLocal(_) => Leases::of(config)?.check(&attachment.id)?,
            Ipam::Other(plugin) => drop(delegate::run(plugin, Command::Check, config)?),
        }
        let host = open_host()?;
        let pod = Pod::open(&attachment.namespace)?.netlink;
        let name = &attachment.id.interface;
        let bridge = host.link(&self.name).cannot(format_args!("read the bridge {}", self.name))?;
        let link = pod.link(name).cannot(format_args!("read the pod's {name}"))?;
        let port = link.peer.filter(|_| link.is_veth()).and_then(|peer| host.link_at(peer).ok());
        expect(
            port.is_some_and(|port| port.bridge == Some(bridge.index) && port.is_up()),
            format_args!("{name} does not lead to {}", self.name),
        )?;
        expect(
            bridge.is_up() && (link.is_up() || self.leave_down),
            format_args!("{name} or {} is down", self.name),
        )?;

        let reported = previous.interfaces.iter().find(|it| it.name == *name && it.sandbox.is_some());
        let reported =
            reported.ok_or_else(|| Error::failed(format!("prevResult has no interface {name}")))?;
        expect(
            reported.mac.as_ref().is_none_or(|mac| mac.eq_ignore_ascii_case(&link.mac_text())),
            format_args!("{name} has another MAC address"),
        )?;

        let addresses = pod.addresses(Some(link.index)).cannot("read the pod's addresses")?;
        for address in previous.addresses_of(name) {
            expect(
                addresses.iter().any(|found| found.address == address),
                format_args!("{name} has lost {address}"),
            )?;
            expect(
                !self.masquerade || masquerade::covers(&self.name, address),
                format_args!("{address} is not masqueraded"),
            )?;
        }
        let routes = pod.routes().cannot("read the pod's routes")?;
        previous.routes.iter().try_for_each(|route| {
            let is_there = routes.iter().any(|found| {
                found.destination == route.dst.trunc() && (route.gw.is_none() || found.gateway == route.gw)
            });
            expect(is_there, format_args!("the pod has lost its route to {}", route.dst))
        })
    }
}
