//! Removing the iptables rules that a stock plugin made for a pod which we now take down.

use std::io::Result;

use crate::program::{find_tool, run_tool};
use crate::protocol::hex_digest;

const CHAIN_NAME_LENGTH: usize = 28;

/// Removes the pod's nat chain, whose name starts with `prefix`, and every jump to it.
pub(crate) fn remove_stock_chain(prefix: &str, network: &str, container: &str) -> Result<()> {
    let chain =
        prefix.to_owned() + &hex_digest(&format!("{network}{container}"), CHAIN_NAME_LENGTH - prefix.len());
    for tool in ["iptables", "ip6tables"].into_iter().filter(|tool| find_tool(tool).is_some()) {
        // Without a nat table, nothing can have been left in it.
        let rules = run_tool(tool, &["-w", "-t", "nat", "-S"], "").unwrap_or_default();
        if rules.lines().any(|rule| rule.strip_prefix("-N ") == Some(&chain)) {
            let jumps = rules.lines().filter(|rule| rule.ends_with(&format!(" -j {chain}")));
            let deletions: String =
                jumps.filter_map(|rule| Some(format!("-D {}\n", rule.strip_prefix("-A ")?))).collect();
            let script = format!("*nat\n{deletions}-F {chain}\n-X {chain}\nCOMMIT\n");
            run_tool(&format!("{tool}-restore"), &["-w", "--noflush"], &script)?;
        }
    }
    Ok(())
}
