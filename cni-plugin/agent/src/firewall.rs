//! Letting pods' packets through a host firewall whose policy for forwarding is to drop, as Docker's and ufw's is.
//!
//! An accept in our own table cannot overrule another table's drop, so the rules go at the end of that firewall's chain.
//! Its own rules come first, and NetworkPolicy's drops still count.

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use podpath_cni::netlink::{Family, Nftables, Table};
use podpath_cni::nft;
use podpath_cni::program::{find_tool, run_tool};
use podpath_cni::protocol::is_identifier;

pub(super) fn let_pods_through(kernel: &Nftables, pod_ranges: &[IpNet]) -> Result<()> {
    for range in pod_ranges {
        let is_v4 = range.addr().is_ipv4();
        for family in [if is_v4 { Family::Ip } else { Family::Ip6 }, Family::Inet] {
            for [name, chain] in
                kernel.dropping_forward_hooks(family).context("cannot read the node's firewall")?
            {
                let table = Table { family, name: &name };
                accept_in(kernel, table, &chain, *range).with_context(|| {
                    format!(
                        "the chain {chain:?} of the table {name:?} drops pods' packets; accept {range} there"
                    )
                })?;
            }
        }
        let legacy_tables =
            std::fs::read_to_string(format!("/proc/net/{}_tables_names", nft::family(range.addr())));
        if legacy_tables.is_ok_and(|names| names.lines().any(|name| name == "filter")) {
            accept_with_iptables("legacy", *range)
                .context("cannot let pods' packets through iptables' FORWARD")?;
        }
    }
    Ok(())
}

fn comment(range: IpNet) -> String {
    format!("podpath:{range}")
}

fn accept_in(kernel: &Nftables, table: Table, chain: &str, range: IpNet) -> Result<()> {
    // iptables refuses a whole table that holds a rule which it could not have written itself.
    if table.family != Family::Inet && (table.name, chain) == ("filter", "FORWARD") {
        return accept_with_iptables("nft", range);
    }
    let comment = comment(range);
    if kernel.rules_of(table, chain)?.iter().filter(|rule| rule.comment == comment).count() >= 2 {
        return Ok(());
    }
    ensure!(is_identifier(table.name) && is_identifier(chain), "nft cannot be given these names");
    let ip = nft::family(range.addr());
    let rule =
        |field| format!("add rule {table} {chain} {ip} {field} {range} accept comment \"{comment}\"\n");
    nft::apply(&["saddr", "daddr"].map(rule).concat())?;
    tracing::info!(%table, chain, %range, "the node's firewall now forwards pods' packets");
    Ok(())
}

fn accept_with_iptables(backend: &str, range: IpNet) -> Result<()> {
    let plain = format!("{}tables", nft::family(range.addr()));
    let tool = [format!("{plain}-{backend}"), plain].into_iter().find(|tool| find_tool(tool).is_some());
    // A node with no iptables may have its empty legacy table all the same.
    let Some(tool) = tool else {
        ensure!(backend == "legacy", "iptables is not installed");
        return Ok(());
    };
    let rules = run_tool(&tool, &["-w", "2", "-S", "FORWARD"], "")?;
    if !rules.lines().any(|rule| rule == "-P FORWARD DROP") {
        return Ok(());
    }
    let comment = comment(range);
    for side in ["-s", "-d"] {
        let start = format!("-A FORWARD {side} {range} ");
        if !rules.lines().any(|rule| rule.starts_with(&start) && rule.contains(&comment)) {
            let rule = format!("-w 2 {start}-m comment --comment {comment} -j ACCEPT");
            run_tool(&tool, &rule.split(' ').collect::<Vec<_>>(), "")?;
            tracing::info!(tool, %range, side, "the node's firewall now forwards pods' packets");
        }
    }
    Ok(())
}
