//! The node agent: what turns the CNI plugin into a cluster's network.
//!
//! It leaves everything in place when it stops, and changes only what differs when it starts.

mod cli;
mod conflist;
mod fault;
mod flannel;
mod host_root;
mod install;
mod kernel;
mod network;
mod paths;
mod plan;
mod policy;
mod routes;
mod rules;
mod tunnel;
mod tunnel_end;

use std::time::Duration;

pub use self::cli::main;

/// What someone else removed is back within 10 s.
const RESYNC: Duration = Duration::from_secs(9);
const RETRY: Duration = Duration::from_secs(2);
