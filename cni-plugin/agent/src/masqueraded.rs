//! Keeping the masqueraded connections of running pods when their ports are sealed.
//!
//! The kernel ends such a connection as soon as it leaves by another link, and a sealed pod is reached by its own port in
//! place of the bridge. Every connection through a node port is masqueraded.

use std::collections::HashSet;
use std::io::Result;
use std::net::IpAddr;

use podpath_cni::netlink::conntrack::fix_translations;
use podpath_cni::netlink::{Family, Nftables, Table};
use podpath_cni::nft;

use crate::routes::NODE_PORTS;

const TABLE: Table = Table { family: Family::Inet, name: "podpath_sealing" };

/// Unties the connections of `pods` from their links. Until [`resume`], TCP packets that would spoil that are dropped, and
/// their senders repeat them.
pub(super) fn untie(bridge: u32, pods: &HashSet<IpAddr>) -> Result<()> {
    // While its entry is made anew, a connection's packet would be answered with a reset.
    let untracked = ["ct state new,invalid tcp flags & (syn | ack) != syn drop".to_owned()];
    let newly_tied = [format!("oif {bridge} ct state new ct status dnat meta l4proto tcp drop")];
    let chain =
        |hook, rules: &[String]| nft::chain(TABLE, hook, &format!("filter hook {hook} priority -150"), rules);
    let chains =
        [chain("prerouting", &untracked), chain("output", &untracked), chain("postrouting", &newly_tied)];
    nft::apply(&chains.concat())?;
    fix_translations(|connection| {
        // One to the node port of a far node will take the tunnel.
        let calls_a_node_port =
            pods.contains(&connection.client.ip()) && NODE_PORTS.contains(&connection.server.port());
        connection.seen_as != connection.client
            && (pods.contains(&connection.server.ip()) || calls_a_node_port)
    })
}

/// For when the pods have their routes. It also clears up after an agent that was killed before that.
pub(super) fn resume(kernel: &Nftables) -> Result<()> {
    if kernel.has_table(TABLE) { nft::apply(&format!("delete table {TABLE}\n")) } else { Ok(()) }
}
