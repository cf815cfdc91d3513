//! The node agent: what turns the CNI plugin into a cluster's network.
//!
//! It leaves everything in place when it stops, and changes only what differs when it starts.

mod announce;
mod cli;
mod conflist;
mod family;
mod fault;
mod firewall;
mod flannel;
mod foreign_policies;
mod host_root;
mod install;
mod kernel;
mod masqueraded;
mod network;
mod options;
mod paths;
mod plan;
mod policy;
mod ports;
mod probe;
mod routes;
mod rules;
mod tampering;
mod tunnel;
mod tunnel_end;

use std::time::Duration;

pub use self::cli::main;

/// A route or a link that someone else removed is back within 10 s.
const RESYNC: Duration = Duration::from_secs(9);
const RETRY: Duration = Duration::from_secs(2);
