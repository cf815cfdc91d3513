//! Changing nftables. Scripts hold only addresses, numbers, digests and checked names.

use std::io::Result;
use std::net::IpAddr;

use crate::netlink::Table;
use crate::program::run_tool;

/// Applies `script` as one transaction.
pub fn apply(script: &str) -> Result<()> {
    run_tool("nft", &["-f", "-"], script).map(drop)
}

/// The word by which nft knows the address's family.
pub fn family(address: IpAddr) -> &'static str {
    if address.is_ipv4() { "ip" } else { "ip6" }
}

pub fn multicast(address: IpAddr) -> &'static str {
    if address.is_ipv4() { "224.0.0.0/4" } else { "ff00::/8" }
}

/// Makes the chain if need be, and leaves it with just these rules.
pub fn chain(table: Table, name: &str, hook: &str, rules: &[String]) -> String {
    let mut script = format!(
        "add table {table}\nadd chain {table} {name} {{ type {hook}; }}\nflush chain {table} {name}\n"
    );
    script.extend(rules.iter().map(|rule| format!("add rule {table} {name} {rule}\n")));
    script
}

pub const SOURCE_NAT: &str = "nat hook postrouting priority 100";
