//! The shared libraries against a real apiserver, with a proxy for the faults.

mod client;
mod connections;
mod daemon;
mod events;
mod lease;
mod logs;
mod manifests;
mod protobuf;
mod watch;

use std::time::Duration;

use podpath_client::api::Limits;
use podpath_objects::object::Kind;

const CONFIG_MAP: Kind = Kind::CONFIG_MAP;
const ROOMY: Limits = Limits { concurrency: 8, deadline: Duration::from_secs(60) };
