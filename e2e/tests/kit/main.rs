//! The kit against a real apiserver, with a proxy for the faults.

mod client;
mod connections;
mod daemon;
mod events;
mod lease;
mod logs;
mod manifests;
mod watch;

use std::time::Duration;

use podpath_kit::api::Limits;
use podpath_kit::object::Kind;

const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap", "configmaps");
const ROOMY: Limits = Limits { concurrency: 8, deadline: Duration::from_secs(60) };
