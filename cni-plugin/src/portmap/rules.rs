//! The nftables tables of the host ports.
//!
//! There is one for each family, since some kernels, Docker Desktop's for one, have no `fib` in an `inet` table.
//! They hold no named set or map: those that a newer nft makes crash an older one, such as kube-proxy's.

use std::collections::BTreeSet;
use std::io::Result;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use super::label::{Label, Owner};
use super::settings::{Mapping, Portmap};
use crate::netlink::{Family, Nftables, Table};
use crate::nft;

const NAME: &str = "podpath_hostports";
const V4: Table = Table { family: Family::Ip, name: NAME };
const V6: Table = Table { family: Family::Ip6, name: NAME };
/// Where podpath 0.1 put the rules of both families. It has no chains for owners, and goes with its last rule.
const INET: Table = Table { family: Family::Inet, name: NAME };
const FORWARDS: &str = "forwards";
const HAIRPINS: &str = "hairpins";

pub(super) struct Rule {
    table: Table<'static>,
    chain: &'static str,
    handle: u64,
    pub label: Label,
}

impl Rule {
    pub(super) fn forwards(&self) -> bool {
        self.chain == FORWARDS
    }
}

fn table_of(address: IpAddr) -> Table<'static> {
    if address.is_ipv4() { V4 } else { V6 }
}

pub(super) fn all() -> Result<Vec<Rule>> {
    list(&Nftables::open(), &[V4, V6, INET])
}

/// The rules of any of `owners`. If they have none, the cost does not grow with the rules of others.
pub(super) fn of(owners: &BTreeSet<Owner>) -> Result<Vec<Rule>> {
    let kernel = Nftables::open();
    let mut tables = vec![INET];
    for table in [V4, V6] {
        if owners.iter().any(|owner| kernel.has_chain(table, owner.chain())) {
            tables.push(table);
        }
    }
    let mut rules = list(&kernel, &tables)?;
    rules.retain(|rule| rule.label.owners().iter().any(|owner| owners.contains(owner)));
    Ok(rules)
}

fn list(kernel: &Nftables, tables: &[Table<'static>]) -> Result<Vec<Rule>> {
    let mut rules = Vec::new();
    for &table in tables {
        for found in kernel.rules(table)? {
            let chain = [FORWARDS, HAIRPINS].into_iter().find(|chain| found.chain == *chain);
            if let Some(chain) = chain
                && let Some(label) = Label::parse(&found.comment)
            {
                rules.push(Rule { table, chain, handle: found.handle, label });
            }
        }
    }
    Ok(rules)
}

/// The script that removes `stale`, and the chains of their owners.
pub(super) fn deletion(stale: &[Rule]) -> Result<String> {
    let mut script = String::new();
    let mut chains = BTreeSet::new();
    let mut in_inet = 0;
    for Rule { table, chain, handle, label } in stale {
        script += &format!("delete rule {table} {chain} handle {handle}\n");
        if *table == INET {
            in_inet += 1;
        } else {
            chains.extend(label.owners().map(|owner| format!("{table} {}", owner.chain())));
        }
    }
    for chain in chains {
        // Added first, since deleting one that is gone would fail the whole transaction.
        script += &format!("add chain {chain}\ndelete chain {chain}\n");
    }
    if in_inet > 0 && in_inet == list(&Nftables::open(), &[INET])?.len() {
        // The guard of 127.0.0.0/8 must outlast it.
        script += &shared(V4);
        script += &format!("delete table {INET}\n");
    }
    Ok(script)
}

/// The script that leads each mapping to the pod's address beside it.
pub(super) fn addition(portmap: &Portmap, forwards: &[(&Mapping, IpNet, Label)]) -> String {
    let mut script = String::new();
    let mut begun = Vec::new();
    for (mapping, pod, label) in forwards {
        let table = table_of(pod.addr());
        if !begun.contains(&table) {
            begun.push(table);
            script += &shared(table);
            script.extend(label.owners().map(|owner| format!("add chain {table} {}\n", owner.chain())));
        }
        script += &forward(portmap, mapping, *pod, label);
    }
    script
}

/// What all host ports share. It stays once made, as `route_localnet` does, which its last chain makes safe.
fn shared(table: Table) -> String {
    // Only what is addressed to this host: traffic that passes through is not ours, whatever its port.
    let to_here = [format!("fib daddr type local jump {FORWARDS}")];
    let translated = [format!("ct status dnat jump {HAIRPINS}")];
    let mut script =
        format!("add table {table}\nadd chain {table} {FORWARDS}\nadd chain {table} {HAIRPINS}\n");
    script += &nft::chain(table, "prerouting", "nat hook prerouting priority -100", &to_here);
    script += &nft::chain(table, "output", "nat hook output priority -100", &to_here);
    script += &nft::chain(table, "postrouting", nft::SOURCE_NAT, &translated);
    if table == V4 {
        let not_from_here = "iif != lo ip daddr 127.0.0.0/8 ct state new ct status & dnat == 0 drop";
        script +=
            &nft::chain(table, "loopback_guard", "filter hook input priority 0", &[not_from_here.into()]);
    }
    script
}

/// The newest rule for a port comes first, so a pod that got no DEL does not keep it.
fn forward(portmap: &Portmap, mapping: &Mapping, pod: IpNet, label: &Label) -> String {
    let table = table_of(pod.addr());
    let ip = nft::family(pod.addr());
    let protocol = mapping.protocol.name();
    let Mapping { host_port, container_port, .. } = mapping;
    let to = match mapping.host_ip.filter(|address| !address.is_unspecified()) {
        Some(address) => format!("{ip} daddr {address}"),
        None if pod.addr().is_ipv4() => String::new(),
        // The kernel does not route ::1 out of the host.
        None => "ip6 daddr != ::1".to_owned(),
    };
    let conditions = if pod.addr().is_ipv4() { &portmap.conditions_v4 } else { &portmap.conditions_v6 };
    let target = SocketAddr::new(pod.addr(), container_port.get());
    let mut script = format!(
        "insert rule {table} {FORWARDS} {conditions} {to} {protocol} dport {host_port} dnat to {target} comment \"{label}\"\n"
    );
    // The pod would answer these sources directly, past the host that must undo the translation.
    let sources = match (portmap.snat, portmap.masquerade_all) {
        (false, _) => vec![],
        (true, true) => vec![String::new()],
        (true, false) if pod.addr().is_ipv4() => {
            vec![format!("ip saddr {}", pod.trunc()), "ip saddr 127.0.0.0/8".to_owned()]
        }
        (true, false) => vec![format!("ip6 saddr {}", pod.trunc())],
    };
    for from in sources {
        let flow = format!(
            "{ip} daddr {} {protocol} dport {container_port} ct original proto-dst {host_port}",
            pod.addr()
        );
        script += &format!("add rule {table} {HAIRPINS} {from} {flow} masquerade comment \"{label}\"\n");
    }
    script
}
