//! Hangs a pod on a bridge by a veth pair.
//!
//! The link is made before the lease and removed before it, so an address is never free while a pod has
//! it. The host's end is named after the attachment, so it is found whatever became of the namespace.

mod add;
mod check;
mod device;
mod masquerade;
mod routed_pods;
pub mod sealed;
mod settings;

pub use self::device::ensure_bridge;
pub use self::routed_pods::routed_pods;
pub use self::settings::Bridge;
use self::settings::{Ipam, bridge_name};
use crate::host_local::Leases;
use crate::namespace::Pod;
use crate::netlink::Netlink;
use crate::protocol::{Attachment, AttachmentId, Code, Command, Config, Context, Error, Result};
use crate::{delegate, iptables, program};

fn port_name(network: &str, id: &AttachmentId) -> String {
    format!("veth{}", id.key(network, 11))
}

fn open_host() -> Result<Netlink> {
    Netlink::open().cannot("open a netlink socket")
}

pub(crate) fn del(config: &Config, attachment: &Attachment) -> Result<()> {
    let host = open_host()?;
    let pod = Pod::open_if_there(&attachment.namespace)?;
    let id = &attachment.id;
    let was_ours = host.delete_link(&port_name(&config.network, id)).cannot("delete the pod's link")?;
    let mut stock_rules = Ok(());
    if !was_ours {
        if let Some(Pod { netlink, .. }) = pod {
            delete_stock_link(&host, &netlink, &id.interface).cannot("delete the pod's link")?;
        }
        if config.get("ipMasq").unwrap_or(true) {
            stock_rules = iptables::remove_stock_chain("CNI-", &config.network, &id.container)
                .cannot("remove stock's rules");
        }
    }
    let released = match Ipam::of(config)? {
        Ipam::None => Ok(()),
        Ipam::HostLocal(()) => Leases::of(config)?.release(id),
        Ipam::Other(plugin) => delegate::run(&plugin, Command::Del, config).map(drop),
    };
    released.and(stock_rules).and(masquerade::remove_if_unused(&host, &bridge_name(config)?))
}

/// A link that another attachment of ours has under this name stays: the DEL may follow an ADD that
/// failed for that very reason.
fn delete_stock_link(host: &Netlink, pod: &Netlink, name: &str) -> std::io::Result<()> {
    let Some(link) = pod.find_link(name)? else { return Ok(()) };
    let port = link.peer.filter(|_| link.is_veth()).and_then(|peer| host.link_at(peer).ok());
    let is_of_ours = port.is_some_and(|port| {
        port.peer == Some(link.index) && port.name.len() == 15 && port.name.starts_with("veth")
    });
    if is_of_ours { Ok(()) } else { pod.delete_link(name).map(drop) }
}

/// Gives back the addresses of pods that ended with no DEL. Their links went with their namespaces.
pub(crate) fn reclaim(config: &Config, disconnect: impl FnOnce(&[AttachmentId]) -> Result<()>) -> Result<()> {
    match Ipam::of(config)? {
        Ipam::HostLocal(()) => Leases::of(config)?.reclaim(disconnect),
        Ipam::None | Ipam::Other(_) => Ok(()),
    }
}

pub(crate) fn gc(config: &Config, valid: &[AttachmentId]) -> Result<()> {
    let host = open_host()?;
    match Ipam::of(config)? {
        Ipam::None => {}
        Ipam::HostLocal(()) => Leases::of(config)?
            .keep_only(valid, |id| host.delete_link(&port_name(&config.network, id)).map(drop))?,
        Ipam::Other(plugin) => drop(delegate::run(&plugin, Command::Gc, config)?),
    }
    masquerade::remove_if_unused(&host, &bridge_name(config)?)
}

/// A full pool is no failure here: containerd would call the whole node NotReady for it.
pub fn status(config: &Config) -> Result<()> {
    if config.get("ipMasq")? && program::find_tool("nft").is_none() {
        return Err(Error::new(Code::NotAvailable, "ipMasq needs nft, which is not installed"));
    }
    match Ipam::of(config)? {
        Ipam::Other(plugin) => delegate::run(&plugin, Command::Status, config).map(drop),
        Ipam::None | Ipam::HostLocal(()) => Ok(()),
    }
}
