//! `ipMasq`: one rule for each subnet, from a bridge's first pod until its last.
//!
//! Nothing is kept for a single pod, so a pod can leak nothing, and most calls need not run nft.

use ipnet::IpNet;

use crate::namespace::lock_own;
use crate::netlink::{Link, Netlink, netfilter};
use crate::nft;
use crate::protocol::{Context, Result, hex_digest};

fn table(bridge: &str) -> String {
    format!("podpath_masquerade_{}", hex_digest(bridge, 12))
}

fn chain(subnet: IpNet) -> String {
    format!("from_{}", subnet.trunc().to_string().replace(['.', ':', '/'], "_"))
}

pub(super) fn covers(bridge: &str, address: IpNet) -> bool {
    netfilter::exists(&table(bridge), Some(&chain(address)))
}

/// The pod's port must be on the bridge already, so that the last DEL sees it.
pub(super) fn set(bridge: &str, addresses: impl Iterator<Item = IpNet>, wanted: bool) -> Result<()> {
    let _no_removal_meanwhile = lock_own(false).cannot("lock the masquerade rules")?;
    let table = table(bridge);
    let mut script = String::new();
    for subnet in addresses.map(|address| address.trunc()).filter(|subnet| covers(bridge, *subnet) != wanted)
    {
        let ip = nft::family(subnet.addr());
        let multicast = nft::multicast(subnet.addr());
        let rule = format!("{ip} saddr {subnet} {ip} daddr != {subnet} {ip} daddr != {multicast} masquerade");
        script +=
            &nft::chain(&table, &chain(subnet), nft::SOURCE_NAT, &Vec::from_iter(wanted.then_some(rule)));
        if !wanted {
            script += &format!("delete chain inet {table} {}\n", chain(subnet));
        }
    }
    if script.is_empty() { Ok(()) } else { nft::apply(&script).cannot("change the masquerade rules") }
}

pub(super) fn remove_if_unused(host: &Netlink, bridge: &str) -> Result<()> {
    let table = table(bridge);
    let remove = || {
        let _no_add_meanwhile = lock_own(true)?;
        if !netfilter::exists(&table, None) {
            return Ok(());
        }
        let ports = host.find_link(bridge)?.map(|bridge| host.ports_of(bridge.index)).transpose()?;
        if ports.iter().flatten().any(Link::is_veth) {
            return Ok(());
        }
        nft::apply(&format!("add table inet {table}\ndelete table inet {table}\n"))
    };
    remove().cannot("remove the masquerade rules")
}
