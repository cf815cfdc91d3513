//! `ipMasq`: one rule for each subnet, from a bridge's first pod until its last.
//!
//! Nothing is kept for a single pod, so a pod can leak nothing, and most calls need not run nft.

use ipnet::IpNet;

use crate::namespace::lock_own;
use crate::netlink::{Family, Link, Netlink, Nftables, Table};
use crate::nft;
use crate::protocol::{Context, Result, hex_digest};

fn table_name(bridge: &str) -> String {
    format!("podpath_masquerade_{}", hex_digest(bridge, 12))
}

fn inet(name: &str) -> Table<'_> {
    Table { family: Family::Inet, name }
}

fn chain(subnet: IpNet) -> String {
    format!("from_{}", subnet.trunc().to_string().replace(['.', ':', '/'], "_"))
}

pub(super) fn covers(bridge: &str, address: IpNet) -> bool {
    Nftables::open().has_chain(inet(&table_name(bridge)), &chain(address))
}

/// The pod's port must be on the bridge already, so that the last DEL sees it.
pub(super) fn set(bridge: &str, addresses: impl Iterator<Item = IpNet>, wanted: bool) -> Result<()> {
    let _no_removal_meanwhile = lock_own(false).cannot("lock the masquerade rules")?;
    let name = table_name(bridge);
    let table = inet(&name);
    let mut script = String::new();
    for subnet in addresses.map(|address| address.trunc()).filter(|subnet| covers(bridge, *subnet) != wanted)
    {
        let ip = nft::family(subnet.addr());
        let multicast = nft::multicast(subnet.addr());
        let rule = format!("{ip} saddr {subnet} {ip} daddr != {subnet} {ip} daddr != {multicast} masquerade");
        script +=
            &nft::chain(table, &chain(subnet), nft::SOURCE_NAT, &Vec::from_iter(wanted.then_some(rule)));
        if !wanted {
            script += &format!("delete chain {table} {}\n", chain(subnet));
        }
    }
    if script.is_empty() { Ok(()) } else { nft::apply(&script).cannot("change the masquerade rules") }
}

pub(super) fn remove_if_unused(host: &Netlink, bridge: &str) -> Result<()> {
    let name = table_name(bridge);
    let table = inet(&name);
    let remove = || {
        let _no_add_meanwhile = lock_own(true)?;
        if !Nftables::open().has_table(table) {
            return Ok(());
        }
        let ports = host.find_link(bridge)?.map(|bridge| host.ports_of(bridge.index)).transpose()?;
        if ports.iter().flatten().any(Link::is_veth) {
            return Ok(());
        }
        nft::apply(&format!("add table {table}\ndelete table {table}\n"))
    };
    remove().cannot("remove the masquerade rules")
}
