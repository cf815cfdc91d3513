//! A pod's `lo`.

use crate::namespace::Pod;
use crate::protocol::{Address, Attachment, Context, Error, Interface, Outcome, Result};

const NAME: &str = "lo";

pub(crate) fn add(attachment: &Attachment) -> Result<Outcome> {
    let pod = Pod::open(&attachment.namespace)?.netlink;
    let link = pod.set_up(NAME, true).and_then(|()| pod.link(NAME)).cannot("set lo up")?;
    let addresses = pod.addresses(Some(link.index)).cannot("read the addresses of lo")?;
    let interface = Interface {
        name: NAME.into(),
        mac: Some(link.mac_text()),
        sandbox: attachment.sandbox(),
        ..Interface::default()
    };
    let ips =
        addresses.iter().map(|found| Address { address: found.address, gateway: None, interface: Some(0) });
    Ok(Outcome { interfaces: vec![interface], ips: ips.collect(), ..Outcome::default() })
}

pub(crate) fn check(attachment: &Attachment) -> Result<()> {
    let link = Pod::open(&attachment.namespace)?.netlink.link(NAME).cannot("read lo")?;
    if link.is_up() { Ok(()) } else { Err(Error::failed("the loopback interface is down")) }
}

pub(crate) fn del(attachment: &Attachment) -> Result<()> {
    Pod::open_if_there(&attachment.namespace)?
        .map_or(Ok(()), |pod| pod.netlink.set_up(NAME, false).cannot("set lo down"))
}
